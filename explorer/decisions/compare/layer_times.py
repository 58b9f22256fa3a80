"""Line several runs up layer by layer, and name what makes the slowest slower than the fastest."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from explorer.analysis.bottleneck.causes import bound_of
from explorer.analysis.bottleneck.why import explain
from explorer.analysis.metrics.run_path import critical_path_s
from explorer.analysis.result import Result
from explorer.units.display import format_seconds
from explorer.wording.limits import resource_names

WAITING = "Waiting"
Row = TypeVar("Row")


class LayerTime(NamedTuple):
    span_ps: tuple[int, int] | None  # where the cursor first finds it
    by_cause_s: dict[str, float]


def layer_times(result: Result) -> dict[str, LayerTime]:
    """Along the path of one token or step, so they add up to the latency though stages work side by side."""
    run = result.run
    layers = dict[str, LayerTime]()
    for at, layer in enumerate(run.partition.layers):
        if not run.layer_operator_ids[at]:
            continue
        # Serving samples its steps at lengths that differ from side to side.
        is_sampled = run.sizes.phase == "serve"
        name = f"{layer.step.capitalize()} · {layer.name.partition(' · ')[2]}" if is_sampled else layer.name
        causes = layers.setdefault(name, LayerTime(result.layer_span_ps(at), {})).by_cause_s
        for index in run.layer_operator_ids[at]:
            scheduled = run.timeline[index]
            weight = result.path.own_runs[index] * 1e-12
            own_ps = scheduled.kernel_run.duration_ps - scheduled.exposed_ps
            for cause, time_ps in (
                (result.totals[scheduled.kernel_run].bound, own_ps),
                ("communication", scheduled.exposed_ps),
            ):
                causes[cause] = causes.get(cause, 0) + time_ps * weight
    waits_s = {"host_wait": result.path.host_wait_ps * 1e-12, "bubble": critical_path_s(run, result.path)["waiting"]}
    if sum(waits_s.values()) > 1e-6 * run.latency_s:
        layers[WAITING] = LayerTime(None, waits_s)
    return layers


def merged_order(sides: Sequence[Mapping[str, object]]) -> list[str]:
    order: list[str] = []
    for side in sides:
        place = 0
        for name in side:
            if name not in order:
                order.insert(place, name)
            place = order.index(name) + 1
    return order


def _cause_name(result: Result, cause: str) -> str:
    others = {
        "latency": "Latency",
        "communication": "Communication",
        "bubble": "Other micro-batches",
        "host_wait": "Hosts",
    }
    return (resource_names(result.run.chip) | others)[cause]


def _difference(name: str, results: Mapping[int, Result], causes: Mapping[int, Mapping[str, float]]) -> dict[str, Any]:
    totals = {at: sum(by_cause.values()) for at, by_cause in causes.items()}
    slowest, fastest = (pick(totals, key=lambda at: totals[at]) for pick in (max, min))
    gaps = {cause: time_s - causes[fastest].get(cause, 0) for cause, time_s in causes[slowest].items()}
    cause = max(gaps, key=lambda cause: gaps[cause]) if totals[slowest] > totals[fastest] else ""
    return {
        "name": name,
        "durations_s": totals,
        "difference_s": totals[slowest] - totals[fastest],
        "slowest": slowest,
        "fastest": fastest,
        "cause": cause,
        "cause_text": cause and _cause_name(results[slowest], cause),
    }


def layer_differences(results: Sequence[Result | None]) -> list[dict[str, Any]]:
    running = {at: result for at, result in enumerate(results) if result}
    sides = {at: layer_times(result) for at, result in running.items()}
    rows = []
    for name in sorted(merged_order(list(sides.values())), key=lambda layer: layer == WAITING):
        row = _difference(
            name, running, {at: side[name].by_cause_s if name in side else {} for at, side in sides.items()}
        )
        rows.append(row | {"durations_s": [row["durations_s"].get(at) for at in range(len(results))]})
    return rows


def _path_causes(result: Result) -> dict[str, float]:
    """The parts of the run's own verdict, in the wider terms that unlike chips have in common."""
    times_s = defaultdict[str, float](float)
    for part in explain(result).parts:
        cause = part.cause if part.cause == "host_wait" else bound_of(part.cause)
        if cause == "link" or part.cause == "link_latency":
            cause = "communication"
        times_s[cause] += part.time_ps * 1e-12
    return times_s


def main_cause(slower: Result, faster: Result) -> str:
    """Of the difference between two whole runs, in words."""
    totals = [_path_causes(slower), _path_causes(faster)]
    row = _difference("", {0: slower, 1: faster}, dict(enumerate(totals)))
    if not row["cause"] or row["slowest"]:
        return ""
    extra_s = totals[0][row["cause"]] - totals[1][row["cause"]]
    return f"{row['cause_text']}, which costs it {format_seconds(extra_s)} more"


def numbered_alike(layers: Iterable[tuple[str, object, Row]]) -> Iterator[tuple[str, list[Row]]]:
    """Each is a name, a trait and a row. Neighbours of one trait that differ only in their number get one name."""
    for _, group in groupby(layers, lambda layer: (re.sub(r"\d+$", "", layer[0]), layer[1])):
        names, _, rows = zip(*group, strict=True)
        yield f"{names[0]} to {names[-1].split()[-1]}" if len(names) > 1 else names[0], list(rows)


def fold_repeats(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Neighbours that differ only in their number, and have one cause, become one row of their sums."""
    folded = []
    for name, members in numbered_alike((row["name"], (row["cause"], row["slowest"]), row) for row in rows):
        first = members[0]
        columns = zip(*(member["durations_s"] for member in members), strict=True)
        sums = [None if column[0] is None else sum(column) for column in columns]
        difference_s = sum(member["difference_s"] for member in members)
        folded.append(first | {"name": name, "durations_s": sums, "difference_s": difference_s})
    return folded
