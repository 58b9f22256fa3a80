import pytest
from hypothesis import assume, given, settings

from explorer.analysis.result import Result
from explorer.simulation.run import simulate
from explorer.wording.summary import summarise
from tests.support.invariants import check_run
from tests.support.oracle import Oracle
from tests.support.random_runs import runs, simulate_if_it_fits


@settings(max_examples=3 * settings.default.max_examples // 2)
@given(runs())
def test_the_invariants_hold_on_random_chips_and_shapes(options):
    check_run(simulate_if_it_fits(options))


@settings(max_examples=settings.default.max_examples // 2)
@given(runs(largest=300))
def test_equal_inputs_give_identical_traces(options):
    first, second = simulate_if_it_fits(options), simulate(options)
    assert [scheduled.start_ps for scheduled in first.timeline] == [scheduled.start_ps for scheduled in second.timeline]
    for one, other in {
        one.kernel_run: other.kernel_run for one, other in zip(first.timeline, second.timeline, strict=True)
    }.items():
        for table in ("tasks", "spans", "fills"):
            assert getattr(first.record(one), table).tobytes() == getattr(second.record(other), table).tobytes()


@given(runs(largest=150, largest_side=3))
def test_the_compiled_engine_agrees_with_the_obvious_one(options):
    run = simulate_if_it_fits(options, folds_loops=False)
    kernel_runs = [
        kernel_run
        for kernel_run in dict.fromkeys(scheduled.kernel_run for scheduled in run.timeline)
        if kernel_run.totals.events < 8000
    ]
    assume(kernel_runs)
    for kernel_run in kernel_runs:
        trace = run.record(kernel_run)
        oracle = Oracle(trace.program, run.engine.resources(kernel_run.clock_share)).run()
        assert trace.tasks.tolist() == oracle.task_rows()
        assert trace.spans.tolist() == oracle.spans
        assert trace.fills.tolist() == oracle.fills


@settings(max_examples=settings.default.max_examples // 3)
@given(runs(largest=2400))
def test_folding_loops_changes_the_time_by_under_two_percent(options):
    folded = simulate_if_it_fits(options)
    kernel_runs = {
        scheduled.kernel_run for scheduled in folded.timeline if scheduled.kernel_run.totals.unfolding.is_folded
    }
    assume(kernel_runs)
    for kernel_run in kernel_runs:
        assume(kernel_run.totals.iterations["weight"].sum() < 40_000)
        unfolded = folded.engine.run(kernel_run.totals.program, None, kernel_run.clock_share)
        assert kernel_run.duration_ps == pytest.approx(unfolded.duration_ps, rel=0.02)
        assert kernel_run.totals.usage["work"].tolist() == unfolded.usage["work"].tolist()


@settings(max_examples=settings.default.max_examples // 3)
@given(runs(largest=200).filter(lambda options: options.model.endswith(".json")))
def test_folding_repeated_layers_changes_nothing(options):
    folded = summarise(Result(simulate_if_it_fits(options)))
    unfolded = simulate(options, folds_kernel_runs=False)
    assert len({scheduled.kernel_run for scheduled in unfolded.timeline}) == len(unfolded.timeline)
    assert summarise(Result(unfolded)).operators == folded.operators
