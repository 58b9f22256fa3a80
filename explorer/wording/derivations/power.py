"""How a run's figures of power and energy were reached."""

from explorer.analysis.bottleneck.why import list_uses, mean_clock_share, total_time_ps
from explorer.analysis.metrics.chip_figures import figures_of
from explorer.analysis.metrics.operators import mean_clock
from explorer.analysis.metrics.summary_types import Summary
from explorer.analysis.result import Result
from explorer.analysis.trace.curves import POWER_ROWS
from explorer.hardware.chip import Chip
from explorer.hardware.spec.figures import Figure
from explorer.wording.derivations.terms import Derivation, Term, summary_term

COMPONENTS = ("Matrix units", "Vector units", "SRAM", "NoC", "DRAM", "Links")  # by Component
_PARTS = dict(zip(POWER_ROWS, ("Static", *COMPONENTS), strict=True))
_LEFT_OUT = "Hosts, switches and cooling are left out."


def energy_inputs(chip: Chip, dtype: str, is_throttled: bool) -> tuple[Figure, ...]:
    mac = f"macs.{dtype}" if dtype in chip.energy.macs_j else "mac"
    costs = ("static", mac, "vector_op", "tile_sram", "shared_sram", "noc_hop", "dram", "link")
    throttling_keys = ("power_cap", "energy.voltage_exponent") if is_throttled else ()
    return figures_of(chip, *throttling_keys, *(f"energy.{name}" for name in costs))


def _clock(result: Result) -> Derivation:
    chip = result.run.chip
    uses = list_uses(result, "run", 0)
    slowed = [use for use in uses if use.kernel_run.clock_share < 1]
    lowest = min(use.kernel_run.clock_share for use in uses)
    terms = (
        Term("Time under the cap", total_time_ps(slowed) / (total_time_ps(uses) or 1), "%"),
        Term("Lowest clock", lowest * chip.clock_hz, "Hz"),
        Term("Energy costs, at that clock", chip.energy_share(lowest), "%"),
    )
    sentence = "An operator whose mean power would pass the cap runs at a lower clock and voltage. This is their mean."
    used = figures_of(chip, "clock", "power_cap", "energy.voltage_exponent")
    return Derivation(Term("Mean clock", mean_clock_share(uses) * chip.clock_hz, "Hz"), sentence, terms, used)


def derive_power(result: Result, summary: Summary, key: str, tail: str) -> Derivation | None:
    run = result.run
    chips = Term("Chips", summary.chips, "chips")
    energy = Term("Energy", summary.energy_j, "J")
    latency = Term("Latency", summary.latency_s, "s")
    power = Term("Mean power of all chips", summary.avg_power_w, "W")
    window = Term("Window", summary.peak_power_window_s, "s")
    used = energy_inputs(run.chip, run.formats.arithmetic, mean_clock(run) < 1)
    match key:
        case "avg_power_w":
            figure = Term("Mean power", summary.avg_power_w, "W")
            return Derivation(figure, "The energy of all chips, divided by the latency.", (energy, latency), used)
        case "power_per_chip_w":
            figure = Term("Power per chip", summary.power_per_chip_w, "W")
            sentence = "Energy, divided by latency × chips. "
            sentence += "Energy is each event of the trace times its energy cost, plus static power."
            return Derivation(figure, sentence, (energy, latency, chips), used)
        case "peak_power_w":
            figure = Term("Peak power", summary.peak_power_w, "W")
            static = Term("Static, of all chips", run.chip.energy.static_w * summary.chips, "W")
            dynamic = Term("Dynamic, of those at work together", figure.value - static.value, "W")
            sentence = "The highest mean over a short window, plus static power. The cap holds only an operator's mean."
            return Derivation(figure, sentence, (dynamic, static, window), used)
        case "peak_power_window_s":
            return Derivation(window, "Peak power is the highest mean over this time. It is the same for all chips.")
        case "clock_hz":
            return _clock(result)
        case "energy_by_component_j":
            figure = summary_term(summary, f"{key}.{tail}", f"Energy: {_PARTS[tail]}", "J")
            parts = [Term(_PARTS[row], joules, "J") for row, joules in summary.energy_by_component_j.items() if joules]
            rule = "Its events in the trace times their energy costs, on all chips."
            if tail == "static":
                rule = "Static power × latency × chips."
            return Derivation(figure, f"{rule} The terms add up to the run's energy.", tuple(parts), used)
        case "energy_per_token_j" | "energy_per_sample_j":
            unit = key.removeprefix("energy_per_").removesuffix("_j")
            figure = summary_term(summary, key, f"Energy per {unit}", "J")
            terms = (power, _throughput(summary, unit))
            return Derivation(figure, f"Power, divided by throughput. {_LEFT_OUT}", terms, used)
        case "tokens_per_s_per_w" | "samples_per_s_per_w":
            unit = key.removesuffix("s_per_s_per_w")
            figure = summary_term(summary, key, "Rate per watt", f"{unit}s/s/W")
            terms = (_throughput(summary, unit), power)
            return Derivation(figure, f"Throughput, divided by power. {_LEFT_OUT}", terms, used)
    return None


def _throughput(summary: Summary, unit: str) -> Term:
    return summary_term(summary, f"{unit}s_per_s", "Throughput", f"{unit}s/s")
