"""Work out what a view shows on another thread, while the view goes on showing what it had."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QWidget

Value = TypeVar("Value")
Work = Callable[[Callable[[], bool]], Value | None]  # is handed a test of whether it is still wanted; None gives up
_POLL_MS = 4
_SETTLING_S = 0.045
_STALEST_S = 0.35
_PATIENCE_S = 0.03  # a view that has nothing to show waits this long, so that it does not flicker


class _Worker(QObject):
    def __init__(self, view: QWidget) -> None:
        super().__init__(view)
        self.timer = QTimer(self, interval=_POLL_MS)
        self.is_patient = self.is_abandoned = False
        view.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Hide:
            self.is_abandoned = True
        return False


class Deferred(Generic[Value]):
    """One job runs at a time, and only the latest request follows it.

    A job slows the frames beside it, so while requests keep coming, as in a zoom, few of them are started.
    """

    def __init__(self, view: QWidget) -> None:
        self.value: Value | None = None
        self._view = view
        self._worker = _Worker(view)
        self._pool = ThreadPoolExecutor(1)
        self._key: object = None
        self._wanted: object = None
        self._work: Work[Value] | None = None
        self._job: tuple[object, Future[Value | None]] | None = None
        self._asked_s = self._started_s = 0.0
        self._worker.timer.timeout.connect(self._poll)

    @property
    def is_current(self) -> bool:
        return self._key == self._wanted

    def get(self, key: object, work: Work[Value], is_urgent: bool = False) -> Value | None:
        """The latest value, which may be for an earlier key. A view that has nothing else to show is urgent."""
        if key != self._wanted:
            self._asked_s = time.monotonic()
        self._wanted = key
        self._work = work
        self._worker.is_abandoned = False
        while self._worker.is_patient and not self.is_current:
            self._start()
            self._collect(None)
        if is_urgent and not (self.is_current or self._job):
            self._start()
            self._collect(_PATIENCE_S)
        if not (self.is_current or self._worker.timer.isActive()):
            self._worker.timer.start()
        return self.value

    def _start(self) -> None:
        key = self._wanted
        worker = self._worker
        if self._work and not self._job:
            self._job = key, self._pool.submit(self._work, lambda: self._wanted == key and not worker.is_abandoned)
            self._started_s = time.monotonic()

    def _collect(self, timeout_s: float | None) -> bool:
        if not self._job or not wait([self._job[1]], timeout_s).done:
            return False
        key, future = self._job
        self._job = None
        if future.exception():
            self._key, self.value = key, None  # so that the fault is raised once, not on every frame
        if (value := future.result()) is not None:
            self._key = key
            self.value = value
        return True

    def _poll(self) -> None:
        now_s = time.monotonic()
        if self._collect(0):
            self._view.update()
        elif not self._job and (self.is_current or self._worker.is_abandoned):
            self._worker.timer.stop()
        elif now_s - self._asked_s > _SETTLING_S or now_s - self._started_s > _STALEST_S:
            self._start()


def finish_painting(widget: QWidget) -> None:
    """Wait until every view in a widget has all its data, as a screenshot must."""
    workers = widget.findChildren(_Worker)
    for worker in workers:
        worker.is_patient = True
    widget.grab()
    for worker in workers:
        worker.is_patient = False
