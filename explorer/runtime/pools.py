"""Where tasks run: what any pool offers, and the pool of this machine's processes."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

from explorer.errors import InputError
from explorer.runtime.cancellation import Cancellation

Task = TypeVar("Task", contravariant=True)
Answer = TypeVar("Answer")

_GRACE_S = 2  # for a worker to notice its cancellation, before it is ended in the middle of its work
_MOST_ON_WINDOWS = 61  # that a pool may have
worker_cancellation = Cancellation()  # set in a worker whose pool is stopped


class WorkerDied(Exception):
    """While it ran a task, though perhaps because of another."""


class Pool(Protocol[Task, Answer]):
    width: int  # tasks that may be under way at once

    def submit(self, task: Task) -> Future[Answer]: ...

    def check(self) -> None:
        """Raises InputError if the tasks under way can no longer finish."""

    def answer(self, future: Future[Answer]) -> Answer:
        """Of a task that has ended. Raises WorkerDied."""

    def close(self) -> None: ...


def count_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, _MOST_ON_WINDOWS)


def _follow_owner(lifeline: Any) -> None:
    def wait_for_the_end() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        worker_cancellation.cancel()
        time.sleep(_GRACE_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the owner's to answer
    threading.Thread(target=wait_for_the_end, daemon=True).start()


class _StoppableExecutor(ProcessPoolExecutor):
    """Its workers end, whatever they are doing, when it is stopped or its owner dies."""

    def __init__(self, workers: int) -> None:
        # A fork would copy the window's threads in whatever state they are in.
        context = multiprocessing.get_context("spawn")
        self._their_end, self._own_end = context.Pipe(duplex=False)
        super().__init__(workers, context, _follow_owner, (self._their_end,))

    def stop(self) -> None:
        self._own_end.close()
        self.shutdown(cancel_futures=True)
        self._their_end.close()


def _has_broken(error: Exception) -> bool:
    """If one worker dies while the next is being started, the executor's pipes close, and Python says only that."""
    has_closed_pipe = str(error) in ("handle is closed", "bad value(s) in fds_to_keep")
    return has_closed_pipe or isinstance(error, BrokenProcessPool)


class LocalPool(Generic[Task, Answer]):
    """Starts no process until there is work, and new ones after a worker has died."""

    def __init__(self, function: Callable[[Task], Answer], workers: int | None = None) -> None:
        self.width = workers or count_cores()
        self._function = function
        self._executor: _StoppableExecutor | None = None

    def submit(self, task: Task) -> Future[Answer]:
        try:
            self._executor = self._executor or _StoppableExecutor(self.width)
            return self._executor.submit(self._function, task)
        except (BrokenProcessPool, OSError, ValueError) as error:
            if _has_broken(error):
                self.close()
                return self.submit(task)
            if not isinstance(error, OSError):
                raise
            cause = f"worker processes cannot be started ({error.strerror})"
            raise InputError(cause, "Use fewer workers, or free some memory or room on the disk.") from None

    def check(self) -> None:
        """There is nothing to watch: a process that dies fails its tasks at once."""

    def answer(self, future: Future[Answer]) -> Answer:
        try:
            return future.result()
        except BrokenProcessPool:
            raise WorkerDied from None

    def close(self) -> None:
        if self._executor:
            self._executor.stop()
            self._executor = None
