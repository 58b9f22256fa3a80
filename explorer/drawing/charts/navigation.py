"""pyqtgraph's view of the data, with the drags of the other views: a drag selects, and Shift+drag pans."""

from typing import Any

from PySide6.QtCore import Qt

from explorer.drawing import theme
from explorer.drawing.graphing import pg

_SMALLEST_FRAME_PX = 8  # a shorter drag is an unsteady click


class PlotBox(pg.ViewBox):
    def __init__(self) -> None:
        super().__init__(enableMenu=False, defaultPadding=0)
        self.zooms_to_frame = True  # else a plain drag is left to whoever shows the chart
        self._is_panning = False
        self.disableAutoRange()

    def mouseDragEvent(self, ev: Any, axis: int | None = None) -> None:
        ev.accept()
        if ev.isStart():
            is_shifted = bool(ev.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            self._is_panning = is_shifted or ev.button() == Qt.MouseButton.MiddleButton
        if ev.button() == Qt.MouseButton.RightButton:
            return
        if self._is_panning:
            self.setMouseMode(self.PanMode)
            super().mouseDragEvent(ev)
        elif self.zooms_to_frame:
            self._drag_frame(ev)

    def _drag_frame(self, event: Any) -> None:
        self.setMouseMode(self.RectMode)
        self.rbScaleBox.setPen(pg.mkPen(theme.ACCENT))
        self.rbScaleBox.setBrush(theme.faded(theme.ACCENT, 0.15))
        frame = event.pos() - event.buttonDownPos()
        if event.isFinish() and min(abs(frame.x()), abs(frame.y())) < _SMALLEST_FRAME_PX:
            self.rbScaleBox.hide()
        else:
            super().mouseDragEvent(event)
