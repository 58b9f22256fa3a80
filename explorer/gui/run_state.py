"""The run on screen, the request for the next, and the message about them. Knows no Qt."""

from collections.abc import Callable
from typing import Any

from explorer.analysis.result import Result
from explorer.errors import InputError
from explorer.plan.options import Options

Action = Callable[[], object] | None


class Event:
    def __init__(self) -> None:
        self._listeners: list[Callable[[], object]] = []

    def connect(self, listener: Callable[[], object]) -> None:
        self._listeners.append(listener)

    def emit(self) -> None:
        for listener in self._listeners:
            listener()


class RunState:
    def __init__(self, options: Options) -> None:
        self.options = options  # the latest request, or those of the run on screen
        self.refused: Options | None = None  # the last request, if it failed
        self.result: Result | None = None
        self.summary: dict[str, Any] = {}
        self.is_simulating = False
        self.message, self.is_error = "", False
        self._then: Action = None
        self._otherwise: Action = None
        self.requested, self.status_changed = Event(), Event()
        self.result_changed, self.message_changed = Event(), Event()

    def request(self, options: Options, then: Action = None, otherwise: Action = None) -> None:
        """`then` is called once this run is on screen, and `otherwise` if it fails."""
        self.options, self.is_simulating, self.refused = options, True, None
        self._then, self._otherwise = then, otherwise
        self.requested.emit()
        self.status_changed.emit()

    def change(self, alter: Callable[[Options], Options]) -> None:
        """Request a changed run. Bad input shows a message and changes nothing."""
        try:
            options = alter(self.options)
        except InputError as error:
            self.tell(str(error).removeprefix("--set, "), is_error=True)
            self.status_changed.emit()
        else:
            self.request(options)

    def cancel(self) -> None:
        """Give up the request, and stay with the run on screen."""
        self.is_simulating, self._then, self._otherwise = False, None, None
        if self.result:
            self.options = self.result.run.options
        self.status_changed.emit()

    def tell(self, message: str, is_error: bool = False) -> None:
        self.message, self.is_error = message, is_error
        self.message_changed.emit()

    def fail(self, message: str) -> None:
        self.refused, otherwise = self.options, self._otherwise
        self.tell(message, is_error=True)
        self.cancel()
        if otherwise:
            otherwise()
