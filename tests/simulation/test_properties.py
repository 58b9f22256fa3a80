import pytest
from hypothesis import HealthCheck, assume, given, seed, settings

from explorer.analysis.result import Result
from explorer.plan.options import Options
from explorer.simulation.run import simulate
from explorer.wording.summary import summarise
from tests.support.invariants import check_run
from tests.support.oracle import Oracle
from tests.support.random_runs import runs, simulate_if_it_fits

TINY_TILES_ON_STREAMS = """\
name = "Tiny tiles"
clock = "1.9 GHz"
tiles.grid = [2, 3]
tiles.sram = "4 KiB"
peak.bf16 = "130 TFLOP/s"
clusters.shape = [2, 2]
matrix.dataflow = "output-stationary"
matrix.structure = "dot-product"
matrix.overlap = true
vector.place = "centre"
control.schedule = "queued"
control.chaining = true
noc.topology = "streams"
noc.multicast = false
noc.reduction = true
matrix.array = [5, 12]
tiles.spare_rows = 1
tiles.faulty = [[0, 0]]
dram.capacity = "16 GB"
dram.bandwidth = "200 GB/s"
shared_sram.capacity = "1 MiB"
shared_sram.mode = "split"
shared_sram.sides = ["north", "east", "south", "west"]
"""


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


# Without a seed of its own, any edit to a test's text gives it other examples.
@seed(0xCD907EED42E9BB219D155361E8D3A3D2366065933ED8EA7C616C54402BA358FC73D0A8739E6CD9657A66B920628A4DB8)
@settings(
    max_examples=settings.default.max_examples // 3,
    # Most random runs have no loop long enough to fold, and only a simulation tells which.
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much],
)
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


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the fold is 2.3 % long; see Folds in docs/simulation.md")
def test_folding_loops_holds_on_streams_with_tiny_tiles(tmp_path):
    chip = tmp_path / "chip.toml"
    chip.write_text(TINY_TILES_ON_STREAMS)
    options = Options(str(chip), "gemm:958x250x2400")
    (folded,) = simulate(options).timeline
    (unfolded,) = simulate(options, folds_loops=False).timeline
    assert folded.kernel_run.duration_ps == pytest.approx(unfolded.kernel_run.duration_ps, rel=0.02)


@settings(max_examples=settings.default.max_examples // 3)
@given(runs(largest=200).filter(lambda options: options.model.endswith(".json")))
def test_folding_repeated_layers_changes_nothing(options):
    folded = summarise(Result(simulate_if_it_fits(options)))
    unfolded = simulate(options, folds_kernel_runs=False)
    assert len({scheduled.kernel_run for scheduled in unfolded.timeline}) == len(unfolded.timeline)
    assert summarise(Result(unfolded)).operators == folded.operators
