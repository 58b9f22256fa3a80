"""Running again with some of a chip's figures made better."""

import pytest

from explorer.analysis.bottleneck.changed_chip import changed_engine, with_improved
from explorer.plan.options import Options
from explorer.simulation.run import simulate


def test_a_rate_rises_a_time_falls_and_an_earlier_setting_gives_way():
    settings = ("dram.bandwidth=100GB/s", "clock=1GHz")
    run = simulate(Options("t4", "gemm:64x64x64", settings=settings))
    options = with_improved(run, ["dram.bandwidth", "control.launch"], 2)
    assert [setting.partition("=")[0] for setting in options.settings] == ["clock", "dram.bandwidth", "control.launch"]
    chip = changed_engine(run, options).machine.chip
    assert chip.dram.bytes_per_s == pytest.approx(200e9)
    assert chip.control.launch_s == pytest.approx(run.chip.control.launch_s / 2)
    assert chip.clock_hz == 1e9
