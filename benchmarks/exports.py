"""Time the exports of the largest runs: `.venv/bin/python benchmarks/exports.py [ENDING…]`. Exits 1 on a miss.

Each export starts from a fresh run. CPU time stands beside wall time, to tell a slow export from a busy machine.
"""

import sys
import tempfile
import time
from pathlib import Path

from explorer.analysis.result import Result
from explorer.plan.options import Options
from explorer.report.export import FORMATS, export
from explorer.simulation.run import simulate

RUNS = {
    "DeepSeek-V3 on 64 H100": Options("h100", "deepseek-v3", chips=64),
    "GPT-3 training on 3,000 Dojo dies": Options("dojo-d1", "gpt-3-175b", phase="train", batch=1500, chips=3000),
}
MOST_SECONDS = 10
MOST_MEGABYTES = {".html": 10, ".json": 100}


def main(endings: list[str]) -> int:
    misses = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, options in RUNS.items():
            for ending in endings or FORMATS:
                run = simulate(options)
                path = Path(folder, f"run{ending}")
                started_s = time.perf_counter()
                started_cpu_s = time.process_time()
                export(Result(run), path)
                wall_s = time.perf_counter() - started_s
                cpu_s = time.process_time() - started_cpu_s
                megabytes = path.stat().st_size / 1e6
                misses += (is_missed := wall_s > MOST_SECONDS or megabytes >= MOST_MEGABYTES.get(ending, float("inf")))
                figures = f"{wall_s:6.1f} s wall {cpu_s:6.1f} s CPU {megabytes:7.2f} MB"
                print(f"{name:34} {ending:6} {figures}{'  MISSED' * is_missed}", flush=True)
    print(f"Targets: {MOST_SECONDS} s each;", ", ".join(f"{key} under {mb} MB" for key, mb in MOST_MEGABYTES.items()))
    return int(misses > 0)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
