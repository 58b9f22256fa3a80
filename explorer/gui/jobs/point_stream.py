"""Run points in worker processes, and hand them to a view as they arrive. The window's Cancel stops them too."""

from collections.abc import Callable, Iterable
from contextlib import closing
from queue import SimpleQueue
from threading import Thread

from PySide6.QtCore import QObject, QTimer

from explorer.decisions.cost.prices import Prices
from explorer.decisions.sweep.runner import Runner
from explorer.errors import InputError, report_fault
from explorer.gui.jobs.background import Background, Job
from explorer.plan.options import Options
from explorer.runtime.cancellation import Cancelled
from explorer.runtime.waiting import cancelled_by

Measured = tuple[dict[str, float], dict[str, str]]
_POLL_MS = 120


def _work(points: Iterable[Options], prices: Prices | None, job: Job, news: SimpleQueue[Measured | str]) -> None:
    """The last news is text: what went wrong, or nothing."""
    try:
        runner = Runner(prices=prices)
        with cancelled_by(job.stop_if_cancelled), closing(runner.run(points, job.cancellation)) as outcomes:
            for outcome in outcomes:
                news.put(outcome.measured())
        news.put(runner.cache.failure)
    except (Cancelled, InputError) as error:
        news.put(str(error))
    except Exception as error:
        news.put(report_fault(error))


class PointStream(QObject):
    def __init__(self, background: Background, parent: QObject, changed: Callable[[], object]) -> None:
        super().__init__(parent)
        self.arrived: list[Measured] = []
        self.count = 0
        self.failure = ""
        self._background = background
        self._changed = changed
        self._job: Job | None = None
        self._news = SimpleQueue[Measured | str]()
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._collect)

    @property
    def is_running(self) -> bool:
        return self._job is not None

    def start(self, title: str, points: Iterable[Options], count: int, prices: Prices | None = None) -> None:
        """It has a thread of its own, so that the window's other work need not wait for it."""
        self.stop()
        self.arrived = []
        self.count = count
        self.failure = ""
        self._news = SimpleQueue()
        self._job = Job(title, is_writing=False)
        self._background.jobs.append(self._job)
        self._background.jobs_changed.emit()
        Thread(target=_work, args=(points, prices, self._job, self._news)).start()
        self._timer.start()

    def stop(self) -> None:
        self._background.cancel(self._job)
        self._job = None
        self._timer.stop()

    def _collect(self) -> None:
        if not (job := self._job) or (self._news.empty() and not job.cancellation.is_set):
            return
        has_ended = job.cancellation.is_set
        while not self._news.empty():
            if isinstance(news := self._news.get(), str):
                self.failure = news
                has_ended = True
            else:
                self.arrived.append(news)
        job.fraction = len(self.arrived) / max(self.count, 1)
        if has_ended:
            self.stop()
        self._changed()
