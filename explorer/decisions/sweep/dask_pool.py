"""A pool that runs a sweep's points on a Dask cluster."""

import time
from concurrent.futures import Future
from contextlib import suppress

from explorer.decisions.sweep.task import Answer, Task, run_task
from explorer.errors import InputError
from explorer.runtime.pools import WorkerDied

PATIENCE_S = 10  # for a scheduler to answer, and for its first worker
RESTART_S = 20  # for a worker to come back once all are gone, as Dask restarts those that die
_CHECK_EVERY_S = 1  # each check is a round trip to the scheduler
_CLOSING_S = 2  # for a scheduler to take leave of us


class DaskPool:
    def __init__(self, address: str, workers: int | None, version: str) -> None:
        self._address = address
        self._version = version
        try:
            from distributed import Client
        except ImportError:
            raise self._error("Dask is not installed", 'Run pip install "chip-explorer[dask]".') from None
        try:
            self._client = Client(address, timeout=PATIENCE_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError):
            remedy = "Start one with `dask scheduler`, and give its address, such as tcp://HOST:8786."
            raise self._error("no Dask scheduler answers there", remedy) from None
        self._executor = self._client.get_executor(pure=False)
        try:
            threads = self._wait_for_threads()
        except BaseException:
            self.close()
            raise
        self.width = workers or 2 * threads  # so that each thread's next point is there already
        self._checked_at_s = self._staffed_at_s = time.monotonic()

    def _count_threads(self) -> int:
        try:
            return sum(self._client.nthreads(callback_timeout=PATIENCE_S).values())
        except Exception:  # the classes vary by version, and by how far the client got in reconnecting
            raise self._silent() from None

    def _wait_for_threads(self) -> int:
        deadline_s = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline_s:
            threads = self._count_threads()
            if threads:
                return threads
            time.sleep(_CHECK_EVERY_S / 10)
        raise self._error("the scheduler has no workers", f"Start some with `dask worker {self._address}`.")

    def check(self) -> None:
        """Raise InputError if points can no longer finish. Dask itself would hold them for ever."""
        now_s = time.monotonic()
        if now_s - self._checked_at_s < _CHECK_EVERY_S:
            return
        self._checked_at_s = now_s
        if self._count_threads():
            self._staffed_at_s = now_s
        elif now_s - self._staffed_at_s > RESTART_S:
            remedy = f"Start some with `dask worker {self._address}`, and sweep again. Finished points are kept."
            raise self._error(f"the workers are gone, and none came back in {RESTART_S} s", remedy)

    def _error(self, cause: str, remedy: str) -> InputError:
        return InputError(cause, remedy, source=f"--scheduler {self._address}")

    def _silent(self) -> InputError:
        return self._error("the scheduler no longer answers", "Start it, and sweep again. Finished points are kept.")

    def _lost(self, error: BaseException) -> InputError:
        if self._client.status != "running":
            return self._silent()
        remedy = "Check that it runs, and that Chip Explorer is installed on all of it. Finished points are kept."
        return self._error(f"the cluster failed ({type(error).__name__})", remedy)

    def submit(self, task: Task) -> Future[Answer]:
        try:
            return self._executor.submit(run_task, task)
        except Exception as error:  # the classes vary by version
            raise self._lost(error) from None

    def answer(self, future: Future[Answer]) -> Answer:
        from distributed import KilledWorker

        try:
            answer = future.result()
        except KilledWorker:
            raise WorkerDied from None
        except Exception as error:
            raise self._lost(error) from None
        if answer.version != self._version:
            raise self._error("a worker has another version of Chip Explorer", "Install the same one everywhere.")
        return answer

    def close(self) -> None:
        """The scheduler drops the points of a client that leaves. One that is silent must not hold us up."""
        from distributed.utils import silence_logging_cmgr

        # Dask prints a traceback if it is closed while it tries to reconnect.
        with suppress(OSError), silence_logging_cmgr("critical"):
            self._client.close(timeout=_CLOSING_S)
