"""Predicted against measured, on logarithmic axes, with the band in which they agree within a quarter."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from explorer.accuracy.validation import format_measured
from explorer.drawing import theme
from explorer.drawing.shapes import CENTRE, RIGHT, draw_legend, draw_text

_BAND = 1.25
_HUES = ("matrix", "dram", "noc", "link", "sram", "host", "vector", "latency")


class Scatter:
    """Rows are those of `validate`. Only those in the same unit as the first are drawn."""

    def __init__(self, rows: Sequence[dict[str, Any]], box: QRectF) -> None:
        rows = [row for row in rows if row["predicted"]]
        self.rows = [row for row in rows if row["key"][-2:] == rows[0]["key"][-2:]]
        self.box = box
        self.area = box.adjusted(62, 48, -16, -42)
        logs = np.log10([(row["measured"], row["predicted"]) for row in self.rows] or [(1, 1)])
        self.low = float(logs.min()) - 0.15
        self.high = float(logs.max()) + 0.15
        self.points = [self._at(*pair) for pair in logs.tolist()][: len(self.rows)]

    def _at(self, x: float, y: float) -> QPointF:
        across, up = ((value - self.low) / (self.high - self.low) for value in (x, y))
        return QPointF(self.area.left() + across * self.area.width(), self.area.bottom() - up * self.area.height())

    def row_at(self, at: QPointF) -> dict[str, Any] | None:
        distances = [QLineF(at, point).length() for point in self.points]
        return self.rows[distances.index(min(distances))] if distances and min(distances) < 9 else None

    def paint(self, painter: QPainter) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(self.box, theme.PANEL)
        if not self.rows:
            return
        self._paint_axes(painter)
        works = sorted({row["work"] for row in self.rows})
        colours: dict[str, QColor] = {work: theme.BOUND[_HUES[at % len(_HUES)]] for at, work in enumerate(works)}
        for line in range(2):
            strip = QRectF(self.area.left(), self.box.top() + 4 + 19 * line, self.area.width(), 19)
            draw_legend(painter, strip, list(colours.items())[4 * line : 4 * line + 4], 11)
        painter.setPen(Qt.PenStyle.NoPen)
        radius = 3.5 if len(self.rows) < 400 else 2.2
        for row, point in zip(self.rows, self.points, strict=True):
            painter.setBrush(theme.faded(colours[row["work"]], 0.8))
            painter.drawEllipse(point, radius, radius)

    def _paint_axes(self, painter: QPainter) -> None:
        area = self.area
        low = self.low
        high = self.high
        margin = math.log10(_BAND)
        factors = (1,) if high - low > 2 else (1, 2, 5)
        ticks = [power + math.log10(factor) for power in range(math.floor(low), math.ceil(high)) for factor in factors]
        for tick in (tick for tick in ticks if tick > low and tick < high):
            point = self._at(tick, tick)
            text = format_measured(10**tick, self.rows[0]["key"])
            painter.setPen(QPen(theme.RAISED, 1))
            painter.drawLine(QLineF(point.x(), area.top(), point.x(), area.bottom()))
            painter.drawLine(QLineF(area.left(), point.y(), area.right(), point.y()))
            draw_text(painter, QRectF(point.x() - 40, area.bottom() + 3, 80, 16), text, theme.MUTED, 11, CENTRE)
            draw_text(painter, QRectF(area.left() - 60, point.y() - 8, 54, 16), text, theme.MUTED, 11, RIGHT)
        corners = [(low, low), (low, low + margin), (high - margin, high), (high, high), (high, high - margin)]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.faded(theme.MUTED, 0.16))
        painter.drawPolygon([self._at(*corner) for corner in (*corners, (low + margin, low))])
        painter.setPen(QPen(theme.FAINT, 1))
        painter.drawLine(self._at(low, low), self._at(high, high))
        caption = "Measured →   Predicted ↑   The band is ±25 %"
        draw_text(painter, QRectF(area.left(), area.bottom() + 21, area.width(), 18), caption, theme.MUTED, 12, CENTRE)
