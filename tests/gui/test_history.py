"""A run and a comparison undo alike: only what came on screen is remembered."""

from dataclasses import replace
from functools import cache

import pytest

from explorer.analysis.result import Result
from explorer.decisions.compare.comparison import compare
from explorer.decisions.compare.sides import Comparison, Runs, Side
from explorer.gui.state.compare_state import CompareState
from explorer.gui.state.explorer_state import ExplorerState
from explorer.plan.options import Options
from explorer.wording.summary import summarise
from tests.support.shared_runs import simulated

GEMM = Options("tpu-v5e", "gemm:64x64x64")


class SingleRun:
    def __init__(self):
        self.state = ExplorerState(GEMM)
        self.history = self.state.history

    @property
    def asked_batch(self):
        return self.state.requests.options.batch

    def ask(self, batch):
        self.state.requests.submit(replace(GEMM, batch=batch))

    def arrive(self):
        result = Result(simulated(self.state.requests.options))
        self.state.show(result, summarise(result))

    def refuse(self):
        self.state.requests.fail("no")


@cache
def compared(batch):
    return compare(comparison_at(batch), Runs())


def comparison_at(batch):
    return Comparison((Side(replace(GEMM, batch=batch)),))


class Compared:
    def __init__(self):
        self.sides = CompareState(ExplorerState(GEMM))
        self.history = self.sides.history

    @property
    def asked_batch(self):
        return self.sides.asked.sides[0].options.batch

    def ask(self, batch):
        self.sides.request(comparison_at(batch))

    def arrive(self):
        self.sides.show(compared(self.asked_batch))

    def refuse(self):
        self.sides.fail("no")


@pytest.fixture(params=[SingleRun, Compared])
def view(request):
    """It has shown batches 1 and 2."""
    made = request.param()
    for batch in (1, 2):
        made.ask(batch)
        made.arrive()
    return made


def test_a_refused_change_takes_no_step_of_undo(view):
    view.ask(3)
    view.refuse()
    view.history.undo()
    assert view.asked_batch == 1
    view.arrive()
    view.history.redo()
    view.history.redo()
    assert view.asked_batch == 2


def test_undo_first_takes_back_a_change_that_is_on_its_way(view):
    view.ask(3)
    view.history.undo()
    assert view.asked_batch == 2
    view.history.undo()
    assert view.asked_batch == 1


def test_a_change_after_undo_ends_redo(view):
    view.history.undo()
    view.arrive()
    view.ask(3)
    view.arrive()
    view.history.redo()
    assert view.asked_batch == 3
    view.history.undo()
    assert view.asked_batch == 1
