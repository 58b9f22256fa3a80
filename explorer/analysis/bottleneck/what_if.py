"""What would help most, and where a verdict would flip, each found by simulating the change.

A run is planned and simulated anew. For a layer or an operator only its own stages are tiled and run again, with
the tensors where they are, unless the change reaches beyond the chip.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from explorer.analysis.bottleneck.bounds import total_up
from explorer.analysis.bottleneck.levers import improved, levers_for, settings_for
from explorer.analysis.bottleneck.why import (
    Explanation,
    Use,
    explain,
    largest,
    list_uses,
    mean_clock_share,
    scope_operators,
    weigh,
)
from explorer.analysis.metrics.plans import describe_plan_counts, divide_time
from explorer.analysis.result import Result
from explorer.engine.engine import Engine
from explorer.errors import InputError
from explorer.hardware.machine import Machine
from explorer.hardware.spec.keys import section_of
from explorer.hardware.spec.loading import load_chip
from explorer.hardware.system.system import with_card_memory
from explorer.plan.options import Options
from explorer.runtime.cancellation import Cancellation
from explorer.simulation.kernel_runner import KernelRunner
from explorer.simulation.run import Run, simulate

MOST_CHANGES = 5
_FEWEST_CAUSES = 2
_WORTH_CHANGING = 0.02  # of the time
_FACTORS = (2, 8, 64)  # by which a figure is improved until the verdict flips
_CLOSE_ENOUGH = 1.06
_HELD_BACK = 0.95  # a change that the power cap slows to this share of the clock is tried again with a higher cap
_BEYOND_THE_CHIP = ("links", "scale_out", "collectives", "host", "cards")


class Gain(NamedTuple):
    name: str
    options: Options  # of the changed run
    time_ps: float
    saved: float  # the share of the time


class Flip(NamedTuple):
    key: str
    value: float  # at which the verdict changes or, if it never does, the best that was tried
    limit: str | None  # the cause from there on


class _Outcome(NamedTuple):
    time_ps: float
    limit: str
    clock_share: float


class Trials:
    """Simulates a run, a layer or an operator again, with some figures changed."""

    def __init__(self, result: Result, scope: str, operator_id: int, cancellation: Cancellation | None) -> None:
        self.run = result.run
        self.scope = scope
        self.operator_id = operator_id
        self.cancellation = cancellation
        self.uses = list_uses(result, scope, operator_id)
        self._correction: float | None = None

    def changed(self, keys: tuple[str, ...], factor: float) -> Options:
        options = self.run.options
        kept = (setting for setting in options.settings if setting.partition("=")[0].strip() not in keys)
        return replace(options, settings=(*kept, *settings_for(self.run.chip, keys, factor)))

    def outcome(self, options: Options, keys: tuple[str, ...], judges: bool = False) -> _Outcome | None:
        """None if the changed run cannot be made, or no longer has the scope."""
        reaches_out = any(section_of(key) in _BEYOND_THE_CHIP for key in keys) and any(
            use.kernel_run.exchange or self.run.chip.has_cards for use in self.uses
        )
        try:
            if self.scope == "run" or reaches_out:
                return self._run_anew(options, judges)
            return self._stage_anew(options, judges)
        except InputError:
            return None

    def _run_anew(self, options: Options, judges: bool) -> _Outcome | None:
        run = simulate(options if self.scope == "run" else self._in_the_same_plan(options), self.cancellation)
        time_ps = run.latency_s * 1e12
        index = 0
        if self.scope != "run":
            if not (operator_ids := self._same_operators(run)):
                return None
            time_ps = sum(run.timeline[at].kernel_run.duration_ps for at in operator_ids)
            index = operator_ids[0]
        result = Result(run)
        limit = explain(result, self.scope, index, self.cancellation).cause if judges else ""
        return _Outcome(time_ps, limit, mean_clock_share(list_uses(result, self.scope, index)))

    def _in_the_same_plan(self, options: Options) -> Options:
        """Another plan would have other layers and operators."""
        plan = self.run.plan
        pins = {name: getattr(plan, name) for name in ("chips", "tp", "pp", "dp", "ep", "micro_batches")}
        return replace(options, **pins, sharding=describe_plan_counts(plan)["sharding"] if plan.tp > 1 else None)

    def _same_operators(self, run: Run) -> range:
        if run.plan != self.run.plan:
            return range(0)
        scheduled = self.run.timeline[self.operator_id]
        before, after = (one.layer_operator_ids[scheduled.layer] for one in (self.run, run))
        if self.scope == "layer":
            return after
        was, now = (
            [at for at in operator_ids if one.timeline[at].kernel_run.work.name == scheduled.kernel_run.work.name]
            for one, operator_ids in ((self.run, before), (run, after))
        )
        return scope_operators(run, self.scope, now[was.index(self.operator_id)]) if len(was) == len(now) else range(0)

    def _restaged(self, machine: Machine) -> tuple[Engine, list[Use]]:
        """Without the prefetch for the next operator, which a planner would fit to the changed chip."""
        runner = KernelRunner(Engine(machine, self.cancellation))
        runner.pins = {use.kernel_run.work.name: use.kernel_run.pin for use in self.uses if use.kernel_run.pin}
        kernel_runs = [runner.run(use.kernel_run.request._replace(prefetch=None)) for use in self.uses]
        return runner.engine, [
            Use(kernel_run, use.runs) for kernel_run, use in zip(kernel_runs, self.uses, strict=True)
        ]

    def _stage_anew(self, options: Options, judges: bool) -> _Outcome:
        chip = load_chip(options.chip, options.settings)
        if self.run.machine.dram and not chip.has_dram:
            chip = with_card_memory(chip, self.run.plan.chips)
        machine = Machine(chip)
        engine, uses = self._restaged(machine)
        if judges:
            totals = {use.kernel_run: total_up(engine, use.kernel_run) for use in uses}
            limit = largest(weigh(uses, totals, None, self.cancellation))
            return _Outcome(_time_ps(uses), limit, mean_clock_share(uses))
        if self._correction is None:
            # The unchanged chip goes the same way, so that only the change shows in the difference.
            self._correction = _time_ps(self.uses) / max(_time_ps(self._restaged(self.run.machine)[1]), 1)
        return _Outcome(_time_ps(uses) * self._correction, "", mean_clock_share(uses))


def _time_ps(uses: list[Use]) -> float:
    return sum(use.time_ps for use in uses)


def _list_changes(trials: Trials, found: Explanation) -> list[tuple[str, Options, tuple[str, ...]]]:
    run = trials.run
    changes = {}
    causes = [part.cause for part in found.parts if part.time_ps >= _WORTH_CHANGING * found.total_ps]
    causes[1:1] = ["power"] * found.is_throttled
    causes += [part.cause for part in found.parts[1:_FEWEST_CAUSES] if part.cause not in causes]
    if "dram" in causes and trials.scope == "run":
        causes.insert(causes.index("dram") + 1, "capacity")
    for cause in causes:
        for lever in levers_for(run, cause, found.kernel_runs):
            changes[lever.name] = trials.changed(lever.keys, 2), lever.keys
    listed = [(name, *change) for name, change in changes.items()]
    if found.close_behind:
        keys = joint_keys(run, found)
        listed.insert(1, ("2 × all the busiest", trials.changed(keys, 2), keys))
    if trials.scope == "run" and _can_fill_bubbles(run):
        plan = run.plan
        options = replace(run.options, chips=plan.chips, pp=plan.pp, micro_batches=2 * plan.micro_batches)
        listed.insert(1, ("2 × micro-batches", options, ()))
    return listed[:MOST_CHANGES]


def joint_keys(run: Run, found: Explanation) -> tuple[str, ...]:
    """The figures of the limit, and of what is close behind it."""
    levers = [
        lever for cause in (found.cause, *found.close_behind) for lever in levers_for(run, cause, found.kernel_runs)
    ]
    return tuple(dict.fromkeys(key for lever in levers for key in lever.keys))


def _can_fill_bubbles(run: Run) -> bool:
    return run.partition.sizes.batch > 1 and divide_time(run)["bubble_s"] >= _WORTH_CHANGING * run.latency_s


def what_would_help(
    result: Result, scope: str = "run", operator_id: int = 0, cancellation: Cancellation | None = None
) -> Iterator[Gain]:
    """Each change as soon as it has been simulated, starting with those aimed at the largest parts of the time."""
    trials = Trials(result, scope, operator_id, cancellation)
    found = explain(result, scope, operator_id, cancellation)
    for name, options, keys in _list_changes(trials, found):
        if not (outcome := trials.outcome(options, keys)):
            continue
        yield Gain(name, options, outcome.time_ps, 1 - outcome.time_ps / found.total_ps)
        if keys and outcome.clock_share < _HELD_BACK * mean_clock_share(trials.uses):
            options = trials.changed(keys := (*keys, "power_cap"), 2)
            if outcome := trials.outcome(options, keys):
                yield Gain(f"{name} and power", options, outcome.time_ps, 1 - outcome.time_ps / found.total_ps)


def flip_point(
    result: Result, key: str, scope: str = "run", operator_id: int = 0, cancellation: Cancellation | None = None
) -> Flip:
    """Improve one figure until something else is the limit, and close in on that value to within 6 %."""
    trials = Trials(result, scope, operator_id, cancellation)
    chip = result.run.chip
    limit = explain(result, scope, operator_id, cancellation).cause
    holds = 1.0
    flips = math.inf
    flipped_to = None
    factors = iter(_FACTORS)
    while flips / holds > _CLOSE_ENOUGH:
        factor = math.sqrt(holds * flips) if flipped_to else next(factors, holds)
        if improved(chip, key, factor) == improved(chip, key, holds):
            break
        if not (outcome := trials.outcome(trials.changed((key,), factor), (key,), judges=True)):
            break
        if outcome.limit == limit:
            holds = factor
        else:
            flips = factor
            flipped_to = outcome.limit
    return Flip(key, improved(chip, key, flips if flipped_to else holds), flipped_to)
