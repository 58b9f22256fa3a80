"""The run on screen, the request for the next, and the message about them. Knows no Qt."""

from collections.abc import Callable
from functools import partial
from typing import Any

from explorer.analysis.result import Result
from explorer.errors import InputError
from explorer.gui.state.questions import Question, about_dropping, dropped_edits, missing_edits
from explorer.plan.options import Options

Action = Callable[[], object] | None


def _in_turn(*actions: Action) -> None:
    for action in actions:
        if action:
            action()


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
        self.message = ""
        self.is_error = False
        self._then: Action = None
        self._otherwise: Action = None
        self._after_refused: Action = None
        self.question: Question | None = None  # the latest
        self.saved_variant: Options | None = None  # whose edits are in a chip file of their own
        self.asked = Event()
        self.requested = Event()
        self.status_changed = Event()
        self.result_changed = Event()
        self.message_changed = Event()

    def request(self, options: Options, then: Action = None, otherwise: Action = None) -> None:
        """`then` is called once this run is on screen, and `otherwise` if it fails."""
        self.options = options
        self.is_simulating = True
        self.refused = None
        self._then = then
        self._otherwise = otherwise
        self.requested.emit()
        self.status_changed.emit()

    def amend(self, options: Options, then: Action = None) -> None:
        """Request a run that was made from the latest request. If that was opening a study, this one still is."""
        self.request(options, partial(_in_turn, self._then, then), self._otherwise)

    def retry(self, alter: Callable[[Options], Options]) -> None:
        """Give a refused request what it lacked. Without one, change the run on screen."""
        if self.refused:
            self.request(alter(self.refused), self._after_refused)
        else:
            self.change(alter)

    def change(self, alter: Callable[[Options], Options], then: Action = None) -> None:
        """Request a changed run. Bad input shows a message and changes nothing."""
        try:
            options = alter(self.options)
        except InputError as error:
            self.tell(str(error).removeprefix("--set, "), is_error=True)
            self.status_changed.emit()
            return
        go_on = partial(self.amend, options, then)
        if edits := self.unsaved_edits(self.options, options):
            self.ask(about_dropping(edits, go_on, self.status_changed.emit))
        else:
            go_on()

    def give_way(self, other: Options, go_on: Callable[[], object]) -> None:
        """To a run that was not made from this one, such as a comparison's side or an earlier sweep's point."""
        if edits := self._unsaved_among(missing_edits(self.options, other), self.options):
            self.ask(about_dropping(edits, go_on, self.status_changed.emit))
        else:
            go_on()

    def unsaved_edits(self, old: Options, new: Options) -> list[str]:
        """Those that the change would drop."""
        return self._unsaved_among(dropped_edits(old, new), old)

    def _unsaved_among(self, edits: list[str], old: Options) -> list[str]:
        saved = self.saved_variant.settings if self.saved_variant and self.saved_variant.chip == old.chip else ()
        return [edit for edit in edits if edit not in saved]

    def ask(self, question: Question) -> None:
        self.question = question
        self.asked.emit()

    def cancel(self) -> None:
        """Give up the request, and stay with the run on screen."""
        self.is_simulating = False
        self._then = None
        self._otherwise = None
        if self.result:
            self.options = self.result.run.options
        self.status_changed.emit()

    def tell(self, message: str, is_error: bool = False) -> None:
        self.message = message
        self.is_error = is_error
        self.message_changed.emit()

    def add_warnings(self, warnings: list[str]) -> None:
        """Above whatever is being said already."""
        if warnings:
            self.tell("\n".join([*warnings, self.message]).strip(), self.is_error)

    def fail(self, message: str) -> None:
        self.refused = self.options
        self._after_refused = self._then
        otherwise = self._otherwise
        self.tell(message, is_error=True)
        self.cancel()
        if otherwise:
            otherwise()
