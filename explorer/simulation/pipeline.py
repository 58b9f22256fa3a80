"""The system graph: the engine runs micro-batches through pipeline stages, as tasks of their simulated durations.

A run's slots follow one micro-batch from stage to stage. Here they get their places in the system's time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from explorer.engine.engine import run_program
from explorer.engine.program import EVERY_LOOP, ProgramBuilder, When
from explorer.engine.records import LOOPS, RESOURCE, Rows

HOSTS = -1  # their stage and step
PASS = np.dtype([(name, np.int64) for name in ("stage", "micro_batch", "step", "start_ps", "end_ps")])
_ROUNDS = 4  # of a cycle: the last but one is steady


class Segment(NamedTuple):
    """A stretch of the slots that one stage runs without a break."""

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
    passes: Rows  # by start. In a cycle, one that runs over the end is also listed as starting before the beginning
    spans_ps: list[tuple[int, int]]  # of each sample
    latency_ps: Fraction  # with each sample repeated
    comes_round: bool  # each micro-batch enters again when it leaves, for its next token

    def is_cyclic(self, segment: Segment) -> bool:
        return _is_cyclic(segment, self.comes_round)

    @property
    def duration_ps(self) -> int:
        return self.spans_ps[-1][1]

    @cached_property
    def starts_ps(self) -> Rows:
        """By segment and micro-batch; an update has the same for all."""
        own = self.passes[self.passes["step"] != HOSTS]
        starts_ps = np.full((len(self.segments), own["micro_batch"].max() + 1), -1)
        np.maximum.at(starts_ps, (own["step"], own["micro_batch"]), own["start_ps"])
        return np.where(starts_ps < 0, starts_ps.max(axis=1, keepdims=True), starts_ps)

    @cached_property
    def _segment_starts_ps(self) -> Rows:
        return np.array([segment.start_ps for segment in self.segments])

    def system_ps(self, time_ps: int, micro_batch: int) -> int:
        step = int(np.searchsorted(self._segment_starts_ps, time_ps, side="right")) - 1
        segment = self.segments[step]
        from_ps, to_ps = self.spans_ps[segment.sample]
        started_ps = int(self.starts_ps[step, min(micro_batch, self.starts_ps.shape[1] - 1)])
        return from_ps + (started_ps + time_ps - segment.start_ps - from_ps) % (to_ps - from_ps)

    def passes_at(self, system_ps: int) -> Rows:
        found = self.passes[(self.passes["start_ps"] <= system_ps) & (system_ps < self.passes["end_ps"])]
        sample = next((at for at, (_, to_ps) in enumerate(self.spans_ps) if system_ps < to_ps), -1)
        return found[[step == HOSTS or self.segments[step].sample == sample for step in found["step"].tolist()]]

    def cursor_at(self, stage: int, system_ps: int) -> tuple[int, int] | None:
        """The time among the slots and the micro-batch of what a stage is doing; None in a bubble."""
        for own_stage, micro_batch, step, start_ps, _ in self.passes_at(system_ps).tolist():
            if own_stage == stage != HOSTS:
                return self.segments[step].start_ps + system_ps - start_ps, micro_batch
        return None


def _is_cyclic(segment: Segment, comes_round: bool) -> bool:
    return comes_round and segment.chunks == 1


def run_pipeline(segments: list[Segment], micro_batches: int, comes_round: bool, loading_ps: int) -> Pipeline:
    passes = []
    spans_ps = []
    latency_ps = Fraction(0)
    now_ps = 0
    for _, members in groupby(enumerate(segments), key=lambda entry: entry[1].sample):
        steps, here = zip(*members, strict=True)
        is_cyclic = _is_cyclic(here[0], comes_round)
        chunks = here[0].chunks
        found = _run(here, micro_batches * chunks, is_cyclic, loading_ps // chunks)
        found["step"] = np.where(found["step"] == HOSTS, HOSTS, found["step"] + steps[0])
        found, duration_ps = _steady(found, micro_batches) if is_cyclic else (found, int(found["end_ps"].max()))
        for name in ("start_ps", "end_ps"):
            found[name] += now_ps
        passes.append(found)
        spans_ps.append((now_ps, now_ps + duration_ps))
        now_ps = now_ps + duration_ps
        latency_ps = latency_ps + here[0].repeats * duration_ps
    by_start = np.sort(np.concatenate(passes), order="start_ps", kind="stable")
    return Pipeline(segments, by_start, spans_ps, latency_ps, comes_round)


def _run(segments: Sequence[Segment], micro_batches: int, is_cyclic: bool, loading_ps: int) -> Rows:
    """Each segment is an actor, and each stage a resource. The hosts load the next batch meanwhile."""
    stages = np.array([segment.stage for segment in segments])
    kinds = np.array([segment.kind for segment in segments])
    count = stages.max() + 1
    builder = ProgramBuilder((1,) * (LOOPS - 1) + (micro_batches * (_ROUNDS if is_cyclic else 1),))
    actors = builder.actors(len(segments))
    durations = builder.amounts(np.array([[segment.end_ps - segment.start_ps] for segment in segments]))
    path = actors[kinds != "update"]
    updates = actors[kinds == "update"]
    backward = actors[kinds == "backward"]
    forward = actors[kinds == "forward"]
    arrived = builder.semaphores(len(path), initial=micro_batches * (path == 0))
    builder.acquire(path, arrived)
    # One forward, one backward: a stage holds the activations of only as many as are needed to keep the rest busy.
    room = builder.semaphores(count, initial=count - np.arange(count))
    is_done = builder.semaphores(count)
    forward = forward[np.isin(stages[forward], stages[backward])]
    builder.acquire(forward, room[stages[forward]])
    builder.compute(path, stages[path], durations[path])
    builder.release(path if is_cyclic else path[:-1], np.roll(arrived, -1)[: None if is_cyclic else -1])
    builder.release(backward, room[stages[backward]])
    at_end = When(last=EVERY_LOOP)
    builder.release(backward, is_done[stages[backward]], when=at_end)
    builder.acquire(updates, is_done[stages[updates]], when=at_end)
    builder.compute(updates, stages[updates], durations[updates], at_end)
    builder.compute(builder.actors(1), count, builder.amounts(loading_ps))

    resources = np.zeros(count + 1, RESOURCE)
    resources["ps_per_unit"] = 1
    trace = run_program(builder.build(), resources, np.zeros(0, np.int64))
    passes = np.zeros(len(trace.tasks), PASS)
    steps = trace.task_instructions["actor"]
    passes["step"] = np.append(actors, HOSTS)[steps]
    passes["stage"] = np.append(stages, HOSTS)[steps]
    passes["micro_batch"], passes["start_ps"], passes["end_ps"] = (
        trace.tasks[name] for name in ("iteration", "start_ps", "end_ps")
    )
    return passes


def _steady(passes: Rows, micro_batches: int) -> tuple[Rows, int]:
    """One period of a cycle, from the moment that the first micro-batch enters."""
    entries_ps = np.sort(passes["start_ps"][passes["step"] == passes["step"].min()])[::micro_batches]
    period_ps = int(entries_ps[-1] - entries_ps[-2])
    steady = passes[passes["micro_batch"] // micro_batches == _ROUNDS - 2]
    durations_ps = steady["end_ps"] - steady["start_ps"]
    steady["micro_batch"] %= micro_batches
    steady["start_ps"] = (steady["start_ps"] - entries_ps[-2]) % period_ps
    steady["end_ps"] = steady["start_ps"] + durations_ps
    wrapped = steady[steady["end_ps"] > period_ps]
    for name in ("start_ps", "end_ps"):
        wrapped[name] -= period_ps
    return np.concatenate([wrapped, steady]), period_ps
