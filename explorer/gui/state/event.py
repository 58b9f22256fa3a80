"""How the state tells the views that it has changed. Knows no Qt."""

from collections.abc import Callable


class Event:
    """Calls its listeners at once, in the order in which they were connected."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[], object]] = []

    def connect(self, listener: Callable[[], object]) -> None:
        self._listeners.append(listener)

    def emit(self) -> None:
        for listener in self._listeners:
            listener()
