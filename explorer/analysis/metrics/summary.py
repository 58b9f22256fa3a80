"""A run's headline figures, under the keys of `chip-explorer run --json`."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from explorer.analysis.metrics.formats_used import checkpoint_notes, describe_formats, mean_peak_flops_per_s
from explorer.analysis.metrics.notes import list_notes, running_requests
from explorer.analysis.metrics.operators import Figures, list_operators, operator_figures, repeats, times_run
from explorer.analysis.metrics.plans import describe_plan_counts, divide_time, list_plans
from explorer.analysis.metrics.run_path import critical_path_s
from explorer.analysis.result import Result
from explorer.analysis.trace.curves import POWER_ROWS, peak_dynamic_power_w
from explorer.analysis.trust.assessment import assess
from explorer.engine.trace import PEAK_WINDOW_PS
from explorer.hardware.machine import Unit
from explorer.plan.kernels import Kernel
from explorer.plan.lowering.blocks import Blocks
from explorer.plan.memory.residency import most_held_bytes
from explorer.plan.parallel.search import capacity_bytes
from explorer.simulation.kernel_runs import KernelRun
from explorer.simulation.run import Run
from explorer.wording.conditions import list_conditions
from explorer.workload.graph import divide_up
from explorer.workload.models import describe_sizes
from explorer.workload.transformer.attention import new_tokens


def _count_stages(run: Run) -> dict[tuple[int, KernelRun], float]:
    """How often each stage runs in each pipeline stage."""
    counts: dict[tuple[int, KernelRun], float] = defaultdict(float)
    for scheduled in run.timeline:
        counts[run.partition.stages[scheduled.layer], scheduled.kernel_run] += times_run(run, scheduled)
    return counts


def _matrix_cycles(run: Run) -> int:
    is_matrix = run.machine.of_unit(Unit.MATRIX)
    cycles = defaultdict[int, Any](int)
    for (group, kernel_run), count in _count_stages(run).items():
        cycles[group] += kernel_run.totals.usage["amount"][is_matrix] * count
    return max(round(by_unit.max()) for by_unit in cycles.values())


def _matrix_traffic(run: Run) -> dict[str, int]:
    """Elements between the matrix units and their SRAM, over all chips."""
    totals = np.zeros(3)
    counts = defaultdict[KernelRun, float](float)
    for (_, kernel_run), count in _count_stages(run).items():
        counts[kernel_run] += count
    for kernel_run, count in counts.items():
        if isinstance(kernel_run.work, Kernel) and kernel_run.tiling and kernel_run.work.products:
            blocks = Blocks(run.chip, kernel_run.work, kernel_run.tiling)
            for product in kernel_run.work.products:
                in_tiles = blocks.matrix_costs(product)[1:] @ blocks.repeats
                totals += in_tiles.sum(axis=1) * count * run.plan.tp * run.plan.dp
    return dict(zip(("a_reads", "b_reads", "c_writes"), map(int, totals), strict=True))


def _sram_peaks(run: Run) -> list[dict[str, Any]]:
    machine = run.machine
    in_tile = 0
    in_last_level = 0
    for kernel_run, holdings in {
        (scheduled.kernel_run, id(scheduled.holdings)): (scheduled.kernel_run, scheduled.holdings)
        for scheduled in run.timeline
    }.values():
        held_each = divide_up(most_held_bytes(holdings), len(machine.last_level.nodes))
        in_last_level = max(in_last_level, held_each)
        in_tile = max(
            in_tile, int(kernel_run.totals.peak_bytes.max()) + held_each * (machine.last_level is machine.tile_sram)
        )
    return [
        {"level": level.name, "peak_bytes": peak, "capacity_bytes": level.bytes_each, "instances": len(level.nodes)}
        for level, peak in zip(machine.sram_levels, (in_tile, in_last_level), strict=False)
    ]


def _serving_rates(run: Run, latency_s: float) -> dict[str, float]:
    """Every client always has a request out, so serving `batch` of them takes one request's mean latency."""
    sizes = run.partition.sizes
    pipeline = run.pipeline
    running = sizes.running or sizes.batch
    later_tokens = sizes.output_tokens - 1
    prefill_s = (pipeline.spans_ps[0][1] - pipeline.spans_ps[0][0]) * 1e-12
    # From its first token to its last, a request also sits through the prefills of those that run beside it.
    decoding_s = (latency_s * running / sizes.batch - prefill_s) * bool(later_tokens)
    return {
        "time_to_first_token_s": latency_s - decoding_s,
        **({"time_per_token_s": decoding_s / later_tokens} if later_tokens else {}),
        **({"tokens_per_s_per_user": later_tokens / decoding_s} if later_tokens else {}),
        "tokens_per_s": run.sizes.batch * sizes.output_tokens / latency_s,
        "running_requests": running_requests(run),
    }


def _rates(run: Run, latency_s: float) -> dict[str, float]:
    sizes = run.sizes
    if sizes.phase == "serve":
        return _serving_rates(run, latency_s)
    key = {"prefill": "time_to_first_token_s", "decode": "time_per_token_s"}.get(sizes.phase)
    rates = {key: latency_s} if key else {"samples_per_s": sizes.batch * run.model.fixed_batch / latency_s}
    if sizes.phase == "decode":
        rates["tokens_per_s_per_user"] = 1 / latency_s
    if run.partition.tables:
        rates["embedding_hit_rate"] = run.hit_rate
    return rates | ({"tokens_per_s": sizes.batch * new_tokens(sizes) / latency_s} if run.model.takes_tokens else {})


def summarise_totals(result: Result) -> dict[str, Any]:
    """The part that is quick to work out."""
    run = result.run
    latency_s = result.run.latency_s
    counted = Counter(
        zip(operator_figures(result), (repeats(run, scheduled) for scheduled in run.timeline), strict=True)
    )
    totals: dict[str, Any] = {
        key: sum(figures[at] * count * operator_ids for (figures, count), operator_ids in counted.items())
        for at, key in enumerate(Figures._fields)
    }
    totals |= {key: round(totals[key]) for key in Figures._fields[:-1]}
    rates = _rates(run, latency_s)
    power_w = totals["energy_j"] / latency_s
    for unit in ("token", "sample"):
        if rate := rates.get(f"{unit}s_per_s"):
            rates |= {f"energy_per_{unit}_j": power_w / rate, f"{unit}s_per_s_per_w": rate / power_w}
    use = totals["matmul_flops"] / latency_s / (mean_peak_flops_per_s(run) * run.plan.chips)
    return {"latency_s": latency_s, **rates, **totals, "matrix_utilisation": use, "avg_power_w": power_w}


def _energy_by_component(result: Result, total_j: float) -> dict[str, float]:
    """The dynamic part is divided as on the simulated chips."""
    run = result.run
    static_j = run.chip.energy.static_w * run.plan.chips * run.latency_s
    dynamic = np.sum([kernel_run.energy_j * count for (_, kernel_run), count in _count_stages(run).items()], axis=0)
    parts = [static_j, *((total_j - static_j) * dynamic / (dynamic.sum() or 1)).tolist()]
    return dict(zip(POWER_ROWS, parts, strict=True))


def summarise(result: Result) -> dict[str, Any]:
    run = result.run
    times = divide_time(result.run)
    totals = summarise_totals(result)
    chip = run.chip
    partition = run.partition
    plan = run.plan
    working = plan.tp * plan.dp * min(plan.micro_batches * plan.chunks, plan.pp)
    return {
        "chip": chip.name,
        "settings": list(run.options.settings),
        "model": run.model.name,
        "conditions": list_conditions(run),
        **describe_sizes(run.model, run.sizes),
        "dtype": run.formats.arithmetic,
        "formats": describe_formats(run),
        **totals,
        "chips": plan.chips,
        "plan": describe_plan_counts(plan),
        **times,
        "critical_path_s": critical_path_s(run, result.path),
        "trust": assess(result),
        "matrix_cycles": _matrix_cycles(run),
        "matrix_sram_elements": _matrix_traffic(run),
        "energy_by_component_j": _energy_by_component(result, totals["energy_j"]),
        "peak_power_w": peak_dynamic_power_w(result) * working + chip.energy.static_w * plan.chips,
        "peak_power_window_s": PEAK_WINDOW_PS * 1e-12,
        "sram": _sram_peaks(run),
        "memory": partition.footprint._asdict() | {"capacity_bytes": capacity_bytes(run.machine)},
        "plans": list_plans(run),
        "operators": list_operators(result),
        "simulate_s": run.simulate_s,
        "uncosted": [str(node) for node in run.model.uncosted],
        "notes": [*checkpoint_notes(run), *list_notes(run, times)],
        "warnings": list(run.warnings),
    }
