"""A run's headline figures, under the keys of `chip-explorer run --json`."""

from collections import Counter
from fractions import Fraction
from typing import Any

import numpy as np

from explorer.analysis.curves import PEAK_WINDOW_PS, peak_dynamic_power_w
from explorer.analysis.result import Result
from explorer.display import format_si
from explorer.hardware.machine import Unit
from explorer.plan.blocks import Blocks
from explorer.plan.kernels import Kernel
from explorer.plan.run import Run
from explorer.workload.attention import new_tokens
from explorer.workload.graph import count_flops, divide_up
from explorer.workload.single import SingleOperator


def useful_flops(result: Result) -> list[Fraction]:
    """By operator, over all chips. Padding a shard or repeating a KV head is not useful work."""
    run = result.run
    shares = [
        Fraction(count_flops([whole]), max(count_flops([shard]), 1))
        for whole, shard in zip(run.model.layers(run.sizes), run.partition.layers, strict=True)
    ]
    return [result.totals[slot.stage].flops * shares[slot.layer] for slot in run.slots]


def list_operators(result: Result) -> list[dict[str, Any]]:
    run, rows, flops, counted = result.run, [], Fraction(0), 0
    tp, idle_chips = run.partition.tp, run.partition.chips - run.partition.tp
    for index, (slot, own_flops) in enumerate(zip(run.slots, useful_flops(result), strict=True)):
        totals, duration_s = result.totals[slot.stage], slot.stage.duration_ps * 1e-12
        flops += own_flops
        rows.append(
            {
                "name": result.operator_name(index),
                "layer": run.partition.layers[slot.layer].name,
                "start_s": slot.start_ps * 1e-12,
                "duration_s": duration_s,
                "bound": totals.bound,
                "matmul_flops": int(flops) - counted,
                "dram_traffic_bytes": totals.dram_bytes * tp,
                "noc_traffic_bytes": totals.noc_bytes * tp,
                "link_traffic_bytes": totals.link_bytes * tp,
                "energy_j": totals.energy_j * tp + idle_chips * run.chip["energy.static"] * duration_s,
                "clock_hz": run.chip["clock"] * slot.stage.clock_share,
                "fused": list(slot.stage.work.fused),
            }
        )
        counted = int(flops)
    return rows


def _matrix_cycles(run: Run) -> int:
    is_matrix, firsts = run.machine.of_unit(Unit.MATRIX), run.partition.first_layers
    repeats = Counter((int(np.searchsorted(firsts, slot.layer, side="right")), slot.stage) for slot in run.slots)
    cycles: dict[int, Any] = {}
    for (group, stage), count in repeats.items():
        cycles[group] = cycles.get(group, 0) + stage.totals.usage["amount"][is_matrix] * count
    return max(int(by_unit.max()) for by_unit in cycles.values())


def _matrix_traffic(run: Run) -> dict[str, int]:
    """Elements between the matrix units and their SRAM, over all chips."""
    totals = np.zeros(3)
    for stage, count in Counter(slot.stage for slot in run.slots).items():
        if isinstance(stage.work, Kernel) and stage.tiling:
            blocks = Blocks(run.chip, stage.work, stage.tiling)
            for product in stage.work.products:
                totals += (blocks.matrix_costs(product)[1:] @ blocks.repeats).sum(axis=1) * count * run.partition.tp
    return dict(zip(("a_reads", "b_reads", "c_writes"), map(int, totals), strict=True))


def _sram_peaks(run: Run) -> list[dict[str, Any]]:
    machine, in_tile, in_store = run.machine, 0, 0
    for stage, holdings in {
        (slot.stage, id(slot.holdings)): (slot.stage, slot.holdings) for slot in run.slots
    }.values():
        held = sum(max(holding.start_bytes, holding.end_bytes) for holding in holdings)
        held_each = divide_up(held, len(machine.store.nodes))
        in_store = max(in_store, held_each)
        in_tile = max(in_tile, int(stage.totals.peak_bytes.max()) + held_each * (machine.store is machine.tile_sram))
    return [
        {"level": level.name, "peak_bytes": peak, "capacity_bytes": level.bytes_each, "instances": len(level.nodes)}
        for level, peak in zip(machine.sram_levels, (in_tile, in_store), strict=False)
    ]


def _rates(run: Run, latency_s: float) -> dict[str, float]:
    sizes = run.sizes
    if isinstance(run.model, SingleOperator) and run.model.form != "attention":
        return {"samples_per_s": sizes.batch / latency_s}
    key = {"prefill": "time_to_first_token_s", "decode": "time_per_token_s"}.get(sizes.phase)
    own = {key: latency_s} if key else {"samples_per_s": sizes.batch / latency_s}
    return own | {"tokens_per_s": sizes.batch * new_tokens(sizes) / latency_s}


def _notes(run: Run) -> list[str]:
    """What would otherwise make the figures look wrong."""
    notes, pp = [], run.partition.pp
    mean_share = sum(slot.stage.clock_share * slot.stage.duration_ps for slot in run.slots) / run.duration_ps
    if mean_share < 0.995:
        cap, clock = run.chip.figures["power_cap"].text, format_si(run.chip["clock"] * mean_share, "Hz")
        full = run.chip.figures["clock"].text
        notes.append(f"The {cap} cap holds the clock to a mean of {clock}, of {full}. --set power_cap=… moves it.")
    if pp > 1:
        notes.append(f"One batch is in flight, so {pp - 1} of the {pp} pipeline stages are idle at any time.")
    return notes


def summarise(result: Result) -> dict[str, Any]:
    run, operators = result.run, list_operators(result)
    chip, partition, latency_s = run.chip, run.partition, run.duration_ps * 1e-12
    summed = ("matmul_flops", "dram_traffic_bytes", "noc_traffic_bytes", "link_traffic_bytes", "energy_j")
    totals = {key: sum(operator[key] for operator in operators) for key in summed}
    peak_flops_per_s = chip[f"peak.{run.formats.arithmetic}"] * partition.chips * (1 + run.formats.is_sparse)
    return {
        "chip": chip.name,
        "settings": list(run.options.settings),
        "model": run.model.name,
        **run.sizes._asdict(),
        "dtype": run.formats.arithmetic,
        "latency_s": latency_s,
        **_rates(run, latency_s),
        "chips": partition.chips,
        "plan": {"tp": partition.tp, "pp": partition.pp, "ep": 1, "dp": 1},
        **totals,
        "matrix_cycles": _matrix_cycles(run),
        "matrix_sram_elements": _matrix_traffic(run),
        "matrix_utilisation": totals["matmul_flops"] / latency_s / peak_flops_per_s,
        "avg_power_w": totals["energy_j"] / latency_s,
        "peak_power_w": peak_dynamic_power_w(result) * partition.tp + chip["energy.static"] * partition.chips,
        "peak_power_window_s": PEAK_WINDOW_PS * 1e-12,
        "sram": _sram_peaks(run),
        "memory": {key: getattr(partition, key) for key in ("weight_bytes", "cache_bytes", "activation_bytes")},
        "operators": operators,
        "simulate_s": run.simulate_s,
        "notes": _notes(run),
        "warnings": list(run.warnings),
    }
