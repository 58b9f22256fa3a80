"""What plots over time share: the time axis, stacked columns and a limit."""

import math
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from explorer.drawing import theme
from explorer.drawing.shapes import CENTRE, RIGHT, draw_box, draw_text, fill_rectangles, text_width
from explorer.engine.records import Rows
from explorer.units.display import format_si, format_time

AXIS_LEFT_PX = 46
AXIS_BELOW_PX = 16


class TimeScale(NamedTuple):
    from_ps: int
    to_ps: int
    left_px: float
    width_px: float

    def x_px(self, time_ps: float) -> float:
        return self.left_px + (time_ps - self.from_ps) / (self.to_ps - self.from_ps) * self.width_px

    def xs_px(self, times_ps: Rows) -> Rows:
        """Kept within the scale's own width."""
        return self.left_px + np.clip((times_ps - self.from_ps) / (self.to_ps - self.from_ps), 0, 1) * self.width_px

    def time_ps(self, x_px: float) -> int:
        time_ps = self.from_ps + round((x_px - self.left_px) / self.width_px * (self.to_ps - self.from_ps))
        return min(max(time_ps, self.from_ps), self.to_ps - 1)

    def ticks(self, spacing_px: float) -> list[tuple[float, str]]:
        """Each round time's place and text, as close as the texts allow."""
        rough = max(3, math.floor(math.log10(self.to_ps / (self.to_ps - self.from_ps))) + 3)
        ticks = round_ticks(self.from_ps, self.to_ps, self.width_px / max(spacing_px, 7 * rough + 32))
        digits = max(3, math.floor(math.log10(self.to_ps)) - math.floor(math.log10(ticks.step)) + 1)
        return [(self.x_px(tick), format_time(tick, digits)) for tick in ticks]


def round_ticks(low: int, high: int, most: float) -> range:
    rough = max((high - low) / max(most, 1), 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return range(-(-low // step) * step, high + 1, step)


def columns(xs_px: Rows, box: QRectF, low: Rows, high: Rows) -> Rows:
    """Rectangles between two curves, given as shares of the box's height. Equal neighbours become one."""
    low_px = np.round(low * box.height())
    high_px = np.round(high * box.height())
    firsts = np.flatnonzero(np.append(True, (low_px[1:] != low_px[:-1]) | (high_px[1:] != high_px[:-1])))
    lefts = xs_px[firsts]
    heights = (high_px - low_px)[firsts]
    widths = np.append(lefts[1:], xs_px[-1]) - lefts
    return np.column_stack([lefts, round(box.bottom()) - high_px[firsts], widths, heights])[
        (heights > 0) & (widths > 0)
    ]


def paint_stack(painter: QPainter, xs_px: Rows, box: QRectF, shares: Rows, colours: list[QColor]) -> None:
    for share, top, colour in zip(shares, np.cumsum(shares, axis=0), colours, strict=True):
        fill_rectangles(painter, columns(xs_px, box, top - share, top), theme.mix(theme.PANEL, colour, 0.8))


def paint_limit(painter: QPainter, box: QRectF, share: float, caption: str = "") -> None:
    y = round(box.bottom() - share * box.height()) + 0.5
    painter.setPen(QPen(theme.FAINT, 1, Qt.PenStyle.DashLine))
    painter.drawLine(QPointF(box.left(), y), QPointF(box.right(), y))
    if caption:
        width = text_width(caption, 10) + 8
        label = QRectF(box.right() - width, min(y + 1, box.bottom() - 13), width, 13)
        draw_box(painter, label, theme.faded(theme.PANEL, 0.85), 2)
        draw_text(painter, label, caption, theme.MUTED, 10, CENTRE)


def paint_value_axis(painter: QPainter, box: QRectF, highest: float, unit: str) -> None:
    for tick in round_ticks(0, int(highest), max(box.height() / 26, 2.5)):
        y = round(box.bottom() - tick / highest * box.height())
        painter.fillRect(QRectF(box.left(), y, box.width(), 1), theme.RAISED)
        label = QRectF(
            box.left() - AXIS_LEFT_PX, min(max(y - 6, box.top() - 2), box.bottom() - 11), AXIS_LEFT_PX - 4, 12
        )
        draw_text(painter, label, format_si(tick, unit), theme.MUTED, 10, RIGHT)


def paint_time_axis(painter: QPainter, scale: TimeScale, y_px: float) -> None:
    for x, text in scale.ticks(56):
        painter.fillRect(QRectF(round(x), y_px, 1, 3), theme.FAINT)
        if x + text_width(text, 10) / 2 <= scale.left_px + scale.width_px:
            draw_text(painter, QRectF(x - 60, y_px + 3, 120, 13), text, theme.MUTED, 10, CENTRE)


def plot_scale(box: QRectF, from_ps: int, to_ps: int) -> TimeScale:
    return TimeScale(from_ps, to_ps, box.left() + AXIS_LEFT_PX, max(box.width() - AXIS_LEFT_PX, 1))
