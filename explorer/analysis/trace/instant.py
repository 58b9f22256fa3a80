"""The state of the chip at one instant, looked up in the trace. The picture shows this and nothing else."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from explorer.analysis.result import Result
from explorer.analysis.trace.recording import Flights, Recording, sum_by
from explorer.engine.records import Floats, Ints, Mask, Spans
from explorer.hardware.machine import Memory, Unit
from explorer.simulation.run import Run
from explorer.simulation.timeline import ScheduledOperator
from explorer.workload.graph import Kind

_FILLS_A_STRIDE = 8192  # the sum of all whole strides before an instant is kept for the next one
_TASKS_AHEAD = 8  # for each tile: how far to look for its next task. One further off shows no wait


@dataclass(frozen=True, eq=False)
class Instant:
    scheduled: ScheduledOperator
    recording: Recording
    local_ps: int  # since the operator started
    simulated_ps: int
    task: Ints  # by resource: the task that holds it, or -1
    load: Floats  # by resource: its busy share of the current iteration
    wait: Ints  # by node: the Wait that keeps a tile's main unit from its next block
    buffer_bytes: Floats  # by node and Kind
    held_bytes: Floats  # by holding of the operator
    flights: Flights
    progress: Floats  # by flight: the share of its journey that is over

    @cached_property
    def busy_units(self) -> Mask:
        """By Unit and node."""
        resources = self.recording.machine.resources
        busy = np.flatnonzero(self.task >= 0)
        is_busy = np.zeros((len(Unit), len(self.wait) + 1), bool)  # the last is for the launcher, which has no node
        is_busy[resources["unit"][busy], resources["node"][busy]] = True
        return is_busy[:, :-1]

    def telling_tile(self) -> int:
        """One whose matrix unit works, if any does."""
        tiles = self.recording.machine.tiles
        return int(tiles[self.busy_units[Unit.MATRIX, tiles].argmax()])

    @property
    def last_level_bytes(self) -> Floats:
        """By Kind, in the whole last-level SRAM."""
        kinds = np.array([holding.kind for holding in self.scheduled.holdings], np.int64)
        return sum_by(kinds, self.held_bytes, len(Kind))

    @property
    def loop_indices(self) -> tuple[int, ...] | None:
        """Of the iteration that the slowest tile is in; None once all iterations are over."""
        trace = self.recording.trace
        iteration = trace.unfolding.iteration_at(self.local_ps)[0]
        if iteration >= len(trace.iterations):
            return None
        return trace.unfolding.loop_indices(iteration, self.local_ps)


def look_up(result: Result, time_ps: int) -> Instant:
    """Of the operator that a cursor at that time selects. In a gap, the chip is as the last one left it."""
    scheduled = result.run.timeline.current(time_ps)
    recording = result.recording(scheduled.kernel_run)
    unfolding = recording.trace.unfolding
    local_ps = min(max(time_ps - scheduled.start_ps, 0), scheduled.kernel_run.duration_ps)
    now_ps = recording.simulated_ps(local_ps)

    _, iteration_start_ps, iteration_end_ps = unfolding.iteration_at(local_ps)
    shift_ps = now_ps - local_ps  # from real time to simulated
    spans, load = _iteration(recording, iteration_start_ps + shift_ps, iteration_end_ps + shift_ps)
    is_open = (spans["start_ps"] <= now_ps) & (now_ps < spans["end_ps"])
    task = np.full(len(recording.machine.resources), -1)
    task[spans["resource"][is_open]] = spans["task"][is_open]

    flying = recording.in_flight.touching(now_ps, now_ps)
    flights = Flights(*(column[flying] for column in recording.flights))
    return Instant(
        scheduled=scheduled,
        recording=recording,
        local_ps=local_ps,
        simulated_ps=now_ps,
        task=task,
        load=load,
        wait=_waits(recording, now_ps, task),
        buffer_bytes=_buffer_bytes(recording, now_ps),
        held_bytes=recording.held_bytes(scheduled.holdings, np.array([local_ps]))[:, 0],
        flights=flights,
        progress=(now_ps - flights.start_ps) / (flights.end_ps - flights.start_ps),
    )


@lru_cache(maxsize=4)
def _iteration(recording: Recording, from_ps: int, to_ps: int) -> tuple[Spans, Floats]:
    """The spans that touch an iteration, and each resource's busy share of it."""
    spans = recording.trace.spans.take(recording.spans.touching(from_ps, to_ps))
    overlap_ps = np.minimum(spans["end_ps"], to_ps) - np.maximum(spans["start_ps"], from_ps)
    busy_ps = sum_by(spans["resource"], overlap_ps, len(recording.machine.resources))
    return spans, busy_ps / max(to_ps - from_ps, 1)


def _waits(recording: Recording, now_ps: int, task: Ints) -> Ints:
    """By node: what the next task of its main unit waits for, if the unit is idle."""
    machine = recording.machine
    started = np.searchsorted(recording.main_tasks["start_ps"], now_ps, side="right")
    coming = recording.main_tasks[started : started + _TASKS_AHEAD * len(machine.tiles)]
    coming = coming[::-1]  # backwards, so that each unit's next task is written last
    units = recording.trace.program.instructions["target"][coming["instruction"]]
    wait = np.zeros(len(machine.floorplan.nodes), np.int64)
    wait[machine.resources["node"][units]] = coming["reason"] * (task[units] < 0)
    return wait


def _sum_fills(recording: Recording, first: int, end: int) -> Floats:
    fills = recording.fills
    cells = fills.node[first:end] * len(Kind) + fills.kind[first:end]
    nodes = len(recording.machine.floorplan.nodes)
    return sum_by(cells, fills.change_bytes[first:end], nodes * len(Kind)).reshape(nodes, -1)


_sum_earlier_fills = lru_cache(maxsize=4)(_sum_fills)


def _buffer_bytes(recording: Recording, now_ps: int) -> Floats:
    done = int(np.searchsorted(recording.fills.time_ps, now_ps, side="right"))
    earlier = done - done % _FILLS_A_STRIDE
    return _sum_earlier_fills(recording, 0, earlier) + _sum_fills(recording, earlier, done)


def busy_resources(result: Result, time_ps: int) -> Ints:
    """A small part of `look_up`, for pictures of many pipeline stages at once."""
    busy = [np.zeros(0, np.int64)]
    for scheduled in result.run.timeline.at(time_ps):
        recording = result.recording(scheduled.kernel_run)
        now_ps = recording.simulated_ps(time_ps - scheduled.start_ps)
        busy.append(recording.trace.spans["resource"][recording.spans.touching(now_ps, now_ps)])
    return np.concatenate(busy)


def fill_levels(run: Run, instant: Instant) -> list[tuple[Memory, Floats]]:
    """Each level's bytes, by node and Kind. Of DRAM, activations are not counted."""
    machine = run.machine
    in_tiles = instant.buffer_bytes[machine.tiles]
    in_last_level = _spread_over(machine.last_level, instant.last_level_bytes)
    if machine.last_level is machine.tile_sram:
        levels = [(machine.last_level, in_tiles + in_last_level)]
    else:
        levels = [(machine.tile_sram, in_tiles), (machine.last_level, in_last_level)]
    if machine.dram:
        levels.append((machine.dram, _spread_over(machine.dram, _dram_bytes(run, instant.scheduled))))
    return levels


def _spread_over(memory: Memory, bytes_by_kind: Floats) -> Floats:
    nodes = len(memory.nodes)
    return (bytes_by_kind / nodes)[None].repeat(nodes, axis=0)


def _dram_bytes(run: Run, scheduled: ScheduledOperator) -> Floats:
    """By Kind: all that the chip keeps, less what is pinned in SRAM."""
    footprint = run.partition.footprint
    stored = np.zeros(len(Kind))
    stored[Kind.WEIGHT] = footprint.weight_bytes
    stored[Kind.CACHE] = footprint.cache_bytes
    stored[Kind.OUTPUT] = footprint.training_bytes
    for holding in scheduled.holdings:
        if holding.is_pinned:
            stored[holding.kind] -= holding.start_bytes
    return np.maximum(stored, 0)
