"""A stage in words: its work, its tiling and its loops."""

import math

from explorer.engine.tiling import G, K, M, N
from explorer.hardware.chip import Chip
from explorer.plan.kernels import SHARES, Exchange, Kernel
from explorer.simulation.kernel_runs import KernelRun
from explorer.simulation.run import Run
from explorer.units.display import (
    format_bytes,
    format_share,
)

_DIMS = {G: "groups", M: "M", N: "N", K: "K"}


def describe_exchange(run: Run, exchange: Exchange, kernel_run: KernelRun) -> str:
    size = format_bytes(max(access.size_bytes for access in exchange.inputs + exchange.outputs))
    if not kernel_run.algorithm:
        return f"{size} {'to DRAM' if exchange.pattern == 'evict' else 'over the host link'}"
    algorithm = kernel_run.algorithm
    first = kernel_run.algorithm.phases[0]
    how = f"{algorithm.name}, over the {plane}" if (plane := run.system.planes[algorithm.plane]) else algorithm.name
    if exchange.pattern == "send":
        return f"{size} to the chip {abs(first.stride):,} {'on' if first.stride > 0 else 'back'}, {how}"
    if algorithm.name == "hierarchical":
        sizes = dict(sorted((phase.stride, phase.members) for phase in algorithm.phases)).values()
        how += f" ({' × '.join(map(str, sizes))})"
    adder = f", summed by the {run.chip.collectives.label}s" if first.summed_bytes and len(run.machine.engines) else ""
    part = f"{exchange.share}/{SHARES} of " * (exchange.share < SHARES)
    return f"{part}{size} among {exchange.chips:,} chips, {how}{adder}"


def describe_work(run: Run, kernel_run: KernelRun) -> str:
    work = kernel_run.work
    if not isinstance(work, Kernel):
        return describe_exchange(run, work, kernel_run)
    parts = [work.shape + (" a chip" if run.plan.tp > 1 else ""), work.formats.arithmetic.upper()]
    if any(access.tensor.is_gathered for access in work.inputs):
        parts.append(f"{format_share(run.hit_rate)} of the rows are in SRAM")
    if kernel_run.exchange:
        parts.append(
            f"beside it, {kernel_run.exchange.name}: {describe_exchange(run, kernel_run.exchange, kernel_run)}"
        )
    return " · ".join(parts + [f"fused with {', '.join(work.fused)}"] * bool(work.fused))


def describe_tiling(chip: Chip, kernel_run: KernelRun) -> str:
    tiling = kernel_run.tiling
    work = kernel_run.work
    if not (tiling and isinstance(work, Kernel)):
        return ""
    dims = (M, N, K) if work.products else (M, N)
    splits = " × ".join(f"{split} along {_DIMS[dim]}" for dim, split in enumerate(tiling.splits) if split > 1)
    iterations = tiling.iterations(work.sizes)
    loops = ", then ".join(f"{_DIMS[dim]} × {iterations[dim]:,}" for dim in tiling.order if iterations[dim] > 1)
    masked = f" K is the {work.sizes[K]:,} keys that the mask leaves a row, on average." * (
        len(work.products) > 1 and work.unmasked < 1
    )
    blocks = " × ".join(f"{tiling.blocks[dim]:,}" for dim in dims)
    nest = f"Loops, outermost first: {loops}." if loops else "One turn."
    return f"{chip.tiles.label}s: {splits or 'one'}. Blocks of {blocks}. {nest}{masked}"


def loop_nest(chip: Chip, kernel_run: KernelRun) -> list[str]:
    """A product's loops in words, outermost first, and then what happens in each turn."""
    tiling = kernel_run.tiling
    kernel = kernel_run.work
    assert tiling and isinstance(kernel, Kernel)
    iterations = tiling.iterations(kernel.sizes)
    tiles = math.prod(tiling.splits)
    lines = []
    for dim in (dim for dim in tiling.order if iterations[dim] > 1):
        step = tiling.blocks[dim] * tiling.splits[dim]
        along = "through the groups" if dim == G else f"along {_DIMS[dim]}"
        lines.append(f"{iterations[dim]:,} turns {along}, {step:,} at a time")
    grid = ", ".join(
        f"{split:,} {'over the' if dim == G else 'along'} {_DIMS[dim]}"
        for dim, split in enumerate(tiling.splits)
        if split > 1
    )
    who = f"each of {tiles:,} {chip.tiles.label}s ({grid})" if tiles > 1 else f"one {chip.tiles.label}"
    blocks = " × ".join(f"{tiling.blocks[dim]:,}" for dim in (M, N, K))
    holds = f"; its {'B' if tiling.n_outer else 'A'} blocks stay through the inner loops" * bool(tiling.holds)
    return [*lines, f"{who} multiplies a block of {blocks}, {tiling.dataflow or chip.matrix.dataflow}{holds}"]
