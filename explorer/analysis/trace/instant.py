"""The state of the chip at one instant, looked up in the trace. The picture shows this and nothing else."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from explorer.analysis.result import Result
from explorer.analysis.trace.recording import Flights, Recording
from explorer.engine.records import Rows
from explorer.hardware.machine import Memory, Unit
from explorer.simulation.run import Run, ScheduledOperator
from explorer.workload.graph import Kind

_FILLS_A_STRIDE = 8192  # the sum of all whole strides before an instant is kept for the next one


@dataclass(frozen=True, eq=False)
class Instant:
    scheduled: ScheduledOperator
    recording: Recording
    local_ps: int  # since the operator started
    simulated_ps: int
    task: Rows  # by resource: the task that holds it, or -1
    load: Rows  # by resource: its busy share of the current turn
    wait: Rows  # by node: the Wait that keeps a tile's main unit from its next block
    buffer_bytes: Rows  # by node and Kind
    held_bytes: Rows  # by holding of the slot
    flights: Flights
    progress: Rows  # by flight: the share of its journey that is over

    @cached_property
    def busy_units(self) -> Rows:
        """By Unit and node."""
        machine = self.recording.machine
        busy = np.flatnonzero(self.task >= 0)
        is_busy = np.zeros((len(Unit), len(self.wait) + 1), bool)  # the last is for the launcher, which has no node
        is_busy[machine.resources["unit"][busy], machine.resources["node"][busy]] = True
        return is_busy[:, :-1]

    def telling_tile(self) -> int:
        """One whose matrix unit works, if any does."""
        tiles = self.recording.machine.tiles
        return int(tiles[self.busy_units[Unit.MATRIX, tiles].argmax()])

    @property
    def last_level_bytes(self) -> Rows:
        """By Kind, in the whole store."""
        kinds = np.array([holding.kind for holding in self.scheduled.holdings], np.int64)
        return np.bincount(kinds, self.held_bytes, len(Kind))

    @property
    def loop_indices(self) -> tuple[int, ...] | None:
        """Of the turn that the slowest tile is in; None once all turns are over."""
        trace = self.recording.trace
        iteration = trace.unfolding.iteration_at(self.local_ps)[0]
        return trace.unfolding.loop_indices(iteration, self.local_ps) if iteration < len(trace.iterations) else None


@lru_cache(maxsize=4)
def _iteration(recording: Recording, from_ps: int, to_ps: int) -> tuple[Rows, Rows]:
    """The spans that touch a turn, and each resource's busy share of it."""
    spans = recording.trace.spans.take(recording.spans.touching(from_ps, to_ps))
    overlap_ps = np.minimum(spans["end_ps"], to_ps) - np.maximum(spans["start_ps"], from_ps)
    return spans, np.bincount(spans["resource"], overlap_ps, len(recording.machine.resources)) / max(to_ps - from_ps, 1)


def _sum_fills(recording: Recording, first: int, end: int) -> Rows:
    _, nodes, kinds, change_bytes = (column[first:end] for column in recording.fills)
    return np.bincount(nodes * len(Kind) + kinds, change_bytes, len(recording.machine.floorplan.nodes) * len(Kind))


_sum_earlier_fills = lru_cache(maxsize=4)(_sum_fills)


def look_up(result: Result, time_ps: int) -> Instant:
    run = result.run
    scheduled = run.timeline[run.operator_at(time_ps)]
    recording = result.recording(scheduled.kernel_run)
    local_ps = time_ps - scheduled.start_ps
    trace = recording.trace
    resources = run.machine.resources
    nodes = len(run.machine.floorplan.nodes)
    now_ps = int(trace.unfolding.simulated_ps(np.array([local_ps]))[0])

    _, iteration_start_ps, iteration_end_ps = trace.unfolding.iteration_at(local_ps)
    from_ps = iteration_start_ps - local_ps + now_ps
    to_ps = iteration_end_ps - local_ps + now_ps
    spans, load = _iteration(recording, from_ps, to_ps)
    is_open = (spans["start_ps"] <= now_ps) & (now_ps < spans["end_ps"])
    task = np.full(len(resources), -1)
    task[spans["resource"][is_open]] = spans["task"][is_open]

    coming = recording.main_tasks[np.searchsorted(recording.main_tasks["start_ps"], now_ps, side="right") :]
    coming = coming[: 8 * len(run.machine.tiles)][::-1]  # backwards, so that each unit's next task is written last
    units = trace.program.instructions["target"][coming["instruction"]]
    wait = np.zeros(nodes, np.int64)
    wait[resources["node"][units]] = coming["reason"] * (task[units] < 0)

    done = int(np.searchsorted(recording.fills[0], now_ps, side="right"))
    earlier = done - done % _FILLS_A_STRIDE
    buffers = _sum_earlier_fills(recording, 0, earlier) + _sum_fills(recording, earlier, done)

    flying = recording.in_flight.touching(now_ps, now_ps)
    flights = Flights(*(column[flying] for column in recording.flights))
    progress = (now_ps - flights.start_ps) / (flights.end_ps - flights.start_ps)
    held = recording.held_bytes(scheduled.holdings, np.array([local_ps]))[:, 0]
    return Instant(
        scheduled, recording, local_ps, now_ps, task, load, wait, buffers.reshape(nodes, -1), held, flights, progress
    )


def busy_resources(result: Result, time_ps: int) -> Rows:
    """A small part of `look_up`, for pictures of many stages at once."""
    scheduled = result.run.timeline[result.run.operator_at(time_ps)]
    recording = result.recording(scheduled.kernel_run)
    now_ps = int(recording.trace.unfolding.simulated_ps(np.array([time_ps - scheduled.start_ps]))[0])
    return recording.trace.spans["resource"][recording.spans.touching(now_ps, now_ps)]


def fill_levels(run: Run, instant: Instant) -> list[tuple[Memory, Rows]]:
    """Each level's bytes, by node and Kind. Of DRAM, activations are not counted."""
    machine = run.machine
    last_level = run.machine.last_level
    in_tiles = instant.buffer_bytes[machine.tiles]
    in_last_level = instant.last_level_bytes / len(last_level.nodes)
    if last_level is machine.tile_sram:
        levels = [(last_level, in_tiles + in_last_level)]
    else:
        levels = [
            (machine.tile_sram, in_tiles),
            (last_level, in_last_level[None].repeat(len(last_level.nodes), axis=0)),
        ]
    if machine.dram:
        footprint = run.partition.footprint
        stored = np.zeros(len(Kind))
        channels = len(machine.dram.nodes)
        stored[Kind.WEIGHT] = footprint.weight_bytes
        stored[Kind.CACHE] = footprint.cache_bytes
        stored[Kind.OUTPUT] = footprint.training_bytes
        for holding in instant.scheduled.holdings:
            stored[holding.kind] -= holding.start_bytes * holding.is_pinned
        levels.append((machine.dram, (np.maximum(stored, 0) / channels)[None].repeat(channels, axis=0)))
    return levels
