"""More of a good thing never makes a run slower. Where it does, the search has missed a plan."""

from dataclasses import replace

from hypothesis import assume, given
from hypothesis import strategies as st

from explorer.hardware.spec.loading import load_chip
from explorer.simulation.run import simulate
from tests.support.random_runs import pick, runs, simulate_if_it_fits

UNITS = {
    "dram.bandwidth": "B/s",
    "tiles.sram": "B",
    "noc.link_bandwidth": "B/s",
    "noc.port_bandwidth": "B/s",
    "tiles.sram_bandwidth": "B/s",
    "shared_sram.capacity": "B",
    "shared_sram.bandwidth": "B/s",
    "clusters.sram": "B",
    "clusters.sram_bandwidth": "B/s",
    "links.bandwidth": "B/s",
    "peak.bf16": "FLOP/s",
    "dram.capacity": "B",
}
# A default follows the other figures, so those that could get worse are held where they are.
HELD = {"matrix.array": "", "matrix.load_cycles": "", "shared_sram.split_step": " B"}


def slowdown(options, key, factor):
    chip = load_chip(options.chip)
    held = [
        f"{name}={list(chip.matrix.array) if name == 'matrix.array' else chip.figures[name].value}{HELD[name]}"
        for name in HELD
        if name in chip.figures
    ]
    options = replace(options, settings=("power_cap=90 kW", *held))
    before = simulate_if_it_fits(options)
    assume(all(scheduled.kernel_run.clock_share == 1 for scheduled in before.timeline))
    raised = f"{key}={chip.figures[key].value * factor:.0f} {UNITS[key]}"
    after = simulate(replace(options, chips=before.plan.chips, settings=(*options.settings, raised)))
    return after.latency_s / before.latency_s


@given(runs(largest=400, largest_side=5), st.data())
def test_raising_a_rate_or_a_capacity_never_costs_two_percent(options, data):
    chip = load_chip(options.chip)
    key, factor = data.draw(pick([key for key in UNITS if key in chip.figures])), data.draw(pick([2, 1.25, 4]))
    assert slowdown(options, key, factor) <= 1.02
