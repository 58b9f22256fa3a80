"""How each figure of one operator, on one chip, was reached."""

import math

from explorer.analysis.bottleneck.causes import UNITS, level_of
from explorer.analysis.bottleneck.levers import setting_figures
from explorer.analysis.bottleneck.why import explain
from explorer.analysis.derivations.terms import Derivation, Term, inputs, largest_shares
from explorer.analysis.result import Result
from explorer.analysis.trace.tiling_blocks import compare_dataflows
from explorer.engine.tiling import DATAFLOWS, K, M, N
from explorer.hardware.chip import Chip
from explorer.hardware.machine import Unit
from explorer.hardware.spec.figures import Figure
from explorer.plan.kernels import Kernel
from explorer.plan.lowering.blocks import matrix_unit
from explorer.plan.lowering.energy import Component
from explorer.simulation.kernel_runs import KernelRun, fastest
from explorer.simulation.run import Run
from explorer.units.display import format_share
from explorer.wording.limits import cause_names, resource_names

FIGURES = {
    "duration_s": "Time",
    "matmul_flops": "Matrix work",
    "matrix_utilisation": "Matrix use",
    "dram_traffic_bytes": "DRAM traffic",
    "energy_j": "Energy",
    "power_w": "Mean power",
}
DATAFLOW_FIGURES = {"cycles": "Cycles", "a_reads": "A reads", "b_reads": "B reads", "c_writes": "C writes"}
_ENERGY_KEYS = tuple(
    f"energy.{name}" for name in ("static", "mac", "vector_op", "tile_sram", "shared_sram", "noc_hop", "dram", "link")
)
COMPONENTS = ("Matrix units", "Vector units", "SRAM", "NoC", "DRAM", "Links")


def energy_inputs(chip: Chip, dtype: str, is_throttled: bool) -> tuple[Figure, ...]:
    mac = f"energy.macs.{dtype}" if dtype in chip.energy.macs_j else "energy.mac"
    prices = (mac if key == "energy.mac" else key for key in _ENERGY_KEYS)
    return inputs(chip, *("power_cap", "energy.voltage_exponent") * is_throttled, *prices)


def derive_operator(result: Result, index: int, key: str) -> Derivation:
    run = result.run
    kernel_run = result.run.timeline[index].kernel_run
    chip = run.chip
    totals = result.totals[kernel_run]
    work = kernel_run.work
    head, _, tail = key.partition(".")
    time = Term("Time", kernel_run.duration_ps * 1e-12, "s")
    flops = Term("Matrix work", totals.flops, "FLOP")
    energy = Term("Energy", totals.energy_j, "J")
    seconds = max(time.value, 1e-12)
    prices = energy_inputs(chip, work.formats.arithmetic, kernel_run.clock_share < 1)
    if head in DATAFLOWS:
        return _dataflow(run, kernel_run, head, tail)
    match head:
        case "busy":
            return _level_busy(result, kernel_run, tail) if level_of(tail) else _busy(result, kernel_run, tail)
        case "tiling_s":
            return _tiling(kernel_run)
        case "duration_s":
            parts = explain(result, "operator", index).parts
            sentence = "From its launch to its last write, in the engine. The terms are its critical path."
            terms = tuple(Term(part.name, part.time_ps * 1e-12, "s") for part in parts)
            return Derivation(
                time,
                sentence,
                terms,
                inputs(chip, *setting_figures(run, parts[0].cause, [kernel_run]) if parts else ()),
            )
        case "matmul_flops" if isinstance(work, Kernel) and work.products:
            sizes = zip(("Groups", "M", "N", "K"), work.sizes, ("groups", *["elements"] * 3), strict=True)
            factors = (Term("Products", len(work.products), "products"), Term("Unmasked", float(work.unmasked), "%"))
            sentence = "Two operations a MAC, times all of the terms. Padding is not counted."
            return Derivation(flops, sentence, (*(Term(*size) for size in sizes), *factors))
        case "matmul_flops":
            return Derivation(flops, "It has no matrix product.")
        case "matrix_utilisation":
            peak = Term("Peak", work.formats.peak_flops_per_s(chip), "FLOP/s")
            figure = Term("Matrix use", flops.value / seconds / peak.value, "%")
            used = inputs(chip, f"peak.{work.formats.arithmetic}", "matrix.efficiency")
            return Derivation(figure, "Matrix work, divided by time × peak.", (flops, time, peak), used)
        case "dram_traffic_bytes":
            return _dram_traffic(run, kernel_run, totals.dram_bytes)
        case "energy_j":
            static = ("Static", chip.energy.static_w * time.value)
            terms = largest_shares([*((COMPONENTS[at], kernel_run.energy_j[at]) for at in Component), static], "J")
            sentence = "Each MAC, vector operation and byte of the trace times its price, plus static power × time."
            if (share := chip.energy_share(kernel_run.clock_share)) < 1:
                sentence += f" The cap lowers the voltage, and the prices on the chip to {format_share(share)}."
            return Derivation(energy, sentence, terms, prices)
        case "power_w":
            figure = Term("Mean power", energy.value / seconds, "W")
            return Derivation(figure, "Energy, divided by time.", (energy, time), prices)
    raise KeyError(key)


def _level_busy(result: Result, kernel_run: KernelRun, cause: str) -> Derivation:
    run = result.run
    seconds = kernel_run.duration_ps * 1e-12
    share = result.totals[kernel_run].link_busy.get(cause, 0.0)
    terms = (Term("The busiest works for", share * seconds, "s"), Term("The operator takes", seconds, "s"))
    sentence = "All chips' messages are routed. This is the time that the level's fullest link works, over the whole."
    used = inputs(run.chip, *setting_figures(run, cause, [kernel_run]))
    return Derivation(Term(f"{cause_names(run.chip)[cause]} busy", share, "%"), sentence, terms, used)


def _busy(result: Result, kernel_run: KernelRun, bound: str) -> Derivation:
    run = result.run
    share = result.totals[kernel_run].busy[bound]
    seconds = kernel_run.duration_ps * 1e-12
    usage = kernel_run.totals.usage[run.machine.of_unit(*UNITS[bound])]
    terms = [Term("The busiest works for", share * seconds, "s"), Term("The operator takes", seconds, "s")]
    if bound != "sram" and len(usage):
        amount = int(usage["amount"][(usage["busy_ps"] - usage["starved_ps"]).argmax()])
        terms.append(
            Term("It runs", amount, "cycles") if UNITS[bound][0] < Unit.SRAM else Term("It carries", amount, "B")
        )
    sentence = "The time that the busiest resource of this kind works, divided by the operator's time."
    keys = setting_figures(run, bound, [kernel_run]) + ["clock"] * (bound in ("matrix", "vector"))
    return Derivation(
        Term(f"{resource_names(run.chip)[bound]} busy", share, "%"), sentence, tuple(terms), inputs(run.chip, *keys)
    )


def _dram_traffic(run: Run, kernel_run: KernelRun, total_bytes: int) -> Derivation:
    request = kernel_run.request
    figure = Term("DRAM traffic", total_bytes, "B")
    if not run.machine.dram:
        return Derivation(figure, "The chip has no DRAM.")
    amounts = [
        (f"{verb} {access.tensor.name}", access.size_bytes * (1 - share))
        for verb, accesses, shares in (
            ("Reading", request.work.inputs, request.placement.inputs),
            ("Writing", request.work.outputs, request.placement.outputs),
        )
        for access, share in zip(accesses, shares, strict=False)
    ]
    amounts += (
        [(f"Prefetching {request.prefetch.tensor.name}", request.prefetch.size_bytes)] if request.prefetch else []
    )
    if abs(rest := total_bytes - sum(size for _, size in amounts)) > 0.001 * total_bytes:
        amounts.append(("Further passes and collectives" if rest > 0 else "Less what does not pass through DRAM", rest))
    sentence = "The bytes that crossed the DRAM channels in the trace. What lies in SRAM does not."
    return Derivation(figure, sentence, largest_shares(amounts, "B"))


def _tiling(kernel_run: KernelRun) -> Derivation:
    own = fastest(kernel_run.candidates, kernel_run.pin is not None)
    best = fastest(kernel_run.candidates, False)
    times_ps = {
        "The formula's estimate": own.estimate_ps,
        **({"The search's best, in the same trial": best.simulated_ps or 0} if kernel_run.pin else {}),
        "The operator, in the run": kernel_run.duration_ps,
    }
    sentence = (
        "A formula ranks the tilings that fit, and the engine tries the best few: each alone, at the full clock and "
        "with its loops folded short. In the run, prefetching, the power cap and longer folds can change the time."
    )
    terms = tuple(Term(name, time_ps * 1e-12, "s") for name, time_ps in times_ps.items())
    return Derivation(Term("This tiling's trial", (own.simulated_ps or 0) * 1e-12, "s"), sentence, terms)


def _dataflow(run: Run, kernel_run: KernelRun, dataflow: str, key: str) -> Derivation:
    assert kernel_run.tiling and isinstance(kernel_run.work, Kernel)
    number = DATAFLOWS.index(dataflow)
    unit = matrix_unit(run.chip, kernel_run.work, dataflow)
    blocks = kernel_run.tiling.blocks
    down, across, streamed = tuple(("KNM", "KMN", "MNK")[number])
    axes = dict(zip("MNK", kernel_run.work.products[-1].axes, strict=True))
    folds = -(-blocks[axes[down]] // unit.rows) * -(-blocks[axes[across]] // unit.columns)
    stream = -(-blocks[axes[streamed]] // unit.depth) * unit.depth * unit.rows * unit.columns / unit.macs_per_cycle
    terms = [Term(f"A block's {'GMNK'[dim]}", blocks[dim], "elements") for dim in (M, N, K)]
    terms += [
        Term("Turns of a tile", math.prod(kernel_run.tiling.iterations(kernel_run.work.sizes)), "turns"),
        Term("In each turn", len(kernel_run.work.products), "products"),
        Term("Folds of a full block", folds, "folds"),
    ]
    if key == "cycles":
        cycles = {"Load": unit.load_cycles, "Fill and drain": unit.skew_cycles, f"Streaming {streamed}": stream}
        terms += [Term(name, count, "cycles") for name, count in cycles.items()]
        rule = "A block takes folds × (load + fill and drain + streaming)."
        if unit.overlaps:
            rule = "A block takes folds × the longer of load and streaming; load, fill and drain add once a block of C."
        rule += " These are the busiest unit's."
    else:
        terms.append(Term("Tiles", math.prod(kernel_run.tiling.splits), "tiles"))
        matrix, missing = {"a_reads": ("A", "N"), "b_reads": ("B", "M"), "c_writes": ("C", "K")}[key]
        times = "once a block" if missing == streamed else f"once for each fold along {missing}"
        rule = f"Each element of {matrix} is {key[2:-1].replace('write', 'written')} {times}."
        rule = "Each sum is written once, when it is complete." if missing == streamed == "K" else rule
    count = getattr(compare_dataflows(run.machine, kernel_run)[number], key)
    figure = Term(f"{DATAFLOW_FIGURES[key]}, {dataflow}", count, "cycles" if key == "cycles" else "elements")
    sentence = (
        f"The array holds {unit.rows} of {down} by {unit.columns} of {across} in a fold, while {streamed} streams by."
    )
    keys = (
        "matrix.array",
        "matrix.structure",
        "matrix.overlap",
        f"matrix.macs_per_cycle.{kernel_run.work.formats.arithmetic}",
    )
    return Derivation(figure, f"{sentence} {rule}", tuple(terms), inputs(run.chip, *keys))
