"""How each figure of a run was reached. The keys are those of the summary."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from explorer.analysis.bottleneck.levers import figure_name, setting_figures
from explorer.analysis.bottleneck.what_if import Gain
from explorer.analysis.bottleneck.why import Explanation, Part
from explorer.analysis.derivations.operator import derive_operator, energy_inputs
from explorer.analysis.derivations.power import derive_power
from explorer.analysis.derivations.terms import Derivation, Term, inputs, largest_shares
from explorer.analysis.metrics.formats_used import arithmetic_shares, mean_peak_flops_per_s
from explorer.analysis.metrics.operators import mean_clock, operator_figures, repeats, times_run
from explorer.analysis.metrics.run_path import PATH_PARTS, part_times_s
from explorer.analysis.result import Result
from explorer.hardware.spec.figures import Figure
from explorer.hardware.spec.loading import load_chip
from explorer.simulation.run import Run, ScheduledOperator
from explorer.wording.limits import STAGE_TIMES

__all__ = ["Derivation", "derive", "derive_gain", "derive_part"]

_TIMES = {"latency_s": "Latency", "time_to_first_token_s": "Time to first token", "time_per_token_s": "Time per token"}
_SUMS = {
    "matmul_flops": ("Matrix work", "FLOP", "Two operations for each useful MAC"),
    "dram_traffic_bytes": ("DRAM traffic", "B", "The bytes that cross the DRAM channels"),
    "noc_traffic_bytes": ("NoC traffic", "B", "Each byte once for every link of the NoC that it crosses"),
    "link_traffic_bytes": ("Link traffic", "B", "The bytes that leave the chips' ports"),
    "host_traffic_bytes": ("Host traffic", "B", "The bytes that cross the host links"),
    "energy_j": ("Energy", "J", "Each MAC, vector operation and byte times its price, with a share of static energy"),
}
_MEMORY = {
    "weight_bytes": ("Weights", "Its share of the parameters, times the bytes of their format."),
    "cache_bytes": ("KV cache", "Its share of the keys, values and recurrent state of all the requests that it holds."),
    "activation_bytes": ("Activations", "The most that are alive at once, with those saved for a backward pass."),
    "training_bytes": ("Training state", "Its share of the gradients and of the optimiser's state."),
    "capacity_bytes": ("Room", "The chip's DRAM or, if it has none, the SRAM that can hold tensors."),
}


def derive(result: Result, summary: dict[str, Any], key: str, operator_id: int = 0) -> Derivation:
    """Also `power_per_chip_w`, `clock_hz`, `sram.0`, a table's entry such as `memory.…`, and a slot's `operator.…`."""
    head, _, tail = key.partition(".")
    if head == "operator":
        return derive_operator(result, operator_id, tail)
    for family in (_time, _path, _rate, _total, derive_power, _room):
        if derivation := family(result, summary, head, tail):
            return derivation
    raise KeyError(key)


def _by_operator(run: Run, time_ps: Callable[[ScheduledOperator], float]) -> list[tuple[str, float]]:
    return [
        (scheduled.kernel_run.work.name, time_ps(scheduled) * times_run(run, scheduled) / run.plan.pp * 1e-12)
        for scheduled in run.timeline
    ]


def _pace_setters(result: Result) -> tuple[Figure, ...]:
    """The figures behind the bounds of at least a tenth of the time."""
    run = result.run
    times_ps = Counter[str]()
    for scheduled in run.timeline:
        times_ps[result.totals[scheduled.kernel_run].cause] += scheduled.kernel_run.duration_ps
    causes = [cause for cause, time_ps in times_ps.most_common() if time_ps >= run.duration_ps / 10]
    keys = [key for cause in causes[:2] for key in setting_figures(run, cause)]
    return inputs(
        run.chip, "clock", *keys, *["power_cap"] * any(kernel_run.clock_share < 1 for kernel_run in result.totals)
    )


def _link_figures(result: Result) -> tuple[Figure, ...]:
    """Those of each level that the run's collectives cross, and of their latency."""
    causes = dict.fromkeys(cause for totals in result.totals.values() for cause in totals.link_busy)
    keys = [key for cause in (*causes, "link_latency") for key in setting_figures(result.run, cause)]
    return inputs(result.run.chip, *keys)


def _path(result: Result, summary: dict[str, Any], key: str, part: str) -> Derivation | None:
    if key != "critical_path_s":
        return None
    run = result.run
    amounts = list(
        zip(
            (scheduled.kernel_run.work.name for scheduled in run.timeline),
            part_times_s(run, result.path, part),
            strict=True,
        )
    )
    used = _pace_setters(result)
    if part == "communication":
        used = _link_figures(result)
    elif part == "host":
        amounts.append((STAGE_TIMES["host_wait_s"], summary["host_wait_s"]))
        used = inputs(run.chip, "host.bandwidth", "host.latency", "host.cores")
    sentence = {
        "compute": "The operators on the path of one token or step, without the communication that they wait for.",
        "communication": "The collectives and sends that one token or step waits for, and the delay that others cause.",
        "host": "One token's or step's transfers over the host link, the server's work, and the wait for data.",
        "waiting": "A token waits while the busiest stage runs these operators for other micro-batches.",
    }[part]
    return Derivation(Term(PATH_PARTS[part], summary[key][part], "s"), sentence, largest_shares(amounts, "s"), used)


def _time(result: Result, summary: dict[str, Any], key: str, _: str) -> Derivation | None:
    run = result.run
    latency = Term("Latency", summary["latency_s"], "s")
    mean = " of the mean pipeline stage" * (run.plan.pp > 1)
    if key in _TIMES and key != "latency_s" and run.sizes.phase == "serve":
        later = Term("Tokens after the first", run.sizes.output_tokens - 1, "tokens")
        if key == "time_per_token_s":
            sentence = "A request's latency less its time to the first token, divided by its later tokens."
            other = Term("Time to first token", summary["time_to_first_token_s"], "s")
        else:
            sentence = "A request's latency less its later tokens: its wait for room, and its own prefill."
            other = Term("Time per token", summary.get("time_per_token_s", 0), "s")
        return Derivation(
            Term(_TIMES[key], summary[key], "s"), sentence, (latency, other, later), _pace_setters(result)
        )
    if key in _TIMES:
        on_path = zip(run.timeline, result.path.own_runs, strict=True)
        amounts = [
            (scheduled.kernel_run.work.name, scheduled.kernel_run.duration_ps * runs * 1e-12)
            for scheduled, runs in on_path
        ]
        amounts.append((PATH_PARTS["waiting"], summary["critical_path_s"]["waiting"]))
        amounts.append((STAGE_TIMES["host_wait_s"], summary["host_wait_s"]))
        terms = largest_shares(amounts, "s")
        sentence = "The simulated times of the operators on the path of one token or step, summed over the layers."
        return Derivation(Term(_TIMES[key], summary[key], "s"), sentence, terms, _pace_setters(result))
    if key not in STAGE_TIMES:
        return None
    figure = Term(STAGE_TIMES[key], summary[key], "s")
    links = _link_figures(result)
    if key in ("bubble_s", "host_wait_s"):
        busy = Term("Operators", summary["compute_s"] + summary["exposed_communication_s"], "s")
        other = next(Term(STAGE_TIMES[name], summary[name], "s") for name in ("bubble_s", "host_wait_s") if name != key)
        if key == "host_wait_s":
            sentence = "How long the hosts are still loading the next batch after the chips have finished this one."
            return Derivation(
                figure, sentence, (latency, busy, other), inputs(run.chip, "host.cores", "host.bandwidth")
            )
        counts = (Term("Pipeline", run.plan.pp, "stages"), Term("Micro-batches", run.plan.micro_batches, "in flight"))
        chunks = (Term("Each prompt", run.plan.chunks, "chunks"),) * (run.plan.chunks > 1)
        return Derivation(
            figure,
            f"The latency, less the operators{mean} and the wait for the hosts.",
            (latency, busy, other, *counts, *chunks),
        )
    sentence, time_ps = {
        "compute_s": (
            f"The operators{mean}, without exposed communication.",
            lambda scheduled: scheduled.kernel_run.duration_ps - scheduled.exposed_ps,
        ),
        "exposed_communication_s": (
            "Collectives and sends that run alone, and the delay that the others cause.",
            lambda scheduled: scheduled.exposed_ps,
        ),
        "hidden_communication_s": (
            "What collectives would take alone, less the delay that they cause these kernels.",
            lambda scheduled: scheduled.hidden_ps,
        ),
    }[key]
    used = _pace_setters(result) if key == "compute_s" else links
    return Derivation(figure, sentence, largest_shares(_by_operator(run, time_ps), "s"), used)


def _rate(result: Result, summary: dict[str, Any], key: str, _: str) -> Derivation | None:
    run = result.run
    latency = Term("Latency", summary["latency_s"], "s")
    if key in ("tokens_per_s", "samples_per_s"):
        unit = key.removesuffix("_per_s")
        batch = Term("Batch", run.sizes.batch, "inputs")
        each = Term(f"{unit.capitalize()} of each", round(summary[key] * latency.value / batch.value), unit)
        sentence = f"Batch × new {unit} of each input, divided by the latency, for the whole system."
        return Derivation(
            Term("Throughput", summary[key], f"{unit}/s"), sentence, (batch, each, latency), _pace_setters(result)
        )
    if key == "tokens_per_s_per_user":
        each = Term("Time per token", summary["time_per_token_s"], "s")
        return Derivation(
            Term("For each user", summary[key], "tokens/s"), "One, divided by the time per token.", (each,)
        )
    if key == "matrix_utilisation":
        terms = (
            Term("Matrix work", summary["matmul_flops"], "FLOP"),
            latency,
            Term("Peak of a chip", mean_peak_flops_per_s(run), "FLOP/s"),
            Term("Chips", summary["chips"], "chips"),
        )
        sentence = "Useful matrix work, divided by latency × peak × chips. Padding and repeated work are not useful."
        return Derivation(
            Term("Matrix use", summary[key], "%"),
            sentence,
            terms,
            inputs(run.chip, *(f"peak.{name}" for name in arithmetic_shares(run)), "matrix.efficiency"),
        )
    if key == "embedding_hit_rate":
        skew = f"{run.partition.tables.skew:g}" if run.partition.tables else "0"
        sentence = (
            f"The most used rows stay in SRAM. This is their share of the lookups, with an assumed skew of {skew}."
        )
        return Derivation(
            Term("Lookups served by SRAM", summary[key], "%"),
            sentence,
            (Term("SRAM", run.machine.last_level.capacity_bytes, "B"),),
        )
    if key == "trust":
        ends = {"The least to expect": "low_latency_s", "The most to expect": "high_latency_s"}
        return Derivation(
            latency, summary[key]["text"], tuple(Term(name, summary[key][end], "s") for name, end in ends.items())
        )
    if key == "simulate_s":
        return Derivation(
            Term("Time to simulate", summary[key], "s"), "Measured on this computer, with the search for a plan."
        )
    return None


def _total(result: Result, summary: dict[str, Any], key: str, tail: str) -> Derivation | None:
    run = result.run
    array = ("matrix.array", "matrix.dataflow", f"matrix.macs_per_cycle.{result.run.formats.arithmetic}")
    if key in _SUMS:
        name, unit, rule = _SUMS[key]
        figures = zip(run.timeline, operator_figures(result), strict=True)
        amounts = (
            (scheduled.kernel_run.work.name, float(getattr(own, key) * repeats(run, scheduled)))
            for scheduled, own in figures
        )
        used = energy_inputs(run.chip, run.formats.arithmetic, mean_clock(run) < 1) * (key == "energy_j")
        return Derivation(
            Term(name, summary[key], unit),
            f"{rule}, summed over all operators and chips.",
            largest_shares(amounts, unit),
            used,
        )
    if key == "matrix_cycles":
        sentence = "The cycles of the busiest matrix unit, over all its blocks, with loading, fill, drain and padding."
        at_full_clock = Term(
            "At the full clock and its efficiency",
            summary[key] / run.chip.clock_hz / run.chip.matrix.efficiency,
            "s",
        )
        return Derivation(
            Term("Matrix cycles", summary[key], "cycles"),
            sentence,
            (at_full_clock,),
            inputs(run.chip, *array, "clock", "matrix.efficiency"),
        )
    if key == "matrix_sram_elements":
        name = f"{tail[0].upper()} {tail[2:]}"
        sentence = "Between the matrix units and their SRAM, on all chips. What streams is counted again in each fold."
        return Derivation(Term(name, summary[key][tail], "elements"), sentence, (), inputs(run.chip, *array))
    return None


def _room(result: Result, summary: dict[str, Any], key: str, tail: str) -> Derivation | None:
    run = result.run
    memory = tuple(Term(name, summary["memory"][part], "B") for part, (name, _) in _MEMORY.items())
    capacity = inputs(run.chip, *["dram.capacity"] if run.machine.dram else ["tiles.sram", "shared_sram.capacity"])
    if key == "memory":
        name, sentence = _MEMORY[tail]
        return Derivation(Term(name, summary[key][tail], "B"), f"Of the fullest chip. {sentence}", memory, capacity)
    if key == "chips":
        how = "As many as were asked for" if run.options.chips else "The fewest that hold the run in the ways allowed"
        ways = {"Tensor parallel": run.plan.tp, "Pipeline": run.plan.pp, "Data parallel": run.plan.dp}
        terms = (*(Term(name, count, "ways") for name, count in ways.items()), *memory)
        return Derivation(
            Term("Chips", summary[key], "chips"), f"{how}. The bytes are the fullest chip's.", terms, capacity
        )
    if key == "running_requests":
        sentence = "As many of the batch as have room for their caches; the others wait."
        return Derivation(
            Term("Running at once", summary[key], "requests"),
            sentence,
            (Term("Batch", run.sizes.batch, "requests"), *memory),
            capacity,
        )
    if key == "sram":
        level = summary[key][int(tail)]
        terms = (
            Term("Capacity of each", level["capacity_bytes"], "B"),
            Term("There are", level["instances"], "of them"),
        )
        sentence = "The most that the fullest of them holds at any time of the trace, in buffers and resident tensors."
        keys = ("clusters.sram", "shared_sram.capacity") if int(tail) else ("tiles.sram",)
        return Derivation(
            Term(f"Peak in {level['level']}", level["peak_bytes"], "B"), sentence, terms, inputs(run.chip, *keys)
        )
    return None


def derive_part(result: Result, found: Explanation, part: Part) -> Derivation:
    if part.cause == "rest":
        shown = len(found.largest_parts) - 1
        terms = tuple(Term(small.name, small.time_ps * 1e-12, "s") for small in found.parts[shown:])
        return Derivation(Term(part.name, part.time_ps * 1e-12, "s"), "The sum of the smallest parts.", terms)
    sentence = {
        "loading": "The matrix units' cycles that more MACs would not shorten: loading an array, filling and draining.",
        "link_latency": "Starting each collective or send, its handshake, and the latency of its route at each step.",
        "host_wait": "How long the hosts are still loading the next batch after the chips have finished this one.",
        "transit": "The latencies of memories and of the NoC that the critical path has to sit through.",
        "reads": "A tile takes in only as many bytes in each latency of the DRAM as it can have in flight.",
    }.get(
        part.cause, "The time that the critical path spends here, working or in a queue. What runs beside it is free."
    )
    terms = (
        Term(found.title, found.total_ps * 1e-12, "s"),
        Term("This part of it", part.time_ps / found.total_ps, "%"),
    )
    used = inputs(result.run.chip, *setting_figures(result.run, part.cause, found.kernel_runs))
    return Derivation(Term(part.name, part.time_ps * 1e-12, "s"), sentence, terms, used)


def derive_gain(result: Result, found: Explanation, gain: Gain, scope: str) -> Derivation:
    run = result.run
    changed = load_chip(gain.options.chip, gain.options.settings)
    keys = [setting.partition("=")[0] for setting in gain.options.settings if setting not in run.options.settings]
    changes = [f"{figure_name(figure.key)} at {figure.text}" for figure in inputs(changed, *keys)]
    change = "; ".join(changes) or f"{gain.options.micro_batches} micro-batches"
    sentence = f"The {scope} was simulated again with {change}. Defaults that depend on a changed figure follow it."
    terms = (Term("As it is", found.total_ps * 1e-12, "s"), Term("With the change", gain.time_ps * 1e-12, "s"))
    figure = Term(f"{gain.name} {'saves' if gain.saved >= 0 else 'costs'}", abs(gain.saved), "%")
    return Derivation(figure, sentence, terms, inputs(run.chip, *keys))
