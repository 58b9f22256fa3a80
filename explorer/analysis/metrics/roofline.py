"""Every operator against the bound  FLOP/s ≤ min(peak, FLOP/byte × bytes/s), for each level of memory."""

from typing import NamedTuple

import numpy as np

from explorer.analysis.result import Result
from explorer.hardware.machine import Unit
from explorer.simulation.kernel_runs import KernelRun


class Roof(NamedTuple):
    name: str
    bytes_per_s: float


class Point(NamedTuple):
    """One distinct operator on one chip."""

    kernel_run: KernelRun
    operator_ids: list[int]
    bound: str
    flops: int  # of the matrix units; for an operator that has none, the vector units' operations
    moved_bytes: tuple[int, ...]  # by roof

    @property
    def flops_per_s(self) -> float:
        return self.flops / max(self.kernel_run.duration_ps, 1) * 1e12

    @property
    def time_ps(self) -> int:
        return self.kernel_run.duration_ps * len(self.operator_ids)

    def intensity(self, roof: int) -> float:
        return self.flops / self.moved_bytes[roof] if self.moved_bytes[roof] else np.inf


class Roofline(NamedTuple):
    peak_flops_per_s: float
    roofs: list[Roof]  # the outermost memory first
    points: list[Point]  # the one that takes most time first

    def ridge(self, roof: int) -> float:
        return self.peak_flops_per_s / self.roofs[roof].bytes_per_s


def build_roofline(result: Result) -> Roofline:
    run = result.run
    machine = result.run.machine
    resources = result.run.machine.resources
    levels = []
    if machine.dram:
        levels.append((Roof(machine.dram.name, machine.dram.bytes_per_s), "amount", machine.of_unit(Unit.DRAM)))
    if machine.last_level is not machine.tile_sram:
        ports = machine.of_unit(Unit.SRAM) & np.isin(resources["node"], machine.last_level.nodes)
        levels.append((Roof(machine.last_level.name, float(resources["rate"][ports].sum())), "amount", ports))
    name = machine.tile_sram.name
    name = f"{run.chip.tiles.label} {name}" if any(roof.name == name for roof, *_ in levels) else name
    feeding = Roof(name, run.chip.tiles.sram_bytes_per_s * len(machine.tiles))
    levels.append((feeding, "fed_bytes", np.isin(resources["node"], machine.tiles)))

    operator_ids: dict[KernelRun, list[int]] = {}
    for index, scheduled in enumerate(run.timeline):
        operator_ids.setdefault(scheduled.kernel_run, []).append(index)
    points = []
    is_vector = machine.of_unit(Unit.VECTOR)
    for kernel_run, totals in result.totals.items():
        usage = kernel_run.totals.usage
        moved = tuple(sum(usage[field][members].tolist()) for _, field, members in levels)
        flops = totals.flops or sum(usage["work"][is_vector].tolist())
        points.append(Point(kernel_run, operator_ids[kernel_run], totals.bound, flops, moved))
    peak = max(kernel_run.work.formats.peak_flops_per_s(run.chip) for kernel_run in operator_ids)
    return Roofline(peak, [roof for roof, *_ in levels], sorted(points, key=lambda point: -point.time_ps))
