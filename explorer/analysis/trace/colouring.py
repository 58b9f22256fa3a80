"""One figure for each part of the chip, at an instant or as the mean over a range, to colour it by."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from explorer.analysis.result import Result
from explorer.analysis.trace.instant import Instant, fill_levels
from explorer.analysis.trace.recording import Recording
from explorer.engine.records import Rows, Wait
from explorer.hardware.floorplan.graph import Role
from explorer.hardware.machine import Unit
from explorer.plan.memory.residency import Holding
from explorer.runtime.caching import cached_method
from explorer.simulation.kernel_runs import KernelRun
from explorer.units.display import format_share, format_si, format_time

_TITLES = {
    "activity": "Busiest unit",
    "link load": "Link load",
    "SRAM fill": "SRAM fill",
    "power": "Dynamic power",
    "waiting": "Waiting",
}
_HELD_SAMPLES = 16
_POWERED = (Role.TILE, Role.VECTOR, Role.BANK, Role.CLUSTER_SRAM, Role.DRAM, Role.PORT, Role.ROUTER, Role.CROSSBAR)


class Shades(NamedTuple):
    title: str
    values: Rows  # by node, or by resource if `is_of_links`; NaN where it does not apply
    is_of_links: bool
    top: float  # the end of the scale, which is the same at all times
    unit: str  # none for a share

    def text(self, value: float) -> str:
        return format_si(value, self.unit) if self.unit else format_share(value)


def _span_joules(recording: Recording, spans: Rows) -> Rows:
    trace = recording.trace
    tasks = recording.trace.tasks.take(spans["task"])
    steps = trace.program.instructions.take(tasks["instruction"])
    variants = trace.iterations["last"][tasks["iteration"]]
    work, fed = (trace.program.amounts[steps[field], variants] for field in ("work", "feed"))
    return np.add(*recording.kernel_run.energy_costs.joules(spans["resource"], spans["amount"], work, fed))


def _waits(recording: Recording) -> tuple[Rows, Rows, Rows]:
    """The gaps in each main unit's work before a block that had to wait: start, end and resource."""
    trace = recording.trace
    main = recording.main_tasks
    if not len(main):
        return main["start_ps"], main["start_ps"], main["start_ps"]
    units = trace.program.instructions["target"][main["instruction"]]
    spans = trace.spans[np.isin(trace.spans["resource"], units)]
    spans = spans[np.lexsort((spans["start_ps"], spans["resource"]))]
    resources = spans["resource"].astype(np.int64)
    stride = float(spans["end_ps"].max() + 1)
    start_ps = np.where(np.diff(resources, prepend=-1) == 0, np.roll(spans["end_ps"], 1), 0)
    order = np.lexsort((main["start_ps"], units))
    keys = (units * stride + main["start_ps"])[order]
    coming = order[np.searchsorted(keys, resources * stride + spans["start_ps"]).clip(max=len(main) - 1)]
    waits = (units[coming] == resources) & (main["start_ps"][coming] >= spans["start_ps"])
    waits &= (main["reason"][coming] != Wait.NOTHING) & (spans["start_ps"] > start_ps)
    return start_ps[waits], spans["start_ps"][waits], resources[waits]


class Shader:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.machine = result.run.machine
        self._nodes = len(self.machine.floorplan.nodes)
        self._over_range = cached_method(self._mean, 8)
        self._over_stage = cached_method(self._integral, 4096)
        self._is_powered = np.array([node.role in _POWERED for node in self.machine.floorplan.nodes])

    def shades(self, colouring: str, instant: Instant, range_ps: tuple[int, int] | None = None) -> Shades | None:
        """None for activity at an instant, which the lit units show."""
        if range_ps and range_ps[1] > range_ps[0]:
            values = self._over_range(colouring, *range_ps)
            when = f"mean of {format_time(range_ps[1] - range_ps[0])}"
        elif colouring == "activity":
            return None
        else:
            values = self._now(colouring, instant)
            when = "this turn" if colouring == "link load" else "now"
        chip = self.machine.chip
        is_power = colouring == "power"
        title = f"{_TITLES[colouring]}, {when}"
        top = chip.tdp_w / chip.tiles.count if is_power else 1
        return Shades(title, self._by_part(colouring, values), colouring == "link load", top, "W" * is_power)

    def _by_part(self, colouring: str, values: Rows) -> Rows:
        machine = self.machine
        nodes = self.machine.resources["node"]
        shown = np.full(self._nodes, np.nan)
        if colouring == "link load":
            return values
        if colouring == "SRAM fill":
            for memory in machine.sram_levels:
                shown[memory.nodes] = values[memory.nodes] / memory.bytes_each
        elif colouring == "power":
            shown[self._is_powered] = np.bincount(nodes + 1, values, self._nodes + 1)[1:][self._is_powered]
        else:
            works = machine.of_unit(Unit.MATRIX, Unit.VECTOR)
            totals = np.zeros(self._nodes)
            (np.maximum if colouring == "activity" else np.add).at(totals, nodes[works], values[works])
            shown[nodes[works]] = totals[nodes[works]]
        return shown

    def _now(self, colouring: str, instant: Instant) -> Rows:
        """By node for SRAM fill, and otherwise by resource."""
        machine = self.machine
        recording = instant.recording
        if colouring == "link load":
            return instant.load
        if colouring == "SRAM fill":
            held = np.zeros(self._nodes)
            for memory, held_bytes in fill_levels(self.result.run, instant):
                held[memory.nodes] = held_bytes.sum(axis=1)
            return held
        if colouring == "power":
            spans = recording.trace.spans.take(recording.spans.touching(instant.simulated_ps, instant.simulated_ps))
            watts = _span_joules(recording, spans) * 1e12 / np.maximum(spans["end_ps"] - spans["start_ps"], 1)
            return np.bincount(spans["resource"], watts, len(machine.resources))
        is_main = np.zeros(len(machine.resources), bool)
        is_main[recording.trace.program.instructions["target"][recording.main_tasks["instruction"]]] = True
        return 1.0 * is_main * (instant.wait[machine.resources["node"]] != Wait.NOTHING)

    def _mean(self, colouring: str, from_ps: int, to_ps: int) -> Rows:
        run = self.result.run
        pieces = Counter[tuple[object, ...]]()
        for scheduled in run.timeline[run.operator_at(from_ps) : run.operator_at(to_ps - 1) + 1]:
            span_ps = (
                max(from_ps - scheduled.start_ps, 0),
                min(to_ps - scheduled.start_ps, scheduled.kernel_run.duration_ps),
            )
            pieces[scheduled.kernel_run, *span_ps, scheduled.holdings if colouring == "SRAM fill" else ()] += 1
        totals = [count * self._over_stage(colouring, *piece) for piece, count in pieces.items()]
        return np.sum(totals, axis=0) / (to_ps - from_ps)

    def _integral(
        self, colouring: str, kernel_run: KernelRun, from_ps: int, to_ps: int, holdings: tuple[Holding, ...]
    ) -> Rows:
        """Over picoseconds, of what `_now` gives."""
        usage = kernel_run.totals.usage
        count = len(self.machine.resources)
        if to_ps - from_ps == kernel_run.duration_ps and colouring in ("activity", "link load"):
            return usage["busy_ps"].astype(np.float64)
        if to_ps - from_ps == kernel_run.duration_ps and colouring == "power":
            return 1e12 * np.add(
                *kernel_run.energy_costs.joules(np.arange(count), usage["amount"], usage["work"], usage["fed_bytes"])
            )
        recording = self.result.recording(kernel_run)
        times_ps = np.array([from_ps, to_ps])
        trace = recording.trace
        spans = recording.trace.spans
        if colouring == "SRAM fill":
            # A change holds from its time to the end.
            time_ps, nodes, _, change_bytes = recording.fills
            end_ps = np.full(len(time_ps), time_ps.max(initial=0) + 1)
            totals = trace.accumulate(time_ps, end_ps, nodes, change_bytes * (end_ps - time_ps), self._nodes, times_ps)
            samples_ps = np.linspace(from_ps, to_ps, 2 * _HELD_SAMPLES + 1)[1::2].astype(np.int64)
            held_bytes = recording.held_bytes(holdings, samples_ps).sum(axis=0).mean()
            last_level = self.machine.last_level.nodes
            totals[last_level, 1] += held_bytes * (to_ps - from_ps) / len(last_level)
        else:
            is_waiting = colouring == "waiting"
            start_ps, end_ps, row = (
                _waits(recording) if is_waiting else (spans["start_ps"], spans["end_ps"], spans["resource"])
            )
            value = 1e12 * _span_joules(recording, spans) if colouring == "power" else end_ps - start_ps
            totals = trace.accumulate(start_ps, end_ps, row, value, count, times_ps)
        return np.maximum(totals[:, 1] - totals[:, 0], 0)
