"""The run's operators, each scaled from the one simulated chip to all of them."""

from fractions import Fraction
from typing import Any

from explorer.analysis.result import Result
from explorer.plan.energy import Component
from explorer.plan.run import Run, Slot
from explorer.workload.graph import Layer, MatMul


def useful_flops(result: Result) -> list[Fraction]:
    """By operator, over all chips. Padding a shard or repeating a KV head is not useful work."""
    run = result.run
    shares = [
        Fraction(whole.flops * (not whole.is_recomputed), max(shard.flops, 1))
        for whole, shard in zip(result.whole_layers, run.partition.layers, strict=True)
    ]
    return [result.totals[slot.stage].flops * shares[slot.layer] for slot in run.slots]


def repeats(run: Run, slot: Slot) -> Fraction:
    return run.partition.layers[slot.layer].repeats


def _chips_worth(whole: Layer, shard: Layer, tp: int) -> tuple[float, float]:
    """Other chips do less for their experts than the busiest: the group's bytes and FLOPs, in units of its own."""
    all_routed, own = (
        [op for op in layer.operators if isinstance(op, MatMul) and op.is_routed] for layer in (whole, shard)
    )
    if not own:
        return tp, tp
    fetched, own_fetched = (sum(op.inputs[1].elements for op in ops) for ops in (all_routed, own))
    return min(fetched / own_fetched, tp), min(sum(op.flops for op in all_routed) / sum(op.flops for op in own), tp)


def list_operators(result: Result) -> list[dict[str, Any]]:
    """Each row is one run of an operator, on all chips. In serving it stands for `repeats` of them."""
    run, rows, flops, counted = result.run, [], Fraction(0), 0
    tp, static_w = run.partition.tp, run.partition.chips * run.chip["energy.static"]
    for index, (slot, own_flops) in enumerate(zip(run.slots, useful_flops(result), strict=True)):
        totals, duration_s = result.totals[slot.stage], slot.stage.duration_ps * 1e-12
        flops += own_flops
        moving: float = tp
        computing: float = tp
        if slot.stage.work.is_routed and tp > 1:
            moving, computing = _chips_worth(result.whole_layers[slot.layer], run.partition.layers[slot.layer], tp)
        in_units_j = float(slot.stage.energy_j[[Component.MATRIX, Component.VECTOR]].sum())
        dynamic_j = in_units_j * computing + (float(slot.stage.energy_j.sum()) - in_units_j) * moving
        rows.append(
            {
                "name": result.operator_name(index),
                "layer": run.partition.layers[slot.layer].name,
                "start_s": slot.start_ps * 1e-12,
                "duration_s": duration_s,
                "bound": totals.bound,
                "repeats": float(repeats(run, slot)),
                "matmul_flops": int(flops) - counted,
                "dram_traffic_bytes": round(totals.dram_bytes * moving),
                "noc_traffic_bytes": round(totals.noc_bytes * moving),
                "link_traffic_bytes": totals.link_bytes * tp,
                "energy_j": dynamic_j + static_w * duration_s,
                "clock_hz": run.chip["clock"] * slot.stage.clock_share,
                "fused": list(slot.stage.work.fused),
            }
        )
        counted = int(flops)
    return rows
