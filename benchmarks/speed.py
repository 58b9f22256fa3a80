"""Time planning and playback against their targets: `.venv/bin/python benchmarks/speed.py`.

Each simulation runs in a new process, so no cache is warm. Exits 1 if a target is missed.
"""

import json
import os
import statistics
import subprocess
import sys
import time

REPEATS, FRAMES = 5, 1200
_SIMULATE = """
import json, resource, sys, time
from explorer.analysis.result import Result
from explorer.analysis.summary import summarise
from explorer.plan.options import Options
from explorer.plan.run import simulate
started = time.perf_counter()
summarise(Result(simulate(Options(*sys.argv[1:]))))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - started, peak]))
"""


def time_simulation(chip: str, model: str) -> tuple[float, float]:
    """The median seconds from reading the files to having the summary, and the largest peak memory in MB."""
    command = [sys.executable, "-c", _SIMULATE, chip, model]
    samples = [json.loads(subprocess.check_output(command)) for _ in range(REPEATS)]
    return statistics.median(seconds for seconds, _ in samples), max(peak for _, peak in samples) / 1e6


def time_playback(chip: str, model: str) -> float:
    """The 95th percentile, in ms, of advancing the cursor and repainting the whole window's dirty parts."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtWidgets import QApplication

    from explorer.analysis.result import Result
    from explorer.gui.application import window_on
    from explorer.plan.options import Options
    from explorer.plan.run import simulate

    window = window_on(Result(simulate(Options(chip, model))))
    window.resize(1600, 1000)
    window.show()
    QApplication.processEvents()
    frames_ms = []
    for _ in range(FRAMES):
        started = time.perf_counter()
        window.state.advance(1 / 15)  # far enough to cross every operator of a layer, and into the next
        QApplication.processEvents()
        frames_ms.append(1000 * (time.perf_counter() - started))
    window.close()
    return statistics.quantiles(frames_ms, n=20)[-1]


def main() -> int:
    seconds, megabytes = time_simulation("maia-100", "llama-3.1-8b")
    rows = [
        ("Llama-3.1-8B prefill on Maia 100: plan and simulate", seconds, 1, "s"),
        ("The same: peak memory", megabytes, 500, "MB"),
        *(
            (f"Playback on {chip}: a frame, 95th percentile", time_playback(chip, "llama-3.1-8b"), 33, "ms")
            for chip in sys.argv[1:] or ("maia-100", "mtia-v2")
        ),
    ]
    for name, measured, target, unit in rows:
        print(f"{name:56} {measured:8.3g} {unit:2}  target {target} {unit}{'' if measured <= target else '  MISSED'}")
    return int(any(measured > target for _, measured, target, _ in rows))


if __name__ == "__main__":
    raise SystemExit(main())
