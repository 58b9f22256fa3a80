"""Paint which tensor occupies which memory over time: the store above, the tiles' buffers below."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPolygonF

from explorer.analysis.trace.occupancy import Band, Occupancy
from explorer.analysis.trace.tensor_life import Happening
from explorer.drawing import theme
from explorer.drawing.shapes import CENTRE, RIGHT, draw_text, fill_rectangles, text_width
from explorer.drawing.timeline import time_axis as plots
from explorer.engine.records import Rows
from explorer.units.display import format_bytes

_TITLE_PX = 18
_MARKS_PX = 11
_LEGEND_PX = 15
_MARKS = {
    "prefetched": ("prefetch", [(-4, -3), (4, -3), (0, 4)]),
    "evicted": ("eviction", [(-4, 4), (4, 4), (0, -3)]),
    "spilled": ("spill", [(-4, 0), (0, -4), (4, 0), (0, 4)]),
}


class Pane(NamedTuple):
    title: str
    capacity_bytes: int
    bands: list[Band]
    area: QRectF
    peak_bytes: float

    @property
    def highest_bytes(self) -> float:
        """The capacity, unless so little is used that nothing could be read."""
        return 1.15 * self.peak_bytes if 0 < 2 * self.peak_bytes < self.capacity_bytes else self.capacity_bytes


class SramMap:
    def __init__(self, occupancy: Occupancy, box: QRectF) -> None:
        self.occupancy = occupancy
        self.box = box
        edges_ps = occupancy.edges_ps
        machine = occupancy.result.run.machine
        self.scale = plots.plot_scale(box, int(edges_ps[0]), int(edges_ps[-1]))
        self._xs_px = self.scale.xs_px(edges_ps)
        left = self.scale.left_px
        width = self.scale.width_px
        room_px = max(box.height() - 2 * _TITLE_PX - _MARKS_PX - plots.AXIS_BELOW_PX - _LEGEND_PX - 4, 2)
        upper = QRectF(left, box.top() + _TITLE_PX + _MARKS_PX, width, round(0.62 * room_px))
        lower = QRectF(left, upper.bottom() + _TITLE_PX + 4, width, room_px - upper.height())
        self.panes = [
            Pane(f"{what} in {memory.name}", memory.capacity_bytes, bands, area, _peak_bytes(bands))
            for what, memory, bands, area in (
                ("Tensors", machine.last_level, occupancy.last_level, upper),
                ("Blocks", machine.tile_sram, occupancy.buffers, lower),
            )
        ]

    def band_at(self, at: QPointF) -> tuple[Pane, Band, float] | None:
        """With its bytes there."""
        column = int(np.searchsorted(self._xs_px[1:-1], at.x(), "right"))
        for pane in self.panes:
            level = (pane.area.bottom() - at.y()) / pane.area.height() * pane.highest_bytes
            for band in pane.bands * pane.area.contains(at):
                here = column - band.first_bin
                if 0 <= here < len(band.size_bytes) and 0 <= level - band.below_bytes[here] < band.size_bytes[here]:
                    return pane, band, float(band.size_bytes[here])
        return None

    def marks(self) -> list[tuple[QPointF, Happening]]:
        """In the middle of what is in view of their operators, as many as there is room for."""
        timeline = self.occupancy.result.run.timeline
        y = self.panes[0].area.top() - _MARKS_PX / 2 - 1
        placed: list[tuple[QPointF, Happening]] = []
        for move in self.occupancy.moves:
            x = float(
                self.scale.xs_px(
                    np.array([timeline[move.operator_id].start_ps, timeline[move.operator_id].end_ps])
                ).mean()
            )
            x = min(x, self.box.right() - 5)
            if placed and placed[-1][1].operator_id == move.operator_id and placed[-1][0].x() + 15 < self.box.right():
                x = placed[-1][0].x() + 10 if placed[-1][1].what != move.what else x
            if not placed or x >= placed[-1][0].x() + 9:
                placed.append((QPointF(x, y), move))
        return placed

    def paint(self, painter: QPainter, life: list[Happening] | None = None) -> None:
        """With a life, every other tensor is dimmed."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for pane, rise_px in zip(self.panes, (_MARKS_PX, 0), strict=True):
            line = QRectF(self.box.left(), pane.area.top() - _TITLE_PX - rise_px, self.box.width(), _TITLE_PX - 2)
            use = f"up to {format_bytes(pane.peak_bytes)} of {format_bytes(pane.capacity_bytes)}"
            draw_text(painter, line.adjusted(0, 0, -text_width(use, 10) - 8, 0), pane.title, theme.TEXT, 12, bold=True)
            draw_text(painter, line, use, theme.MUTED, 10, RIGHT)
            plots.paint_value_axis(painter, pane.area, pane.highest_bytes, "B")
            self._paint_bands(painter, pane, life)
            if pane.highest_bytes == pane.capacity_bytes:
                plots.paint_limit(painter, pane.area, 1)
        plots.paint_time_axis(painter, self.scale, self.panes[1].area.bottom())
        for at, move in self.marks():
            _paint_mark(painter, at, move.what)
        x = self.scale.left_px
        y = self.box.bottom() - _LEGEND_PX / 2
        for what, (word, _) in _MARKS.items():
            _paint_mark(painter, QPointF(x + 4, y), what)
            draw_text(painter, QRectF(x + 12, y - 7, 80, 14), word, theme.MUTED, 10)
            x += text_width(word, 10) + 26

    def _paint_bands(self, painter: QPainter, pane: Pane, life: list[Happening] | None) -> None:
        fills: dict[tuple[int, float], list[Rows]] = {}
        seams = []
        labels = []
        for band in pane.bands:
            xs_px = self._xs_px[band.first_bin : band.first_bin + len(band.size_bytes) + 1]
            low = band.below_bytes / pane.highest_bytes
            high = (band.below_bytes + band.size_bytes) / pane.highest_bytes
            rectangles = plots.columns(xs_px, pane.area, low, high)
            is_lit = not life or (
                band.name == life[0].name
                and (
                    life[0].what == "pinned"
                    or (band.operator_id <= life[-1].operator_id and life[0].operator_id <= band.last_operator)
                )
            )
            fills.setdefault((band.kind, 0.85 if is_lit else 0.22), []).append(rectangles)
            if xs_px[-1] - xs_px[0] > 12:
                seams.append(rectangles[rectangles[:, 3] > 3] * (1, 1, 1, 0) + (0, 0, 0, 1))
                seams.append(rectangles[:1] * (1, 1, 0, 1) + (0, 0, 1, 0))
            if xs_px[-1] - xs_px[0] > 30 and (room := _room_for(band.name, xs_px, pane.area, low, high)):
                labels.append((room, band.name, theme.ON_COLOUR if is_lit else theme.MUTED))
        colours = {int(kind): colour for kind, colour in theme.TENSOR.items()}
        for (kind, strength), parts in fills.items():
            fill_rectangles(painter, np.vstack(parts), theme.mix(theme.PANEL, colours[kind], strength))
        if seams:
            fill_rectangles(painter, np.vstack(seams), theme.PANEL)
        for room, name, ink in labels:
            draw_text(painter, room, name, ink, 10, CENTRE)


def _peak_bytes(bands: list[Band]) -> float:
    return max((float((band.below_bytes + band.size_bytes).max()) for band in bands), default=0)


def _room_for(text: str, xs_px: Rows, area: QRectF, low: Rows, high: Rows) -> QRectF | None:
    """A box within the band, for the whole text if possible and otherwise for its start."""
    bin_px = (xs_px[-1] - xs_px[0]) / len(low)
    for width_px in (text_width(text, 10) + 6, 70, 44):
        count = int(np.ceil(min(width_px, text_width(text, 10) + 6) / bin_px))
        if count <= len(low):
            floors = np.lib.stride_tricks.sliding_window_view(low, count).max(axis=1)
            heights = (np.lib.stride_tricks.sliding_window_view(high, count).min(axis=1) - floors) * area.height()
            if heights.max() >= 10:
                best = np.flatnonzero(heights >= heights.max() - 0.5)
                at = best[len(best) // 2]
                bottom = area.bottom() - floors[at] * area.height()
                return QRectF(xs_px[at] + 2, bottom - heights[at], count * bin_px - 4, heights[at])
    return None


def _paint_mark(painter: QPainter, at: QPointF, what: str) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush({"prefetched": theme.ACCENT, "evicted": theme.ERROR, "spilled": theme.BOUND["dram"]}[what])
    painter.drawPolygon(QPolygonF([at + QPointF(*corner) for corner in _MARKS[what][1]]))
