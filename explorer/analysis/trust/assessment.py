"""How far to trust a result: its chip's measured error on such work, or else a range from its estimated figures."""

from explorer.analysis.metrics.operators import times_run
from explorer.analysis.metrics.summary_types import Trust
from explorer.analysis.result import Result
from explorer.analysis.trust.coverage import kind_of_work
from explorer.analysis.trust.evidence import Evidence, find_evidence
from explorer.hardware.chip import Chip
from explorer.plan.lowering.energy import Component
from explorer.simulation.kernel_runs import KernelRun
from explorer.units.display import format_seconds, format_share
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
_MOST_GAPS_NAMED = 3


def _factors(chip: Chip, end: int, doubted: tuple[str, ...]) -> dict[str, float]:
    factors = dict.fromkeys(_SPREADS, 1.0)
    for kind, spreads in _SPREADS.items():
        for key, spread in spreads.items():
            if key in chip.figures and chip.figures[key].status in doubted:
                factors[kind] *= spread[end]
    return factors


def _varied_share(result: Result, kernel_run: KernelRun, factors: dict[str, float]) -> float:
    """Of a stage's time: the busiest resource, the rest as latency, and no less than the power cap allows."""
    chip = result.run.chip
    busy = result.totals[kernel_run].busy
    rest = max(1 - max(busy.values()), 0) * factors["latency"]
    busiest = max(
        share * factors[kind] * (kernel_run.clock_share if kind == "matrix" else 1) for kind, share in busy.items()
    )
    energy_j = kernel_run.energy_j.sum() + kernel_run.energy_j[Component.MATRIX] * (factors["power"] - 1)
    return max(
        busiest + rest, energy_j / (chip.power_cap_w - chip.energy.static_w) / max(kernel_run.duration_ps, 1) * 1e12
    )


def _varied_range(result: Result, doubted: tuple[str, ...]) -> tuple[float, float]:
    run = result.run
    weights = dict.fromkeys(result.totals, 0.0)
    for scheduled in run.timeline:
        weights[scheduled.kernel_run] += scheduled.kernel_run.duration_ps * times_run(run, scheduled)
    low, high = (
        sum(weight * _varied_share(result, kernel_run, factors) for kernel_run, weight in weights.items())
        / sum(weights.values())
        for factors in (_factors(run.chip, 0, doubted), _factors(run.chip, 1, doubted))
    )
    return min(float(low), 1.0), max(float(high), 1.0)


def _range(result: Result, evidence: Evidence, is_changed: bool) -> tuple[float, float]:
    """As shares of the latency."""
    if evidence.error is None:
        # A constant that was fitted to other work is a guess for this, and the chip will do no better than on that.
        low, high = _varied_range(result, ("estimated", "fitted"))
        errors = [entry.error for entry in result.run.chip.accuracy if entry.work != "power"]
        doubt = max([_LEAST_DOUBT, *(1 + error for error in errors)])
    else:
        low, high = _varied_range(result, ("estimated",)) if is_changed else (1.0, 1.0)
        doubt = 1 + evidence.error
    return min(low, 1 / doubt), max(high, doubt)


def _unchecked_words(chip: Chip, evidence: Evidence) -> str:
    if evidence.gaps:
        named = "; ".join(evidence.gaps[:_MOST_GAPS_NAMED])
        return f"{chip.name} is unchecked against silicon on such work. Its measurements do not cover: {named}."
    if any(entry.work != "power" for entry in chip.accuracy):
        return (
            f"{chip.name} counts as unchecked: its file does not say which formats and sizes were measured. "
            "Calibrate it again to record them."
        )
    return f"{chip.name} is unchecked against silicon."


def _words(chip: Chip, evidence: Evidence, is_changed: bool, span: str) -> str:
    if evidence.error is None:
        return f"{_unchecked_words(chip, evidence)} Varying its uncertain figures gives {span}."
    error = format_share(evidence.error)
    works = ", ".join(entry.work for entry in evidence.entries)
    if is_changed:
        where = f" or less on parts of such a run: {works}" if evidence.checked_on == "parts" else ""
        return f"This variant is unchecked: expect {span}. Unchanged, its mean error is {error}{where}."
    if evidence.checked_on == "parts":
        where = f"a mean error of {error} or less on {works}"
        return f"Checked against silicon in parts: {where}. This run as a whole is unchecked."
    where = f"on {evidence.entries[0].rows:,} {works} measurements that it was not fitted to"
    return f"Checked against silicon: a mean error of {error} {where}."


def assess(result: Result) -> Trust:
    run = result.run
    evidence = find_evidence(result.run)
    is_changed = any(entry.fingerprint != run.chip.fingerprint for entry in evidence.entries)
    low_s, high_s = (share * run.latency_s for share in _range(result, evidence, is_changed))
    text = _words(run.chip, evidence, is_changed, f"{format_seconds(low_s)} to {format_seconds(high_s)}")
    is_checked = bool(evidence.entries) and not (is_changed or run.model.uncosted)
    is_remainder = is_partial(run.model.uncosted)
    if is_remainder:
        text = f"This is not the model's time: it leaves out {describe_essential(run.model.uncosted)}."
    elif run.model.uncosted:
        text += " It leaves out the uncosted nodes."
    return Trust(
        work=kind_of_work(run),
        is_checked=is_checked,
        checked_on=evidence.checked_on if is_checked else None,
        mean_error=evidence.error,
        low_latency_s=low_s,
        high_latency_s=high_s,
        is_remainder=is_remainder,
        text=text,
    )
