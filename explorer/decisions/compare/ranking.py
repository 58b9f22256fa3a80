"""Say which side of a comparison is ahead, or that it cannot be told, and what makes it less than like for like."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from explorer.analysis.result import Result
from explorer.decisions.compare.basis import BASES
from explorer.decisions.compare.layer_times import main_cause
from explorer.units.display import format_number


class Contender(NamedTuple):
    place: int
    label: str
    result: Result
    run: Mapping[str, Any]  # its entry of `runs`


def score(run: Mapping[str, Any], basis: str) -> float:
    """The throughput, over what the basis holds equal."""
    share = run["cost"][BASES[basis].measure] if BASES[basis].measure else run["chips"] if basis == "chip" else 1
    return run[f"{run['cost']['unit']}s_per_s"] / (share or 1)


def _score_range(run: Mapping[str, Any], basis: str) -> tuple[float, float]:
    work = score(run, basis) * run["latency_s"]
    return work / run["trust"]["high_latency_s"], work / run["trust"]["low_latency_s"]


def rank(contenders: Sequence[Contender], basis: str) -> dict[str, Any]:
    """`ahead` is a place in `runs`, or None. `too_close` are those whose ranges reach into the leader's."""
    unranked: dict[str, Any] = {"ahead": None, "too_close": [], "ratio": None, "cause": ""}
    if len(contenders) < 2:
        return unranked | {"text": "Nothing to rank: that takes two sides that run on this basis."}
    if len({one.result.run.formats.is_sparse for one in contenders}) > 1:
        return unranked | {"text": "Not ranked: sparse and dense runs do different work. Give every side the same."}
    if len({one.run["cost"]["unit"] for one in contenders}) > 1:
        return unranked | {"text": "Not ranked: some sides count tokens and others samples."}
    if BASES[basis].measure and not all(one.run["cost"][BASES[basis].measure] for one in contenders):
        return unranked | {"text": "Not ranked: a side costs nothing."}
    first, second, *others = sorted(contenders, key=lambda one: -score(one.run, basis))
    close = [one for one in (second, *others) if _score_range(one.run, basis)[1] >= _score_range(first.run, basis)[0]]
    ratio = score(first.run, basis) / score(second.run, basis)
    # A ratio of whole systems misleads unless it says how large each is.
    shows_counts = not BASES[basis].measure and basis != "chip" and first.run["chips"] != second.run["chips"]
    leader, next_best = (f"{one.run['chips']:,} × " * shows_counts + one.label for one in (first, second))
    text = f"{leader} gives {format_number(ratio)} times the {first.run['cost']['unit']}s/s of {next_best}"
    text += BASES[basis].ranked_by
    if close:
        whose = "" if second in close else f" for {close[0].label}"
        text = f"Too close to tell{whose}: {text}, which is inside the uncertainty"
    # Times are of like work only where the batches are equal.
    cause = main_cause(second.result, first.result) if first.run["batch"] == second.run["batch"] else ""
    return {
        "ahead": None if close else first.place,
        "too_close": [one.place for one in close],
        "ratio": ratio,
        "cause": cause and f"What holds {second.label} back most is {cause}.",
        "text": f"{text}.",
    }


def _last_level_differently(contenders: Sequence[Contender]) -> bool:
    """By more than follows from each side's arithmetic."""
    stored = set()
    beyond_arithmetic = set()
    for one in contenders:
        names = tuple(one.run["formats"][tensors] for tensors in ("weight", "activation", "kv"))
        stored.add(names)
        beyond_arithmetic.add(tuple(name for name in names if name != one.run["dtype"]))
    return len(stored) > 1 and len(beyond_arithmetic) > 1


def unlike(contenders: Sequence[Contender]) -> list[str]:
    """What differs between the sides besides the hardware."""
    notes = []
    dtypes = dict.fromkeys(one.run["dtype"] for one in contenders)
    for one in contenders:
        if lacking := [dtype.upper() for dtype in dtypes if dtype not in one.result.run.chip.dtypes]:
            notes.append(f"{one.label} has no {' or '.join(lacking)}, and runs {one.run['dtype'].upper()}.")
    if not notes and len(dtypes) > 1:
        notes.append("The sides compute in different formats.")
    if _last_level_differently(contenders):
        notes.append("The sides store their tensors in different formats.")
    for key in ("model", "phase", "tokens", "output_tokens"):
        if len({one.run.get(key) for one in contenders}) > 1:
            notes.append(f"The sides differ in their {key.replace('_', ' ')}.")
    if len({one.run["batch"] for one in contenders}) > 1:
        notes.append("Each side's times are for its own batch.")
    return notes
