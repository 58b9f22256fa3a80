"""Place shared SRAM, link ports, other blocks and DRAM round the fabric, and join them to it."""

import math
from typing import NamedTuple

from explorer.hardware.chip import Chip
from explorer.hardware.dram_split import channel_name, operand_shares
from explorer.hardware.floorplan.graph import Box, Floorplan, Point, Role
from explorer.hardware.spec.keys import CORNERS, SIDES


class _Device(NamedTuple):
    role: Role
    name: str
    side: str
    bytes_per_s: float = 0  # none for a block that is only drawn
    about: str = ""

    @property
    def breadth(self) -> float:
        return 0.6 + len(self.name) / 4.5 if self.role in (Role.BLOCK, Role.HOST) and self.side in SIDES else 1


def _deal(role: Role, label: str, count: int, sides: tuple[str, ...], bytes_per_s: float) -> list[_Device]:
    return [
        _Device(role, f"{label} {number}", sides[number * len(sides) // count], bytes_per_s) for number in range(count)
    ]


def _in_a_row(strip: Box, devices: list[_Device], is_upright: bool, longest: float) -> list[Box]:
    length = strip.height if is_upright else strip.width
    unit = length / sum(device.breadth for device in devices)
    boxes = []
    at = 0.0
    for device in devices:
        slot = unit * device.breadth
        size = min(slot - min(10.0, unit / 6), longest * device.breadth)
        start = at + (slot - size) / 2
        boxes.append(
            Box(strip.x, strip.y + start, strip.width, size)
            if is_upright
            else Box(strip.x + start, strip.y, size, strip.height)
        )
        at += slot
    return boxes


class Periphery:
    """Builds rings of devices outward from the fabric."""

    def __init__(self, chip: Chip, floorplan: Floorplan, core: Box) -> None:
        self.chip = chip
        self.floorplan = floorplan
        self.core = core
        self.filled = core
        self._nearest_gate = floorplan.finder(floorplan.gates)
        self.scale = max(0.5, math.sqrt(core.width * core.height) / 730)

    def build(self, band: Box | None) -> None:
        """`band` is the strip across a grid; slices have none, and have placed their banks already."""
        chip = self.chip
        banks = []
        if band and chip.has_shared_sram:
            count = chip.shared_sram.banks
            rate = chip.shared_sram.bytes_per_s / count
            banks = _deal(Role.BANK, chip.shared_sram.label, count, chip.shared_sram.sides, rate)
        if band:
            self._fill_band(band, [bank for bank in banks if bank.side == "centre"])
        self._add_ring(banks, depth=44, gap=10)
        ports = []
        if chip.has_links:
            rate = chip.links.bytes_per_s * chip.links.efficiency
            ports = _deal(Role.PORT, chip.links.label, chip.links.count, chip.links.sides, rate)
        blocks = [
            _Device(Role.BLOCK, block.name, block.side, 0, block.about)
            for block in chip.blocks
            for _ in range(block.count)
        ]
        apart = [port for port in ports if bool(chip.links.chiplet) and port.side in SIDES]
        on_die = [port for port in ports if port not in apart] + self._engines_and_host() + blocks
        self._add_ring(on_die, depth=28, gap=12, longest=70)
        self._fill_corners(on_die)
        self.floorplan.die = self.filled = self.filled.grown(10 * self.scale)
        for strip in self._add_ring(apart, depth=26, gap=22, longest=110):
            self.floorplan.chiplets.append(strip.grown(9 * self.scale))
            self.filled = Box.around([self.filled, self.floorplan.chiplets[-1]])
        numbers = {self.floorplan.nodes[node].name: node for node in self.floorplan.with_role(Role.PORT)}
        self.floorplan.ports = [numbers[port.name] for port in ports]
        for port, device in zip(self.floorplan.ports, ports, strict=True):
            for engine in self.floorplan.with_role(Role.ENGINE):
                self.floorplan.connect(port, engine, device.bytes_per_s, self._along_rim(port, engine), cost=1)
        if chip.has_dram:
            count = chip.dram.channels
            sides = chip.dram.sides
            rate = chip.dram.bytes_per_s * chip.dram.efficiency / count
            depth = 46 if len(sides) > 2 else 96
            channels = _deal(Role.DRAM, chip.dram.label, count, sides, rate)
            for at, (operand, share) in enumerate(operand_shares(chip).items()):
                channels[at] = channels[at]._replace(name=channel_name(chip, operand), bytes_per_s=rate * count * share)
            self._add_ring(channels, depth, gap=16, longest=230)
        self.floorplan.package = self.filled.grown(14 * self.scale)

    def _engines_and_host(self) -> list[_Device]:
        chip = self.chip
        devices = []
        if count := chip.collectives.engines:
            # An engine reads its own part and writes the sum, while it sends what it reads for others.
            rate = 2 * max(chip.collectives.reduce_bytes_per_s, chip.link_bytes_per_s / count)
            devices = _deal(Role.ENGINE, chip.collectives.label, count, chip.collectives.sides, rate)
        if chip.has_host:
            devices.append(_Device(Role.HOST, chip.host.label, chip.host.side, chip.host.bytes_per_s))
        return devices

    def _along_rim(self, port: int, engine: int) -> tuple[Point, ...]:
        """Engines reach the ports by wires of their own, round the die's edge."""
        rim = self.floorplan.die.grown(-4 * self.scale)
        ends = [self.floorplan.nodes[node] for node in (port, engine)]
        landings = []
        for node in ends:
            x, y = node.box.centre
            x = rim.x if node.side.endswith("west") else rim.right if node.side.endswith("east") else x
            y = rim.y if node.side.startswith("north") else rim.bottom if node.side.startswith("south") else y
            landings.append((x, y))
        (x, y), (far_x, far_y) = landings
        if y in (rim.y, rim.bottom):
            turn = far_x if far_x in (rim.x, rim.right) or far_y == y else rim.x
            turns = ((turn, y), (turn, far_y))
        else:
            turn = far_y if far_y in (rim.y, rim.bottom) or far_x == x else rim.y
            turns = ((x, turn), (far_x, turn))
        points = (ends[0].box.centre, landings[0], *turns, landings[1], ends[1].box.centre)
        return tuple(dict.fromkeys(points))

    def _fill_band(self, band: Box, devices: list[_Device]) -> None:
        if self.chip.vector.place == "centre":
            unit = _Device(Role.VECTOR, self.chip.vector.label, "centre", self.chip.noc.link_bytes_per_s)
            devices.insert(len(devices) // 2, unit)
        rows = [(devices, band)]
        if len(devices) >= 4 and not len(devices) % 2:  # on both sides of what runs along the middle
            half = len(devices) // 2
            height = band.height / 2 - 13
            upper = band._replace(height=height)
            lower = band._replace(y=band.bottom - height, height=height)
            rows = [(devices[:half], upper), (devices[half:], lower)]
        for here, strip in rows if devices else ():
            for device, box in zip(here, _in_a_row(strip, here, False, 400), strict=True):
                self._join(device, box)

    def _add_ring(self, devices: list[_Device], depth: float, gap: float, longest: float = 400) -> list[Box]:
        """Return the strips that were filled."""
        core = self.core
        inner = self.filled
        depth = depth * self.scale
        gap = gap * self.scale
        strips = {
            "north": Box(core.x, inner.y - gap - depth, core.width, depth),
            "east": Box(inner.right + gap, core.y, depth, core.height),
            "south": Box(core.x, inner.bottom + gap, core.width, depth),
            "west": Box(inner.x - gap - depth, core.y, depth, core.height),
        }
        for side in SIDES:
            if here := [device for device in devices if device.side == side]:
                boxes = _in_a_row(strips[side], here, side in ("east", "west"), longest * self.scale)
                for device, box in zip(here, boxes, strict=True):
                    self._join(device, box)
                self.filled = Box.around([self.filled, strips[side]])
        return [strips[side] for side in SIDES if any(device.side == side for device in devices)]

    def _fill_corners(self, devices: list[_Device]) -> None:
        core = self.core
        size = 46 * self.scale
        gap = 4 * self.scale
        for corner in CORNERS:
            if here := [device for device in devices if device.side == corner]:
                x = core.x - gap - size if corner.endswith("west") else core.right + gap
                y = core.y - gap - size if corner.startswith("north") else core.bottom + gap
                strip = Box(x, y, size, size)
                for device, box in zip(here, _in_a_row(strip, here, True, size), strict=True):
                    self._join(device, box)
                self.filled = Box.around([self.filled, strip])

    def _join(self, device: _Device, box: Box) -> None:
        floorplan = self.floorplan
        node = floorplan.add(device.role, device.name, box, device.side, device.about)
        if device.bytes_per_s:
            gate = self._nearest_gate(box.centre)
            floorplan.connect(node, gate, device.bytes_per_s, self._path(box, device.side, gate))

    def _path(self, box: Box, side: str, gate: int) -> tuple[Point, ...]:
        target = self.floorplan.nodes[gate]
        # A block runs along the middle of a crossbar.
        end = target.box.grown(-min(target.box.width, target.box.height) / 2).closest_to(box.centre)
        start = box.grown(-min(box.width, box.height) / 5).closest_to(end)
        if side in ("east", "west"):
            turn = self.core.right + 4 if side == "east" else self.core.x - 4
            return start, (turn, start[1]), (turn, end[1]), end
        if side in ("north", "south"):
            turn = self.core.bottom + 4 if side == "south" else self.core.y - 4
            return start, (start[0], turn), (end[0], turn), end
        return start, (start[0], end[1]), end
