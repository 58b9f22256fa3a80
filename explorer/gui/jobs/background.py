"""The jobs that the user waits for: the window shows their progress, and its Cancel stops them."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import QObject

from explorer.analysis.metrics.summary_types import Summary
from explorer.analysis.result import Result
from explorer.errors import InputError, report_fault
from explorer.gui.jobs.worker import Job, Worker
from explorer.gui.state.event import Event
from explorer.gui.state.explorer_state import ExplorerState
from explorer.simulation.run import simulate
from explorer.study.unpacking import restore_files
from explorer.wording.summary import summarise

Outcome = TypeVar("Outcome")


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{report_fault(error)} What was open is unchanged."


class Background:
    def __init__(self, state: ExplorerState, window: QObject) -> None:
        self.state = state
        self.jobs_changed = Event()
        self._workers: list[Worker] = []
        self._simulations = self.show_jobs_of(Worker(window, "simulation"))
        # Writes have a worker of their own, so that they keep their order and wait for no simulation.
        self._writes = self.show_jobs_of(Worker(window, "writing", finishes_jobs=True))
        self._others = self.show_jobs_of(Worker(window, "background"))
        state.requests.submitted.connect(self._simulate)
        state.requests.status_changed.connect(self._follow_request)

    def show_jobs_of(self, worker: Worker) -> Worker:
        self._workers.append(worker)
        worker.jobs_changed.connect(self.jobs_changed.emit)
        return worker

    @property
    def jobs(self) -> list[Job]:
        """The oldest first."""
        jobs = [job for worker in self._workers for job in worker.jobs]
        return sorted(jobs, key=lambda job: job.started_s)

    def start(
        self, title: str, work: Callable[[Job], Outcome], done: Callable[[Outcome], object], is_writing: bool = False
    ) -> Job:
        """`done` gets the outcome on the GUI thread, unless the job was cancelled. An error shows in the banner."""

        def failed(error: Exception) -> None:
            self.state.messages.tell(_explain(error), is_error=True)

        worker = self._writes if is_writing else self._others
        return worker.submit(work, done, failed, title)

    def cancel(self, job: Job | None) -> None:
        if job:
            for worker in self._workers:
                worker.cancel(job)

    def cancel_newest(self) -> None:
        if not self.jobs:
            return
        newest = self.jobs[-1]
        if newest in self._simulations.jobs:
            self.state.requests.cancel()
        else:
            self.cancel(newest)

    def _simulate(self) -> None:
        """A newer request cancels the simulation before it."""
        state = self.state
        options = state.requests.options

        def work(job: Job) -> tuple[Result, Summary]:
            restore_files(options)
            result = Result(simulate(options, job.cancellation))
            return result, summarise(result)

        def failed(error: Exception) -> None:
            state.requests.fail(_explain(error))

        self._simulations.cancel_all()
        self._simulations.submit(work, lambda outcome: state.show(*outcome), failed, "Simulating")

    def _follow_request(self) -> None:
        if not self.state.requests.is_simulating:
            self._simulations.cancel_all()
