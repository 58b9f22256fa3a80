"""The energy of a trace's events, by component. Static power is added over time, elsewhere."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from explorer.engine.records import Rows
from explorer.engine.trace import Trace
from explorer.hardware.chip import Chip
from explorer.hardware.machine import Machine, Unit


class Component(IntEnum):
    MATRIX = 0
    VECTOR = 1
    SRAM = 2
    NOC = 3
    DRAM = 4
    LINKS = 5


OFF_CHIP = [Component.DRAM, Component.LINKS]
_OWNERS = {
    Unit.MATRIX: Component.MATRIX,
    Unit.SRAM: Component.SRAM,
    Unit.NOC: Component.NOC,
    Unit.DRAM: Component.DRAM,
    Unit.LINK_OUT: Component.LINKS,
    Unit.LINK_IN: Component.LINKS,
    Unit.HOST: Component.LINKS,
}


def flop_joules(chip: Chip, dtype: str, is_sparse: bool) -> float:
    """A format that runs twice as fast switches about half as much for each MAC."""
    if dtype in chip.energy.macs_j:
        return chip.energy.macs_j[dtype] / 2 / (1 + is_sparse)
    speed = chip.peak_flops_per_s[dtype] / chip.peak_flops_per_s[chip.default_dtype] * (1 + is_sparse)
    return chip.energy.mac_j / 2 / speed


class EnergyCosts(NamedTuple):
    """Joules, by resource."""

    component: Rows
    per_work: Rows  # a FLOP or a vector operation
    per_byte: Rows  # carried
    sram_per_byte: Rows  # carried through a tile's port, or fed to a unit
    carries: Rows

    @classmethod
    def of(cls, machine: Machine, dtype: str, is_sparse: bool) -> "EnergyCosts":
        chip = machine.chip
        resources = machine.resources
        flop_j = flop_joules(chip, dtype, is_sparse)
        per_work = np.where(machine.of_unit(Unit.MATRIX), flop_j, chip.energy.vector_op_j)
        component = np.array([_OWNERS.get(unit, Component.VECTOR) for unit in Unit])[resources["unit"]]
        carries = resources["unit"] >= Unit.SRAM
        return cls(component, per_work, resources["joules_per_byte"], resources["sram_joules_per_byte"], carries)

    def at_voltage(self, energy_share: float) -> "EnergyCosts":
        scale = np.where(np.isin(self.component, OFF_CHIP), 1.0, energy_share)
        scaled = (self.per_work * scale, self.per_byte * scale, self.sram_per_byte * scale)
        return EnergyCosts(self.component, *scaled, self.carries)

    def joules(self, resource: Rows, amount: Rows, work: Rows, fed_bytes: Rows) -> tuple[Rows, Rows]:
        """What each use of a resource costs its own component, and what it costs tile SRAM."""
        own = work * self.per_work[resource] + amount * self.per_byte[resource]
        return own, (fed_bytes + amount * self.carries[resource]) * self.sram_per_byte[resource]

    def totals_j(self, trace: Trace) -> Rows:
        usage = trace.usage
        own, sram = self.joules(np.arange(len(usage)), usage["amount"], usage["work"], usage["fed_bytes"])
        totals = np.bincount(self.component, own, len(Component))
        totals[Component.SRAM] += sram.sum()
        return totals
