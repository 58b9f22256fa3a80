"""How one row's prediction moves with each constant, found on the engine with the row's plan held."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from explorer.accuracy.constants import Constant
from explorer.accuracy.table import Measurement
from explorer.accuracy.validation import predicted_value, simulate_row
from explorer.analysis.metrics.operators import times_run
from explorer.engine.engine import FIRST_WINDOW_ITERATIONS, Engine
from explorer.engine.records import Rows
from explorer.errors import InputError
from explorer.hardware.machine import Machine
from explorer.hardware.spec.loading import load_chip
from explorer.plan.kernels import Kernel
from explorer.plan.lowering.energy import EnergyCosts
from explorer.plan.lowering.kernel import lower_kernel
from explorer.simulation.kernel_runs import KernelRun
from explorer.simulation.run import Run, simulate

STEP = 0.15  # each constant is made this much slower, or costlier
_MOST_STAGES_RETIMED = 4  # a whole model moves only with the constants that act on it as a whole


class Slopes(NamedTuple):
    """A row's stages, with a column for each constant: the change for each 100 % by which that gets worse."""

    predicted: float
    counts: Rows
    unthrottled_s: Rows
    time_slopes: Rows
    energy_j: Rows
    energy_slopes: Rows
    static_w: float
    static_slopes: Rows
    cap_w: float
    voltage_exponent: float
    own_slopes: Rows  # of the prediction itself


@lru_cache(maxsize=128)
def _engine(chip: str, settings: tuple[str, ...]) -> Engine:
    return Engine(Machine(load_chip(chip, settings)))


def _worse(constant: Constant, value: float) -> str:
    return constant.setting(value / (1 + STEP) if constant.is_rate else value * (1 + STEP))


def _touches(constant: Constant, kernel_run: KernelRun) -> bool:
    """Spares the engine the runs whose answer is sure to be nothing."""
    work = kernel_run.work
    key = constant.key
    if not isinstance(work, Kernel) or not kernel_run.tiling or constant.acts_on not in ("resources", "program"):
        return False
    if "attention" in key or "scattered" in key:
        return len(work.products) > 1 or any(access.tensor.is_gathered for access in work.inputs)
    is_off_chip = min(kernel_run.request.placement.inputs + kernel_run.request.placement.outputs) < 1
    needs = {"vector.row_scan": work.scans_rows, "control.split_sum": kernel_run.tiling.splits[-1] > 1}
    return needs.get(key, is_off_chip or not key.startswith("dram."))


def _retime_s(engine: Engine, kernel_run: KernelRun, lowers_again: bool) -> float:
    program = kernel_run.totals.program
    request = kernel_run.request
    if lowers_again and isinstance(kernel_run.work, Kernel) and kernel_run.tiling:
        program = lower_kernel(
            engine, kernel_run.work, kernel_run.tiling, request.placement, request.prefetch, request.overlapped
        ).program
    return engine.run(program, FIRST_WINDOW_ITERATIONS).duration_ps * 1e-12


def _full_voltage_j(machine: Machine, kernel_run: KernelRun) -> float:
    prices = EnergyCosts.of(
        machine, kernel_run.work.formats.arithmetic, isinstance(kernel_run.work, Kernel) and kernel_run.work.is_sparse
    )
    return float(prices.totals_j(kernel_run.totals).sum())


def _is_whole(constant: Constant, run: Run) -> bool:
    if constant.acts_on == "rotation":
        fullness = (run.options.copies or 0) * run.partition.needed_bytes / run.machine.last_level.capacity_bytes
        return 0.3 < fullness < 1.3
    is_collective = len(run.timeline) == 1 and run.timeline[0].kernel_run.algorithm is not None
    return {"collective": is_collective, "server": run.sizes.phase == "serve"}.get(constant.acts_on, False)


def find_slopes(job: tuple[Measurement, dict[Constant, float]]) -> Slopes:
    row, values = job
    try:
        run = simulate_row(row)
        predicted = predicted_value(run, row)
    except InputError as error:
        raise InputError(str(error), source=row.table, line=row.line) from None
    counts: dict[KernelRun, float] = {}
    for scheduled in run.timeline:
        counts[scheduled.kernel_run] = counts.get(scheduled.kernel_run, 0) + times_run(run, scheduled)
    kernel_runs = list(counts)
    is_retimed = len(counts) <= _MOST_STAGES_RETIMED and not row.latency_s
    time_slopes, energy_slopes = np.zeros((2, len(kernel_runs), len(values)))
    own_slopes, static_slopes = np.zeros((2, len(values)))
    before_s = [
        _retime_s(run.engine, kernel_run, False)
        if is_retimed
        else kernel_run.duration_ps * 1e-12 * kernel_run.clock_share
        for kernel_run in kernel_runs
    ]
    energy_j = np.array([_full_voltage_j(run.machine, kernel_run) for kernel_run in kernel_runs])
    for column, (constant, value) in enumerate(values.items()):
        options = replace(row.options, settings=(*row.options.settings, _worse(constant, value)))
        if _is_whole(constant, run):
            own_slopes[column] = (predicted_value(simulate(options), row) - predicted) / STEP
        elif constant.acts_on == "energy":
            machine = _engine(options.chip, options.settings).machine
            static_slopes[column] = (machine.chip.energy.static_w - run.chip.energy.static_w) / STEP
            for at, kernel_run in enumerate(
                kernel_runs if len(machine.resources) == len(run.machine.resources) else ()
            ):
                energy_slopes[at, column] = (_full_voltage_j(machine, kernel_run) - energy_j[at]) / STEP
        for at, kernel_run in enumerate(kernel_runs if is_retimed else ()):
            if _touches(constant, kernel_run):
                after_s = _retime_s(_engine(options.chip, options.settings), kernel_run, constant.acts_on == "program")
                time_slopes[at, column] = max(after_s - before_s[at], 0) / STEP
    unthrottled_s = np.where(
        [kernel_run.clock_share < 1 for kernel_run in kernel_runs],
        before_s,
        [s.duration_ps * 1e-12 for s in kernel_runs],
    )
    weights = np.array(list(counts.values()))
    power = (run.chip.energy.static_w, static_slopes, run.chip.power_cap_w)
    return Slopes(
        predicted,
        weights,
        unthrottled_s,
        time_slopes,
        energy_j,
        energy_slopes,
        *power,
        run.chip.energy.voltage_exponent,
        own_slopes,
    )


def extrapolate(row: Measurement, slopes: Slopes, changes: Rows) -> float:
    """The prediction once each constant is worse by its share in `changes`. It only steers the fit."""

    def figure(shares: Rows) -> float:
        static_w = slopes.static_w + slopes.static_slopes @ shares
        energy_j = slopes.energy_j + slopes.energy_slopes @ shares
        free_s = np.maximum(slopes.unthrottled_s + slopes.time_slopes @ shares, slopes.unthrottled_s / 10)
        excess = np.maximum(1.01 * energy_j / free_s / max(slopes.cap_w - static_w, 1e-3) * (not row.latency_s), 1)
        slowdown = excess ** (1 / (1 + slopes.voltage_exponent))
        seconds = row.latency_s or slopes.counts @ (free_s * slowdown)
        whole_j = slopes.counts @ (energy_j * slowdown / excess) + static_w * seconds
        return float({"avg_power_w": whole_j / seconds, "energy_j": whole_j}.get(row.key, seconds))

    ratio = figure(changes) / figure(0 * changes)
    return slopes.predicted * (1 / ratio if "_per_s" in row.key else ratio) + float(slopes.own_slopes @ changes)
