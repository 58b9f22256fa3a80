"""Wait for work that cannot be interrupted, such as a download, but no longer than a deadline or the user's Cancel."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Thread
from typing import TypeVar

Outcome = TypeVar("Outcome")

_POLL_S = 0.05  # a Cancel that takes this long still feels instant
_check_cancelled: ContextVar[Callable[[], object]] = ContextVar("check_cancelled", default=lambda: None)


@contextmanager
def cancelled_by(check: Callable[[], object]) -> Iterator[None]:
    """Within it, this thread's waits call `check` now and then, and end with whatever it raises."""
    token = _check_cancelled.set(check)
    try:
        yield
    finally:
        _check_cancelled.reset(token)


def wait_for(work: Callable[[], Outcome], longest_s: float) -> Outcome:
    """Raises TimeoutError. Work that is given up goes on in a daemon thread, which holds up neither pool nor exit."""
    future = Future[Outcome]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    deadline_s = time.monotonic() + longest_s
    while not wait([future], _POLL_S).done:
        _check_cancelled.get()()
        if time.monotonic() > deadline_s:
            raise TimeoutError
    return future.result()
