"""How a run's figures of power and energy were reached."""

from typing import Any

from explorer.analysis.bottleneck.why import list_uses, mean_clock_share
from explorer.analysis.derivations.operator import COMPONENTS, energy_inputs
from explorer.analysis.derivations.terms import Derivation, Term, inputs
from explorer.analysis.metrics.operators import mean_clock
from explorer.analysis.result import Result
from explorer.analysis.trace.curves import POWER_ROWS

_PARTS = dict(zip(POWER_ROWS, ("Static", *COMPONENTS), strict=True))


def _clock(result: Result) -> Derivation:
    run = result.run
    uses = list_uses(result, "run", 0)
    full_hz = run.chip.clock_hz
    times_ps = [(use.time_ps, use.kernel_run.clock_share) for use in uses]
    slowed = sum(time_ps for time_ps, share in times_ps if share < 1) / (sum(time_ps for time_ps, _ in times_ps) or 1)
    lowest = min(share for _, share in times_ps)
    terms = (
        Term("Time under the cap", slowed, "%"),
        Term("Lowest clock", lowest * full_hz, "Hz"),
        Term("Prices on the chip, at that clock", run.chip.energy_share(lowest), "%"),
    )
    sentence = "An operator whose mean power would pass the cap runs at a lower clock and voltage. This is their mean."
    used = inputs(run.chip, "clock", "power_cap", "energy.voltage_exponent")
    return Derivation(Term("Mean clock", mean_clock_share(uses) * full_hz, "Hz"), sentence, terms, used)


def derive_power(result: Result, summary: dict[str, Any], key: str, tail: str) -> Derivation | None:
    chip = result.run.chip
    chips = Term("Chips", summary["chips"], "chips")
    terms = (Term("Energy", summary["energy_j"], "J"), Term("Latency", summary["latency_s"], "s"))
    used = energy_inputs(chip, result.run.formats.arithmetic, mean_clock(result.run) < 1)
    window = Term("Window", summary["peak_power_window_s"], "s")
    if key == "avg_power_w":
        return Derivation(
            Term("Mean power", summary[key], "W"), "The energy of all chips, divided by the latency.", terms, used
        )
    if key == "power_per_chip_w":
        sentence = (
            "Energy, divided by latency × chips. Energy is each event of the trace times its price, plus static power."
        )
        return Derivation(
            Term("Power per chip", summary["avg_power_w"] / chips.value, "W"), sentence, (*terms, chips), used
        )
    if key == "peak_power_w":
        static = Term("Static, of all chips", chip.energy.static_w * chips.value, "W")
        dynamic = Term("Dynamic, of those at work together", summary[key] - static.value, "W")
        sentence = "The highest mean over a short window, plus static power. The cap holds only an operator's mean."
        return Derivation(Term("Peak power", summary[key], "W"), sentence, (dynamic, static, window), used)
    if key == "peak_power_window_s":
        return Derivation(window, "Peak power is the highest mean over this time. It is the same for all chips.")
    if key == "clock_hz":
        return _clock(result)
    if key == "energy_by_component_j":
        parts = tuple(Term(_PARTS[row], joules, "J") for row, joules in summary[key].items() if joules)
        sentence = "Its events in the trace times their prices, on all chips. The terms add up to the run's energy."
        if tail == "static":
            sentence = "Static power × latency × chips. The terms add up to the run's energy."
        return Derivation(Term(f"Energy: {_PARTS[tail]}", summary[key][tail], "J"), sentence, parts, used)
    for unit in ("token", "sample"):
        if key in (f"energy_per_{unit}_j", f"{unit}s_per_s_per_w"):
            power = Term("Mean power of all chips", summary["avg_power_w"], "W")
            rate = summary[f"{unit}s_per_s"]
            throughput = Term("Throughput", rate, f"{unit}s/s")
            left_out = "Hosts, switches and cooling are left out."
            if key.endswith("_j"):
                figure = Term(f"Energy per {unit}", summary[key], "J")
                return Derivation(figure, f"Power, divided by throughput. {left_out}", (power, throughput), used)
            figure = Term("Rate per watt", summary[key], f"{unit}s/s/W")
            return Derivation(figure, f"Throughput, divided by power. {left_out}", (throughput, power), used)
    return None
