"""Where in the run the views are: the cursor, the stretch of time round it, and playback. Knows no Qt."""

from bisect import bisect_right

from explorer.analysis.result import Result
from explorer.analysis.trace.instant import Instant, look_up
from explorer.analysis.trace.system_state import SystemInstant, look_up_system, name_pieces
from explorer.gui.state.playback import SPEEDS, Playback, Speed
from explorer.gui.state.run_state import Event, RunState
from explorer.plan.options import Options

_SHORTEST_VIEW_PS = 1000


class CursorState(RunState):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.cursor_ps = 0
        self.micro_batch = 0  # the one that the cursor follows through the pipeline
        self._followed_chip = 0
        self.view_ps = (0, 1)  # what the timeline and the plots show
        self.follows_layer = True
        self.is_playing = False
        self.speed = SPEEDS[1]
        self._instant: Instant | None = None
        self._system_instant: SystemInstant | None = None
        self.cursor_moved = Event()
        self.operator_changed = Event()
        self.view_changed = Event()
        self.playback_changed = Event()

    def _first_operator(self, result: Result) -> int:
        """The one at the cursor if the new run has it; otherwise a product of its first full layer."""
        run = result.run
        old = self.result
        name = old.operator_name(self.operator_id) if old else None
        if namesakes := [at for at in range(len(run.timeline)) if result.operator_name(at) == name]:
            return min(namesakes, key=lambda at: abs(at - self.operator_id))
        first_layer = run.layer_operator_ids[min(1, len(run.layer_operator_ids) - 1)]
        return next((at for at in first_layer if run.timeline[at].kernel_run.work.flops), first_layer[0])

    def _enter(self, result: Result) -> None:
        """Put the cursor in a new run, without telling the views."""
        run = result.run
        index = self._first_operator(result)
        self.result = result
        self.playback = Playback(result)
        self._instant = None
        self._system_instant = None
        self.follows_layer = True
        self.micro_batch = min(self.micro_batch, name_pieces(run.plan)[1] - 1)
        self._followed_chip *= self._followed_chip < run.plan.chips
        self.cursor_ps = self.playback.busy_instant_ps(index)
        self.view_ps = result.layer_span_ps(run.timeline[index].layer)

    @property
    def operator_id(self) -> int:
        """The selected operator: the one at the cursor."""
        return self.result.run.operator_at(self.cursor_ps) if self.result else 0

    @property
    def instant(self) -> Instant:
        assert self.result
        if self._instant is None:
            self._instant = look_up(self.result, self.cursor_ps)
        return self._instant

    @property
    def system_instant(self) -> SystemInstant:
        assert self.result
        if self._system_instant is None:
            self._system_instant = look_up_system(self.result, self.cursor_ps, self.micro_batch)
        return self._system_instant

    @property
    def shown_chip(self) -> int:
        """The chip last chosen, or the one in its place in the pipeline stage that the cursor has moved on to."""
        assert self.result
        plan = self.result.run.plan
        segments = self.result.run.pipeline.segments
        chip = self._followed_chip
        stage = segments[bisect_right(segments, self.cursor_ps, key=lambda segment: segment.start_ps) - 1].stage
        return chip + (stage - chip // plan.stage_chips % plan.pp) * plan.stage_chips

    def follow_chip(self, chip: int) -> None:
        """Move the cursor to what the chip does at this moment, or if it is idle, to the followed micro-batch there."""
        assert self.result
        now = self.system_instant
        run = self.result.run
        self._followed_chip = chip
        stage = int(now.stage_of_chip[chip])
        if now.stages[stage].operator_id >= 0:
            self.seek(now.stages[stage].time_ps, now.stages[stage].micro_batch)
        else:
            own = [segment for segment in run.pipeline.segments if segment.stage == stage]
            operator_ids = next((segment for segment in own if segment.end_ps > self.cursor_ps), own[-1]).operator_ids
            self.go_to_operator(
                next((at for at in operator_ids if run.timeline[at].kernel_run.work.flops), operator_ids[0])
            )

    def seek_system(self, stage: int, system_ps: int) -> None:
        """Follow what a stage does at a time of the system's schedule; in a bubble, what the nearest busy one does."""
        assert self.result
        pipeline = self.result.run.pipeline
        for nearest in sorted(pipeline.passes_at(system_ps)["stage"].tolist(), key=lambda other: abs(other - stage)):
            if cursor := pipeline.cursor_at(nearest, system_ps):
                self.seek(*cursor)
                return

    def seek(self, time_ps: int, micro_batch: int | None = None) -> None:
        if not self.result:
            return
        run = self.result.run
        before = self.operator_id
        self.cursor_ps = min(max(time_ps, 0), run.duration_ps - 1)
        self._instant = None
        self._system_instant = None
        if micro_batch is not None:
            self.micro_batch = micro_batch
        from_ps, to_ps = self.view_ps
        if not from_ps <= self.cursor_ps < to_ps:
            if self.follows_layer:
                self.frame_layer()
            else:
                self.set_view(self.cursor_ps - (to_ps - from_ps) // 8, to_ps - from_ps)
        if self.operator_id != before:
            self.operator_changed.emit()
        self.cursor_moved.emit()

    def go_to_operator(self, index: int) -> None:
        if self.result and 0 <= index < len(self.result.run.timeline):
            self.seek(
                self.result.run.timeline[index].start_ps if self.is_playing else self.playback.busy_instant_ps(index)
            )

    def step_operator(self, steps: int) -> None:
        self.go_to_operator(self.operator_id + steps)

    def go_to_layer(self, layer: int) -> None:
        if self.result and 0 <= layer < len(self.result.run.layer_operator_ids):
            self.go_to_operator(self.result.run.layer_operator_ids[layer][0])

    def step_layer(self, steps: int) -> None:
        if self.result:
            self.go_to_layer(self.result.run.timeline[self.operator_id].layer + steps)

    def set_view(self, from_ps: int, length_ps: int) -> None:
        assert self.result
        duration_ps = self.result.run.duration_ps
        length_ps = min(max(length_ps, _SHORTEST_VIEW_PS), duration_ps)
        from_ps = min(max(from_ps, 0), duration_ps - length_ps)
        self.view_ps = (from_ps, from_ps + length_ps)
        self.follows_layer = False
        self.view_changed.emit()

    def zoom_view(self, factor: float, about_ps: int) -> None:
        if self.result:
            from_ps, to_ps = self.view_ps
            self.set_view(about_ps - round((about_ps - from_ps) / factor), round((to_ps - from_ps) / factor))

    def pan_view(self, share: float) -> None:
        if self.result:
            from_ps, to_ps = self.view_ps
            self.set_view(from_ps + round((to_ps - from_ps) * share), to_ps - from_ps)

    def frame_layer(self) -> None:
        if self.result:
            self.view_ps = self.result.layer_span_ps(self.result.run.timeline[self.operator_id].layer)
            self.follows_layer = True
            self.view_changed.emit()

    def frame_run(self) -> None:
        if self.result:
            self.set_view(0, self.result.run.duration_ps)

    def set_playing(self, is_playing: bool) -> None:
        self.is_playing = is_playing
        self.playback_changed.emit()

    def set_speed(self, speed: Speed) -> None:
        self.speed = speed
        self.playback_changed.emit()

    def advance(self, elapsed_s: float) -> None:
        """Play on by some time on screen."""
        if self.result:
            self.seek(self.playback.after(self.cursor_ps, self.speed, elapsed_s))
