"""A few named bars, each with its figure. A click or Enter opens one."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from explorer.drawing import theme
from explorer.drawing.shapes import RIGHT, draw_box, draw_text, text_width
from explorer.gui.widgets.derivation_popup import OPENING_KEYS
from explorer.gui.widgets.style import facts_html

_ROW_PX = 19
_FIGURE_PX = 56  # the least, so that the bars keep their length while short figures change
_SHORTEST_BAR_PX = 24  # long names are cut short before the bars get any shorter
_STEPS: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}


class Bar(NamedTuple):
    name: str
    share: float
    colour: QColor
    text: str
    tip: str = ""


class Bars(QWidget):
    def __init__(self, names_px: int, name: str = "", opened: Callable[[int], object] | None = None) -> None:
        """The column of names widens beyond `names_px` if they need it."""
        super().__init__()
        self.bars: list[Bar] = []
        self._names_px = names_px
        self._opened = opened
        self._current = 0
        self.setAccessibleName(name)
        if opened:
            self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self.setCursor(Qt.CursorShape.PointingHandCursor)
            self.setAttribute(Qt.WidgetAttribute.WA_Hover)
            self.setMouseTracking(True)

    def show_bars(self, bars: list[Bar]) -> None:
        self.bars = bars
        self._current = min(self._current, max(len(bars) - 1, 0))
        self.setAccessibleDescription("; ".join(f"{bar.name}: {bar.text}" for bar in bars))
        self.setFixedHeight(_ROW_PX * len(bars))
        self.update()

    def row_box(self, at: int) -> QRectF:
        return QRectF(0, at * _ROW_PX, self.width(), _ROW_PX)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            event.setAccepted(event.key() in (*_STEPS, *OPENING_KEYS))
            return True
        if isinstance(event, QHelpEvent):
            at = event.pos().y() // _ROW_PX
            if at < len(self.bars) and self.bars[at].tip:
                bar = self.bars[at]
                QToolTip.showText(event.globalPos(), facts_html(bar.name, [("", bar.tip)]), self)
                return True
        return super().event(event)

    def _go_to(self, at: int) -> None:
        self._current = max(min(at, len(self.bars) - 1), 0)
        self.update()

    def _open(self) -> None:
        if self._opened and self.bars:
            self._opened(self._current)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._go_to(int(event.position().y()) // _ROW_PX)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.rect().contains(event.position().toPoint()):
            self.mouseMoveEvent(event)
            self._open()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _STEPS:
            self._go_to(self._current + _STEPS[event.key()])
        elif event.key() in OPENING_KEYS:
            self._open()
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        figures_px = max([_FIGURE_PX, *(text_width(bar.text, 12) + 8 for bar in self.bars)])
        names_px = max([self._names_px, *(text_width(bar.name, 12) + 4 for bar in self.bars)])
        names_px = min(names_px, self.width() - figures_px - _SHORTEST_BAR_PX)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self._opened and self.bars and (self.hasFocus() or self.underMouse()):
                draw_box(painter, self.row_box(self._current), theme.SELECTED, 3)
            for at, (name, share, colour, text, _) in enumerate(self.bars):
                line = self.row_box(at)
                bar = QRectF(names_px + 4, line.center().y() - 4, line.width() - names_px - figures_px - 4, 8)
                draw_text(painter, QRectF(0, line.y(), names_px, line.height()), name, theme.MUTED)
                draw_box(painter, bar, theme.RAISED, 4)
                if share > 0:
                    bar.setWidth(max(bar.width() * min(share, 1), 3))
                    draw_box(painter, bar, colour, min(4, bar.width() / 2))
                draw_text(painter, line, text, theme.TEXT, 12, RIGHT)
