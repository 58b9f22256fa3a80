"""The parts of a chip's picture that do not change with the cursor."""

from collections.abc import Iterator

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

from explorer.display import format_capacity
from explorer.drawing import theme
from explorer.drawing.chip_geometry import Camera, ChipGeometry, portions
from explorer.drawing.shapes import draw_box, draw_label, fill_rectangles, fill_segments, fitting_size
from explorer.engine.records import Rows
from explorer.hardware.floorplan import Box, Role
from explorer.hardware.machine import Memory

_ROUNDED_FROM_PX = 18  # smaller tiles are plain rectangles, drawn all at once
_UPRIGHT_SLICES = (Role.VECTOR, Role.LAYOUT)


def visible(boxes: Rows, view: QRectF) -> Rows:
    left, top, width, height = boxes.T
    return (left < view.right()) & (left + width > view.left()) & (top < view.bottom()) & (top + height > view.top())


def fill_parts(painter: QPainter, boxes: Rows, colour: QColor, label: str = "", ink: QColor = theme.MUTED) -> None:
    """Equal boxes, rounded and labelled as far as there is room."""
    if not len(boxes):
        return
    width, height = boxes[0, 2:].tolist()
    if min(width, height) < 9:
        fill_rectangles(painter, boxes, colour)
        return
    is_bold = ink is not theme.MUTED
    has_room = label and fitting_size(label, 0.88 * width, 0.85 * height, 15, True)
    for box in boxes.tolist():
        draw_box(painter, QRectF(*box), colour, min(4, height / 6))
        if has_room:
            draw_label(painter, QRectF(*box), label, ink, has_room, is_bold)


class Backdrop:
    def __init__(self, geometry: ChipGeometry, camera: Camera, view: QRectF) -> None:
        self.geometry, self.camera, self.view = geometry, camera, view
        self.machine, self.chip = geometry.machine, geometry.machine.chip
        self.floorplan = geometry.machine.floorplan
        self.boxes = camera.boxes(geometry.boxes)

    def _rectangle(self, box: Box) -> QRectF:
        return QRectF(*self.camera.boxes(np.array(box)))

    def _shown(self, *roles: Role) -> list[int]:
        nodes = np.array([node for role in roles for node in self.floorplan.with_role(role)], np.int64)
        return nodes[visible(self.boxes[nodes], self.view)].tolist()

    def paint_under_wires(self, painter: QPainter) -> None:
        scale = self.camera.scale
        draw_box(painter, self._rectangle(self.floorplan.package), theme.PACKAGE, min(14, 20 * scale), theme.BORDER)
        draw_box(painter, self._rectangle(self.floorplan.die), theme.DIE, min(9, 12 * scale), theme.BORDER)
        for cluster in self.floorplan.clusters:
            draw_box(painter, self._rectangle(cluster), theme.CLUSTER, min(7, 8 * scale), theme.BORDER)
        for node in self._shown(Role.CROSSBAR):
            draw_box(painter, QRectF(*self.boxes[node]), theme.mix(theme.DIE, theme.BOUND["noc"], 0.2), 4, theme.WIRE)
        segments = self.camera.points(self.geometry.segments)
        fill_segments(painter, segments, theme.WIRE, self.wire_widths_px())

    def wire_widths_px(self) -> Rows:
        return self.geometry.segment_widths * min(self.camera.scale, 1.8)

    def paint_over_wires(self, painter: QPainter) -> None:
        self._paint_tiles(painter)
        self._paint_memories(painter)
        self._paint_edge(painter)
        for node in self._shown(*_UPRIGHT_SLICES):
            draw_box(painter, QRectF(*self.boxes[node]), theme.IDLE_UNIT, 4, theme.BORDER)
            draw_label(painter, self.title_box(node), self.floorplan.nodes[node].name, theme.MUTED, 14, True)
        self._paint_lanes(painter)

    def title_box(self, node: int) -> QRectF:
        """Where a slice's name goes: above the streams, if they cross it."""
        box = QRectF(*self.boxes[node])
        return QRectF(box.x(), box.y(), box.width(), min(box.height(), 26)) if box.height() > 3 * box.width() else box

    def paint_routers(self, painter: QPainter) -> None:
        """These lie over everything but the blocks."""
        if self.floorplan.hubs:
            for node in self._shown(Role.CROSSBAR):
                draw_label(painter, QRectF(*self.boxes[node]), "Crossbar", theme.BOUND["noc"], 12)
            return
        for node in self._shown(Role.ROUTER):
            box = QRectF(*self.boxes[node])
            if box.width() >= 4:
                draw_box(painter, box, theme.DIE, box.width() / 4, theme.mix(theme.WIRE, theme.BOUND["noc"], 0.6))
            if box.width() >= 11 and self.floorplan.nodes[node].box.width > 15:
                draw_label(painter, box, self.floorplan.nodes[node].name.split()[0], theme.BOUND["noc"], 14, True)

    def _paint_tiles(self, painter: QPainter) -> None:
        tiles = self.boxes[self._shown(Role.TILE)]
        if len(tiles) and tiles[0, 3] >= _ROUNDED_FROM_PX:
            for box in tiles.tolist():
                draw_box(painter, QRectF(*box), theme.TILE, min(6, box[3] / 9), theme.BORDER)
        else:
            fill_rectangles(painter, tiles, theme.TILE)
        for part in self.geometry.parts[:-1]:
            fill_parts(painter, portions(tiles, part.portion), theme.IDLE_UNIT, part.label)
        fill_rectangles(painter, portions(tiles, self.geometry.parts[-1].portion), theme.EMPTY_MEMORY)
        for role, colour in ((Role.SPARE, theme.FAINT), (Role.UNUSED, theme.BORDER), (Role.FAULTY, theme.ERROR)):
            for node in self._shown(role):
                box = QRectF(*self.boxes[node])
                draw_box(painter, box, theme.faded(colour, 0.12), min(6, box.height() / 9), colour)
                draw_label(painter, box, role.name.lower(), theme.FAINT if role is Role.UNUSED else colour, 12)

    def _paint_memories(self, painter: QPainter) -> None:
        for memory, box, meter, has_title in self._memories():
            if self._is_in_cluster(memory):
                draw_box(painter, box, theme.TILE, 3, theme.BORDER)
                aside = QRectF(box.x(), box.y() - 2, meter.x() - box.x(), box.height() + 4)
                draw_label(painter, aside, memory.name, theme.MUTED, 12)
            else:
                draw_box(painter, box, theme.RAISED, min(7, box.width() / 8, box.height() / 6), theme.BORDER)
            if has_title:
                self._title_memory(painter, QRectF(box.x(), box.y(), box.width(), meter.y() - box.y()), memory)
            fill_rectangles(painter, np.array([meter.getRect()]), theme.EMPTY_MEMORY)

    def _title_memory(self, painter: QPainter, box: QRectF, memory: Memory) -> None:
        line = QRectF(box.x() + 2, box.center().y() - 16, box.width() - 4, 18)
        if box.height() >= 30:
            draw_label(painter, line, memory.name, theme.TEXT, 14, True)
            draw_label(painter, line.translated(0, 16), format_capacity(memory.bytes_each), theme.MUTED, 12)
        else:
            draw_label(painter, box, memory.name, theme.TEXT, 12)

    def paint_memory_names(self, painter: QPainter) -> None:
        """A memory that is too slim for a title has its name over its fill level."""
        for memory, box, _, has_title in self._memories():
            if not has_title and not self._is_in_cluster(memory):
                is_slice = box.height() > 8 * box.width()
                place = QRectF(box.x(), box.y() + 2, box.width(), 2.2 * box.width()) if is_slice else box
                draw_label(painter, place, memory.name, theme.TEXT, 11)

    def _memories(self) -> Iterator[tuple[Memory, QRectF, QRectF, bool]]:
        """Each visible bank or channel: its level, its box, its meter, and whether it has a title."""
        for memory in (self.machine.store, self.machine.dram):
            if memory and memory is not self.machine.tile_sram:
                nodes = memory.nodes
                meters, titled = self.camera.boxes(self.geometry.meters(nodes)), self.geometry.has_title(nodes)
                for at in np.flatnonzero(visible(self.boxes[nodes], self.view)):
                    yield memory, QRectF(*self.boxes[nodes[at]]), QRectF(*meters[at]), bool(titled[at])

    def _is_in_cluster(self, memory: Memory) -> bool:
        return self.floorplan.nodes[memory.nodes[0]].role is Role.CLUSTER_SRAM

    def _paint_edge(self, painter: QPainter) -> None:
        for node in self._shown(Role.BLOCK):
            box = QRectF(*self.boxes[node])
            draw_box(painter, box, theme.RAISED, 4, theme.BORDER)
            draw_label(painter, box, self.floorplan.nodes[node].name, theme.MUTED, 12)
        for node in self._shown(Role.PORT):
            draw_box(painter, QRectF(*self.boxes[node]), theme.mix(theme.DIE, theme.BOUND["link"], 0.22), 4)

    def paint_port_names(self, painter: QPainter) -> None:
        """In each port if there is room; otherwise once, across all the ports of a side."""
        ports = self.floorplan.with_role(Role.PORT)
        for side in dict.fromkeys(self.floorplan.nodes[node].side for node in ports):
            here, label = [node for node in ports if self.floorplan.nodes[node].side == side], self.chip["links.label"]
            if len(here) < 5 and all(
                draw_label(painter, QRectF(*self.boxes[node]), label, theme.TEXT, 12) for node in here
            ):
                continue
            strip = self._rectangle(Box.around([self.floorplan.nodes[node].box for node in here]))
            text = f"{len(here)} × {self.chip.figures['links.bandwidth'].text} {label}"
            draw_label(painter, strip, text, theme.TEXT, 12)

    def lane_offsets_px(self) -> Rows:
        """Streams carry each vector across all their lanes at once; other fabrics have the one wire."""
        if self.chip["noc.topology"] != "streams":
            return np.zeros(1)
        height = Box.around([self.floorplan.nodes[tile].box for tile in self.floorplan.tiles]).height
        return np.linspace(-0.42, 0.38, self.chip["noc.lanes"]) * height * self.camera.scale

    def _paint_lanes(self, painter: QPainter) -> None:
        offsets = self.lane_offsets_px()
        if len(offsets) > 1:
            (left, y), (right, _) = self.camera.points(
                np.array([self.floorplan.centre(self.floorplan.gates[at]) for at in (0, -1)])
            )
            lines = np.array([(left, y + offset, right - left, 1) for offset in offsets])
            fill_rectangles(painter, lines, theme.faded(theme.BOUND["noc"], 0.22))
