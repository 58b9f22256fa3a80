"""Long work, off the GUI thread. A newer request cancels the simulation before it."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

from explorer.analysis.metrics.summary import summarise
from explorer.analysis.result import Result
from explorer.errors import InputError, report_fault
from explorer.gui.jobs.prefetch import Prefetcher
from explorer.gui.state.event import Event
from explorer.gui.state.explorer_state import ExplorerState
from explorer.runtime.cancellation import Cancellation, Cancelled
from explorer.runtime.waiting import cancelled_by
from explorer.simulation.run import simulate
from explorer.study.unpacking import restore_files

Outcome = TypeVar("Outcome")


class Job:
    def __init__(self, title: str, is_writing: bool) -> None:
        self.title = title
        self.is_writing = is_writing
        self.fraction: float | None = None  # None while it cannot be told
        self.cancellation = Cancellation()
        self.started_s = time.monotonic()

    def report(self, fraction: float | None) -> None:
        """For the work to call now and then; this is where a cancelled job stops."""
        self.fraction = fraction
        self.stop_if_cancelled()

    def stop_if_cancelled(self) -> None:
        if self.cancellation.is_set:
            raise Cancelled


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{report_fault(error)} What was open is unchanged."


class Background(QObject):
    _finished = Signal(object)  # carries a function to call on the GUI thread

    def __init__(self, state: ExplorerState, parent: QObject) -> None:
        super().__init__(parent)
        self.state = state
        self.jobs: list[Job] = []
        self.jobs_changed = Event()
        # Writes have a thread of their own, so that they keep their order and wait for no simulation.
        self._simulations, self._writes, self._others = (ThreadPoolExecutor(1) for _ in range(3))
        self._simulation: Job | None = None
        self._is_shut = False
        self._prefetcher = Prefetcher(state)
        self._finished.connect(self._deliver)
        state.requests.submitted.connect(self._simulate)
        state.requests.status_changed.connect(
            lambda: None if state.requests.is_simulating else self.cancel(self._simulation)
        )

    def start(
        self, title: str, work: Callable[[Job], Outcome], done: Callable[[Outcome], object], is_writing: bool = False
    ) -> Job:
        """`done` gets the outcome on the GUI thread, unless the job was cancelled. An error shows in the banner."""
        job = Job(title, is_writing)
        pool = self._writes if is_writing else self._others
        return self._submit(pool, job, work, done, lambda message: self.state.messages.tell(message, is_error=True))

    def _simulate(self) -> None:
        options = self.state.requests.options
        state = self.state

        def work(job: Job) -> tuple[Result, dict[str, Any]]:
            restore_files(options)
            result = Result(simulate(options, job.cancellation))
            return result, summarise(result)

        self.cancel(self._simulation)
        job = self._simulation = Job("Simulating", is_writing=False)
        self._submit(self._simulations, job, work, lambda outcome: state.show(*outcome), state.requests.fail)

    def _submit(
        self,
        pool: ThreadPoolExecutor,
        job: Job,
        work: Callable[[Job], Outcome],
        done: Callable[[Outcome], object],
        failed: Callable[[str], object],
    ) -> Job:
        def end(action: Callable[[Any], object], outcome: object) -> None:
            if job in self.jobs:
                self._drop(job)
                action(outcome)

        def run() -> None:
            try:
                job.report(None)
                with cancelled_by(job.stop_if_cancelled):
                    outcome = work(job)
            except Cancelled:
                return
            except Exception as error:
                message = _explain(error)
                self._finished.emit(lambda: end(failed, message))
            else:
                self._finished.emit(lambda: end(done, outcome))

        if not self._is_shut:
            self.jobs.append(job)
            self.jobs_changed.emit()
            pool.submit(run)
        return job

    def _deliver(self, action: Callable[[], None]) -> None:
        action()

    def _drop(self, job: Job) -> None:
        self.jobs.remove(job)
        self.jobs_changed.emit()

    def cancel(self, job: Job | None) -> None:
        if job and job in self.jobs:
            job.cancellation.cancel()
            self._drop(job)

    def cancel_newest(self) -> None:
        if self.jobs and self.jobs[-1] is self._simulation:
            self.state.requests.cancel()
        elif self.jobs:
            self.cancel(self.jobs[-1])

    def shut_down(self) -> None:
        """Drop everything else, but let files be written."""
        self._is_shut = True
        for job in [job for job in self.jobs if not job.is_writing]:
            self.cancel(job)
        self._prefetcher.shut_down()
        for pool in (self._simulations, self._others, self._writes):
            pool.shutdown()
