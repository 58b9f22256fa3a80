"""The parallel plan, its rivals, and where a chip's time goes under it."""

from typing import Any

from explorer.analysis.metrics.operators import times_run
from explorer.analysis.metrics.run_path import host_wait_ps
from explorer.plan.parallel.parallel_plan import ParallelPlan
from explorer.plan.parallel.search import Candidate, room_bytes
from explorer.simulation.run import Run
from explorer.units.display import format_bytes

MOST_LISTED = 12  # of the runners-up, and of the rejected


def describe_plan_counts(plan: ParallelPlan) -> dict[str, Any]:
    sharding = plan.form.removeprefix("by ") if plan.tp > 1 else "usual"
    counts = {name: getattr(plan, name) for name in ("tp", "pp", "ep", "dp", "micro_batches", "chunks")}
    return counts | {"sharding": sharding, "text": plan.describe()}


def _describe(run: Run, candidate: Candidate) -> dict[str, Any]:
    described = describe_plan_counts(candidate.plan) | {"needed_bytes": candidate.needed_bytes}
    if candidate.estimate_s is None:
        room = room_bytes(run.partition.machine, run.plan.chips)
        needs = f"{format_bytes(candidate.needed_bytes)} or more"
        return described | {"status": "rejected", "reason": f"A chip would hold {needs}, and has {format_bytes(room)}."}
    if candidate.simulated_s is None:
        return described | {"status": "estimated", "latency_s": candidate.estimate_s}
    status = "chosen" if candidate.plan == run.plan else "simulated"
    return described | {"status": status, "latency_s": candidate.simulated_s}


def list_plans(run: Run) -> list[dict[str, Any]]:
    """The chosen one, the others that were simulated, those only estimated, and those that do not fit."""
    fitting = [candidate for candidate in run.candidates if candidate.estimate_s is not None]
    fitting.sort(key=lambda one: (one.plan != run.plan, one.simulated_s is None, one.simulated_s or one.estimate_s))
    rejected = [candidate for candidate in run.candidates if candidate.estimate_s is None]
    return [_describe(run, candidate) for candidate in fitting[:MOST_LISTED] + rejected[:MOST_LISTED]]


def divide_time(run: Run) -> dict[str, float]:
    """Of the mean pipeline stage. All but the hidden communication add up to the latency."""
    busy_s = hidden_s = exposed_s = 0.0
    for scheduled in run.timeline:
        weight = times_run(run, scheduled) / run.plan.pp * 1e-12
        busy_s += scheduled.kernel_run.duration_ps * weight
        hidden_s = hidden_s + scheduled.hidden_ps * weight
        exposed_s = exposed_s + scheduled.exposed_ps * weight
    host_wait_s = host_wait_ps(run) * 1e-12
    return {
        "compute_s": busy_s - exposed_s,
        "exposed_communication_s": exposed_s,
        "hidden_communication_s": hidden_s,
        "bubble_s": max(run.latency_s - busy_s - host_wait_s, 0.0) * (run.plan.pp > 1),
        "host_wait_s": host_wait_s,
    }
