"""The trace's tracks by tile and link: the simulated tasks of each distinct operator, where it first runs."""

from collections.abc import Iterator

import numpy as np

from explorer.analysis.trace.tasks import resource_name
from explorer.engine.records import Op, Rows, Wait
from explorer.hardware.machine import Unit
from explorer.report.framing import Subject
from explorer.report.writers.trace_events import (
    DRAM,
    FOLDS,
    LINKS,
    NOC,
    RUN,
    TILES,
    Event,
    flow_events,
    name_event,
    slice_event,
)
from explorer.simulation.run import ScheduledOperator

_TILE_UNITS = (Unit.MATRIX, Unit.VECTOR, Unit.LAYOUT, Unit.CONTROL)
_PROCESSES = dict.fromkeys(_TILE_UNITS, TILES) | {Unit.NOC: NOC, Unit.DRAM: DRAM, Unit.LINK_OUT: LINKS}
MOST_TASKS = 160_000
_NOC_LINKS = 16


class TaskTracks:
    def __init__(self, subject: Subject, flow_numbers: Iterator[int]) -> None:
        self.subject, self.result, self.machine = subject, subject.result, subject.result.run.machine
        self._flow_numbers = flow_numbers
        self._used = set[int]()
        self._is_shown = self.machine.of_unit(*_PROCESSES) & ~self.machine.of_unit(Unit.NOC)
        self._is_shown[self.result.hottest_links[-_NOC_LINKS:]] = True

    def events(self) -> Iterator[Event]:
        firsts = self.subject.first_operators
        chip = self.machine.chip
        for index in self.subject.recorded(self.subject.report):
            yield from self._tasks(self.result.run.timeline[index], max(MOST_TASKS // len(firsts), 1))
        for index in self.subject.operator_ids:
            scheduled = self.result.run.timeline[index]
            if (first := firsts[scheduled.kernel_run]) != index:
                name = f"Same tasks as {self.result.operator_name(first)}"
                yield slice_event(name, RUN, FOLDS, scheduled.start_ps, scheduled.end_ps)
        names = {
            TILES: f"{chip.tiles.label}s",
            NOC: "Busiest NoC links",
            DRAM: chip.dram.label,
            LINKS: chip.links.label,
        }
        processes = {one: _PROCESSES[self.machine.resources["unit"][one]] for one in sorted(self._used)}
        for process in sorted(set(processes.values())):
            yield name_event("process", names[process] or "Links", process)
        for resource, process in processes.items():
            yield name_event("thread", resource_name(self.machine, resource).replace(" · ", " "), process, resource + 1)

    def _tasks(self, scheduled: ScheduledOperator, most: int) -> Iterator[Event]:
        trace = self.result.recording(scheduled.kernel_run).trace
        spans = trace.spans[self._is_shown[trace.spans["resource"]]]
        iterations = int(trace.iterations["weight"].sum())
        shown_iterations = len(trace.iterations)
        cut = ""
        if len(spans) > most:
            iteration_of = trace.tasks["iteration"][spans["task"]]
            shown_iterations = max(int(np.partition(iteration_of, most)[most]), 1)
            spans = spans[iteration_of < shown_iterations]
        if len(spans) > most:
            cut = f", up to {most:,} of their {len(spans):,} tasks"
            spans = spans[np.argsort(spans["start_ps"], kind="stable")[:most]]
        if shown_iterations < iterations or cut:
            yield slice_event(
                f"{shown_iterations:,} of {iterations:,} turns are shown{cut}",
                RUN,
                FOLDS,
                scheduled.start_ps,
                scheduled.end_ps,
            )
        starts_ps = scheduled.start_ps + trace.unfolding.real_ps(spans["start_ps"])
        tasks = trace.tasks[spans["task"]]
        steps = trace.task_instructions[spans["task"]]
        ends_ps = starts_ps + spans["end_ps"] - spans["start_ps"]
        columns = starts_ps, ends_ps, spans["resource"], spans["amount"], steps["flow"], tasks["reason"]
        units = self.machine.resources["unit"].tolist()
        waits = [wait.name.lower() for wait in Wait]
        slices = []
        for start_ps, end_ps, resource, amount, flow, reason in zip(*(one.tolist() for one in columns), strict=True):
            process = _PROCESSES[units[resource]]
            name, unit = (
                (scheduled.kernel_run.work.name, "cycles")
                if process == TILES
                else (scheduled.kernel_run.flows[flow].name, "bytes")
            )
            slices.append(
                slice_event(name, process, resource + 1, start_ps, end_ps, **{unit: amount}, waited_for=waits[reason])
            )
        self._used.update(spans["resource"].tolist())
        yield from slices
        is_fed = (tasks["reason"] == Wait.DATA) & (trace.task_instructions["op"][tasks["waited_for"]] == Op.MOVE)
        causes = np.where(is_fed, tasks["waited_for"], -1)
        for source, target in _arrows(spans, causes):
            yield from flow_events(next(self._flow_numbers), slices[source], slices[target])


def _arrows(spans: Rows, causes: Rows) -> list[tuple[int, int]]:
    """Pairs of spans: from a transfer's first hop to its last, and on to the task that it lets start."""
    order = np.argsort(spans["start_ps"], kind="stable").tolist()
    tasks = spans["task"][order].tolist()
    lasts = dict(zip(tasks, order, strict=True))
    firsts = dict(zip(tasks[::-1], order[::-1], strict=True))
    along = [(first, lasts[task]) for task, first in firsts.items() if first != lasts[task]]
    return along + [(lasts[cause], first) for first in firsts.values() if (cause := int(causes[first])) in lasts]
