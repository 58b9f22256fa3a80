"""The system's schedule: the engine runs micro-batches through pipeline stages, as tasks of their simulated durations.

A run's timeline follows one micro-batch from stage to stage. Here its segments get their places in the system's time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.engine.engine import run_program
from explorer.engine.program import EVERY_LOOP, Program, ProgramBuilder, When
from explorer.engine.records import LOOPS, RESOURCE, Ints

HOSTS = -1  # their stage and step
# A pass is one micro-batch's way through one segment. Its step is that segment's number.
PASS = np.dtype([(name, np.int64) for name in ("stage", "micro_batch", "step", "start_ps", "end_ps")])
Passes = NDArray[np.void]
_ROUNDS = 4  # that a cycle is run for: the first two fill the pipeline, the last drains it, and the third is steady
_STEADY_ROUND = _ROUNDS - 2


class Segment(NamedTuple):
    """A stretch of the timeline that one stage runs without a break."""

    stage: int
    kind: str  # forward, backward, update, prefill or decode
    sample: int  # in serving, the number of its sampled step
    repeats: Fraction | int
    operator_ids: range
    start_ps: int
    end_ps: int
    chunks: int = 1  # each micro-batch passes in so many, once


@dataclass(frozen=True, eq=False)
class Pipeline:
    segments: list[Segment]
    passes: Passes  # by start. In a cycle, one that runs over the end is also listed as starting before the beginning
    spans_ps: list[tuple[int, int]]  # of each sample
    latency_ps: Fraction  # with each sample repeated
    comes_round: bool  # each micro-batch enters again when it leaves, for its next token

    def is_cyclic(self, segment: Segment) -> bool:
        return _is_cyclic(segment, self.comes_round)

    @property
    def duration_ps(self) -> int:
        return self.spans_ps[-1][1]

    @cached_property
    def starts_ps(self) -> Ints:
        """By segment and micro-batch; an update has the same for all."""
        own = self.passes[self.passes["step"] != HOSTS]
        starts_ps = np.full((len(self.segments), own["micro_batch"].max() + 1), -1)
        np.maximum.at(starts_ps, (own["step"], own["micro_batch"]), own["start_ps"])
        return np.where(starts_ps < 0, starts_ps.max(axis=1, keepdims=True), starts_ps)

    @cached_property
    def _segment_starts_ps(self) -> Ints:
        return np.array([segment.start_ps for segment in self.segments])

    def system_ps(self, time_ps: int, micro_batch: int) -> int:
        """When, in the system's schedule, a micro-batch reaches a time of the timeline."""
        step = int(np.searchsorted(self._segment_starts_ps, time_ps, side="right")) - 1
        segment = self.segments[step]
        last_micro_batch = self.starts_ps.shape[1] - 1
        started_ps = int(self.starts_ps[step, min(micro_batch, last_micro_batch)])
        reached_ps = started_ps + time_ps - segment.start_ps
        from_ps, to_ps = self.spans_ps[segment.sample]
        return from_ps + (reached_ps - from_ps) % (to_ps - from_ps)  # a cycle wraps round

    def passes_at(self, system_ps: int) -> Passes:
        running = self.passes[(self.passes["start_ps"] <= system_ps) & (system_ps < self.passes["end_ps"])]
        # A pass that runs over the end of its cycle is no part of the next sample.
        sample = next((at for at, (_, to_ps) in enumerate(self.spans_ps) if system_ps < to_ps), -1)
        belongs = [step == HOSTS or self.segments[step].sample == sample for step in running["step"].tolist()]
        return running[belongs]

    def cursor_at(self, stage: int, system_ps: int) -> tuple[int, int] | None:
        """The time on the timeline and the micro-batch of what a stage is doing; None in a bubble."""
        if stage == HOSTS:
            return None
        for own_stage, micro_batch, step, start_ps, _ in self.passes_at(system_ps).tolist():
            if own_stage == stage:
                return self.segments[step].start_ps + system_ps - start_ps, micro_batch
        return None


def _is_cyclic(segment: Segment, comes_round: bool) -> bool:
    return comes_round and segment.chunks == 1


def run_pipeline(segments: list[Segment], micro_batches: int, comes_round: bool, loading_ps: int) -> Pipeline:
    """Schedule each sampled step by itself, and lay them end to end."""
    all_passes = []
    spans_ps = []
    latency_ps = Fraction(0)
    now_ps = 0
    first_step = 0
    for _, members in groupby(segments, key=lambda segment: segment.sample):
        sampled = list(members)
        first = sampled[0]
        is_cyclic = _is_cyclic(first, comes_round)
        passes = _run_passes(sampled, micro_batches * first.chunks, is_cyclic, loading_ps // first.chunks)
        passes["step"][passes["step"] != HOSTS] += first_step
        if is_cyclic:
            passes, duration_ps = _steady_period(passes, micro_batches)
        else:
            duration_ps = int(passes["end_ps"].max())
        passes["start_ps"] += now_ps
        passes["end_ps"] += now_ps
        all_passes.append(passes)
        spans_ps.append((now_ps, now_ps + duration_ps))
        now_ps += duration_ps
        latency_ps += first.repeats * duration_ps
        first_step += len(sampled)
    by_start = np.sort(np.concatenate(all_passes), order="start_ps", kind="stable")
    return Pipeline(segments, by_start, spans_ps, latency_ps, comes_round)


def _run_passes(segments: Sequence[Segment], micro_batches: int, is_cyclic: bool, loading_ps: int) -> Passes:
    stages = np.array([segment.stage for segment in segments])
    resources = np.zeros(stages.max() + 2, RESOURCE)  # the last is the hosts
    resources["ps_per_unit"] = 1
    program = _build_program(segments, micro_batches, is_cyclic, loading_ps)
    trace = run_program(program, resources, np.zeros(0, np.int64))

    actors = trace.task_instructions["actor"]
    passes = np.zeros(len(trace.tasks), PASS)
    passes["step"] = np.append(np.arange(len(segments)), HOSTS)[actors]
    passes["stage"] = np.append(stages, HOSTS)[actors]
    passes["micro_batch"] = trace.tasks["iteration"]
    passes["start_ps"] = trace.tasks["start_ps"]
    passes["end_ps"] = trace.tasks["end_ps"]
    return passes


def _build_program(segments: Sequence[Segment], micro_batches: int, is_cyclic: bool, loading_ps: int) -> Program:
    """Each segment is an actor, and each stage a resource. A last actor, the hosts, loads the next batch meanwhile."""
    stages = np.array([segment.stage for segment in segments])
    kinds = np.array([segment.kind for segment in segments])
    stage_count = stages.max() + 1
    iterations = micro_batches * _ROUNDS if is_cyclic else micro_batches
    outer_loops = (1,) * (LOOPS - 1)
    builder = ProgramBuilder((*outer_loops, iterations))
    actors = builder.actors(len(segments))
    durations = builder.amounts(np.array([[segment.end_ps - segment.start_ps] for segment in segments]))
    path = actors[kinds != "update"]  # that each micro-batch takes
    updates = actors[kinds == "update"]
    backward = actors[kinds == "backward"]
    forward = actors[(kinds == "forward") & np.isin(stages, stages[backward])]

    arrived = builder.semaphores(len(path), initial=np.where(path == 0, micro_batches, 0))
    builder.acquire(path, arrived)
    # One forward, one backward: a stage holds the activations of only as many as are needed to keep the rest busy.
    room = builder.semaphores(stage_count, initial=stage_count - np.arange(stage_count))
    is_done = builder.semaphores(stage_count)
    builder.acquire(forward, room[stages[forward]])
    builder.compute(path, stages[path], durations[path])
    if is_cyclic:
        builder.release(path, np.roll(arrived, -1))
    else:
        builder.release(path[:-1], arrived[1:])
    builder.release(backward, room[stages[backward]])

    # A stage updates its weights once, after its last backward pass.
    at_end = When(last=EVERY_LOOP)
    builder.release(backward, is_done[stages[backward]], when=at_end)
    builder.acquire(updates, is_done[stages[updates]], when=at_end)
    builder.compute(updates, stages[updates], durations[updates], at_end)

    builder.compute(builder.actors(1), stage_count, builder.amounts(loading_ps))
    return builder.build()


def _steady_period(passes: Passes, micro_batches: int) -> tuple[Passes, int]:
    """One period of a cycle, from the moment that the first micro-batch enters, and its length."""
    is_entry = passes["step"] == passes["step"].min()
    round_starts_ps = np.sort(passes["start_ps"][is_entry])[::micro_batches]
    period_ps = int(round_starts_ps[-1] - round_starts_ps[-2])
    steady = passes[passes["micro_batch"] // micro_batches == _STEADY_ROUND]
    durations_ps = steady["end_ps"] - steady["start_ps"]
    steady["micro_batch"] %= micro_batches
    steady["start_ps"] = (steady["start_ps"] - round_starts_ps[-2]) % period_ps
    steady["end_ps"] = steady["start_ps"] + durations_ps
    wrapped = steady[steady["end_ps"] > period_ps]
    wrapped["start_ps"] -= period_ps
    wrapped["end_ps"] -= period_ps
    return np.concatenate([wrapped, steady]), period_ps
