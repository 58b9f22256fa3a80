"""The die area and static power that a change to a chip adds. docs/what-if.md gives the rules and their sources.

Bare circuits are a fraction of a real die, so SRAM and logic are scaled until the original fills its stated area.
"""

import math
import re
from typing import NamedTuple

from explorer.hardware.chip import Chip
from explorer.units.display import format_quantity
from explorer.units.formats import BITS
from explorer.units.quantities import Dimension


class _Interface(NamedTuple):
    phy_mm2: float
    controller_transistors: float
    bytes_per_s: float

    def area_mm2(self, bytes_per_s: float, transistors_per_mm2: float) -> float:
        """Of as many as carry this rate."""
        return bytes_per_s / self.bytes_per_s * (self.phy_mm2 + self.controller_transistors / transistors_per_mm2)


_MM2 = 1e-6
RETICLE_M2 = 26 * 33 * _MM2
# By the largest node in nm: transistors a mm², and µm² of an SRAM cell.
_NODES = {3: (200e6, 0.021), 5: (134e6, 0.021), 10: (91e6, 0.027), math.inf: (29e6, 0.074)}
_USUAL_NODE_NM = 5
_CELL_SHARE = 0.7  # of an SRAM macro, which gives WikiChip's 31.8 Mib/mm² at N5
# From LLMCompass (Zhang et al., ISCA 2024).
_MAC_TRANSISTORS = 25.3e3
_LANE_TRANSISTORS = 134e3
_PORT_TRANSISTORS = 44.3e6
_PORT_BYTES_PER_CYCLE = 64
_DRAM_INTERFACE = _Interface(phy_mm2=10.45, controller_transistors=553e6, bytes_per_s=410e9)
_LINK_INTERFACE = _Interface(phy_mm2=0.965, controller_transistors=86.6e6, bytes_per_s=25e9)
_FIXED_SHARE = 0.15  # of a die: host link, management, pads and clocks
_USUAL_SCALE = 2.5  # of a real core's area to that of its bare circuits, where the chip states no area
_MOST_SCALE = 6  # so that a small core on a large die does not make each addition huge
_ROUNDING = 1e-9  # a die of exactly one reticle fits
_LEAST_LISTED_SHARE = 1e-6  # of the die; a smaller change is rounding


class Silicon(NamedTuple):
    original_m2: float
    added_m2: dict[str, float]  # by part; negative where it shrinks
    static_w: float  # added

    @property
    def area_m2(self) -> float:
        return self.original_m2 + sum(self.added_m2.values())

    @property
    def warning(self) -> str:
        dies = math.ceil(self.original_m2 / RETICLE_M2 - _ROUNDING)
        if self.area_m2 <= dies * RETICLE_M2 * (1 + _ROUNDING):
            return ""
        area = format_quantity(self.area_m2, Dimension.AREA)
        limit = format_quantity(RETICLE_M2, Dimension.AREA)
        each = f" for each of {dies} dies" if dies > 1 else ""
        return f"About {area} is past the reticle limit of {limit}{each}. It would need another die."


def _densities(chip: Chip) -> tuple[float, float]:
    found = re.search(r"(\d+) ?nm|\bN(\d+)|\b(\d+)N", chip.process)
    node_nm = int(next(filter(None, found.groups()))) if found else _USUAL_NODE_NM
    return next(densities for largest, densities in _NODES.items() if node_nm <= largest)


def _bare_mm2(chip: Chip) -> tuple[dict[str, float], dict[str, float]]:
    """The core, which is scaled to the die, and the interfaces, which are not."""
    per_mm2, cell_um2 = _densities(chip)
    tiles = chip.tiles.count + chip.tiles.spare_rows * chip.tiles.grid[0]
    macs = max(chip.matrix.macs_per_cycle[dtype] * BITS[dtype] / 16 for dtype in chip.dtypes)
    ports = chip.noc.port_bytes_per_s / chip.clock_hz / _PORT_BYTES_PER_CYCLE
    sram_bytes = chip.sram_bytes + (tiles - chip.tiles.count) * chip.tiles.sram_bytes  # with that of spare tiles
    core = {
        "SRAM": 8 * sram_bytes * cell_um2 * 1e-6 / _CELL_SHARE,
        "Matrix units": tiles * macs * _MAC_TRANSISTORS / per_mm2,
        "Vector units": chip.vector_ops_per_s / chip.clock_hz * _LANE_TRANSISTORS / per_mm2,
        "NoC": tiles * ports * _PORT_TRANSISTORS / per_mm2,
    }
    interfaces = {
        "DRAM interface": _DRAM_INTERFACE.area_mm2(chip.dram.bytes_per_s, per_mm2),
        "Links": _LINK_INTERFACE.area_mm2(chip.link_bytes_per_s, per_mm2),
    }
    return core, interfaces


def estimate_silicon(original: Chip, variant: Chip) -> Silicon:
    core, interfaces = _bare_mm2(original)
    new_core, new_interfaces = _bare_mm2(variant)
    core_mm2 = sum(core.values())
    interfaces_mm2 = sum(interfaces.values())
    die_mm2 = original.die_area_m2 / _MM2
    if not die_mm2:
        die_mm2 = (_USUAL_SCALE * core_mm2 + interfaces_mm2) / (1 - _FIXED_SHARE)
    room_mm2 = (1 - _FIXED_SHARE) * die_mm2
    # Interfaces that lie on other dies, or are faster than the rule's, may not take over half.
    interface_scale = min(room_mm2 / 2 / interfaces_mm2, 1) if interfaces_mm2 else 1
    scale = min((room_mm2 - interface_scale * interfaces_mm2) / core_mm2, _MOST_SCALE)
    added = {name: (new_core[name] - core[name]) * scale for name in core}
    added |= {name: (new_interfaces[name] - interfaces[name]) * interface_scale for name in interfaces}
    added_m2 = {name: mm2 * _MM2 for name, mm2 in added.items() if abs(mm2) > _LEAST_LISTED_SHARE * die_mm2}
    static_w = original.energy.static_w * sum(added_m2.values()) / _MM2 / die_mm2
    return Silicon(die_mm2 * _MM2, added_m2, static_w)
