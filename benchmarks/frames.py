"""Time the picture's frames against their targets: `.venv/bin/python benchmarks/frames.py [CHIP…]`.

A frame is a change of state and the repainting, in software, of whatever it dirties in a 1600 × 1000 window.
Both CPU and wall time are given; on a busy machine only the first means much. Exits 1 if wall time misses a target.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QApplication

from explorer.analysis.result import Result
from explorer.gui.shell.application import window_on
from explorer.hardware.spec.shipped import shipped_chips
from explorer.plan.options import Options
from explorer.simulation.run import simulate

FRAME_TARGET_MS = 16
STEP_TARGET_MS = 100
MODEL = "llama-3.2-1b"
DOJO_TILE = "dojo-tile"
_ZOOM_FRAMES = 30
_ZOOM_FACTOR = 1.12


def time_frames(change: Callable[[int], object], frames: int) -> tuple[float, float]:
    """The 95th percentile in ms, of CPU time and of wall time."""
    samples = []
    for frame in range(frames):
        cpu_s = time.thread_time()
        wall_s = time.perf_counter()
        change(frame)
        QApplication.processEvents()
        samples.append((time.thread_time() - cpu_s, time.perf_counter() - wall_s))
    cpu_ms, wall_ms = (
        1000 * statistics.quantiles(own, n=20, method="inclusive")[-1] for own in zip(*samples, strict=True)
    )
    return cpu_ms, wall_ms


def time_subject(name: str, frames: int) -> dict[str, tuple[float, float]]:
    level = "system" if name == DOJO_TILE else "chip"
    options = (
        Options("dojo-d1", MODEL, chips=25, batch=25, tokens=512)
        if name == DOJO_TILE
        else Options(name, MODEL, tokens=512)
    )
    window = window_on(result := Result(simulate(options)))
    state = window.state
    view = window.chip_view
    window.resize(1600, 1000)
    state.look.zoom_to(level)
    window.show()
    QApplication.processEvents()
    middle = QPointF(view.rect().center()) - QPointF(30, 30)
    layers = len(result.run.layer_operator_ids)

    def zoom(frame: int) -> None:
        view.zoom(_ZOOM_FACTOR if frame // _ZOOM_FRAMES % 2 == 0 else 1 / _ZOOM_FACTOR, middle)

    times = {"layer step": time_frames(lambda frame: state.cursor.go_to_layer((frame + 2) % layers), layers)}
    state.cursor.go_to_layer(1)
    state.clock.is_playing = True  # without the window's own timer: the frames are counted here
    times["playback"] = time_frames(lambda _: state.cursor.advance(1 / 15), frames)  # far enough to cross operators
    state.clock.is_playing = False
    state.cursor.go_to_layer(1)
    state.cursor.step_operator(1)
    times["zoom"] = time_frames(zoom, frames)
    state.look.zoom_to(level)
    view.zoom(1.5, middle)
    times["pan"] = time_frames(lambda frame: view.pan(6 * (-1) ** (frame // 20), 6 * (-1) ** (frame // 20)), frames)
    state.look.zoom_to("unit")
    times["cycles"] = time_frames(lambda _: state.step_cycle(1), frames // 2)
    window.close()
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", nargs="*", default=[*shipped_chips(), DOJO_TILE])
    parser.add_argument("--frames", type=int, default=600)
    arguments = parser.parse_args()
    has_missed = False
    print(f"95th percentile in ms, CPU / wall. Targets: {STEP_TARGET_MS} for a layer step, else {FRAME_TARGET_MS}.")
    for name in arguments.chips:
        cells = []
        for kind, (cpu_ms, wall_ms) in time_subject(name, arguments.frames).items():
            is_missed = wall_ms > (STEP_TARGET_MS if kind == "layer step" else FRAME_TARGET_MS)
            cells.append(f"{kind} {cpu_ms:5.1f} /{wall_ms:5.1f}{' MISSED' if is_missed else '':7}")
            has_missed |= is_missed
        print(f"{name:10}", *cells, flush=True)
    return int(has_missed)


if __name__ == "__main__":
    raise SystemExit(main())
