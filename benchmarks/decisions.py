"""Time a what-if and a sweep against their targets: `.venv/bin/python benchmarks/decisions.py`. Needs a POSIX system.

Both CPU and wall time are given; on a busy machine only the first means much. Exits 1 if wall time or memory misses.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

MODEL = "llama-3.1-8b"
WHAT_IF_TARGET_S = 0.5
SWEEP_TARGET_S = 60
MOST_GROWTH = 1.15
_EDITS = {"dram.bandwidth": "3.6TB/s", "clusters.sram": "44MiB", "peak.bf16": "1.6PFLOP/s", "tiles.grid": "12x8"}
_RATES = "dram.bandwidth=1TB/s..2.9TB/s:0.1TB/s"


def time_what_ifs() -> bool:
    """From an edit until the window has been painted with its run."""
    from PySide6.QtWidgets import QApplication

    from explorer.analysis.result import Result
    from explorer.gui.shell.application import show, window_on
    from explorer.plan.options import Options
    from explorer.simulation.run import simulate

    window = window_on(Result(simulate(baseline := Options("maia-100", MODEL))))
    walls_s = []
    window.state.look.show_panel("Specs")
    show(window, (1280, 720), is_for_picture=True)

    def wait(at_least_s: float) -> None:
        end_s = time.perf_counter() + at_least_s
        while window.state.requests.is_simulating or time.perf_counter() < end_s:
            QApplication.processEvents()
            time.sleep(0.002)
        window.repaint()

    for key, text in _EDITS.items():
        window.state.requests.submit(baseline)
        wait(2)
        cpu_s = time.process_time()
        wall_s = time.perf_counter()
        window.specs.edit(key, text)
        wait(0)
        walls_s.append(time.perf_counter() - wall_s)
        assert f"{key}={text}" in window.state.summary.settings, window.state.messages.text
        print(f"What-if {key}={text}: {walls_s[-1]:.2f} s, CPU {time.process_time() - cpu_s:.2f} s")
    window.close()
    print(f"Median {statistics.median(walls_s):.2f} s, slowest {max(walls_s):.2f} s; target {WHAT_IF_TARGET_S} s")
    return max(walls_s) <= WHAT_IF_TARGET_S


def time_sweep(points: int, *axes: str) -> tuple[float, int]:
    """Wall time, and the peak memory of the largest process, from an empty cache and with full JSON."""
    words = ["sweep", "maia-100", MODEL, "--phase", "decode", "--workers", "2", "--json"]
    words += [word for axis in axes for word in ("--vary", axis)]
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as output:
        wall_s = time.perf_counter()
        environment = os.environ | {"CHIP_EXPLORER_CACHE": cache}
        process = subprocess.Popen([sys.executable, "-m", "explorer", *words], stdout=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - wall_s
        output.seek(0)
        assert status == 0 and sum(b'"simulate_s"' in line for line in output) == points
    peak_mb = usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
    print(f"Sweep of {points} points: {wall_s:.1f} s, CPU {usage.ru_utime + usage.ru_stime:.1f} s, {peak_mb} MB")
    return wall_s, peak_mb


def main() -> int:
    _, few_mb = time_sweep(20, "batch=1..10", "dram.bandwidth=1TB/s,2.9TB/s")
    wall_s, many_mb = time_sweep(200, "batch=1..10", _RATES)
    print(f"Targets: {SWEEP_TARGET_S} s, and at most {MOST_GROWTH} times the memory of 20 points")
    return int(not (time_what_ifs() and wall_s <= SWEEP_TARGET_S and many_mb <= MOST_GROWTH * few_mb))


if __name__ == "__main__":
    raise SystemExit(main())
