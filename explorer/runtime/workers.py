"""Do the same thing to many inputs, on every core."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from explorer.runtime.cancellation import Cancellation, Cancelled

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_FEWEST_FOR_A_POOL = 12  # starting one takes as long as about this many small runs
_GRACE_S = 2
worker_cancellation = Cancellation()  # set in a worker whose pool is stopped


def count_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 61)  # the most that a pool may have on Windows


def _follow_owner(lifeline: Any) -> None:
    def wait_for_the_end() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        worker_cancellation.cancel()
        time.sleep(_GRACE_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the owner's to answer
    threading.Thread(target=wait_for_the_end, daemon=True).start()


class StoppablePool(ProcessPoolExecutor):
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


def map_in_processes(
    function: Callable[[Item], Outcome],
    items: Sequence[Item],
    progress: Callable[[float], None] | None = None,
    cancellation: Cancellation | None = None,
) -> list[Outcome]:
    workers = min(count_cores(), len(items) // _FEWEST_FOR_A_POOL + 1)
    pool = StoppablePool(workers) if workers > 1 else None
    outcomes = []
    try:
        for outcome in pool.map(function, items) if pool else map(function, items):
            outcomes.append(outcome)
            if cancellation and cancellation.is_set:
                raise Cancelled
            if progress:
                progress(len(outcomes) / len(items))
    finally:
        if pool:
            pool.stop()
    return outcomes
