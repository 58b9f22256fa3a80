"""A plot over the stretch that the timeline shows, with the shared cursor."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPixmap, QWheelEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.drawing import theme
from explorer.drawing.shapes import CENTRE, draw_text, paint_layer
from explorer.drawing.timeline.time_axis import TimeScale, plot_scale
from explorer.gui.jobs.deferred import Deferred
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.canvas import Canvas

Data = TypeVar("Data")
EdgesPs = NDArray[np.int64]  # of the bins, so one more than there are bins


class BinnedData(Generic[Data]):
    """What a view measures over the stretch that the timeline shows. It is worked out on another thread."""

    def __init__(self, state: ExplorerState, view: QWidget, measure: Callable[[Result, EdgesPs], Data]) -> None:
        self._state = state
        self._measure = measure
        self._deferred = Deferred[tuple[Result, EdgesPs, Data]](view)

    @property
    def shown(self) -> tuple[Result, EdgesPs, Data] | None:
        """The latest of this run, which may be of an earlier stretch."""
        shown = self._deferred.value
        return shown if shown and shown[0] is self._state.result else None

    def ask(self, most_bins: int) -> None:
        """The view is repainted when the answer comes."""
        result = self._state.result
        if not result:
            return
        from_ps, to_ps = self._state.cursor.view_ps
        measure = self._measure
        bins = min(most_bins, to_ps - from_ps)

        def work(is_wanted: Callable[[], bool]) -> tuple[Result, EdgesPs, Data] | None:
            if not curves.record_all(result, from_ps, to_ps, is_wanted):
                return None
            edges_ps = curves.bin_edges(from_ps, to_ps, bins)
            return result, edges_ps, measure(result, edges_ps)

        self._deferred.get((result, from_ps, to_ps, bins), work, is_urgent=not self.shown)


class TimePlot(Canvas, Generic[Data]):
    """Works only while it is in sight. A click or a drag moves the cursor."""

    def __init__(self, state: ExplorerState, name: str, measure: Callable[[Result, EdgesPs], Data]) -> None:
        super().__init__(state, name)
        self._data = BinnedData(state, self, measure)
        self._cached: tuple[object, QSizeF, QPixmap] | None = None
        state.look.theme_changed.connect(self.forget)
        state.cursor.view_changed.connect(self.update)
        state.cursor.moved.connect(self.update)

    def forget(self) -> None:
        self._cached = None
        self.update()

    def paint_data(self, painter: QPainter, edges_ps: EdgesPs, data: Data) -> None:
        raise NotImplementedError

    def cursor_spans_px(self) -> list[tuple[float, float]]:
        raise NotImplementedError

    @property
    def shown(self) -> tuple[Result, EdgesPs, Data] | None:
        return self._data.shown

    @property
    def scale(self) -> TimeScale:
        from_ps, to_ps = self.shown[1][[0, -1]].tolist() if self.shown else self.state.cursor.view_ps
        return plot_scale(QRectF(self.rect()), from_ps, to_ps)

    def paintEvent(self, event: QPaintEvent) -> None:
        self._data.ask(int(self.scale.width_px))
        with QPainter(self) as painter:
            shown = self.shown
            if not shown:
                painter.fillRect(self.rect(), theme.PANEL)
                waiting = "Reading the trace…" if self.state.result else ""
                draw_text(painter, QRectF(self.rect()), waiting, theme.MUTED, 12, CENTRE)
                return
            size = QSizeF(self.size())
            ratio = self.devicePixelRatioF()
            if not self._cached or self._cached[0] is not shown or self._cached[1] != size * ratio:
                pixmap = paint_layer(size, ratio, lambda on: self.paint_data(on, *shown[1:]), fill=theme.PANEL)
                self._cached = shown, size * ratio, pixmap
            painter.drawPixmap(0, 0, self._cached[2])
            if self.scale.from_ps <= self.state.cursor.time_ps < self.scale.to_ps:
                x = round(self.scale.x_px(self.state.cursor.time_ps))
                for top, bottom in self.cursor_spans_px():
                    painter.fillRect(QRectF(x, top, 1, bottom - top), theme.TEXT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.state.result and event.buttons() & Qt.MouseButton.LeftButton:
            self.state.clock.set_playing(False)
            self.state.cursor.seek(self.scale.time_ps(event.position().x()))

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.state.cursor.zoom_view(1.4 ** (event.angleDelta().y() / 120), self.scale.time_ps(event.position().x()))
        else:
            event.ignore()
