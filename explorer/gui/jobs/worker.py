"""The one way off the GUI thread and back: submit a job, cancel it, hand its results over, and shut down."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QCoreApplication, QEvent, QObject, Qt, Signal

from explorer.drawing.gui_thread import gui_thread_lent_by
from explorer.errors import InputError, report_fault
from explorer.gui.state.event import Event
from explorer.runtime.cancellation import Cancellation, Cancelled
from explorer.runtime.waiting import cancelled_by

Outcome = TypeVar("Outcome")
Action = Callable[[], object]

# While it shuts down, the GUI thread looks this often for calls from the job, each of which may wait that long.
_SHUTDOWN_POLL_S = 0.005
_CANCELLATION_POLL_S = 0.02  # a job that waits for the GUI thread looks this often whether it was cancelled


def describe_failure(error: Exception) -> str:
    """What to tell the user. A fault of the program's own also opens the dialog with its details."""
    return str(error) if isinstance(error, InputError) else report_fault(error)


def _ignore(_outcome: object = None) -> None:
    pass


def _raise(error: Exception) -> None:
    raise error


class Job:
    """What the work is handed. Its methods are for the worker's thread."""

    def __init__(self, title: str, post: Callable[["Job", Action], object]) -> None:
        self.title = title
        self.fraction: float | None = None  # None while it cannot be told
        self.cancellation = Cancellation()
        self.started_s = time.monotonic()
        self._post = post

    def report(self, fraction: float | None) -> None:
        """To be called now and then; this is where a cancelled job stops."""
        self.fraction = fraction
        self.stop_if_cancelled()

    def stop_if_cancelled(self) -> None:
        if self.cancellation.is_set:
            raise Cancelled

    def hand_over(self, action: Action) -> None:
        """Have the GUI thread call this, in the order of handing over, unless the job is cancelled before then."""
        if not self.cancellation.is_set:
            self._post(self, action)

    def call(self, work: Callable[[], Outcome]) -> Outcome:
        """Have the GUI thread call this, and wait for its value."""
        outcome = Future[Outcome]()

        def serve() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        self.hand_over(serve)
        while not wait([outcome], _CANCELLATION_POLL_S).done:
            self.stop_if_cancelled()
        return outcome.result()


class Worker(QObject):
    """One thread that does its jobs in the order in which they came. It starts with the first of them."""

    _posted = Signal(object, object)  # a job, and what to call on the GUI thread

    def __init__(self, parent: QObject, name: str, finishes_jobs: bool = False) -> None:
        """One that `finishes_jobs` does so when it is shut down; any other cancels them."""
        super().__init__(parent)
        self.jobs: list[Job] = []  # neither ended nor cancelled, the oldest first
        self.jobs_changed = Event()
        self.finishes_jobs = finishes_jobs
        self._name = name
        self._thread: ThreadPoolExecutor | None = None
        self._last: Future[None] | None = None
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return bool(self.jobs)

    def submit(
        self,
        work: Callable[[Job], Outcome],
        done: Callable[[Outcome], object] = _ignore,
        failed: Callable[[Exception], object] = _raise,
        title: str = "",
    ) -> Job:
        """Either `done` or `failed` is called on the GUI thread, unless the job is cancelled first."""
        job = Job(title, self._posted.emit)

        def run() -> None:
            ending: Action
            try:
                job.stop_if_cancelled()
                with cancelled_by(job.stop_if_cancelled), gui_thread_lent_by(job.call):
                    ending = partial(done, work(job))
            except Cancelled:
                ending = _ignore
            except Exception as error:
                ending = partial(failed, error)
            job.hand_over(partial(self._end, job, ending))

        self.jobs.append(job)
        self.jobs_changed.emit()
        self._thread = self._thread or ThreadPoolExecutor(1, self._name)
        self._last = self._thread.submit(run)
        return job

    def cancel(self, job: Job) -> None:
        """Nothing more is heard of it, though its work may take a moment to stop."""
        if job in self.jobs:
            job.cancellation.cancel()
            self._drop(job)

    def cancel_all(self) -> None:
        for job in list(self.jobs):
            self.cancel(job)

    def wait(self, longest_s: float | None = None) -> None:
        """Hold up the GUI thread until the jobs have ended, or for so long, and take what they have handed over."""
        if self._last:
            wait([self._last], longest_s)
            QCoreApplication.sendPostedEvents(self, QEvent.Type.MetaCall)

    def shut_down(self) -> None:
        """Returns once the thread has ended. A later job starts another."""
        if self.finishes_jobs:
            while self.jobs:
                self.wait(_SHUTDOWN_POLL_S)
        self.cancel_all()
        if self._thread:
            self._thread.shutdown()
            self._thread = None

    def _deliver(self, job: Job, action: Action) -> None:
        if job in self.jobs:
            action()

    def _end(self, job: Job, ending: Action) -> None:
        self._drop(job)
        ending()

    def _drop(self, job: Job) -> None:
        self.jobs.remove(job)
        self.jobs_changed.emit()


def shut_down_workers(window: QObject) -> None:
    """Those of every view in it. All are cancelled before any is waited for, so that they stop side by side."""
    workers = window.findChildren(Worker)
    for worker in workers:
        if not worker.finishes_jobs:
            worker.cancel_all()
    # The end of a write may still start other work, so those that finish their jobs go first.
    for worker in sorted(workers, key=lambda worker: not worker.finishes_jobs):
        worker.shut_down()
