"""Undo and redo, of a run's options or of a comparison. Only what came on screen is remembered. Knows no Qt."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Steps(Generic[Entry]):
    """A history as it was left, to come back to."""

    entries: tuple[Entry, ...] = ()
    shown: int = -1


class History(Generic[Entry]):
    def __init__(
        self, request: Callable[[Entry], object], pending: Callable[[], Entry | None], cancel: Callable[[], object]
    ) -> None:
        """`request` asks for an entry to be shown. `pending` gives what is on its way, and `cancel` gives that up."""
        self._request = request
        self._pending = pending
        self._cancel = cancel
        self._entries: list[Entry] = []
        # The two differ while a step back or forth is being simulated.
        self._wanted = -1
        self._shown = -1

    def settle_on(self, entry: Entry) -> None:
        """To be called with what is on screen whenever a request has ended, in whatever way."""
        if self._entries and entry == self._entries[self._wanted]:
            self._shown = self._wanted
        elif not self._entries or entry != self._entries[self._shown]:
            self._entries[self._wanted + 1 :] = [entry]
            self._shown = len(self._entries) - 1
        self._wanted = self._shown

    @property
    def steps(self) -> Steps[Entry]:
        return Steps(tuple(self._entries), self._shown)

    def resume(self, steps: Steps[Entry]) -> None:
        self._entries = list(steps.entries)
        self._wanted = steps.shown
        self._shown = steps.shown

    def undo(self) -> None:
        """A change that is still being simulated is the first thing to be undone."""
        pending = self._pending()
        if self._entries and pending is not None and pending != self._entries[self._wanted]:
            self._cancel()
        else:
            self._step(-1)

    def redo(self) -> None:
        self._step(1)

    def _step(self, steps: int) -> None:
        if 0 <= self._wanted + steps < len(self._entries):
            self._wanted += steps
            self._request(self._entries[self._wanted])
