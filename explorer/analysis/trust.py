"""How far to trust a result: its chip's measured error on such work, or else a range from its estimated figures."""

from typing import Any

from explorer.analysis.operators import times_run
from explorer.analysis.result import Result
from explorer.display import format_seconds, format_share
from explorer.formats import BITS
from explorer.hardware.chip import Chip
from explorer.plan.energy import Component
from explorer.plan.run import Run
from explorer.plan.stages import Stage
from explorer.workload.single import SingleOperator, needs_group
from explorer.workload.uncosted import describe_essential, is_partial

# By kind of resource, each figure with how much faster and slower the measured chips' own lie than the typical one.
_SPREADS = {
    "matrix": {"matrix.efficiency": (0.92, 1.25), "clock": (0.95, 1.05)},
    "vector": {"vector.ops_per_cycle": (0.5, 2.0), "vector.efficiency": (0.8, 1.5)},
    "sram": {"tiles.sram_bandwidth": (0.7, 1.4), "shared_sram.bandwidth": (0.7, 1.4)},
    "noc": {"noc.link_bandwidth": (0.7, 1.4), "noc.port_bandwidth": (0.7, 1.4)},
    "dram": {"dram.efficiency": (0.92, 1.3), "dram.bandwidth": (0.8, 1.25)},
    "link": {"links.efficiency": (0.9, 1.4), "links.bandwidth": (0.7, 1.4)},
    "host": {"host.bandwidth": (0.5, 2.0)},
    "latency": {"control.launch": (0.5, 2.0), "noc.hop_latency": (0.8, 1.25)},
    "power": {"energy.mac": (0.7, 1.5)},
}
_LEAST_DOUBT = 1.15  # even with its figures right, a measured chip is about this far off


def kind_of_work(run: Run) -> str:
    if not isinstance(run.model, SingleOperator):
        return "serving" if run.sizes.phase == "serve" else "whole model"
    if needs_group(run.model):
        return "collective"
    if run.model.form == "attention":
        return "attention"
    is_from_sram = run.options.resident == "all"
    return f"{BITS[run.formats.arithmetic]}-bit GEMM" + " in SRAM" * is_from_sram


def _factors(chip: Chip, end: int) -> dict[str, float]:
    factors = dict.fromkeys(_SPREADS, 1.0)
    for kind, spreads in _SPREADS.items():
        for key, spread in spreads.items():
            factors[kind] *= spread[end] if key in chip and chip.figures[key].status == "estimated" else 1
    return factors


def _varied_share(result: Result, stage: Stage, factors: dict[str, float]) -> float:
    """Of a stage's time: the busiest resource, the rest as latency, and no less than the power cap allows."""
    chip, busy = result.run.chip, result.totals[stage].busy
    rest = max(1 - max(busy.values()), 0) * factors["latency"]
    busiest = max(
        share * factors[kind] * (stage.clock_share if kind == "matrix" else 1) for kind, share in busy.items()
    )
    energy_j = stage.energy_j.sum() + stage.energy_j[Component.MATRIX] * (factors["power"] - 1)
    return max(
        busiest + rest, energy_j / (chip["power_cap"] - chip["energy.static"]) / max(stage.duration_ps, 1) * 1e12
    )


def _varied_range(result: Result) -> tuple[float, float]:
    run, weights = result.run, dict.fromkeys(result.totals, 0.0)
    for slot in run.slots:
        weights[slot.stage] += slot.stage.duration_ps * times_run(run, slot)
    low, high = (
        sum(weight * _varied_share(result, stage, factors) for stage, weight in weights.items()) / sum(weights.values())
        for factors in (_factors(run.chip, 0), _factors(run.chip, 1))
    )
    return min(float(low), 1.0), max(float(high), 1.0)


def _measured_error(run: Run, work: str) -> tuple[float, str, str] | None:
    """With what it was measured on, and a sentence that says so."""
    known = {entry["work"]: entry for entry in run.chip["accuracy"]}
    if work in known:
        error, rows = known[work]["error"], known[work]["rows"]
        where = f"on {rows:,} {work} measurements that it was not fitted to"
        return error, "such work", f"Checked against silicon: a mean error of {format_share(error)} {where}."
    parts = [name for name in known if name != "power" and (name != "collective" or run.split.chips > 1)]
    if work not in ("whole model", "serving") or not parts:
        return None
    error = max(known[name]["error"] for name in parts)
    where = f"a mean error of {format_share(error)} or less on {', '.join(parts)}"
    return error, "parts", f"Checked against silicon in parts: {where}. This run as a whole is unchecked."


def assess(result: Result) -> dict[str, Any]:
    run, work = result.run, kind_of_work(result.run)
    chip, measured = run.chip, _measured_error(run, work)
    is_changed = (
        any(not setting.startswith("price.") for setting in run.options.settings) or chip.is_changed_since_checked
    )
    low, high = _varied_range(result) if is_changed or not measured else (1.0, 1.0)
    if not measured:
        low, high = min(low, 1 / _LEAST_DOUBT), max(high, _LEAST_DOUBT)
    else:
        low, high = min(low, 1 / (1 + measured[0])), max(high, 1 + measured[0])
    span = f"{format_seconds(low * run.latency_s)} to {format_seconds(high * run.latency_s)}"
    if not measured:
        text = f"{chip.name} is unchecked against silicon{' on such work' * bool(chip['accuracy'])}."
        text += f" Varying its estimated figures gives {span}."
    elif is_changed:
        text = f"This variant is unchecked: expect {span}. Unchanged, its mean error is {format_share(measured[0])}."
    else:
        text = measured[2]
    is_checked = bool(measured) and not (is_changed or run.model.uncosted)
    is_remainder = is_partial(run.model.uncosted)
    if is_remainder:
        text = f"This is not the model's time: it leaves out {describe_essential(run.model.uncosted)}."
    elif run.model.uncosted:
        text += " It leaves out the uncosted nodes."
    return {
        "work": work,
        "is_checked": is_checked,
        "checked_on": measured[1] if measured and is_checked else None,
        "mean_error": measured[0] if measured else None,
        "low_latency_s": low * run.latency_s,
        "high_latency_s": high * run.latency_s,
        "is_remainder": is_remainder,
        "text": text,
    }
