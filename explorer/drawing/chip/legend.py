"""What a picture's colours mean, and the one ramp on which figures are shown."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

from explorer.analysis.trace.colouring import Shades
from explorer.drawing import theme
from explorer.drawing.arrays import Indices, Values
from explorer.drawing.shapes import CENTRE, RIGHT, draw_legend, draw_text, fill_rectangles, text_width

Entries = list[tuple[str, QColor]]
STRIP_PX = 25
MARGIN_PX = 14
RAMP_STEPS = 16
_RAMP_PX = 128
_ACCENT_SHARE = 0.6  # where the ramp reaches the accent colour; beyond, it runs on towards that of text


def ramp_steps(shares: Values) -> Indices:
    return np.rint(shares.clip(0, 1) * RAMP_STEPS).astype(np.int64)


def ramp(step: int) -> QColor:
    """One hue, whose contrast with the die rises all the way, so that it needs no colour vision."""
    share = step / RAMP_STEPS
    if share <= _ACCENT_SHARE:
        return theme.mix(theme.IDLE_UNIT, theme.ACCENT, share / _ACCENT_SHARE)
    return theme.mix(theme.ACCENT, theme.TEXT, 2 * (share - _ACCENT_SHARE))


def ink_on(colour: QColor) -> QColor:
    """Whichever of the text's and the canvas's colours stands out more."""
    return max(theme.TEXT, theme.CANVAS, key=lambda ink: abs(_brightness(ink) - _brightness(colour)))


def _brightness(colour: QColor) -> float:
    return 0.3 * colour.red() + 0.59 * colour.green() + 0.11 * colour.blue()


def chip_entries() -> Entries:
    tensors = [(theme.TENSOR_NAMES[kind], colour) for kind, colour in theme.TENSOR.items()]
    return [*tensors, ("waiting", theme.WAITING)]


def paint_legend(painter: QPainter, strip: QRectF, entries: Entries, heading: str = "", note: str = "") -> None:
    if strip.isEmpty():
        return
    painter.fillRect(strip, theme.CANVAS)
    box = strip.adjusted(MARGIN_PX, 0, -MARGIN_PX, -2)
    widths = {size: sum(text_width(name, size) + 26 for name, _ in entries) for size in (12, 11, 10, 9)}
    if heading and text_width(heading, 12) + widths[12] < box.width():
        draw_text(painter, box, heading, theme.MUTED)
        box.setLeft(box.left() + text_width(heading, 12) + 12)
    size_px = next((size for size, width in widths.items() if width - 12 <= box.width()), 9)
    while sum(text_width(name, size_px) + 26 for name, _ in entries) - 12 > box.width() and entries:
        entries = entries[:-1]
    if draw_legend(painter, box, entries, size_px) + text_width(note, 12) < box.right():
        draw_text(painter, box, note, theme.MUTED, 12, RIGHT)


def paint_ramp(painter: QPainter, strip: QRectF, shades: Shades, marks: Entries) -> None:
    if strip.isEmpty():
        return
    painter.fillRect(strip, theme.CANVAS)
    box = strip.adjusted(MARGIN_PX, 0, -MARGIN_PX, -2)
    pitch = _RAMP_PX / (RAMP_STEPS + 1)
    low = f"{shades.title}    0 {shades.unit or '%'}"
    high = shades.text(shades.top)
    if shades.unit:
        high += " or more"
    left = box.left() + min(text_width(low, 12) + 1, box.width() - _RAMP_PX - text_width(high, 12) - 16)
    draw_text(painter, QRectF(box.left(), box.top(), left - box.left(), box.height()), low, theme.MUTED)
    for step in range(RAMP_STEPS + 1):
        fill_rectangles(painter, np.array([(left + 7 + step * pitch, box.center().y() - 5, pitch, 10)]), ramp(step))
    if shades.is_of_links:  # their ramp follows the root of the load
        middle = QRectF(left + 7, box.top(), _RAMP_PX, box.height())
        draw_text(painter, middle, shades.text(0.25), ink_on(ramp(RAMP_STEPS // 2)), 9, CENTRE)
    box.setLeft(left + _RAMP_PX + 14)
    draw_text(painter, box, high, theme.MUTED)
    box.setLeft(box.left() + text_width(high, 12) + 18)
    draw_legend(painter, box, [mark for mark in marks if text_width(mark[0], 12) + 14 <= box.width()], 12)
