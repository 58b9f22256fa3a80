"""The one mechanism by which the window's work leaves the GUI thread and comes back."""

import threading

import pytest
from PySide6.QtWidgets import QWidget

from explorer.gui.jobs.deferred import Deferred
from explorer.gui.jobs.worker import Worker, shut_down_workers

LONG_S = 60  # only a test that fails waits so long


@pytest.fixture
def window(qtbot):
    qtbot.addWidget(widget := QWidget())
    yield widget
    shut_down_workers(widget)


def until_cancelled(started):
    def work(job):
        started.set()
        while True:
            job.report(None)
            threading.Event().wait(0.001)

    return work


def test_partial_results_reach_the_gui_thread_in_order_and_before_the_outcome(qtbot, window):
    worker = Worker(window, "test")
    heard = []

    def hear(news):
        heard.append((news, threading.current_thread(), worker.is_busy))

    def work(job):
        for part in range(3):
            job.hand_over(lambda part=part: hear(part))
        return threading.current_thread().name

    worker.submit(work, hear)
    qtbot.waitUntil(lambda: not worker.is_busy, timeout=LONG_S * 1000)
    main = threading.main_thread()
    assert heard == [(0, main, True), (1, main, True), (2, main, True), ("test_0", main, False)]


def test_nothing_is_heard_of_a_cancelled_job_not_even_what_it_had_handed_over(window):
    worker = Worker(window, "test")
    started = threading.Event()
    heard = []

    def work(job):
        job.hand_over(lambda: heard.append("part"))
        until_cancelled(started)(job)

    first = worker.submit(work, heard.append, heard.append)
    worker.submit(lambda job: "second", heard.append)
    assert started.wait(LONG_S)
    worker.cancel(first)
    worker.wait()
    assert heard == ["second"]


def test_an_error_ends_its_own_job_only(window):
    worker = Worker(window, "test")
    heard = []
    worker.submit(lambda job: 1 / 0, heard.append, lambda error: heard.append(type(error)))
    worker.submit(lambda job: "next", heard.append)
    worker.wait()
    assert heard == [ZeroDivisionError, "next"]


def test_shutting_down_cancels_work_but_finishes_writes_in_order_even_if_they_need_the_gui_thread(window):
    written = []

    before = set(threading.enumerate())
    writes = Worker(window, "writes", finishes_jobs=True)
    started = threading.Event()
    endless = Worker(QWidget(window), "view").submit(until_cancelled(started))
    writes.submit(lambda job: job.call(lambda: written.append(threading.current_thread())))
    writes.submit(lambda job: written.append("study"))
    assert started.wait(LONG_S)
    shut_down_workers(window)
    assert written == [threading.main_thread(), "study"]
    assert endless.cancellation.is_set
    assert set(threading.enumerate()) <= before


def test_a_view_gets_its_latest_request_and_skips_those_between(qtbot, window):
    deferred = Deferred[str](window)
    may_end = threading.Event()
    worked_on = []

    def work_for(key):
        def work(is_wanted):
            worked_on.append(key)
            may_end.wait(LONG_S)
            return key

        return work

    for key in "abc":
        assert deferred.get(key, work_for(key), is_urgent=True) is None
    may_end.set()
    qtbot.waitUntil(lambda: deferred.value == "c", timeout=LONG_S * 1000)
    assert worked_on == ["a", "c"]
