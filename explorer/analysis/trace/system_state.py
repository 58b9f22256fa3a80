"""The state of the whole system at one instant: each stage's place in the trace, and the blocks between chips."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from explorer.analysis.result import Result
from explorer.engine.records import Rows
from explorer.hardware.system.system import System
from explorer.plan.collectives.algorithms import CollectivePhase
from explorer.plan.collectives.network import list_traffic
from explorer.plan.kernels import Exchange
from explorer.plan.parallel.parallel_plan import ParallelPlan
from explorer.simulation.pipeline import HOSTS
from explorer.simulation.run import ScheduledOperator

_MOST_PAIRS_SHOWN = 2000
_MOST_CHUNKS_SHOWN = 3


class StageState(NamedTuple):
    operator_id: int = -1  # -1 in a bubble
    time_ps: int = 0  # the cursor that shows it
    micro_batch: int = 0
    bound: str = ""


class Transfers(NamedTuple):
    link: Rows
    progress: Rows  # along that link, from 0 to 1
    size_bytes: Rows


@dataclass(frozen=True, eq=False)
class SystemInstant:
    system_ps: int
    stage_of_chip: Rows
    stages: list[StageState]
    link_load: Rows
    transfers: Transfers
    is_loading: bool
    ends: tuple[int, ...] = ()  # of a message between two chips, while all others are idle

    def is_idle(self, chips: Rows) -> Rows:
        has_no_operator = np.array([stage.operator_id < 0 for stage in self.stages])[self.stage_of_chip[chips]]
        return has_no_operator | (bool(self.ends) & ~np.isin(chips, self.ends))


def name_pieces(plan: ParallelPlan) -> tuple[str, int]:
    """What passes through the pipeline, and how many of them."""
    return "chunk" if plan.chunks > 1 else "micro-batch", plan.micro_batches * plan.chunks


class _Routes(NamedTuple):
    links: Rows  # of all pairs, one after another
    firsts: Rows
    lengths: Rows
    shares: Rows
    used: Rows
    loads: Rows  # of the used links, against the fullest


@lru_cache(maxsize=1024)
def _route(system: System, plan: ParallelPlan, stage: int, phase: CollectivePhase, plane: int) -> _Routes:
    firsts = np.arange(stage * plan.stage_chips, plan.chips, plan.pp * plan.stage_chips)
    sources, targets, shares = list_traffic(phase, 0, plan.stage_chips, _MOST_PAIRS_SHOWN // plan.pp // len(firsts))
    sources, targets = ((firsts[:, None] + ends).ravel() for ends in (sources, targets))
    shares = np.tile(shares, len(firsts))
    pair, link = system.route(sources, targets, plane)
    seconds = np.bincount(link, shares[pair], len(system.links)) / system.links["bytes_per_s"]
    lengths = np.bincount(pair)
    used = np.flatnonzero(seconds)
    shown = slice(None, None, -(-len(sources) * plan.pp // (2 * _MOST_PAIRS_SHOWN)) | 1)
    starts = np.cumsum(lengths) - lengths
    return _Routes(link, starts[shown], lengths[shown], shares[shown], used, seconds[used] / seconds.max())


def _add_traffic(
    result: Result, stage: int, scheduled: ScheduledOperator, local_ps: int, link_load: Rows
) -> list[Transfers]:
    run = result.run
    algorithm = scheduled.kernel_run.algorithm
    transfers = []
    assert algorithm
    recording = result.recording(scheduled.kernel_run)
    now_ps = int(recording.trace.unfolding.simulated_ps(np.array([local_ps]))[0])
    for phase, chunks in zip(algorithm.phases, recording.chunks, strict=True):
        flying = chunks[(chunks["start_ps"] <= now_ps) & (now_ps < chunks["arrived_ps"])]
        if not len(flying):
            continue
        routes = _route(run.system, run.plan, stage, phase._replace(sent_bytes=0, summed_bytes=0), algorithm.plane)
        link_load[routes.used] += routes.loads * (now_ps < flying["sent_ps"]).any()
        for start_ps, _, arrived_ps, size_bytes in flying[:: -(-len(flying) // _MOST_CHUNKS_SHOWN)].tolist():
            along = routes.lengths * ((now_ps - start_ps) / (arrived_ps - start_ps))
            links = routes.links[routes.firsts + along.astype(np.int64)]
            transfers.append(Transfers(links, along % 1, routes.shares * size_bytes))
    return transfers


def message_route(result: Result, now: SystemInstant) -> Rows:
    """The links between `now.ends`, in their order."""
    algorithm = result.run.timeline[now.stages[0].operator_id].kernel_run.algorithm
    assert algorithm
    phase = algorithm.phases[0]._replace(sent_bytes=0, summed_bytes=0)
    return _route(result.run.system, result.run.plan, 0, phase, algorithm.plane).links


def look_up_system(result: Result, time_ps: int, micro_batch: int = 0) -> SystemInstant:
    run = result.run
    plan = result.run.plan
    pipeline = result.run.pipeline
    system_ps = pipeline.system_ps(time_ps, micro_batch)
    is_loading = False
    ends: tuple[int, ...] = ()
    stages = [StageState()] * plan.pp
    link_load = np.zeros(len(run.system.links))
    transfers = [Transfers(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))]
    for stage, own_micro_batch, step, start_ps, _ in pipeline.passes_at(system_ps).tolist():
        if stage == HOSTS:
            is_loading = True
            continue
        cursor_ps = pipeline.segments[step].start_ps + system_ps - start_ps
        index = run.operator_at(cursor_ps)
        scheduled = run.timeline[index]
        stages[stage] = StageState(index, cursor_ps, own_micro_batch, result.totals[scheduled.kernel_run].bound)
        is_loading |= isinstance(scheduled.kernel_run.work, Exchange) and scheduled.kernel_run.work.pattern == "host"
        if scheduled.kernel_run.algorithm:
            transfers += _add_traffic(result, stage, scheduled, cursor_ps - scheduled.start_ps, link_load)
            if (
                plan.pp == 1
                and (phase := scheduled.kernel_run.algorithm.phases[0]).pattern == "shift"
                and phase.members == 1
            ):
                ends = (0, phase.stride)
    stage_of_chip = np.arange(plan.chips) // plan.stage_chips % plan.pp
    joined = Transfers(*map(np.concatenate, zip(*transfers, strict=True)))
    return SystemInstant(system_ps, stage_of_chip, stages, np.minimum(link_load, 1), joined, is_loading, ends)
