"""One tile in one stage's trace: its buffers, its command queue and the blocks in its matrix unit."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from explorer.analysis.trace.matrix_cycles import BlockCycles
from explorer.analysis.trace.recording import Recording
from explorer.engine.records import Op, Rows
from explorer.engine.tiling import G, K
from explorer.hardware.machine import Unit
from explorer.plan.kernels import Kernel
from explorer.plan.lowering.blocks import Blocks
from explorer.plan.lowering.draft import Flow
from explorer.plan.lowering.kernel import free_tiles
from explorer.runtime.caching import cached_method


class Buffer(NamedTuple):
    flow: Flow
    size_bytes: int
    held_bytes: int


class UnitTask(NamedTuple):
    """Times are simulated ones. A unit that waits for its SRAM, or is throttled, has longer cycles."""

    block: BlockCycles
    start_ps: int
    end_ps: int
    task: int

    def cycle_at(self, now_ps: int) -> int:
        """Negative before the task, and `block.cycles` or more after it."""
        return (now_ps - self.start_ps) * self.block.cycles // (self.end_ps - self.start_ps)

    def middle_ps(self, cycle: int) -> int:
        return self.start_ps + (2 * cycle + 1) * (self.end_ps - self.start_ps) // (2 * self.block.cycles)


@lru_cache(maxsize=4)
def _blocks(recording: Recording) -> Blocks:
    kernel_run = recording.kernel_run
    assert isinstance(kernel_run.work, Kernel)
    assert kernel_run.tiling
    return Blocks(recording.machine.chip, kernel_run.work, kernel_run.tiling)


class TileRecord:
    def __init__(self, recording: Recording, node: int) -> None:
        self.recording = recording
        self.trace = recording.trace
        self.machine = recording.machine
        self.node = node
        self._place = int((self.machine.tiles == node).argmax())
        self._unit_task = cached_method(self._find_unit_task, 4)

    @cached_property
    def _fills(self) -> tuple[Rows, Rows]:
        own = np.flatnonzero(self.trace.program.semaphores["memory"] == self.node)
        return own, self.trace.fills.take(np.flatnonzero(self.recording.fills[1] == self.node))

    def buffers(self, now_ps: int) -> list[Buffer]:
        own, fills = self._fills
        fills = fills[fills["time_ps"] <= now_ps]
        flows = self.recording.kernel_run.flows
        held = np.bincount(np.searchsorted(own, fills["semaphore"]), fills["change_bytes"], len(own))
        return [
            Buffer(flows[row["flow"]], int(row["initial"]), int(held_bytes))
            for row, held_bytes in zip(self.trace.program.semaphores[own], held, strict=True)
        ]

    @cached_property
    def _commands(self) -> tuple[Rows, Rows]:
        """When each turn's commands take a place in the queue, and when the first unit has carried them out."""
        steps = self.trace.program.instructions
        tasks = self.trace.tasks
        computes = steps["op"] == Op.COMPUTE
        control = self.machine.units[Unit.CONTROL][self._place]
        for issue in np.flatnonzero(computes & (steps["target"] == control))[:1]:
            frees = (steps["op"] == Op.RELEASE) & (steps["target"] == steps["target"][issue - 1])
            is_first_step = computes & np.isin(steps["actor"], steps["actor"][frees])
            issued = tasks[tasks["instruction"] == issue]
            done = tasks[is_first_step[tasks["instruction"]]]
            _, at_issue, at_done = np.intersect1d(issued["iteration"], done["iteration"], return_indices=True)
            return issued["start_ps"][at_issue], done["end_ps"][at_done]
        return np.zeros(0), np.zeros(0)

    def queued_iterations(self, now_ps: int) -> int:
        start_ps, end_ps = self._commands
        return int(((start_ps <= now_ps) & (now_ps < end_ps)).sum())

    @cached_property
    def _unit_spans(self) -> Rows:
        spans = self.trace.spans
        own = spans.take(np.flatnonzero(spans["resource"] == self.machine.units[Unit.MATRIX][self._place]))
        own = own[(own["end_ps"] > own["start_ps"]) & (self.trace.tasks["amount"][own["task"]] > 0)]
        return own[np.argsort(own["start_ps"], kind="stable")]

    def unit_task(self, now_ps: int) -> UnitTask | None:
        """The one that runs now, or else the next, or else the last. None if the stage leaves the unit alone."""
        if not len(spans := self._unit_spans):
            return None
        return self._unit_task(min(int(np.searchsorted(spans["end_ps"], now_ps, side="right")), len(spans) - 1))

    def _find_unit_task(self, index: int) -> UnitTask:
        span = self._unit_spans[index]
        blocks = _blocks(self.recording)
        trace = self.trace
        task = trace.tasks[span["task"]]
        steps = trace.program.instructions
        # A tile has an actor for each product, in their order.
        actors = np.unique(steps["actor"][(steps["op"] == Op.COMPUTE) & (steps["target"] == span["resource"])])
        product = blocks.kernel.products[int(np.searchsorted(actors, steps["actor"][task["instruction"]]))]
        seat = np.searchsorted(free_tiles(self.machine, self.recording.kernel_run.request.overlapped), self._place)
        variant = trace.iterations["last"][task["iteration"]]
        chip = self.machine.chip
        timed, real = (
            tuple(int(extents[dim][seat, variant] * extents[G][seat, variant]) for dim in product.axes)
            for extents in (blocks.timed_extents(), blocks.extents)
        )
        is_systolic = chip.matrix.structure == "systolic"
        drains = bool(blocks.is_last(K)[variant])
        block = BlockCycles(blocks.unit, is_systolic, timed, real, drains)
        return UnitTask(block, int(span["start_ps"]), int(span["end_ps"]), int(span["task"]))

    def cycle_step_ps(self, now_ps: int, direction: int) -> int:
        """How far it is to the unit's next or previous cycle of work; 0 if the stage has none."""
        if not (task := self.unit_task(now_ps)):
            return 0
        cycle = task.cycle_at(now_ps)
        last = task.block.cycles - 1
        wanted = max(cycle + 1, 0) if direction > 0 else min(cycle - 1, last)
        if 0 <= wanted <= last:
            return task.middle_ps(wanted) - now_ps
        index = int(np.searchsorted(self._unit_spans["start_ps"], task.start_ps)) + direction
        if not 0 <= index < len(self._unit_spans):
            return 0
        other = self._unit_task(index)
        return other.middle_ps(0 if direction > 0 else other.block.cycles - 1) - now_ps


@lru_cache(maxsize=4)  # a recording may take 100 MB, and a comparison shows four
def tile_records(recording: Recording) -> Callable[[int], TileRecord]:
    return lru_cache(maxsize=64)(partial(TileRecord, recording))


def tile_record(recording: Recording, node: int) -> TileRecord:
    return tile_records(recording)(node)
