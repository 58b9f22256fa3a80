"""Record the operators just ahead of the cursor on another thread, so that entering one costs no frame."""

from concurrent.futures import ThreadPoolExecutor

from explorer.analysis.result import RECORDED_BYTES_KEPT, Result
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.state.playback import Playback


class Prefetcher:
    def __init__(self, state: ExplorerState) -> None:
        self.state = state
        self._pool = ThreadPoolExecutor(1, "prefetch")
        self._wanted: tuple[Result, int] | None = None
        self._is_shut = False
        state.cursor.operator_changed.connect(self._look_ahead)

    def _look_ahead(self) -> None:
        if self.state.result and not self._is_shut:
            self._wanted = wanted = self.state.result, self.state.cursor.operator_id
            self._pool.submit(self._prepare, self.state.cursor.playback, *wanted)

    def _prepare(self, playback: Playback, result: Result, index: int) -> None:
        """The next one always, and more only while they cannot push the present one out of memory."""
        timeline = result.run.timeline
        held_bytes = 0
        next_layer = result.run.layer_operator_ids[timeline[index].layer].stop
        for ahead in dict.fromkeys(at % len(timeline) for at in (index + 1, next_layer, index + 2)):
            if self._wanted != (result, index) or 4 * held_bytes > RECORDED_BYTES_KEPT:
                return
            playback.prepare(ahead)
            held_bytes += result.recording(timeline[ahead].kernel_run).size_bytes

    def shut_down(self) -> None:
        self._is_shut = True
        self._wanted = None
        self._pool.shutdown(cancel_futures=True)
