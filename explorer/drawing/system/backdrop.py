"""The parts of a system's picture that do not change with the cursor."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

from explorer.drawing import theme
from explorer.drawing.arrays import Indices, Mask
from explorer.drawing.chip.backdrop import visible
from explorer.drawing.chip.geometry import Camera, portions
from explorer.drawing.shapes import (
    CENTRE,
    SMALLEST_TEXT_PX,
    draw_label,
    draw_text,
    fill_rectangles,
    fill_segments,
    fitting_size,
    stamp_boxes,
    stroke_segments,
    text_width,
)
from explorer.drawing.system.cables import Cables
from explorer.drawing.system.facts import describe_level, node_name
from explorer.hardware.floorplan.graph import Box
from explorer.hardware.system.network import CARD_NETWORK, NodeKind

_NUMBERED_FROM_PX = 27  # smaller chips are one patch of colour
_DIE = Box(0.1, 0.1, 0.8, 0.56)
CAPTION = Box(0.04, 0.81, 0.92, 0.15)  # beneath a floorplan
_NUMBER = Box(0.04, 0.66, 0.92, 0.34)
_SMOOTH_SEGMENTS = 2500  # more are drawn without antialiasing, which would slow the frame
_THICK_SEGMENTS = 150  # more are one pixel wide, which Qt draws far more quickly


def _switch_colour() -> QColor:
    return theme.mix(theme.DIE, theme.BOUND["link"], 0.22)


class SystemBackdrop:
    def __init__(self, cables: Cables, camera: Camera, view: QRectF, have_room: Callable[[float, int], bool]) -> None:
        self.cables = cables
        self.layout = cables.layout
        self.system = cables.system
        self.camera = camera
        self.view = view
        self.boxes = camera.boxes(self.layout.boxes)
        self.is_shown = visible(self.boxes, view)
        self.chips = self.shown(NodeKind.CHIP)
        self.is_numbered = camera.scale >= _NUMBERED_FROM_PX
        self.shows_floorplans = have_room(camera.scale, len(self.chips))
        patch = _DIE if self.is_numbered else Box(0, 0, 1, 1)
        if self.shows_floorplans:
            patch = CAPTION
        self.patches = portions(self.boxes[self.chips], patch)  # in the colour of what limits each chip
        self.segments = camera.points(cables.segments)
        self.host_segments = camera.points(cables.host_segments)
        self.widths_px = np.clip(cables.widths * camera.scale, 1, 5)
        self.host_width_px = min(max(0.025 * camera.scale, 1), 2)
        low = np.minimum(self.segments[:, :2], self.segments[:, 2:])
        high = np.maximum(self.segments[:, :2], self.segments[:, 2:])
        self.is_in_view = visible(np.hstack([low - 3, high - low + 6]), view)
        self.is_slanted = (high - low > 0.5).all(axis=1)
        # Cables between members cross everything, so the more there are, the fainter each is.
        meshed = [at for at, level in enumerate(self.system.levels) if level.topology in ("full", "dragonfly")]
        self.crosses = (cables.depths > 0) & np.isin(cables.depths, meshed)

    def shown(self, kind: NodeKind) -> Indices:
        return np.flatnonzero(self.is_shown & (self.layout.kinds == kind))

    def draw_cables(self, painter: QPainter, chosen: Mask, colour: QColor, swell: float = 1) -> None:
        chosen = chosen & self.is_in_view
        straight = chosen & ~self.is_slanted & ~self.crosses
        fill_segments(painter, self.segments[straight], colour, self.widths_px[straight] * swell)
        for crosses in (True, False):
            here = chosen & ~straight & (self.crosses == crosses)
            if here.any():
                count = int(here.sum())
                opacity = min(max(6 / count**0.5, 0.07), 0.9) if crosses else 1
                width_px = float(self.widths_px[here].max()) * swell if count < _THICK_SEGMENTS else 1
                is_smooth = count < (_SMOOTH_SEGMENTS / 8 if crosses else _SMOOTH_SEGMENTS)
                stroke_segments(painter, self.segments[here], theme.faded(colour, opacity), width_px, is_smooth)

    def draw_host_cables(self, painter: QPainter, colour: QColor) -> None:
        if self.camera.scale > 4:
            fill_segments(painter, self.host_segments, colour, np.full(len(self.host_segments), self.host_width_px))

    def paint_under_loads(self, painter: QPainter) -> None:
        fills = (theme.PACKAGE, theme.DIE, theme.CLUSTER, theme.DIE)
        for number, depth in enumerate(reversed(range(len(self.layout.cells)))):
            frames = self.camera.boxes(self.layout.frames(depth))
            stamp_boxes(painter, frames[visible(frames, self.view)], fills[number % 4], theme.BORDER, 10)
        self.draw_host_cables(painter, theme.HOST_CABLE)
        self.draw_cables(painter, ~self.crosses, theme.CABLE)
        self.draw_cables(painter, self.crosses, theme.mix(theme.CABLE, theme.MUTED, 0.35))

    def paint_over_loads(self, painter: QPainter) -> None:
        for depth in range(len(self.layout.cells)):
            self._name_frames(painter, depth)
        if self.is_numbered:
            chips = self.boxes[self.chips]
            stamp_boxes(painter, chips, theme.TILE, theme.mix(theme.BORDER, theme.MUTED, 0.2), 8)
        if self.is_numbered and not self.shows_floorplans:
            size_px = int(min(0.22 * self.camera.scale + 2.5, 13))
            for chip, box in zip(self.chips.tolist(), portions(chips, _NUMBER).tolist(), strict=True):
                name = f"Chip {chip}" if text_width(f"Chip {self.system.chips}", size_px) < box[2] - 4 else str(chip)
                draw_text(painter, QRectF(*box), name, theme.MUTED, size_px, CENTRE)
        switches = self.shown(NodeKind.SWITCH)
        for depth in np.unique(self.system.nodes["level"][switches]).tolist():
            self._paint_switches(painter, depth, switches[self.system.nodes["level"][switches] == depth])
        for kind, colour in ((NodeKind.CARD, theme.BOUND["dram"]), (NodeKind.HOST, theme.CONTROL)):
            boxes = self.boxes[self.shown(kind)]
            stamp_boxes(painter, boxes, theme.mix(theme.DIE, colour, 0.24), theme.mix(theme.DIE, colour, 0.45), 6)
            self._name_nodes(painter, self.shown(kind))

    def paint_nics(self, painter: QPainter) -> None:
        stamp_boxes(painter, self.boxes[self.shown(NodeKind.NIC)], _switch_colour(), theme.CABLE, 3)
        self._name_nodes(painter, self.shown(NodeKind.NIC))

    def _name_nodes(self, painter: QPainter, nodes: Indices) -> None:
        """With their numbers if the longest has room."""
        nodes = nodes[self.boxes[nodes, 2:].min(axis=1) >= 10]
        if len(nodes):
            short, long = sorted(self.boxes[nodes[-1], 2:].tolist())
            size_px = fitting_size(node_name(self.system, nodes[-1]), long, short, 13)
            for node in nodes.tolist():
                name = node_name(self.system, node)
                text = name if size_px else name.rpartition(" ")[0]
                draw_label(painter, QRectF(*self.boxes[node]), text, theme.TEXT, size_px or 13)

    def _paint_switches(self, painter: QPainter, depth: int, nodes: Indices) -> None:
        bars = self.boxes[nodes]
        level = None if depth == CARD_NETWORK else self.system.levels[depth]
        count = level.switches if level else 1
        label = level.label if level else node_name(self.system, nodes[0])
        height = bars[0, 3]
        if height < 3:
            fill_rectangles(painter, bars, theme.CABLE)
            return
        # Every cable reaches each of several switches, so they are drawn as one deck.
        layers = min(count, 4) if height >= 14 else 1
        step = min(height / 9, 4)
        for behind in reversed(range(layers)):
            inset = np.array([2 * behind, layers - 1 - behind, -4 * behind, 1 - layers]) * step
            stamp_boxes(painter, bars + inset, _switch_colour(), theme.mix(theme.DIE, theme.BOUND["link"], 0.45), 6)
        if height < 10:
            return
        for bar in (bars + inset).tolist():
            shown = QRectF(*bar).intersected(self.view) if bar[2] > self.view.width() else QRectF(*bar)
            draw_label(painter, shown, f"{count} × {label}" if count > 1 else label, theme.TEXT, 13)

    def _name_frames(self, painter: QPainter, depth: int) -> None:
        cell = self.layout.cells[depth]
        frames = self.camera.boxes(self.layout.frames(depth))
        height = (cell.title_height + 0.1) * self.camera.scale
        size_px = int(min(0.85 * height, 14))
        if size_px < SMALLEST_TEXT_PX:
            return
        name = cell.level.name[0].upper() + cell.level.name[1:]
        about = describe_level(self.system, depth)
        for number in np.flatnonzero(visible(frames, self.view)).tolist():
            x, y, width, _ = frames[number].tolist()
            box = QRectF(x + min(height / 2, 12), y + 1, width - min(height, 24), min(height, 34))
            title = f"{name} {number}" if len(frames) > 1 else name
            used = text_width(title, size_px, True)
            if used <= box.width():
                draw_text(painter, box, title, theme.MUTED, size_px, bold=True)
                note_px = min(size_px, 12)
                if not number and used + 10 + text_width(about, note_px) <= box.width():
                    draw_text(painter, box.adjusted(used + 10, 0, 0, 0), about, theme.MUTED, note_px)
