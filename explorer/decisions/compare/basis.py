"""Put the sides of a comparison on one footing, by choosing their chip counts or their batches."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from explorer.decisions.compare.sides import Comparison, Runs, Side
from explorer.decisions.cost.estimate import itemise
from explorer.decisions.cost.prices import format_dollars
from explorer.decisions.sweep.metrics import time_key
from explorer.errors import InputError
from explorer.hardware.system.system import System
from explorer.plan.options import Options
from explorer.plan.parallel.search import MOST_CHIPS
from explorer.units.display import format_seconds, format_share, format_si

_LARGEST_BATCH, _BATCH_STEP = 2**22, 1.06  # the batch is found to within this factor


class Basis(NamedTuple):
    title: str
    ranked_by: str  # follows "tokens/s"
    measure: str = ""  # of a cost, which the sides share as a budget


BASES = {
    "fewest": Basis("Fewest that fit", ""),
    "chip": Basis("Per chip", " per chip"),
    "power": Basis("Equal power", " for the same rated power", "rated_power_w"),
    "cost": Basis("Equal cost", " for the same purchase price", "purchase_usd"),
    "latency": Basis("Equal latency", " within the same latency"),
}


class Footing(NamedTuple):
    options: Options
    note: str = ""
    misses_limit: bool = False


def _waited_s(figures: dict[str, Any]) -> float:
    return figures[time_key(figures)]


def settle(comparison: Comparison, runs: Runs, report: Callable[[float], None]) -> tuple[list[Footing], str]:
    """Each side's final options, and the basis in words. A side that cannot run stays as it was given."""
    sides = comparison.sides
    basis = BASES[comparison.basis]
    running = []
    footings = [Footing(side.options) for side in sides]
    steps = len(sides) * (2 if basis.measure or comparison.basis == "latency" else 1)
    for at, side in enumerate(sides):
        report(at / steps)
        try:
            runs.result(side.options)
        except InputError:
            continue
        running.append(at)
    is_pinned = [sides[at].options.chips is not None for at in running]
    words = "each side has the fewest chips that hold the run" + ", or the count chosen for it" * any(is_pinned)
    title = basis.title
    if is_pinned and all(is_pinned):
        words = "each side has the number of chips chosen for it"
        title = "As given" if comparison.basis == "fewest" else title
    if running and basis.measure:
        budget = max(_measure(runs.result(sides[at].options).run.system, sides[at], basis) for at in running)
        for at in running:
            report((len(sides) + at) / steps)
            footings[at] = _fill_budget(sides[at], runs, basis, budget)
        amount = format_dollars(budget) if comparison.basis == "cost" else format_si(budget, "W")
        words = f"each side's chips and batch are multiplied to fill {amount}, with hosts and switches"
    elif running and comparison.basis == "latency":
        limit_s = comparison.limit_s or max(_waited_s(runs.totals(sides[at].options)) for at in running)
        for at in running:
            report((len(sides) + at) / steps)
            footings[at] = _largest_batch(sides[at].options, runs, limit_s)
        words = f"each side takes the largest batch that its chips run within {format_seconds(limit_s)}"
        words += " a token" * ("time_per_token_s" in runs.totals(sides[running[0]].options))
    return footings, f"{title}: {words}."


def _measure(system: System, side: Side, basis: Basis) -> float:
    return sum(getattr(item, basis.measure) for item in itemise(system, side.prices))


def _fill_budget(side: Side, runs: Runs, basis: Basis, budget: float) -> Footing:
    options = side.options
    run = runs.result(side.options).run
    chips = run.plan.chips
    own = _measure(run.system, side, basis)
    most = min(run.chip.most_chips, MOST_CHIPS) // chips
    times = max(min(int(budget / own * (1 + 1e-9)), most), 1) if own else 1
    # A larger system may need switches that the small one does without.
    while times > 1 and (taken := _measure(System(run.chip, chips * times), side, basis)) > budget * (1 + 1e-9):
        times = max(min(times - 1, int(times * budget / taken)), 1)
    note = ""
    if times > 1:
        larger = replace(
            options, chips=chips * times, batch=options.batch * times, dp=options.dp and options.dp * times
        )
        try:
            options = larger
            own = _measure(runs.result(larger).run.system, side, basis)
        except InputError as error:
            note = f"stays on {chips:,} chips ({error}) and "
    if own < 0.9 * budget:
        note += f"fills {format_share(own / budget)} of the budget{', as its links join no more' * (times == most)}"
        return Footing(options, f"{note}; the ranking scales it up to the whole.")
    return Footing(options)


def _largest_batch(given: Options, runs: Runs, limit_s: float) -> Footing:
    chips = runs.result(given).run.plan.chips

    def with_batch(batch: int) -> Options:
        return given if batch == given.batch else replace(given, chips=chips, batch=batch)

    def time_s(batch: int) -> float:
        try:
            totals = runs.totals(with_batch(batch))
        except InputError:
            return math.inf
        return _waited_s(totals) if totals.get("running_requests", batch) == batch else math.inf

    good = 0
    bad = 0
    batch = given.batch
    is_full = False
    while True:
        if (taken_s := time_s(batch)) <= limit_s:
            good = batch
        else:
            bad = batch
            is_full = taken_s == math.inf
        if good >= _LARGEST_BATCH or 0 < bad <= max(good + 1, good * _BATCH_STEP):
            break
        if not bad:
            batch = min(max(int(good * limit_s / taken_s), 4 * good), _LARGEST_BATCH)
        else:
            batch = min(max(round(math.sqrt(good * bad)), good + 1), bad - 1)
    if not good:
        return Footing(given, "misses the limit at any batch on these chips.", misses_limit=True)
    return Footing(with_batch(good), "has no room for a larger batch, so it stays under the limit." * is_full)
