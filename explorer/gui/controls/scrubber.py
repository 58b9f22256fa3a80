"""The whole run in one strip, with the clock beside it."""

import numpy as np
from PySide6.QtCore import QRectF, QTimer
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QSizePolicy, QWidget

from explorer.drawing import theme
from explorer.drawing.shapes import RIGHT, draw_box, draw_text, fill_rectangles
from explorer.gui.state.explorer_state import ExplorerState
from explorer.units.display import format_time

_CLOCK_PX = 165  # room for two times, one of them with five digits
_STRIP_HEIGHT_PX = 10
_READABLE_MS = 66  # nobody reads a clock that changes more often


class Scrubber(QWidget):
    """The whole run, coloured by bound, with the stretch that the timeline shows."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self._strip: QPixmap | None = None
        self.setAccessibleName("Position in the run")
        self.setMinimumSize(_CLOCK_PX + 80, 24)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        for event in (state.result_changed, state.look.theme_changed):
            event.connect(self._forget_strip)
        self._due = QTimer(self, singleShot=True, interval=_READABLE_MS)
        self._due.timeout.connect(self.update)
        state.cursor.moved.connect(self._follow_cursor)
        state.cursor.view_changed.connect(self.update)

    def _forget_strip(self) -> None:
        self._strip = None

    def _follow_cursor(self) -> None:
        if not self.state.clock.is_playing:
            self.update()
        elif not self._due.isActive():
            self._due.start()

    @property
    def _length_px(self) -> int:
        return self.width() - _CLOCK_PX

    @property
    def _strip_px(self) -> int:
        """In the screen's own pixels."""
        return round(self._length_px * self.devicePixelRatioF())

    def _paint_strip(self) -> QPixmap:
        assert self.state.result
        result = self.state.result
        timeline = result.run.timeline
        length_px = self._strip_px
        times_ps = (np.arange(length_px) + 0.5) * (result.run.duration_ps / length_px)
        bounds = []
        for operator_id in timeline.foremost_ids(times_ps.astype(np.int64)).tolist():
            is_gap = operator_id < 0
            bounds.append("" if is_gap else result.totals[timeline[operator_id].kernel_run].bound)
        bound_of_column = np.array(bounds)
        columns = np.tile([0.0, 0, 1, _STRIP_HEIGHT_PX], (length_px, 1))  # x, y, width and height
        columns[:, 0] = np.arange(length_px)
        strip = QPixmap(length_px, _STRIP_HEIGHT_PX)
        strip.fill(theme.PANEL)
        with QPainter(strip) as painter:
            for bound, colour in theme.BOUND.items():
                fill_rectangles(painter, columns[bound_of_column == bound], theme.mix(theme.PANEL, colour, 0.5))
        return strip

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.state.result:
            return
        if self._strip is None or self._strip.width() != self._strip_px:
            self._strip = self._paint_strip()
        cursor = self.state.cursor
        duration_ps = self.state.result.run.duration_ps
        middle = self.height() // 2

        def x_at(time_ps: int) -> float:
            return time_ps / duration_ps * self._length_px

        left, right = map(x_at, cursor.view_ps)
        in_view = QRectF(left + 0.5, middle - 7.5, max(right - left - 1, 3), 15)
        needle = QRectF(max(x_at(cursor.time_ps) - 1, 0), middle - 10, 2, 20)
        clock = f"{format_time(cursor.time_ps, 5)} of {format_time(duration_ps)}"
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.drawPixmap(0, middle - _STRIP_HEIGHT_PX // 2, self._length_px, _STRIP_HEIGHT_PX, self._strip)
            draw_box(painter, in_view, theme.faded(theme.ACCENT, 0.25), 3, theme.ACCENT)
            draw_box(painter, needle, theme.TEXT, 1)
            draw_text(painter, QRectF(self._length_px, 0, _CLOCK_PX, self.height()), clock, theme.MUTED, 12, RIGHT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.state.result:
            self.state.clock.set_playing(False)
            share = event.position().x() / self._length_px
            self.state.cursor.seek(int(share * self.state.result.run.duration_ps))
