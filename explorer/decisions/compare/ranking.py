"""Say which side of a comparison is ahead, or that it cannot be told, and what makes it less than like for like."""

from collections.abc import Sequence
from typing import NamedTuple

from explorer.analysis.metrics.json_form import look_up
from explorer.analysis.result import Result
from explorer.decisions.compare.basis import BASES
from explorer.decisions.compare.layer_times import main_cause
from explorer.decisions.compare.result_types import ComparedRun, Ranking
from explorer.units.display import format_number


class Contender(NamedTuple):
    place: int  # among the comparison's sides
    result: Result
    run: ComparedRun


def score(run: ComparedRun, basis: str) -> float:
    """The throughput, over what the basis holds equal."""
    if measure := BASES[basis].measure:
        return run.throughput / (look_up(run.cost, measure) or 1)
    return run.throughput / run.chips if basis == "chip" else run.throughput


def _may_reach(follower: ComparedRun, leader: ComparedRun, basis: str) -> bool:
    """Whether the one at its best is as good as the other at its worst."""
    best = score(follower, basis) * follower.latency_s / follower.trust.low_latency_s
    worst = score(leader, basis) * leader.latency_s / leader.trust.high_latency_s
    return best >= worst


def _why_unranked(runs: Sequence[ComparedRun], basis: str) -> str:
    if len(runs) < 2:
        return "Nothing to rank: that takes two sides that run on this basis."
    if len({run.is_sparse for run in runs}) > 1:
        return "Not ranked: sparse and dense runs do different work. Give every side the same."
    if len({run.unit for run in runs}) > 1:
        return "Not ranked: some sides count tokens and others samples."
    measure = BASES[basis].measure
    if measure and not all(look_up(run.cost, measure) for run in runs):
        return "Not ranked: a side costs nothing."
    return ""


def _describe_lead(first: ComparedRun, second: ComparedRun, ratio: float, basis: str) -> str:
    leader = first.label
    next_best = second.label
    is_of_whole_systems = not BASES[basis].measure and basis != "chip"
    if is_of_whole_systems and first.chips != second.chips:
        # Such a ratio misleads unless it says how large each system is.
        leader = f"{first.chips:,} × {leader}"
        next_best = f"{second.chips:,} × {next_best}"
    return f"{leader} gives {format_number(ratio)} times the {first.unit}s/s of {next_best}{BASES[basis].ranked_by}"


def rank(contenders: Sequence[Contender], basis: str) -> Ranking:
    if reason := _why_unranked([one.run for one in contenders], basis):
        return Ranking(ahead=None, too_close=[], ratio=None, cause="", text=reason)
    first, *followers = sorted(contenders, key=lambda one: -score(one.run, basis))
    second = followers[0]
    close = [one for one in followers if _may_reach(one.run, first.run, basis)]
    ratio = score(first.run, basis) / score(second.run, basis)
    text = _describe_lead(first.run, second.run, ratio, basis)
    if close:
        whose = "" if close[0] is second else f" for {close[0].run.label}"
        text = f"Too close to tell{whose}: {text}, which is inside the uncertainty"
    # Times are of like work only where the batches are equal.
    cause = main_cause(second.result, first.result) if first.run.batch == second.run.batch else ""
    return Ranking(
        ahead=None if close else first.place,
        too_close=[one.place for one in close],
        ratio=ratio,
        cause=f"What holds {second.run.label} back most is {cause}." if cause else "",
        text=f"{text}.",
    )


def _store_differently(runs: Sequence[ComparedRun]) -> bool:
    """By more than follows from each side's arithmetic."""
    stored = set()
    beyond_arithmetic = set()
    for run in runs:
        names = (run.formats.weight, run.formats.activation, run.formats.kv)
        stored.add(names)
        beyond_arithmetic.add(tuple(name for name in names if name != run.dtype))
    return len(stored) > 1 and len(beyond_arithmetic) > 1


def unlike(contenders: Sequence[Contender]) -> list[str]:
    """What differs between the sides besides the hardware."""
    notes = []
    runs = [one.run for one in contenders]
    dtypes = dict.fromkeys(run.dtype for run in runs)
    for _, result, run in contenders:
        if lacking := [dtype.upper() for dtype in dtypes if dtype not in result.run.chip.dtypes]:
            notes.append(f"{run.label} has no {' or '.join(lacking)}, and runs {run.dtype.upper()}.")
    if not notes and len(dtypes) > 1:
        notes.append("The sides compute in different formats.")
    if _store_differently(runs):
        notes.append("The sides store their tensors in different formats.")
    for key in ("model", "phase", "tokens", "output_tokens"):
        if len({look_up(run, key) for run in runs}) > 1:
            notes.append(f"The sides differ in their {key.replace('_', ' ')}.")
    if len({run.batch for run in runs}) > 1:
        notes.append("Each side's times are for its own batch.")
    return notes
