"""What the timeline and the SRAM map share: a scale of time, its ticks, stacked columns and a limit."""

import math
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from explorer.drawing import theme
from explorer.drawing.shapes import CENTRE, RIGHT, draw_box, draw_text, fill_rectangles, text_width
from explorer.engine.records import Floats, Ints
from explorer.units.display import format_si, format_time

AXIS_LEFT_PX = 46
AXIS_BELOW_PX = 16
_FEWEST_DIGITS = 3  # significant, in a tick's text
_DIGIT_PX = 7
_UNIT_PX = 32  # of a tick's text besides its digits: the point, the unit and a space before the next
_TIME_TICK_PX = 56  # the least distance between ticks
_VALUE_TICK_PX = 26
_VALUE_STEPS = 2.5  # allowed however low a plot is, so that it has a tick above zero


class TimeScale(NamedTuple):
    from_ps: int
    to_ps: int
    left_px: float
    width_px: float

    @property
    def length_ps(self) -> int:
        return self.to_ps - self.from_ps

    def x_px(self, time_ps: float) -> float:
        return self.left_px + (time_ps - self.from_ps) / self.length_ps * self.width_px

    def xs_px(self, times_ps: Ints) -> Floats:
        """Kept within the scale's own width."""
        return self.left_px + np.clip((times_ps - self.from_ps) / self.length_ps, 0, 1) * self.width_px

    def time_ps(self, x_px: float) -> int:
        time_ps = self.from_ps + round((x_px - self.left_px) / self.width_px * self.length_ps)
        return min(max(time_ps, self.from_ps), self.to_ps - 1)

    def ticks(self, spacing_px: float) -> list[tuple[float, str]]:
        """Each round time's place and text, as close as the texts allow."""
        # A short stretch late in a run needs more digits to tell its ticks apart, and so more room for each.
        expected_digits = _FEWEST_DIGITS + max(_magnitude(self.to_ps / self.length_ps), 0)
        spacing_px = max(spacing_px, _DIGIT_PX * expected_digits + _UNIT_PX)
        ticks = _round_ticks(self.from_ps, self.to_ps, self.width_px / spacing_px)
        digits = max(_FEWEST_DIGITS, _magnitude(self.to_ps) - _magnitude(ticks.step) + 1)
        return [(self.x_px(tick), format_time(tick, digits)) for tick in ticks]


def _magnitude(value: float) -> int:
    return math.floor(math.log10(value))


def _round_ticks(low: int, high: int, most_steps: float) -> range:
    """Multiples of 1, 2 or 5 times a power of ten. They are whole numbers, which stay exact late in a long run."""
    least_step = max((high - low) / max(most_steps, 1), 1)
    power = 10 ** _magnitude(least_step)
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least_step)
    first = low + -low % step
    return range(first, high + 1, step)


def plot_scale(box: QRectF, from_ps: int, to_ps: int) -> TimeScale:
    """Of a plot that has an axis of values on its left."""
    return TimeScale(from_ps, to_ps, box.left() + AXIS_LEFT_PX, max(box.width() - AXIS_LEFT_PX, 1))


def columns(xs_px: Floats, box: QRectF, low: Floats, high: Floats) -> Floats:
    """Rectangles between two curves, given as shares of the box's height. Equal neighbours become one."""
    low_px = np.round(low * box.height())
    high_px = np.round(high * box.height())
    differs = (low_px[1:] != low_px[:-1]) | (high_px[1:] != high_px[:-1])
    firsts = np.flatnonzero(np.append(True, differs))
    lefts = xs_px[firsts]
    tops = round(box.bottom()) - high_px[firsts]
    widths = np.append(lefts[1:], xs_px[-1]) - lefts
    heights = (high_px - low_px)[firsts]
    rectangles = np.column_stack([lefts, tops, widths, heights])
    return rectangles.compress((heights > 0) & (widths > 0), axis=0)


def paint_stack(painter: QPainter, xs_px: Floats, box: QRectF, shares: Floats, colours: list[QColor]) -> None:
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
    for tick in _round_ticks(0, int(highest), max(box.height() / _VALUE_TICK_PX, _VALUE_STEPS)):
        y = round(box.bottom() - tick / highest * box.height())
        painter.fillRect(QRectF(box.left(), y, box.width(), 1), theme.RAISED)
        label_top = min(max(y - 6, box.top() - 2), box.bottom() - 11)
        label = QRectF(box.left() - AXIS_LEFT_PX, label_top, AXIS_LEFT_PX - 4, 12)
        draw_text(painter, label, format_si(tick, unit), theme.MUTED, 10, RIGHT)


def paint_time_axis(painter: QPainter, scale: TimeScale, y_px: float) -> None:
    for x, text in scale.ticks(_TIME_TICK_PX):
        painter.fillRect(QRectF(round(x), y_px, 1, 3), theme.FAINT)
        if x + text_width(text, 10) / 2 <= scale.left_px + scale.width_px:
            draw_text(painter, QRectF(x - 60, y_px + 3, 120, 13), text, theme.MUTED, 10, CENTRE)
