"""Record the operators just ahead of the cursor on another thread, so that entering one costs no frame."""

from functools import partial

from PySide6.QtCore import QObject

from explorer.analysis.result import RECORDED_BYTES_KEPT, Result
from explorer.gui.jobs.worker import Job, Worker
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.state.playback import Playback

# Once those ahead take this much, more of them could push the present operator's recording out of memory.
_MOST_BYTES_AHEAD = RECORDED_BYTES_KEPT // 4


def record_ahead_of_cursor(state: ExplorerState, window: QObject) -> None:
    worker = Worker(window, "prefetch")

    def look_ahead() -> None:
        worker.cancel_all()
        if state.result:
            worker.submit(partial(_prepare, state.cursor.playback, state.result, state.cursor.operator_id))

    state.cursor.operator_changed.connect(look_ahead)


def _prepare(playback: Playback, result: Result, operator_id: int, job: Job) -> None:
    """Where the cursor is likely to go: the next operator, the start of the next layer, and the next but one."""
    timeline = result.run.timeline
    next_layer_start = result.run.layer_operator_ids[timeline[operator_id].layer].stop
    likely = [
        timeline.neighbour(operator_id, 1),
        timeline[next_layer_start % len(timeline)],  # after the last layer, playback starts again
        timeline.neighbour(operator_id, 2),
    ]
    likely_ids = [scheduled.id for scheduled in likely if scheduled]
    held_bytes = 0
    for ahead in dict.fromkeys(likely_ids):
        job.stop_if_cancelled()
        if held_bytes > _MOST_BYTES_AHEAD:
            return
        playback.prepare(ahead)
        held_bytes += result.recording(timeline[ahead].kernel_run).size_bytes
