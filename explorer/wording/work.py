"""A stage in words: its work, its tiling and its loops."""

import math

from explorer.engine.tiling import G, K, M, N
from explorer.hardware.chip import Chip
from explorer.plan.kernels import SHARES, Exchange, Kernel
from explorer.simulation.kernel_runs import Stage
from explorer.simulation.run import Run
from explorer.units.display import (
    format_bytes,
    format_share,
)

_DIMS = {G: "groups", M: "M", N: "N", K: "K"}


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
    adder = f", summed by the {run.chip.collectives.label}s" if first.summed_bytes and len(run.machine.engines) else ""
    part = f"{exchange.share}/{SHARES} of " * (exchange.share < SHARES)
    return f"{part}{size} among {exchange.chips:,} chips, {how}{adder}"


def describe_work(run: Run, stage: Stage) -> str:
    work = stage.work
    if not isinstance(work, Kernel):
        return describe_exchange(run, work, stage)
    parts = [work.shape + (" a chip" if run.split.tp > 1 else ""), work.formats.arithmetic.upper()]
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
    return f"{chip.tiles.label}s: {splits or 'one'}. Blocks of {blocks}. {nest}{masked}"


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
    who = f"each of {tiles:,} {chip.tiles.label}s ({grid})" if tiles > 1 else f"one {chip.tiles.label}"
    blocks = " × ".join(f"{tiling.blocks[dim]:,}" for dim in (M, N, K))
    holds = f"; its {'B' if tiling.n_outer else 'A'} blocks stay through the inner loops" * bool(tiling.holds)
    return [*lines, f"{who} multiplies a block of {blocks}, {tiling.dataflow or chip.matrix.dataflow}{holds}"]
