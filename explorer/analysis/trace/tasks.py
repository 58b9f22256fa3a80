"""Single tasks at their real times. Within a folded stretch, each repeat shows the iterations that were simulated."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.analysis.result import Result
from explorer.analysis.trace.critical_path import critical_tasks
from explorer.analysis.trace.recording import Recording
from explorer.engine.records import Ints, Spans

# A slice is a task's hold on one resource, at its real time.
# is_first: the slice starts here, and is not the rest of one that a fold or the view has cut.
SLICE = np.dtype(
    [(name, np.int64) for name in ("start_ps", "end_ps", "operator_id", "task", "resource", "flow", "is_first")]
)
Slices = NDArray[np.void]

# A view with more iterations or operators than this shows load instead of tasks, which would be a few pixels wide.
_MOST_ITERATIONS = 600
_MOST_OPERATORS = 40
_MOST_FOLLOWERS = 24  # of a task, that get an arrow; more would hide the tracks
# The search for a neighbouring task looks about a microsecond ahead at first, and twice as far each time that it finds
# none. Where that takes in too many iterations, it looks so many times less far.
_FIRST_REACH_PS = 2**20
_REACH_CUT = 8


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
    spans: Spans  # at real times


def _recording_of(result: Result, operator_id: int) -> Recording:
    return result.recording(result.run.timeline[operator_id].kernel_run)


def pieces_of(result: Result, from_ps: int, to_ps: int) -> list[Piece] | None:
    """None where the stretch has too many iterations for its tasks to be told apart."""
    timeline = result.run.timeline
    operator_ids = timeline.ids_between(from_ps, to_ps)
    if len(operator_ids) > _MOST_OPERATORS:
        return None
    pieces: list[Piece] = []
    iterations = 0
    for operator_id in operator_ids.tolist():
        scheduled = timeline[operator_id]
        unfolding = scheduled.kernel_run.totals.unfolding
        local_ps = max(from_ps - scheduled.start_ps, 0)
        end_ps = min(to_ps, scheduled.end_ps) - scheduled.start_ps
        while local_ps < end_ps:
            iterations += 1
            if iterations > _MOST_ITERATIONS:
                return None
            until_ps = end_ps
            if unfolding.is_folded:
                iteration_end_ps = unfolding.iteration_at(local_ps)[2]
                until_ps = min(max(iteration_end_ps, local_ps + 1), end_ps)
            simulated_ps = int(unfolding.simulated_ps(np.array([local_ps]))[0])
            shift_ps = scheduled.start_ps + local_ps - simulated_ps
            piece = Piece(operator_id, simulated_ps, simulated_ps + until_ps - local_ps, shift_ps)
            if pieces and pieces[-1].operator_id == operator_id and pieces[-1].shift_ps == shift_ps:
                pieces[-1] = pieces[-1]._replace(to_ps=piece.to_ps)  # no fold lies between the two
            else:
                pieces.append(piece)
            local_ps = until_ps
    return pieces


def _unfold(recording: Recording, spans: Spans, piece: Piece) -> Slices:
    spans = spans[(spans["start_ps"] < piece.to_ps) & (spans["end_ps"] > piece.from_ps)]
    slices = np.zeros(len(spans), SLICE)
    slices["start_ps"] = np.maximum(spans["start_ps"], piece.from_ps) + piece.shift_ps
    slices["end_ps"] = np.minimum(spans["end_ps"], piece.to_ps) + piece.shift_ps
    slices["operator_id"] = piece.operator_id
    slices["task"] = spans["task"]
    slices["resource"] = spans["resource"]
    slices["flow"] = recording.trace.task_instructions["flow"][spans["task"]]
    slices["is_first"] = spans["start_ps"] >= piece.from_ps
    return slices


def slices_of(result: Result, resources: Ints, pieces: list[Piece]) -> Slices:
    is_wanted = np.zeros(len(result.run.machine.resources), bool)
    is_wanted[resources] = True
    found = [np.zeros(0, SLICE)]
    for piece in pieces:
        recording = _recording_of(result, piece.operator_id)
        spans = recording.trace.spans
        near = recording.spans.touching(piece.from_ps, piece.to_ps)
        wanted = near[is_wanted[spans["resource"][near]]]
        found.append(_unfold(recording, spans.take(wanted), piece))
    return np.concatenate(found)


def slice_at(result: Result, resources: Ints, time_ps: int, slack_ps: int) -> np.void | None:
    """The nearest within the operators that run at that time, if any is near enough."""
    timeline = result.run.timeline
    running = timeline.ids_between(time_ps, time_ps + 1)
    if not len(running):
        return None
    start_ps, end_ps = timeline.span_ps(running)
    for reach_ps in (0, slack_ps):
        pieces = pieces_of(result, max(time_ps - reach_ps, start_ps), min(time_ps + reach_ps + 1, end_ps))
        slices = slices_of(result, resources, pieces or [])
        if len(slices):
            distances_ps = np.maximum(slices["start_ps"] - time_ps, time_ps - slices["end_ps"])
            nearest: np.void = slices[distances_ps.argmin()]
            return nearest
    return None


def next_slice(result: Result, resource: int, time_ps: int, direction: int) -> np.void | None:
    """The first that starts on a resource after a time, or the last that starts before it."""
    timeline = result.run.timeline
    if direction > 0:
        operators = timeline.between(time_ps + 1, timeline.duration_ps)
    else:
        operators = sorted(timeline.between(0, time_ps), key=lambda scheduled: -scheduled.end_ps)
    for scheduled in operators:
        if not scheduled.kernel_run.totals.usage["busy_ps"][resource]:
            continue
        if direction > 0:
            found = _first_met(result, resource, max(time_ps + 1, scheduled.start_ps), scheduled.end_ps)
        else:
            found = _first_met(result, resource, min(time_ps, scheduled.end_ps), scheduled.start_ps)
        if found is not None:
            return found
    return None


def _first_met(result: Result, resource: int, at_ps: int, goal_ps: int) -> np.void | None:
    """The slice whose start is met first on the way from one time to another, earlier or later."""
    direction = 1 if goal_ps > at_ps else -1
    reach_ps = _FIRST_REACH_PS
    while at_ps != goal_ps and reach_ps:
        until_ps = at_ps + direction * min(reach_ps, abs(goal_ps - at_ps))
        pieces = pieces_of(result, min(at_ps, until_ps), max(at_ps, until_ps))
        if pieces is None:
            reach_ps //= _REACH_CUT
            continue
        slices = slices_of(result, np.array([resource]), pieces)
        slices = slices[slices["is_first"] > 0]
        if len(slices):
            first: np.void = slices[(slices["start_ps"] * direction).argmin()]
            return first
        at_ps = until_ps
        reach_ps = 2 * reach_ps + 1
    return None


def _place(recording: Recording, operator_id: int, task: int, shift_ps: int) -> PlacedTask:
    trace = recording.trace
    spans = trace.spans.take(np.flatnonzero(trace.spans["task"] == task))
    spans["start_ps"] += shift_ps
    spans["end_ps"] += shift_ps
    start_ps = int(trace.tasks["start_ps"][task]) + shift_ps
    end_ps = int(trace.tasks["end_ps"][task]) + shift_ps
    return PlacedTask(operator_id, task, start_ps, end_ps, spans)


def place_task(result: Result, operator_id: int, task: int, time_ps: int) -> PlacedTask:
    """The repeat that is running at a time; otherwise the first."""
    scheduled = result.run.timeline[operator_id]
    recording = result.recording(scheduled.kernel_run)
    record = recording.trace.tasks[task]
    now_ps = recording.simulated_ps(time_ps - scheduled.start_ps)
    is_running = scheduled.start_ps <= time_ps < scheduled.end_ps and record["start_ps"] <= now_ps <= record["end_ps"]
    if not is_running:
        now_ps = int(record["start_ps"])
        time_ps = scheduled.start_ps + int(recording.trace.unfolding.real_ps(np.array([now_ps]))[0])
    return _place(recording, operator_id, task, time_ps - now_ps)


def dependencies(result: Result, placed: PlacedTask) -> tuple[list[PlacedTask], list[PlacedTask]]:
    """The task that it last waited for, if any, and the first of those that last waited for it."""
    recording = _recording_of(result, placed.operator_id)
    tasks = recording.trace.tasks
    shift_ps = placed.start_ps - int(tasks["start_ps"][placed.task])
    cause = int(tasks["waited_for"][placed.task])
    followers = np.flatnonzero(tasks["waited_for"] == placed.task)[:_MOST_FOLLOWERS].tolist()
    return (
        [_place(recording, placed.operator_id, cause, shift_ps)] if cause >= 0 else [],
        [_place(recording, placed.operator_id, task, shift_ps) for task in followers],
    )


def critical_slices(result: Result, placed: PlacedTask, from_ps: int, to_ps: int) -> Slices:
    """The chain that leads to a task, from start to end of each link, on the resource that it holds longest.

    The simulated chain ends at the task, so earlier repeats of a folded stretch show it only up to the same point.
    """
    scheduled = result.run.timeline[placed.operator_id]
    recording = result.recording(scheduled.kernel_run)
    trace = recording.trace
    is_critical = np.zeros(len(trace.tasks), bool)
    is_critical[critical_tasks(recording, placed.task)] = True
    spans = trace.spans.take(np.flatnonzero(is_critical[trace.spans["task"]]))
    longest_first = spans[np.argsort(spans["start_ps"] - spans["end_ps"], kind="stable")]
    _, first_of_each_task = np.unique(longest_first["task"], return_index=True)
    links = longest_first[first_of_each_task]
    links["start_ps"] = trace.tasks["start_ps"][links["task"]]
    links["end_ps"] = trace.tasks["end_ps"][links["task"]]

    pieces = pieces_of(result, max(from_ps, scheduled.start_ps), min(to_ps, placed.end_ps, scheduled.end_ps)) or []
    parts = [_unfold(recording, links, piece) for piece in pieces if piece.operator_id == scheduled.id]
    slices: Slices = np.concatenate([np.zeros(0, SLICE), *parts])
    return slices[np.argsort(slices["start_ps"], kind="stable")]
