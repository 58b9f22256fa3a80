"""Play, step, speed, and a scrubber over the whole run."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QElapsedTimer, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QPushButton, QSizePolicy, QWidget

from explorer.display import format_time
from explorer.drawing import theme
from explorer.drawing.shapes import RIGHT, draw_box, draw_text, fill_rectangles
from explorer.gui.fields import Dropdown
from explorer.gui.playback import SPEEDS
from explorer.gui.state import ExplorerState
from explorer.gui.style import button, row

_FRAME_MS, _LONGEST_FRAME_S = 16, 0.1
_CLOCK_PX = 165
_READABLE_MS = 66  # nobody reads a clock that changes more often
# Polygons on a grid of -6 to 6, facing forward.
_SYMBOLS: dict[str, list[list[tuple[float, float]]]] = {
    "play": [[(-4, -6), (6, 0), (-4, 6)]],
    "pause": [[(-5, -5), (-1.5, -5), (-1.5, 5), (-5, 5)], [(1.5, -5), (5, -5), (5, 5), (1.5, 5)]],
    "operator": [[(-4, -4.5), (2, 0), (-4, 4.5)], [(2.5, -4.5), (4.2, -4.5), (4.2, 4.5), (2.5, 4.5)]],
    "layer": [
        [(-7, -4.5), (-1, 0), (-7, 4.5)],
        [(-1, -4.5), (5, 0), (-1, 4.5)],
        [(5.3, -4.5), (7, -4.5), (7, 4.5), (5.3, 4.5)],
    ],
}


class SymbolButton(QPushButton):
    def __init__(self, symbol: str, direction: int, name: str, action: Callable[[], None]) -> None:
        super().__init__()
        self.symbol, self._direction = symbol, direction
        self.setToolTip(name)
        self.setAccessibleName(name)
        self.setFixedSize(34, 26)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clicked.connect(lambda: action())

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate(QRectF(self.rect()).center())
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.ON_ACCENT if self.property("role") == "primary" else theme.TEXT)
            for polygon in _SYMBOLS[self.symbol]:
                painter.drawPolygon([QPointF(x * self._direction, y) for x, y in polygon])


class Scrubber(QWidget):
    """The whole run, coloured by bound, with the stretch that the timeline shows."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self._strip: QPixmap | None = None
        self.setAccessibleName("Position in the run")
        self.setMinimumSize(_CLOCK_PX + 80, 24)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        for event in (state.result_changed, state.theme_changed):
            event.connect(lambda: setattr(self, "_strip", None))
        self._due = QTimer(self, singleShot=True, interval=_READABLE_MS)
        self._due.timeout.connect(self.update)
        state.cursor_moved.connect(self._follow_cursor)
        state.view_changed.connect(self.update)

    def _follow_cursor(self) -> None:
        if not self.state.is_playing:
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
        result, length = self.state.result, self._strip_px
        strip = QPixmap(length, 10)
        times_ps = (np.arange(length) + 0.5) * (result.run.duration_ps / length)
        bounds = np.array([result.totals[result.run.slots[result.run.slot_at(int(at))].stage].bound for at in times_ps])
        columns = np.array([(x, 0, 1, 10) for x in range(length)], float)
        with QPainter(strip) as painter:
            for bound, colour in theme.BOUND.items():
                fill_rectangles(painter, columns[bounds == bound], theme.mix(theme.PANEL, colour, 0.5))
        return strip

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.state.result:
            return
        if self._strip is None or self._strip.width() != self._strip_px:
            self._strip = self._paint_strip()
        state, duration_ps, middle = self.state, self.state.result.run.duration_ps, self.height() // 2
        left, right, x = (time_ps / duration_ps * self._length_px for time_ps in (*state.view_ps, state.cursor_ps))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.drawPixmap(0, middle - 5, self._length_px, 10, self._strip)
            draw_box(
                painter,
                QRectF(left + 0.5, middle - 7.5, max(right - left - 1, 3), 15),
                theme.faded(theme.ACCENT, 0.25),
                3,
                theme.ACCENT,
            )
            draw_box(painter, QRectF(max(x - 1, 0), middle - 10, 2, 20), theme.TEXT, 1)
            clock = f"{format_time(state.cursor_ps, 5)} of {format_time(duration_ps)}"
            draw_text(painter, QRectF(self._length_px, 0, _CLOCK_PX, self.height()), clock, theme.MUTED, 12, RIGHT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.state.result:
            self.state.set_playing(False)
            self.state.seek(int(event.position().x() / self._length_px * self.state.result.run.duration_ps))


class Transport(QWidget):
    def __init__(self, state: ExplorerState, progress: QWidget) -> None:
        super().__init__()
        self.state = state
        self._cycles_due = 0.0
        self.previous_layer = SymbolButton("layer", -1, "Previous layer (Up)", lambda: state.step_layer(-1))
        self.previous_operator = SymbolButton(
            "operator", -1, "Previous operator (Left)", lambda: state.step_operator(-1)
        )
        self.play = SymbolButton("play", 1, "Play or pause (Space)", lambda: state.set_playing(not state.is_playing))
        self.play.setProperty("role", "primary")
        self.next_operator = SymbolButton("operator", 1, "Next operator (Right)", lambda: state.step_operator(1))
        self.next_layer = SymbolButton("layer", 1, "Next layer (Down)", lambda: state.step_layer(1))
        self.previous_cycle = button("‹ Cycle", lambda: self._step_cycle(-1), "link", "Previous cycle ([)")
        self.next_cycle = button("Cycle ›", lambda: self._step_cycle(1), "link", "Next cycle (])")
        for step in (self.previous_cycle, self.next_cycle):
            step.setStyleSheet("QPushButton { padding: 2px 7px; }")
        self.speed = Dropdown()
        self.speed.setAccessibleName("Speed")
        self.speed.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.speed.addItems([f"Speed: {speed.title}" for speed in SPEEDS])
        self.speed.activated.connect(lambda index: state.set_speed(SPEEDS[index]))
        self.scrubber = Scrubber(state)
        layout = row(
            self,
            self.previous_layer,
            self.previous_operator,
            self.play,
            self.next_operator,
            self.next_layer,
            self.speed,
            self.previous_cycle,
            self.next_cycle,
            button("Layer", state.frame_layer, "quiet", "Show the current layer (L)"),
            button("Whole run", state.frame_run, "quiet", "Show the whole run (R)"),
            self.scrubber,
            progress,
            margins=(14, 6),
            spacing=5,
        )
        layout.insertSpacing(5, 10)
        self._clock, self._frames = (
            QElapsedTimer(),
            QTimer(self, interval=_FRAME_MS, timerType=Qt.TimerType.PreciseTimer),
        )
        self._frames.timeout.connect(lambda: self.play_on(min(self._clock.restart() / 1000, _LONGEST_FRAME_S)))
        state.playback_changed.connect(self._refresh)
        state.level_changed.connect(self._offer_cycles)
        self._refresh()
        self._offer_cycles()

    def _offer_cycles(self) -> None:
        for step in (self.previous_cycle, self.next_cycle):
            step.setVisible(self.state.zoom == "unit")

    def _step_cycle(self, steps: int) -> None:
        self.state.set_playing(False)
        self.state.step_cycle(steps)

    def play_on(self, elapsed_s: float) -> None:
        """Inside a matrix unit, time passes in whole cycles for as long as it has work."""
        if not self.state.has_cycle_ahead:
            self.state.advance(elapsed_s)
        else:
            cycles, self._cycles_due = divmod(self._cycles_due + elapsed_s * self.state.speed.cycles_per_s, 1)
            if cycles:
                self.state.step_cycle(int(cycles))

    def _refresh(self) -> None:
        self.play.symbol = "pause" if self.state.is_playing else "play"
        self.play.update()
        self.speed.setCurrentIndex(SPEEDS.index(self.state.speed))
        self._clock.start()
        if self.state.is_playing:
            self._frames.start()
        else:
            self._frames.stop()
