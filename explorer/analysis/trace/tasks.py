"""Single tasks at their real times. Within a folded stretch, each repeat shows the turns that were simulated."""

import re
from typing import NamedTuple

import numpy as np

from explorer.analysis.bottleneck.link_levels import uplink_titles
from explorer.analysis.result import Result
from explorer.analysis.trace.critical_path import critical_tasks
from explorer.analysis.trace.recording import Recording
from explorer.engine.records import Op, Rows, Wait
from explorer.hardware.machine import Machine, Unit
from explorer.units.display import format_bytes, format_si, format_time

# is_first: the slice starts here, and is not the rest of one that a fold or the view has cut.
SLICE = np.dtype([(name, np.int64) for name in ("start_ps", "end_ps", "slot", "task", "resource", "flow", "is_first")])
_MOST_ITERATIONS = 600
_MOST_OPERATORS = 40
_MOST_FOLLOWERS = 24
_WAITS = {
    Wait.DATA: "data",
    Wait.SPACE: "buffer space",
    Wait.COMMAND: "a command",
    Wait.PACE: "slower tiles",
    Wait.QUEUE: "its turn in a queue",
    Wait.SCHEDULE: "its slot in the schedule",
}


class Piece(NamedTuple):
    """A stretch of simulated time, which is shown `shift_ps` later."""

    operator_id: int
    from_ps: int
    to_ps: int
    shift_ps: int


class PlacedTask(NamedTuple):
    operator_id: int
    task: int
    start_ps: int
    end_ps: int
    spans: Rows  # at real times


def pieces_of(result: Result, from_ps: int, to_ps: int) -> list[Piece] | None:
    """None where the stretch has too many turns for its tasks to be told apart."""
    pieces: list[Piece] = []
    operator_ids = result.operators_in(from_ps, to_ps)
    iterations = 0
    if len(operator_ids) > _MOST_OPERATORS:
        return None
    for index in operator_ids:
        scheduled = result.run.timeline[index]
        unfolding = scheduled.kernel_run.totals.unfolding
        local_ps = max(from_ps - scheduled.start_ps, 0)
        end_ps = min(to_ps, scheduled.end_ps) - scheduled.start_ps
        while local_ps < end_ps:
            if (iterations := iterations + 1) > _MOST_ITERATIONS:
                return None
            until_ps = (
                min(max(unfolding.iteration_at(local_ps)[2], local_ps + 1), end_ps) if unfolding.is_folded else end_ps
            )
            simulated_ps = int(unfolding.simulated_ps(np.array([local_ps]))[0])
            shift_ps = scheduled.start_ps + local_ps - simulated_ps
            piece = Piece(index, simulated_ps, simulated_ps + until_ps - local_ps, shift_ps)
            if pieces and (pieces[-1].operator_id, pieces[-1].shift_ps) == (index, shift_ps):
                piece = pieces.pop()._replace(to_ps=piece.to_ps)
            pieces.append(piece)
            local_ps = until_ps
    return pieces


def _unfold(recording: Recording, spans: Rows, piece: Piece) -> Rows:
    spans = spans[(spans["start_ps"] < piece.to_ps) & (spans["end_ps"] > piece.from_ps)]
    slices = np.zeros(len(spans), SLICE)
    slices["start_ps"] = np.maximum(spans["start_ps"], piece.from_ps) + piece.shift_ps
    slices["end_ps"] = np.minimum(spans["end_ps"], piece.to_ps) + piece.shift_ps
    slices["slot"] = piece.operator_id
    slices["task"] = spans["task"]
    slices["resource"] = spans["resource"]
    slices["flow"] = recording.trace.task_instructions["flow"][spans["task"]]
    slices["is_first"] = spans["start_ps"] >= piece.from_ps
    return slices


def slices_of(result: Result, resources: Rows, pieces: list[Piece]) -> Rows:
    is_wanted = np.zeros(len(result.run.machine.resources), bool)
    found = [np.zeros(0, SLICE)]
    is_wanted[resources] = True
    for piece in pieces:
        recording = result.recording(result.run.timeline[piece.operator_id].kernel_run)
        spans = recording.trace.spans
        near = recording.spans.touching(piece.from_ps, piece.to_ps)
        found.append(_unfold(recording, spans.take(near[is_wanted[spans["resource"][near]]]), piece))
    return np.concatenate(found)


def slice_at(result: Result, resources: Rows, time_ps: int, slack_ps: int) -> Rows | None:
    """The nearest within the operator at that time, if any is near enough."""
    scheduled = result.run.timeline[result.run.operator_at(time_ps)]
    for reach_ps in (0, slack_ps):
        pieces = pieces_of(
            result, max(time_ps - reach_ps, scheduled.start_ps), min(time_ps + reach_ps + 1, scheduled.end_ps)
        )
        if len(slices := slices_of(result, resources, pieces or [])):
            return slices[np.maximum(slices["start_ps"] - time_ps, time_ps - slices["end_ps"]).argmin()]
    return None


def next_slice(result: Result, resource: int, time_ps: int, direction: int) -> Rows | None:
    """The first that starts on a resource after a time, or the last that starts before it."""
    run = result.run
    for scheduled in run.timeline[run.operator_at(time_ps) :: direction]:
        at_ps = max(time_ps + 1, scheduled.start_ps) if direction > 0 else min(time_ps, scheduled.end_ps)
        end_ps = scheduled.end_ps if direction > 0 else scheduled.start_ps
        reach_ps = 2**20
        while scheduled.kernel_run.totals.usage["busy_ps"][resource] and (end_ps - at_ps) * direction > 0:
            until_ps = at_ps + direction * min(reach_ps, abs(end_ps - at_ps))
            if (pieces := pieces_of(result, *sorted((at_ps, until_ps)))) is None:
                reach_ps //= 8
                continue
            slices = slices_of(result, np.array([resource]), pieces)
            if len(slices := slices[slices["is_first"] > 0]):
                return slices[(slices["start_ps"] * direction).argmin()]
            at_ps = until_ps
            reach_ps = 2 * reach_ps + 1
    return None


def _place(recording: Recording, operator_id: int, task: int, shift_ps: int) -> PlacedTask:
    trace = recording.trace
    spans = trace.spans.take(np.flatnonzero(trace.spans["task"] == task))
    spans["start_ps"] += shift_ps
    spans["end_ps"] += shift_ps
    start_ps, end_ps = (int(trace.tasks[name][task]) + shift_ps for name in ("start_ps", "end_ps"))
    return PlacedTask(operator_id, task, start_ps, end_ps, spans)


def place_task(result: Result, index: int, task: int, time_ps: int) -> PlacedTask:
    """The repeat that is running at a time; otherwise the first."""
    scheduled = result.run.timeline[index]
    recording = result.recording(scheduled.kernel_run)
    unfolding = recording.trace.unfolding
    row = recording.trace.tasks[task]
    now_ps = int(unfolding.simulated_ps(np.array([time_ps - scheduled.start_ps]))[0])
    if not (scheduled.start_ps <= time_ps < scheduled.end_ps and row["start_ps"] <= now_ps <= row["end_ps"]):
        now_ps = int(row["start_ps"])
        time_ps = scheduled.start_ps + int(unfolding.real_ps(np.array([now_ps]))[0])
    return _place(recording, index, task, time_ps - now_ps)


def dependencies(result: Result, placed: PlacedTask) -> tuple[list[PlacedTask], list[PlacedTask]]:
    """The task that it last waited for, if any, and the first of those that last waited for it."""
    recording = result.recording(result.run.timeline[placed.operator_id].kernel_run)
    tasks = recording.trace.tasks
    shift_ps = placed.start_ps - int(tasks["start_ps"][placed.task])
    cause = int(tasks["waited_for"][placed.task])
    followers = np.flatnonzero(tasks["waited_for"] == placed.task)[:_MOST_FOLLOWERS].tolist()
    return (
        [_place(recording, placed.operator_id, cause, shift_ps)] if cause >= 0 else [],
        [_place(recording, placed.operator_id, task, shift_ps) for task in followers],
    )


def critical_slices(result: Result, placed: PlacedTask, from_ps: int, to_ps: int) -> Rows:
    """The chain that leads to a task, from start to end of each link, on the resource that it holds longest.

    The simulated chain ends at the task, so earlier repeats of a folded stretch show it only up to the same point.
    """
    scheduled = result.run.timeline[placed.operator_id]
    recording = result.recording(scheduled.kernel_run)
    trace = recording.trace
    is_critical = np.zeros(len(recording.trace.tasks), bool)
    is_critical[critical_tasks(recording, placed.task)] = True
    spans = trace.spans.take(np.flatnonzero(is_critical[trace.spans["task"]]))
    spans = spans[np.argsort(spans["start_ps"] - spans["end_ps"], kind="stable")]
    spans = spans[np.unique(spans["task"], return_index=True)[1]]
    spans["start_ps"], spans["end_ps"] = (trace.tasks[name][spans["task"]] for name in ("start_ps", "end_ps"))
    pieces = pieces_of(result, max(from_ps, scheduled.start_ps), min(to_ps, placed.end_ps, scheduled.end_ps)) or []
    slices = np.concatenate([np.zeros(0, SLICE), *(_unfold(recording, spans, piece) for piece in pieces)])
    return slices[np.argsort(slices["start_ps"], kind="stable")]


def resource_name(machine: Machine, resource: int) -> str:
    nodes = machine.floorplan.nodes
    chip = machine.chip
    unit = Unit(machine.resources["unit"][resource])
    node = nodes[machine.resources["node"][resource]].name
    if resource == machine.launcher:
        return "Kernel launches"
    if unit <= Unit.CONTROL:
        return f"{node} · {machine.unit_label(Unit(unit))}"
    wires = [machine.floorplan.wires[at] for at in np.flatnonzero(machine.wire_resources == resource)]
    if unit in (Unit.LINK_OUT, Unit.LINK_IN):
        levels, way = (machine.uplinks, "out") if unit is Unit.LINK_OUT else (machine.downlinks, "in")
        return f"{node} {way}" if wires else f"{uplink_titles(chip)[levels.index(resource)]} {way}"
    if unit is Unit.NOC:
        source = nodes[wires[0].source].name
        target = nodes[wires[0].target].name
        return f"{source} → {target.removeprefix(re.split('[0-9]', source)[0]) or target}"
    if unit in (Unit.SRAM, Unit.HOST):
        ways = {(True, True): "copies", (True, False): "out", (False, True): "in"}
        own = machine.resources["node"][resource]
        return f"{node} {ways[wires[0].source == own, wires[0].target == own]}"
    return node


def task_title(result: Result, operator_id: int, task: int) -> str:
    kernel_run = result.run.timeline[operator_id].kernel_run
    step = result.recording(kernel_run).trace.task_instructions[task]
    if step["op"] == Op.MOVE:
        flow = kernel_run.flows[step["flow"]]
        verb = flow.action if flow.action in ("read", "write", "prefetch", "evict") else "move"
        return f"{verb.capitalize()} {flow.name}"
    return resource_name(result.run.machine, int(step["target"]))


def task_facts(result: Result, placed: PlacedTask) -> list[tuple[str, str]]:
    kernel_run = result.run.timeline[placed.operator_id].kernel_run
    trace = result.recording(kernel_run).trace
    row = trace.tasks[placed.task]
    step = trace.task_instructions[placed.task]
    length_ps = placed.end_ps - placed.start_ps
    facts = [("takes", format_time(length_ps)), ("from", format_time(placed.start_ps, 6))]
    if step["op"] == Op.MOVE:
        facts.append(("carries", f"{format_bytes(int(row['amount']))} over {len(placed.spans):,} hops"))
    elif step["target"] != result.run.machine.launcher:
        work = int(trace.program.amounts[step["work"], trace.iterations["last"][row["iteration"]]])
        facts.append(("does", f"{format_si(work, 'FLOP')} in " * (work > 0) + f"{row['amount']:,} cycles"))
    if row["reason"] in _WAITS:
        cause = f" ({task_title(result, placed.operator_id, int(row['waited_for']))})" if row["waited_for"] >= 0 else ""
        facts.append(("waited for", _WAITS[row["reason"]] + cause))
    if row["queued_ps"]:
        facts.append(("queued", format_time(int(row["queued_ps"]))))
    if (weight := int(trace.iterations["weight"][row["iteration"]])) > 1:
        facts.append(("folded", f"stands for {weight:,} alike"))
    return [*facts, ("in", result.operator_name(placed.operator_id))]
