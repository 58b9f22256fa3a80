"""One stage's trace, indexed for the questions that views ask of it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from explorer.engine.records import Op, Rows
from explorer.engine.trace import Trace
from explorer.hardware.machine import Machine, Unit
from explorer.plan.lowering.energy import Component
from explorer.plan.memory.residency import Holding
from explorer.simulation.intervals import Intervals
from explorer.simulation.kernel_runs import KernelRun

_FILLING = ("read", "write", "prefetch", "evict")
_INDEXED = 3  # a trace with all the indices below takes about this many times its own bytes
_CHUNK = np.dtype([(name, np.int64) for name in ("start_ps", "sent_ps", "arrived_ps", "size_bytes")])


class Flights(NamedTuple):
    """For each hop of each block: when its part of the block leaves the source, and when all has arrived."""

    hop: Rows
    task: Rows
    kind: Rows
    start_ps: Rows
    end_ps: Rows


class Recording:
    def __init__(self, machine: Machine, kernel_run: KernelRun, trace: Trace) -> None:
        self.machine = machine
        self.kernel_run = kernel_run
        self.trace = trace
        self.flow_kinds = np.array([flow.kind for flow in kernel_run.flows], np.int64)
        self.size_bytes = _INDEXED * (trace.tasks.nbytes + trace.spans.nbytes + trace.fills.nbytes)

    @cached_property
    def spans(self) -> Intervals:
        return Intervals(self.trace.spans["start_ps"], self.trace.spans["end_ps"])

    @cached_property
    def hop_roots(self) -> Rows:
        parents = self.trace.program.hops["parent"]
        roots = np.where(parents < 0, np.arange(len(parents)), parents)
        while ((higher := roots[roots]) != roots).any():
            roots = higher
        return roots

    @cached_property
    def flights(self) -> Flights:
        spans = self.trace.spans
        moving = np.flatnonzero(spans["hop"] >= 0)
        hop = spans["hop"][moving]
        task = spans["task"][moving].astype(np.int64)
        _, part = np.unique(task * len(self.hop_roots) + self.hop_roots[hop], return_inverse=True)
        start_ps = np.full(len(hop), np.iinfo(np.int64).max)
        end_ps = np.zeros(len(hop), np.int64)
        np.minimum.at(start_ps, part, spans["start_ps"][moving])
        np.maximum.at(end_ps, part, spans["tail_ps"][moving])
        return Flights(
            hop, task, self.flow_kinds[self.trace.task_instructions["flow"][task]], start_ps[part], end_ps[part]
        )

    @cached_property
    def in_flight(self) -> Intervals:
        return Intervals(self.flights.start_ps, self.flights.end_ps)

    @cached_property
    def chunks(self) -> list[Rows]:
        """For each phase of the stage's collective: when its blocks start to leave the chip, have left, and arrive."""
        trace = self.trace
        chunks = []
        spans = trace.spans[self.machine.of_unit(Unit.LINK_OUT)[trace.spans["resource"]]]
        actors = trace.task_instructions["actor"][spans["task"]]
        for own in (spans[actors == sender] for sender in self.kernel_run.senders):
            tasks, task_of = np.unique(own["task"], return_inverse=True)
            rows = np.zeros(len(tasks), _CHUNK)
            rows["start_ps"] = trace.tasks["end_ps"][tasks]
            rows["size_bytes"] = trace.tasks["amount"][tasks]
            np.minimum.at(rows["start_ps"], task_of, own["start_ps"])
            np.maximum.at(rows["sent_ps"], task_of, own["end_ps"])
            rows["arrived_ps"] = trace.tasks["end_ps"][tasks]
            chunks.append(rows)
        return chunks

    @cached_property
    def fills(self) -> tuple[Rows, Rows, Rows, Rows]:
        """Each change to a buffer: its time, node, kind of tensor and bytes."""
        fills = self.trace.fills
        buffers = self.trace.program.semaphores
        nodes = buffers["memory"][fills["semaphore"]]
        kinds = self.flow_kinds[buffers["flow"][fills["semaphore"]]]
        return fills["time_ps"].copy(), nodes.astype(np.int64), kinds, fills["change_bytes"].astype(np.float64)

    @cached_property
    def main_tasks(self) -> Rows:
        """The tasks of the unit that sets the pace, in order of start."""
        steps = self.trace.task_instructions
        tasks = self.trace.tasks
        found = tasks[(steps["op"] == Op.COMPUTE) & (self.trace.program.paces[steps["actor"]] > 0)]
        return found[np.argsort(found["start_ps"], kind="stable")]

    def busy_ps(self, rows: Rows, count: int, times_ps: Rows) -> Rows:
        """Running totals of busy time; `rows` gives each resource's row, or -1."""
        row = rows[self.trace.spans["resource"]]
        spans = self.trace.spans.take(counted := np.flatnonzero(row >= 0))
        start_ps = spans["start_ps"]
        end_ps = spans["end_ps"]
        return self.trace.accumulate(start_ps, end_ps, row[counted], end_ps - start_ps, count, times_ps)

    def amounts(self, times_ps: Rows) -> Rows:
        """Running totals by Unit: FLOPs of the matrix units, and bytes of what carries them."""
        spans = self.trace.spans
        unit = self.machine.resources["unit"][spans["resource"]]
        amount = np.where(unit < Unit.SRAM, self.trace.task_amounts("work")[spans["task"]], spans["amount"])
        return self.trace.accumulate(spans["start_ps"], spans["end_ps"], unit, amount, len(Unit), times_ps)

    @cached_property
    def _energy(self) -> tuple[Rows, Rows, Rows, Rows]:
        trace = self.trace
        spans = self.trace.spans
        prices = self.kernel_run.energy_costs
        work, fed = (trace.task_amounts(field)[spans["task"]] for field in ("work", "feed"))
        own, sram = prices.joules(spans["resource"], spans["amount"], work, fed)
        fed_spans = np.flatnonzero(sram)
        start_ps, end_ps = (np.concatenate([spans[name], spans[name][fed_spans]]) for name in ("start_ps", "end_ps"))
        row = np.concatenate([prices.component[spans["resource"]], np.full(len(fed_spans), Component.SRAM)])
        joules = np.concatenate([own, sram[fed_spans]])
        # A repeated window holds nearly, not exactly, the events of the turns that it stands for.
        curve_j = trace.accumulate(start_ps, end_ps, row, joules, len(Component), np.array([trace.duration_ps]))[:, 0]
        scale = np.divide(self.kernel_run.energy_j, curve_j, out=np.ones(len(Component)), where=curve_j > 0)
        return start_ps, end_ps, row, joules * scale[row]

    def energy_j(self, times_ps: Rows) -> Rows:
        """Running totals by component, without static power."""
        return self.trace.accumulate(*self._energy, len(Component), times_ps)

    @cached_property
    def _buffer_levels(self) -> tuple[Rows, Rows, Rows, Rows]:
        time_ps, _, _, change_bytes = self.fills
        flows = self.trace.program.semaphores["flow"][self.trace.fills["semaphore"]].astype(np.int64)
        order = np.argsort(flows, kind="stable")
        # Each flow's changes add up to nothing, so one running sum serves them all.
        time_ps = time_ps[order]
        level = np.cumsum(change_bytes[order])[:-1]
        held = np.flatnonzero((np.diff(time_ps) > 0) & (level > 0))
        return time_ps[held], time_ps[held + 1], flows[order][held], (level * np.diff(time_ps))[held]

    def flow_byte_ps(self, times_ps: Rows) -> Rows:
        """Running integrals of the bytes in the tiles' buffers, by flow."""
        return self.trace.accumulate(*self._buffer_levels, len(self.kernel_run.flows), times_ps)

    @cached_property
    def _deliveries(self) -> tuple[list[str], tuple[Rows, Rows, Rows, Rows]]:
        flows = self.kernel_run.flows
        steps = self.trace.task_instructions
        names = sorted({flow.name for flow in flows if flow.action in _FILLING})
        rows = np.array([names.index(flow.name) if flow.action in _FILLING else -1 for flow in flows])[steps["flow"]]
        is_delivery = (rows >= 0) & (steps["op"] == Op.MOVE)
        tasks = self.trace.tasks[is_delivery]
        return names, (tasks["start_ps"], tasks["end_ps"], rows[is_delivery], tasks["amount"])

    def held_bytes(self, holdings: tuple[Holding, ...], times_ps: Rows) -> Rows:
        """A row for each holding. One that grows or shrinks does so as its blocks are delivered."""
        if all(holding.start_bytes == holding.end_bytes for holding in holdings):
            return np.array([holding.start_bytes for holding in holdings], float)[:, None].repeat(len(times_ps), axis=1)
        names, deliveries = self._deliveries
        delivered = self.trace.accumulate(*deliveries, len(names), np.append(times_ps, self.trace.duration_ps))
        progress = delivered[:, :-1] / np.maximum(delivered[:, -1:], 1)
        held = np.empty((len(holdings), len(times_ps)))
        for row, (name, _, start_bytes, end_bytes, *_) in enumerate(holdings):
            held[row] = start_bytes + (end_bytes - start_bytes) * (progress[names.index(name)] if name in names else 0)
        return held
