"""Let work on another thread borrow the window's thread, to which Qt's scenes and widgets belong."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any, TypeVar

Value = TypeVar("Value")
Lender = Callable[[Callable[[], Any]], Any]  # calls a function on the window's thread, and returns its value
_lender: ContextVar[Lender | None] = ContextVar("lender", default=None)
_one_at_a_time = RLock()


@contextmanager
def gui_thread_lent_by(lender: Lender) -> Iterator[None]:
    token = _lender.set(lender)
    try:
        yield
    finally:
        _lender.reset(token)


def on_gui_thread(work: Callable[[], Value]) -> Value:
    """In a command or a script no event loop would answer, so there the work is done on the caller's own thread."""
    lender = _lender.get()
    if lender:
        return lender(work)
    with _one_at_a_time:
        return work()
