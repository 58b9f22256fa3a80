"""The words around a plot: titles, the legend's entries and buttons. pyqtgraph's own labels would read them as HTML."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from explorer.drawing import theme
from explorer.drawing.graphing import pg
from explorer.drawing.shapes import CENTRE, draw_box, draw_text, text_width

LINE_PX = 16
_SWATCH_PX = 13  # with the gap after it
_ENTRY_GAP_PX = 12
_PADDING_PX = 4  # on each side of a text that has a backing


class Caption(pg.GraphicsWidget):
    """One line of plain text, which may have a swatch before it, a backing under it and an action on a click."""

    def __init__(
        self,
        text: str,
        colour: QColor,
        size_px: int,
        swatch: QColor | None = None,
        backing: QColor | None = None,
        action: Callable[[], object] | None = None,
    ) -> None:
        super().__init__()
        self.colour = colour
        self.size_px = size_px
        self.swatch = swatch
        self.backing = backing
        self.action = action
        self.is_off = False  # a legend's entry whose series is hidden
        self.set_text(text)
        if action:
            self.setCursor(Qt.CursorShape.PointingHandCursor)

    def set_text(self, text: str) -> None:
        self.text = text
        width_px = text_width(text, self.size_px) + 1
        if self.swatch:
            width_px += _SWATCH_PX
        if self.backing:
            width_px += 2 * _PADDING_PX
        self.resize(width_px, LINE_PX)
        self.update()

    def paint(self, painter: QPainter, *_: Any) -> None:
        box = self.rect()
        colour = theme.FAINT if self.is_off else self.colour
        if self.backing:
            draw_box(painter, box, self.backing, 3)
        if self.swatch:
            swatch = QRectF(0, box.center().y() - 4, 8, 8)
            draw_box(painter, swatch, None if self.is_off else self.swatch, 2.5, self.swatch if self.is_off else None)
            box.setLeft(_SWATCH_PX)
        draw_text(painter, box, self.text, colour, self.size_px, CENTRE)

    def mouseClickEvent(self, event: Any) -> None:
        if self.action and event.button() == Qt.MouseButton.LeftButton:
            event.accept()
            self.action()


def flow(captions: Sequence[Caption], room: QRectF) -> float:
    """Set captions in lines that end at the room's bottom, and return their top."""
    x = room.left()
    line = 0
    places = []
    for caption in captions:
        caption.resize(min(caption.width(), room.width()), LINE_PX)
        if x + caption.width() > room.right() and x > room.left():
            x = room.left()
            line += 1
        places.append((x, line))
        x += caption.width() + _ENTRY_GAP_PX
    top = room.bottom() - (line + 1) * LINE_PX if captions else room.bottom()
    for caption, (x, line) in zip(captions, places, strict=True):
        caption.setPos(x, top + line * LINE_PX)
    return top
