"""Divide a stage's time among the things that its critical path passes through.

The walk is finer than `critical_tasks`: it goes back from span to span, so a block that queued at a DRAM channel and
again on a link charges each wait to its own resource. Folded turns count as often as they repeat.
"""

import math

import numpy as np

from explorer.analysis.bottleneck.causes import DELAYS, UNITS, link_cause
from explorer.analysis.bottleneck.link_levels import link_levels
from explorer.analysis.trace.recording import Recording
from explorer.engine.records import Rows
from explorer.hardware.chip import Chip
from explorer.hardware.machine import Unit
from explorer.plan.kernels import Exchange, Kernel
from explorer.plan.lowering.blocks import Blocks
from explorer.simulation.kernel_runs import KernelRun

CAUSES = (*UNITS, *DELAYS)  # after them come the levels of links, one for each phase of the stage's collective
_TRANSIT = CAUSES.index("transit")
_LINK_LATENCY = CAUSES.index("link_latency")


def _phase_causes(chip: Chip, kernel_run: KernelRun) -> list[str]:
    """A phase is held up by the level that has its fullest link."""
    levels = link_levels(chip)
    crossings = kernel_run.algorithm.crossings if kernel_run.algorithm else ()
    return [link_cause(levels[crossing.loads.fullest].name) for crossing in crossings]


def _launch_cause(kernel_run: KernelRun) -> str:
    if not isinstance(kernel_run.work, Exchange):
        return "launch"
    if kernel_run.algorithm:
        return "link_latency"
    return "server" if kernel_run.work.host_s else "launch"


def loading_share(chip: Chip, kernel_run: KernelRun) -> float:
    """Of the matrix units' cycles, the share that more MACs do not shorten: loading, filling and draining an array."""
    work = kernel_run.work
    if not (isinstance(work, Kernel) and work.products and kernel_run.tiling):
        return 0.0
    blocks = Blocks(chip, work, kernel_run.tiling)

    def cycles() -> float:
        by_product = [blocks.matrix_costs(product)[0] @ blocks.repeats for product in work.products]
        return float(np.sum(by_product, axis=0).max())

    as_it_is = cycles()
    blocks.unit = blocks.unit._replace(macs_per_cycle=2 * blocks.unit.macs_per_cycle)
    if chip.figures["matrix.load_cycles"].source.startswith("Default"):
        # Unless the chip's file states the load, rows load as fast as they stream.
        blocks.unit = blocks.unit._replace(load_cycles=math.ceil(blocks.unit.load_cycles / 2))
    return min(max(2 * cycles() / max(as_it_is, 1) - 1, 0.0), 1.0)


def _span_causes(recording: Recording) -> Rows:
    causes = _resource_causes(recording)
    if not recording.kernel_run.senders:
        return causes
    spans = recording.trace.spans
    machine = recording.machine
    actors = recording.trace.task_instructions["actor"][spans["task"]]
    # The first sender also holds the launcher, for the pause in which each of its chunks leaves.
    is_sending = machine.of_unit(*UNITS["link"])[spans["resource"]] | (spans["resource"] == machine.launcher)
    for phase, sender in enumerate(recording.kernel_run.senders):
        causes[is_sending & (actors == sender)] = len(CAUSES) + phase
    return causes


def _resource_causes(recording: Recording) -> Rows:
    machine = recording.machine
    spans = recording.trace.spans
    by_resource = np.full(len(machine.resources), CAUSES.index("commands"))
    for cause, units in enumerate(UNITS.values()):
        by_resource[machine.of_unit(*units)] = cause
    by_resource[machine.launcher] = CAUSES.index(_launch_cause(recording.kernel_run))
    resource = spans["resource"]
    working_ps = spans["amount"] * 1e12 / machine.resources["rate"][resource] / recording.kernel_run.clock_share
    is_unit = machine.of_unit(Unit.MATRIX, Unit.VECTOR, Unit.LAYOUT)[resource]
    is_starved = is_unit & (spans["end_ps"] - spans["start_ps"] > working_ps + 2)
    # A read from DRAM holds a tile's port for longer where the tile cannot have enough of it outstanding.
    is_held_back = machine.of_unit(Unit.NOC)[resource]
    is_held_back[is_held_back] = recording.trace.program.hops["others"][spans["hop"][is_held_back]] > 0
    return np.select([is_starved, is_held_back], [CAUSES.index("sram"), CAUSES.index("reads")], by_resource[resource])


class _Walk:
    def __init__(self, recording: Recording) -> None:
        trace = self.trace = recording.trace
        spans = trace.spans
        self.tasks = trace.tasks
        self.causes = _span_causes(recording)
        self.start_ps = spans["start_ps"]
        self.end_ps = spans["end_ps"]
        self.tail_ps = spans["tail_ps"]
        self.hop = spans["hop"]
        self.task = spans["task"]
        self.by_task = np.argsort(self.task, kind="stable")
        self.firsts = np.searchsorted(self.task[self.by_task], np.arange(len(self.tasks) + 1))
        order = np.argsort(spans["resource"], kind="stable")
        queues = (np.diff(spans["resource"][order]) == 0) & (self.end_ps[order[:-1]] == self.start_ps[order[1:]])
        self.queued_behind = np.full(len(spans), -1)
        self.queued_behind[order[1:][queues]] = order[:-1][queues]
        self.by_end = np.argsort(self.tasks["end_ps"], kind="stable")
        self.ends_ps = self.tasks["end_ps"][self.by_end]
        self.now_ps = int(self.ends_ps[-1])
        self.has_collective = recording.kernel_run.algorithm is not None
        self.stretches: list[tuple[int, int, int]] = []

    def charge(self, cause: int, back_to_ps: int) -> None:
        if back_to_ps < self.now_ps:
            self.stretches.append((back_to_ps, self.now_ps, cause))
            self.now_ps = back_to_ps

    def charge_transit(self, task: int, back_to_ps: int) -> None:
        """A block that goes to another chip spends the route's latency between the chips, and the rest on them."""
        if self.has_collective:
            hops = self.hop[self.spans_of(task)]
            between_ps = 1000 * int(self.trace.program.hops["delay_ns"][hops[hops >= 0]].max(initial=0))
            if between_ps <= self.now_ps - back_to_ps:
                self.charge(_LINK_LATENCY, self.now_ps - between_ps)
        self.charge(_TRANSIT, back_to_ps)

    def spans_of(self, task: int) -> Rows:
        return self.by_task[self.firsts[task] : self.firsts[task + 1]]

    def hop_before(self, span: int) -> int:
        if self.hop[span] < 0 or (parent := self.trace.program.hops["parent"][self.hop[span]]) < 0:
            return -1
        own = self.spans_of(self.task[span])
        return int(own[(self.hop[own] == parent) & (own < span)][-1])

    def cross(self, task: int) -> int:
        """From a task's end to the start of the task at the front of its queues, which is returned."""
        if not len(own := self.spans_of(task)):
            return task
        span = int(own[self.tail_ps[own].argmax()])
        while self.tail_ps[span] > self.end_ps[span]:
            span = self.hop_before(span)
        self.charge_transit(task, self.end_ps[span])
        self.charge(self.causes[span], self.start_ps[span])
        while (earlier := self.queued_behind[span]) >= 0 or (earlier := self.hop_before(span)) >= 0:
            if earlier == self.queued_behind[span]:
                self.charge(self.causes[span], self.start_ps[earlier])
            else:
                self.charge_transit(self.task[span], self.start_ps[earlier])
            span = earlier
        own = self.spans_of(task := int(self.task[span]))
        # Under a static schedule a block waits at its source, for the slowest part of its route.
        self.charge(self.causes[own[(self.end_ps[own] - self.start_ps[own]).argmax()]], self.tasks["ready_ps"][task])
        return task

    def released_by(self, task: int) -> int:
        """The task that let it start. `waited_for` names another if it went on to queue."""
        ready_ps = self.tasks["ready_ps"][task]
        named = int(self.tasks["waited_for"][task])
        if 0 <= named < task and (
            self.tasks["end_ps"][named] == ready_ps or self.trace.task_instructions["head_signal"][named] >= 0
        ):
            return named
        ended = self.by_end[: np.searchsorted(self.ends_ps, ready_ps, side="right")]
        return next((int(other) for other in ended[::-1] if other < task), -1)

    def walk(self) -> Rows:
        task = int(self.by_end[-1])
        seen = set[int]()
        while task >= 0 and task not in seen:
            seen.add(task)
            task = self.released_by(self.cross(task))
        self.charge(_TRANSIT, 0)
        return np.array(self.stretches, np.int64).reshape(-1, 3)


def divide_path(recording: Recording) -> dict[str, float]:
    """Picoseconds by cause. They add up to the stage's duration."""
    trace = recording.trace
    chip = recording.machine.chip
    kernel_run = recording.kernel_run
    if not len(trace.tasks):
        return {}
    start_ps, end_ps, cause = _Walk(recording).walk().T
    names = (*CAUSES, *_phase_causes(chip, kernel_run))
    totals = trace.accumulate(start_ps, end_ps, cause, end_ps - start_ps, len(names), np.array([trace.duration_ps]))
    times_ps = dict.fromkeys(names, 0.0)
    for name, time_ps in zip(names, totals[:, 0].tolist(), strict=True):
        times_ps[name] += time_ps
    times_ps["loading"] = times_ps["matrix"] * loading_share(chip, kernel_run)
    times_ps["matrix"] -= times_ps["loading"]
    return {name: time_ps for name, time_ps in times_ps.items() if time_ps > 0}
