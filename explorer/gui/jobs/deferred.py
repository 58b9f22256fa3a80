"""Work out what a view shows on another thread, while the view goes on showing what it had."""

import time
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QWidget

from explorer.gui.jobs.worker import Job, Worker

Value = TypeVar("Value")
Work = Callable[[Callable[[], bool]], Value | None]  # is handed a test of whether it is still wanted; None gives up

# A job slows the frames beside it, so while requests keep coming, as in a zoom, few of them are started.
_SETTLING_S = 0.045  # a request that has stood for about three frames is started
_STALEST_S = 0.35  # and so is any, this long after the last start, so that a long gesture still shows fresh data
_PATIENCE_S = 0.03  # a view that has nothing to show waits this long, so that it does not flicker


class Deferred(QObject, Generic[Value]):
    """One job runs at a time, and only the latest request follows it."""

    def __init__(self, view: QWidget) -> None:
        super().__init__(view)
        self.value: Value | None = None
        self.is_patient = False  # then `get` waits for the value, however long it takes
        self._view = view
        self._worker = Worker(self, "view")
        self._key: object = None  # of the value
        self._wanted_key: object = None
        self._work: Work[Value] | None = None
        self._is_waiting = False
        self._asked_s = 0.0
        self._started_s = 0.0
        self._delay = QTimer(self, singleShot=True)
        self._delay.timeout.connect(self._start_when_due)
        view.installEventFilter(self)

    @property
    def is_current(self) -> bool:
        return self._key == self._wanted_key

    def get(self, key: object, work: Work[Value], is_urgent: bool = False) -> Value | None:
        """The latest value, which may be for an earlier key. A view that has nothing else to show is urgent."""
        if key != self._wanted_key:
            self._asked_s = time.monotonic()
        self._wanted_key = key
        self._work = work
        while self.is_patient and not self.is_current:
            self._wait(None)
        if self._is_needed and is_urgent:
            self._wait(_PATIENCE_S)
        if self._is_needed and not self._delay.isActive():
            self._delay.start(0)  # after this frame
        return self.value

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Hide:
            self._delay.stop()
            self._worker.cancel_all()
        return False

    @property
    def _is_needed(self) -> bool:
        return not (self.is_current or self._worker.is_busy)

    def _wait(self, longest_s: float | None) -> None:
        if self._is_needed:
            self._start()
        self._is_waiting = True
        self._worker.wait(longest_s)
        self._is_waiting = False

    def _start_when_due(self) -> None:
        if not self._is_needed:
            return
        due_s = min(self._asked_s + _SETTLING_S, self._started_s + _STALEST_S)
        left_ms = round(1000 * (due_s - time.monotonic()))
        if left_ms > 0:
            self._delay.start(left_ms)
        else:
            self._start()

    def _start(self) -> None:
        key = self._wanted_key
        work = self._work
        assert work

        def run(job: Job) -> Value | None:
            return work(lambda: self._wanted_key == key and not job.cancellation.is_set)

        self._started_s = time.monotonic()
        self._worker.submit(run, partial(self._take, key), partial(self._fail, key))

    def _take(self, key: object, value: Value | None) -> None:
        if value is not None:
            self._key = key
            self.value = value
        if not self._is_waiting:  # a view that waits is in the middle of painting
            self._view.update()
            self._delay.start(0)

    def _fail(self, key: object, error: Exception) -> None:
        self._key = key  # so that the fault is raised once, not on every frame
        self.value = None
        self._delay.start(0)
        raise error


def finish_painting(widget: QWidget) -> None:
    """Wait until every view in a widget has all its data, as a screenshot must."""
    all_deferred = widget.findChildren(Deferred)
    for deferred in all_deferred:
        deferred.is_patient = True
    widget.grab()
    for deferred in all_deferred:
        deferred.is_patient = False
