"""Results in words, the same in the window and in the terminal."""

import math
from typing import Any

from explorer.analysis.bounds import Totals
from explorer.display import (
    counted,
    format_bytes,
    format_number,
    format_quantity,
    format_seconds,
    format_share,
    format_si,
    format_time,
)
from explorer.engine.tiling import G, K, M, N
from explorer.hardware.chip import Chip
from explorer.plan.kernels import SHARES, Exchange, Kernel
from explorer.plan.run import Run
from explorer.plan.stages import Stage
from explorer.quantities import Dimension

_DIMS = {G: "groups", M: "M", N: "N", K: "K"}
_HEADLINES = {
    "time_per_token_s": "Time per token",
    "time_to_first_token_s": "Time to first token",
    "latency_s": "Latency",
    "matrix_utilisation": "Matrix use",
    "power_per_chip_w": "Power per chip",
    "tokens_per_s": "Tokens/s",
    "samples_per_s": "Samples/s",
}
TIME_PARTS = {
    "compute_s": "Computing",
    "exposed_communication_s": "Exposed communication",
    "hidden_communication_s": "Hidden communication",
    "bubble_s": "Pipeline bubbles",
    "host_wait_s": "Waiting for the hosts",
}


def resource_names(chip: Chip) -> dict[str, str]:
    """By bound, for the kinds of resource that the chip has."""
    names = {"matrix": "Matrix", "vector": "Vector", "sram": "SRAM", "noc": "NoC"}
    if "dram.label" in chip:
        names["dram"] = chip["dram.label"]
    if "links.label" in chip:
        names["link"] = chip["links.label"]
    if "host.bandwidth" in chip:
        names["host"] = "Host"
    return names


def cause_names(chip: Chip) -> dict[str, str]:
    """For the parts into which a time divides."""
    return resource_names(chip) | {
        "launch": "Launches",
        "commands": "Commands",
        "transit": "Blocks in transit",
        "reads": "Read latency",
        "communication": "Communication",
        "bubble": TIME_PARTS["bubble_s"],
        "host_wait": "Waiting for hosts",
    }


def limit_name(chip: Chip, limit: str) -> str:
    return {
        "matrix": "the matrix units",
        "vector": "the vector units",
        "sram": "SRAM bandwidth",
        "noc": "the NoC",
        "host": "the host link",
        "bubble": "pipeline bubbles",
        "host_wait": "the hosts",
    }.get(limit) or resource_names(chip).get(limit, limit)


def limit_heading(chip: Chip, limit: str) -> str:
    return f"Limited by {limit_name(chip, limit)}"


def verdict(chip: Chip, stage: Stage, totals: Totals) -> tuple[str, str]:
    """A heading and a sentence on what limits a stage."""
    more = ""
    if totals.flops:
        peak = stage.work.formats.peak_flops_per_s(chip)
        more = f" Useful work is {format_share(totals.flops / stage.duration_ps * 1e12 / peak)} of the peak."
    if stage.clock_share < 1:
        clock = format_quantity(chip["clock"] * stage.clock_share, Dimension.FREQUENCY)
        more += f" The power cap holds the clock to {clock}."
    if totals.bound == "latency":
        cause = "waiting for blocks" if chip.is_static else "the launch, commands and waiting for blocks"
        return limit_heading(chip, "latency"), f"Nothing is busy half the time; it goes on {cause}.{more}"
    members = {"sram": "port", "noc": "link", "dram": "channel", "link": "link", "host": "direction"}
    share, duration = format_share(min(totals.busy[totals.bound], 1)), format_time(stage.duration_ps)
    reason = f"The busiest {members.get(totals.bound, 'one')} works for {share} of the {duration}.{more}"
    return limit_heading(chip, totals.bound), reason


def describe_exchange(run: Run, exchange: Exchange, stage: Stage) -> str:
    size = format_bytes(max(access.size_bytes for access in exchange.inputs + exchange.outputs))
    if not stage.way:
        return f"{size} {'to DRAM' if exchange.pattern == 'evict' else 'over the host link'}"
    way, first = stage.way, stage.way.phases[0]
    how = f"{way.algorithm}, over the {plane}" if (plane := run.system.planes[way.plane]) else way.algorithm
    if exchange.pattern == "send":
        return f"{size} to the chip {abs(first.stride):,} {'on' if first.stride > 0 else 'back'}, {how}"
    if way.algorithm == "hierarchical":
        sizes = dict(sorted((phase.stride, phase.members) for phase in way.phases)).values()
        how += f" ({' × '.join(map(str, sizes))})"
    adder = (
        f", summed by the {run.chip['collectives.label']}s" if first.summed_bytes and len(run.machine.engines) else ""
    )
    part = f"{exchange.share}/{SHARES} of " * (exchange.share < SHARES)
    return f"{part}{size} among {exchange.chips:,} chips, {how}{adder}"


def describe_work(run: Run, stage: Stage) -> str:
    work = stage.work
    if not isinstance(work, Kernel):
        return describe_exchange(run, work, stage)
    parts = [work.shape + (" a chip" if run.split.tp > 1 else ""), run.formats.arithmetic.upper()]
    if any(access.tensor.is_gathered for access in work.inputs):
        parts.append(f"{format_share(run.hit_rate)} of the rows are in SRAM")
    if stage.exchange:
        parts.append(f"beside it, {stage.exchange.name}: {describe_exchange(run, stage.exchange, stage)}")
    return " · ".join(parts + [f"fused with {', '.join(work.fused)}"] * bool(work.fused))


def describe_tiling(chip: Chip, stage: Stage) -> str:
    tiling, work = stage.tiling, stage.work
    if not (tiling and isinstance(work, Kernel)):
        return ""
    dims = (M, N, K) if work.products else (M, N)
    splits = " × ".join(f"{split} along {_DIMS[dim]}" for dim, split in enumerate(tiling.splits) if split > 1)
    turns = tiling.turns(work.sizes)
    loops = ", then ".join(f"{_DIMS[dim]} × {turns[dim]:,}" for dim in tiling.order if turns[dim] > 1)
    masked = f" K is the {work.sizes[K]:,} keys that the mask leaves a row, on average." * (
        len(work.products) > 1 and work.unmasked < 1
    )
    blocks = " × ".join(f"{tiling.blocks[dim]:,}" for dim in dims)
    nest = f"Loops, outermost first: {loops}." if loops else "One turn."
    return f"{chip['tiles.label']}s: {splits or 'one'}. Blocks of {blocks}. {nest}{masked}"


def loop_nest(chip: Chip, stage: Stage) -> list[str]:
    """A product's loops in words, outermost first, and then what happens in each turn."""
    tiling, kernel = stage.tiling, stage.work
    assert tiling and isinstance(kernel, Kernel)
    turns, tiles, lines = tiling.turns(kernel.sizes), math.prod(tiling.splits), []
    for dim in (dim for dim in tiling.order if turns[dim] > 1):
        step = tiling.blocks[dim] * tiling.splits[dim]
        along = "through the groups" if dim == G else f"along {_DIMS[dim]}"
        lines.append(f"{turns[dim]:,} turns {along}, {step:,} at a time")
    grid = ", ".join(
        f"{split:,} {'over the' if dim == G else 'along'} {_DIMS[dim]}"
        for dim, split in enumerate(tiling.splits)
        if split > 1
    )
    who = f"each of {tiles:,} {chip['tiles.label']}s ({grid})" if tiles > 1 else f"one {chip['tiles.label']}"
    blocks = " × ".join(f"{tiling.blocks[dim]:,}" for dim in (M, N, K))
    holds = f"; its {'B' if tiling.n_outer else 'A'} blocks stay through the inner loops" * bool(tiling.holds)
    return [*lines, f"{who} multiplies a block of {blocks}, {tiling.dataflow or chip['matrix.dataflow']}{holds}"]


def describe_plan(summary: dict[str, Any]) -> str:
    ways = [f"{name.upper()} {count}" for name in ("tp", "pp", "ep", "dp") if (count := summary["plan"][name]) > 1]
    return " · ".join([counted(summary["chips"], "chip"), *ways])


def plan_outcome(plan: dict[str, Any]) -> str:
    if "reason" in plan:
        return plan["reason"]
    return "≈ " * (plan["status"] == "estimated") + format_seconds(plan["latency_s"])


def headline_keys(summary: dict[str, Any]) -> list[str]:
    """Of four figures, the most telling first. `derivations.derive` takes them."""
    times: list[str] = [key for key in ("time_per_token_s", "time_to_first_token_s") if key in summary] or ["latency_s"]
    rate = "tokens_per_s" if "tokens_per_s" in summary else "samples_per_s"
    return [*times, *["matrix_utilisation"] * (len(times) == 1), "power_per_chip_w", rate]


def brief_trust(summary: dict[str, Any]) -> tuple[str, str]:
    """A caption and a few characters for `summary["trust"]`."""
    trust = summary["trust"]
    if trust["is_checked"]:
        return "Checked", f"±{format_share(trust['mean_error'])}"
    low, high = (trust[end] / summary["latency_s"] for end in ("low_latency_s", "high_latency_s"))
    return "Unchecked", f"{low:.1f}–{high:.1f} ×"


def headline(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """The name and the text of each of `headline_keys`."""
    values = summary | {"power_per_chip_w": summary["avg_power_w"] / summary["chips"]}
    return [(_HEADLINES[key], _headline_text(key, values[key])) for key in headline_keys(summary)]


def _headline_text(key: str, value: float) -> str:
    if key.endswith("_per_s"):
        return format_number(float(f"{value:.3g}"))
    if key.endswith("_s"):
        return format_seconds(value)
    return format_si(value, "W") if key.endswith("_w") else format_share(value)
