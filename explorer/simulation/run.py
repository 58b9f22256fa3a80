"""Plan and simulate a whole run."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import numpy as np

from explorer.engine.engine import Engine
from explorer.engine.records import Rows
from explorer.engine.trace import Trace
from explorer.errors import InputError
from explorer.hardware.chip import Chip
from explorer.hardware.machine import Machine
from explorer.hardware.spec.loading import load_chip
from explorer.hardware.system.system import System
from explorer.plan.format_choice import choose_formats
from explorer.plan.kernels import Exchange
from explorer.plan.memory.pinning import choose_residency
from explorer.plan.memory.residency import Lifetimes
from explorer.plan.options import Formats, Options
from explorer.plan.parallel.hosts import add_host_transfers, loading_s
from explorer.plan.parallel.parallel_plan import ParallelPlan
from explorer.plan.parallel.partition import Partition, list_work
from explorer.plan.parallel.refusals import find_plans
from explorer.plan.parallel.search import Candidate, Planner
from explorer.plan.tiling.pins import match_pins
from explorer.runtime.cancellation import Cancellation
from explorer.runtime.garbage import without_collecting
from explorer.simulation.kernel_runs import KernelRun, KernelRunner
from explorer.simulation.overlap import hide_collectives
from explorer.simulation.pipeline import Pipeline, Segment, run_pipeline
from explorer.simulation.schedule import schedule
from explorer.simulation.timeline import ScheduledOperator as ScheduledOperator  # ADAPTER
from explorer.simulation.timeline import Timeline
from explorer.workload.models import load_model, model_files
from explorer.workload.phases import choose_sizes, list_warnings
from explorer.workload.protocol import Model
from explorer.workload.sizes import Sizes
from explorer.workload.uncosted import check_whole

_MOST_PLANS_RUN, _CLOSE = 3, 1.15  # runners-up are run if their estimates are this close
_PLAN_EVENTS = (
    1_200_000  # and while the stages so far have fewer than this many, or four times that if they promise to win
)
_LONGEST_RUN_PS = 2**60


@dataclass(frozen=True, eq=False)
class Run:
    """The slots follow one micro-batch through the system, without gaps. `pipeline` has the times of them all."""

    options: Options
    model: Model
    sizes: Sizes  # of the whole system
    formats: Formats
    partition: Partition
    system: System
    scratch_bytes: int
    hit_rate: float  # of embedding lookups, in the store
    timeline: Timeline
    pipeline: Pipeline
    warnings: tuple[str, ...]
    engine: Engine
    candidates: list[Candidate] = field(default_factory=list)
    simulate_s: float = 0.0

    @property
    def machine(self) -> Machine:
        return self.partition.machine

    @property
    def chip(self) -> Chip:
        return self.machine.chip

    @property
    def plan(self) -> ParallelPlan:
        return self.partition.plan

    @property
    def duration_ps(self) -> int:
        """Of the slots."""
        return self.timeline.duration_ps

    @property
    def latency_s(self) -> float:
        return float(self.pipeline.latency_ps) * 1e-12

    @property
    def input_files(self) -> list[Path]:
        return [*self.chip.files, *model_files(self.options.model)]

    @property
    def starts_ps(self) -> Rows:  # ADAPTER
        return self.timeline.starts_ps

    @cached_property
    def layer_operator_ids(self) -> list[range]:
        firsts = np.searchsorted(
            [scheduled.layer for scheduled in self.timeline], np.arange(len(self.partition.layers) + 1)
        )
        return [range(first, end) for first, end in pairwise(firsts)]

    def operator_at(self, time_ps: int) -> int:  # ADAPTER
        return self.timeline.current(time_ps).id

    def record(self, kernel_run: KernelRun) -> Trace:
        """Run a stage again, keeping its tasks. The engine is deterministic, so this is the same run."""
        return self.engine.run(
            kernel_run.totals.program, kernel_run.window_iterations, kernel_run.clock_share, records=True
        )


def sizes_of(model: Model, options: Options) -> Sizes:
    lengths = (options.batch, options.tokens, options.output_tokens)
    return choose_sizes(model, options.phase, *lengths, options.skew, options.optimiser, options.recompute)


@without_collecting()  # it would take a seventh of a search's time
def simulate(
    options: Options,
    cancellation: Cancellation | None = None,
    *,
    folds_kernel_runs: bool = True,
    folds_loops: bool = True,
) -> Run:
    chip = load_chip(options.chip, options.settings)
    model = load_model(options.model, options.dims, options.family)
    check_whole(model.name, model.uncosted, options.remainder)
    started = time.perf_counter()
    sizes = sizes_of(model, options)
    formats = choose_formats(chip, model, sizes.phase, options)
    planner = Planner(Machine(chip), model, sizes, formats, options, cancellation)
    planner, candidates = find_plans(planner)
    runners = dict[Machine, KernelRunner]()
    runs = list[Run]()
    for at, candidate in enumerate(candidates[:_MOST_PLANS_RUN]):
        estimate_s = candidate.estimate_s or math.inf
        events = sum(one.events for one in runners.values())
        is_close = estimate_s <= _CLOSE * (candidates[0].estimate_s or 0) and events < _PLAN_EVENTS
        promises = all(estimate_s < run.latency_s for run in runs) and events < 4 * _PLAN_EVENTS
        if not (candidate.partition and (is_close or promises)):
            break
        machine = candidate.partition.machine
        if machine not in runners:
            runners[machine] = KernelRunner(Engine(machine, cancellation), folds_kernel_runs, folds_loops)
        try:
            runs.append(_run_plan(planner, candidate.partition, runners[machine]))
        except InputError:
            if not (runs and options.tilings):
                raise
            continue  # a runner-up with other operators or other shapes cannot keep the pins
        candidates[at] = candidate._replace(simulated_s=runs[-1].latency_s)
    best = min(runs, key=lambda run: run.latency_s)
    return replace(
        best,
        candidates=[candidate._replace(partition=None) for candidate in candidates],
        simulate_s=time.perf_counter() - started,
    )


def _run_plan(planner: Planner, partition: Partition, runner: KernelRunner) -> Run:
    model = planner.model
    formats = planner.formats
    options = planner.options
    chip = planner.machine.chip
    plan = partition.plan
    network = planner.network(partition.plan.chips)
    by_layer = list_work(partition, network)
    add_host_transfers(by_layer, model, partition, network.system, formats)
    work = [piece for pieces in by_layer for piece in pieces]
    if model.needs_group and isinstance(work[0], Exchange):
        work[0] = replace(work[0], is_concurrent=True)
    layers = [layer for layer, pieces in enumerate(by_layer) for _ in pieces]
    places = _places(partition)
    runner.minor_work = planner.minor_work(partition, by_layer)
    runner.pins = match_pins(options.tilings, work)
    residency = choose_residency(partition.machine, model, partition, Lifetimes(work), formats, options)
    scheduled = hide_collectives(runner, schedule(runner, residency), [places[layer] for layer in layers])
    starts_ps = [0, *accumulate(entry.kernel_run.duration_ps for entry in scheduled)]
    loading_ps = round(loading_s(model, partition, network.system, formats) * 1e12)
    if max(starts_ps[-1], loading_ps) * plan.micro_batches * plan.chunks > _LONGEST_RUN_PS:
        raise InputError("the run would last over 13 days, which is too long for the clock", "Make it smaller.")
    timeline = [
        ScheduledOperator(
            at, layers[entry.number], entry.kernel_run, entry.holdings, starts_ps[at], entry.hidden_ps, entry.delayed_ps
        )
        for at, entry in enumerate(scheduled)
    ]
    segments = []
    for place, members in groupby(range(len(timeline)), key=lambda at: places[timeline[at].layer]):
        first = (numbers := list(members))[0]
        last = numbers[-1]
        layer = partition.layers[timeline[first].layer]
        span_ps = (starts_ps[first], starts_ps[last + 1])
        segments.append(Segment(*place, layer.repeats, range(first, last + 1), *span_ps, layer.chunks))
    pipeline = run_pipeline(segments, plan.micro_batches, planner.sizes.phase in ("decode", "serve"), loading_ps)
    warnings = (
        *chip.warnings,
        *[f"{chip.name}: {chip.caution}"] * bool(chip.caution),
        *list_warnings(model, planner.sizes),
        *["No plan has room for all the activations, so they are recomputed."]
        * (planner.sizes.recomputes and not options.recompute),
        *[f"A replica's share of the batch makes {plan.micro_batches} micro-batches, not {options.micro_batches}."]
        * (options.micro_batches not in (None, plan.micro_batches)),
    )
    return Run(
        options,
        model,
        planner.sizes,
        formats,
        partition,
        network.system,
        residency.scratch_bytes,
        residency.hit_rate,
        Timeline(timeline, [layer.name for layer in partition.layers]),
        pipeline,
        warnings,
        runner.engine,
    )


def _places(partition: Partition) -> list[tuple[int, str, int]]:
    """Each layer's stage, kind of pass and sampled step."""
    phase = partition.sizes.phase
    rounds = partition.shard.rounds.tolist()
    return [
        (stage, layer.step or phase, number * (phase == "serve"))
        for layer, stage, number in zip(partition.layers, partition.stages, rounds, strict=True)
    ]
