"""Turn a playing clock into frames."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QElapsedTimer, QObject, Qt, QTimer

from explorer.gui.state.clock import PlayClock

_FRAME_MS = 16  # 60 frames a second
_LONGEST_FRAME_S = 0.1  # after a hitch, playback goes on from where it was instead of jumping


class FrameTimer(QTimer):
    """While the clock plays, it calls `advance` with the seconds that have passed on screen."""

    def __init__(self, clock: PlayClock[Any], advance: Callable[[float], object], parent: QObject) -> None:
        super().__init__(parent, interval=_FRAME_MS, timerType=Qt.TimerType.PreciseTimer)
        self._clock = clock
        self._advance = advance
        self._since_frame = QElapsedTimer()
        self.timeout.connect(self._show_frame)
        clock.changed.connect(self._follow_clock)
        self._follow_clock()

    def _follow_clock(self) -> None:
        self._since_frame.start()
        if self._clock.is_playing:
            self.start()
        else:
            self.stop()

    def _show_frame(self) -> None:
        elapsed_s = self._since_frame.restart() / 1000
        self._advance(min(elapsed_s, _LONGEST_FRAME_S))
