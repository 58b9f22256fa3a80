"""The run's operators, each scaled from the one simulated chip and micro-batch to all of them."""

import math
from fractions import Fraction
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from explorer.analysis.bottleneck.causes import level_of
from explorer.analysis.result import Result
from explorer.plan.lowering.energy import Component
from explorer.plan.parallel.hosts import training_input_bytes
from explorer.simulation.run import Run, ScheduledOperator
from explorer.workload.graph import Layer, MatMul

MOST_OPERATORS_LISTED = 50_000


class Figures(NamedTuple):
    """Of one slot on all chips, for all its micro-batches."""

    matmul_flops: Fraction  # padding a shard or repeating a KV head is not useful work
    dram_traffic_bytes: float
    noc_traffic_bytes: float
    link_traffic_bytes: float
    host_traffic_bytes: float
    energy_j: float  # with a share of the static energy


_FIGURES: WeakKeyDictionary[Result, list[Figures]] = WeakKeyDictionary()


def repeats(run: Run, scheduled: ScheduledOperator) -> Fraction | int:
    return run.partition.layers[scheduled.layer].repeats


def passes(run: Run, scheduled: ScheduledOperator) -> int:
    layer = run.partition.layers[scheduled.layer]
    return 1 if layer.step == "update" else run.plan.micro_batches * layer.chunks


def times_run(run: Run, scheduled: ScheduledOperator) -> float:
    """How often the slot counts in the run's time, with all its repeats and micro-batches."""
    return float(repeats(run, scheduled)) * passes(run, scheduled)


def mean_clock(run: Run) -> float:
    """As a share of the full clock, while operators run."""
    times_ps = [scheduled.kernel_run.duration_ps * times_run(run, scheduled) for scheduled in run.timeline]
    slowed_ps = sum(
        time_ps * scheduled.kernel_run.clock_share for time_ps, scheduled in zip(times_ps, run.timeline, strict=True)
    )
    return slowed_ps / (sum(times_ps) or 1)


def _chips_worth(whole: Layer, shard: Layer, chips: int) -> tuple[float, float]:
    """Other chips do less for their experts than the busiest: the group's bytes and FLOPs, in units of its own."""
    all_routed, own = (
        [op for op in layer.operators if isinstance(op, MatMul) and op.is_routed] for layer in (whole, shard)
    )
    if not own:
        return chips, chips
    fetched, own_fetched = (sum(op.inputs[1].elements for op in ops) for ops in (all_routed, own))
    flops, own_flops = (sum(op.flops for op in ops) for ops in (all_routed, own))
    return min(fetched / own_fetched, chips), min(flops / own_flops, chips)


def loaded_bytes(run: Run) -> int:
    """What the hosts send behind a training step, as no operator of its own."""
    chips = run.plan.tp * run.plan.dp
    return training_input_bytes(run.model, run.partition, run.formats) * chips * run.plan.micro_batches


def operator_figures(result: Result) -> list[Figures]:
    if result not in _FIGURES:
        _FIGURES[result] = _work_out_figures(result)
    return _FIGURES[result]


def _work_out_figures(result: Result) -> list[Figures]:
    run = result.run
    plan = result.run.plan
    sizes = result.run.partition.sizes
    figures = []
    # A team is the replicas that share a set of experts, working on one micro-batch each.
    teams = Fraction(run.sizes.batch, sizes.batch * sizes.sharing.busy_replicas)
    busy_ps = sum(scheduled.kernel_run.duration_ps * times_run(run, scheduled) for scheduled in run.timeline)
    static_j_per_ps = plan.chips * run.chip.energy.static_w * run.latency_s / busy_ps
    known: dict[tuple[object, ...], Figures] = {}
    for scheduled in run.timeline:
        kernel_run = scheduled.kernel_run
        whole = result.whole_layers[scheduled.layer]
        shard = run.partition.layers[scheduled.layer]
        key = (kernel_run, id(whole.operators), id(shard.operators), shard.step, shard.chunks)
        if key not in known:
            totals = result.totals[kernel_run]
            is_update = shard.step == "update"
            runs = plan.tp * (plan.dp if is_update else math.ceil(teams * sizes.sharing.busy_replicas))
            runs *= shard.chunks
            moving = float(runs)
            computing = float(runs)
            if kernel_run.work.is_routed:
                worth = _chips_worth(whole, shard, plan.tp * plan.expert_replicas)
                moving, computing = (chips * math.ceil(teams) * shard.chunks for chips in worth)
            in_units_j = float(kernel_run.energy_j[[Component.MATRIX, Component.VECTOR]].sum())
            useful = Fraction(whole.flops * (not whole.is_recomputed), max(shard.flops, 1))
            known[key] = Figures(
                totals.flops * useful * (1 if is_update else teams),
                totals.dram_bytes * moving,
                totals.noc_bytes * moving,
                totals.link_bytes * runs,
                totals.host_bytes * runs,
                in_units_j * computing
                + (float(kernel_run.energy_j.sum()) - in_units_j) * moving
                + static_j_per_ps * kernel_run.duration_ps * passes(run, scheduled),
            )
        figures.append(known[key])
    figures[0] = figures[0]._replace(host_traffic_bytes=figures[0].host_traffic_bytes + loaded_bytes(run))
    return figures


def _describe(result: Result, index: int, figures: Figures, is_folded: bool) -> dict[str, Any]:
    run = result.run
    scheduled = result.run.timeline[index]
    count = passes(run, scheduled)
    totals = result.totals[scheduled.kernel_run]
    return {
        "name": result.operator_name(index),
        "layer": run.partition.layers[scheduled.layer].name,
        "pipeline_stage": run.partition.stages[scheduled.layer],
        "micro_batch": 0,
        "start_s": 0.0,
        "duration_s": scheduled.kernel_run.duration_ps * 1e-12,
        "bound": str(totals.bound),
        "bound_cause": totals.cause.partition(".")[0],
        "bound_level": level_of(totals.cause),
        "repeats": float(repeats(run, scheduled)) * (count if is_folded else 1),
        "matmul_flops": 0,
        **{key: round(value / count) for key, value in zip(Figures._fields[1:-1], figures[1:-1], strict=True)},
        "energy_j": figures.energy_j / count,
        "hidden_communication_s": scheduled.hidden_ps * 1e-12,
        "exposed_communication_s": scheduled.exposed_ps * 1e-12,
        "algorithm": result.algorithm(scheduled.kernel_run),
        "clock_hz": run.chip.clock_hz * scheduled.kernel_run.clock_share,
        "fused": list(scheduled.kernel_run.work.fused),
    }


def list_operators(result: Result, by_operator: bool = False) -> list[dict[str, Any]]:
    """Each row is one run of an operator, on all the chips that run it together, and stands for `repeats` of them.

    Every micro-batch has rows of its own, in order of start, unless they are too many or `by_slot` is asked for.
    """
    run = result.run
    pipeline = result.run.pipeline
    figures = operator_figures(result)
    is_folded = by_operator or len(run.timeline) * run.plan.micro_batches * run.plan.chunks > MOST_OPERATORS_LISTED
    listed = []
    for step, segment in enumerate(pipeline.segments):
        from_ps, to_ps = pipeline.spans_ps[segment.sample]
        starts_ps = pipeline.starts_ps[
            step, : 1 if is_folded else passes(run, run.timeline[segment.operator_ids[0]])
        ].tolist()
        for index in segment.operator_ids:
            offset_ps = run.timeline[index].start_ps - segment.start_ps - from_ps
            listed += [
                (from_ps + (start + offset_ps) % (to_ps - from_ps), index, at) for at, start in enumerate(starts_ps)
            ]
    described = [_describe(result, index, figures[index], is_folded) for index in range(len(run.timeline))]
    # Fractions of a FLOP are carried over from row to row, so that the rows add up.
    shares = [own.matmul_flops / passes(run, scheduled) for own, scheduled in zip(figures, run.timeline, strict=True)]
    scale = math.lcm(*{share.denominator for share in shares})
    scaled = [share.numerator * (scale // share.denominator) for share in shares]
    rows = []
    flops = 0
    for start_ps, index, micro_batch in listed if by_operator else sorted(listed):
        before = flops
        flops = flops + scaled[index]
        own = {
            "micro_batch": micro_batch,
            "start_s": start_ps * 1e-12,
            "matmul_flops": flops // scale - before // scale,
        }
        rows.append(described[index] | own)
    if (wait_ps := result.path.host_wait_ps) and not by_operator:
        blank = {key: type(value)() for key, value in rows[0].items()}
        times = {"start_s": (pipeline.duration_ps - wait_ps) * 1e-12, "duration_s": wait_ps * 1e-12, "repeats": 1.0}
        words = {"name": "Wait for the hosts", "layer": "Data loading", "bound": "host", "bound_cause": "host_wait"}
        rows.append(blank | times | words)
    return rows
