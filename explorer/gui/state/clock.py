"""Whether time is passing on screen, and how fast: for a run, or for a comparison. Knows no Qt."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from explorer.gui.state.event import Event

SpeedType = TypeVar("SpeedType")


class PlayClock(Generic[SpeedType]):
    def __init__(self, speeds: Sequence[SpeedType], speed: SpeedType) -> None:
        self.speeds = speeds  # the slowest first
        self.speed = speed
        self.is_playing = False
        self.changed = Event()

    def set_playing(self, is_playing: bool) -> None:
        self.is_playing = is_playing
        self.changed.emit()

    def toggle(self) -> None:
        self.set_playing(not self.is_playing)

    def set_speed(self, speed: SpeedType) -> None:
        self.speed = speed
        self.changed.emit()

    def step_speed(self, steps: int) -> None:
        """Stops at the slowest and at the fastest."""
        index = self.speeds.index(self.speed) + steps
        index = min(max(index, 0), len(self.speeds) - 1)
        self.set_speed(self.speeds[index])
