"""The Python face of the tiling search and of the matrix unit's closed form.

A kernel has four dimensions: independent groups G, and M, N and K. Masks of dimensions have a bit for
each, in that order. Rates are bytes a cycle, and times are cycles.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from explorer.engine import _tiling
from explorer.engine.records import Rows
from explorer.hardware.chip import Chip

G, M, N, K = range(4)
DATAFLOWS = ("weight-stationary", "input-stationary", "output-stationary")


@cache
def mask(*dims: int) -> int:
    return sum(1 << dim for dim in dims)


class MatrixUnit(NamedTuple):
    rows: int
    columns: int
    depth: int
    load_cycles: int
    skew_cycles: int
    dataflow: int
    overlaps: bool
    macs_per_cycle: float

    @classmethod
    def of(cls, chip: Chip, dtype: str, dataflow: str = "") -> "MatrixUnit":
        """In the chip's own dataflow, or in another on the same array."""
        rows, columns = chip.matrix.arrays.get(dtype, chip.matrix.array)
        is_systolic = chip.matrix.structure == "systolic"
        own = chip.matrix.dataflow
        load_cycles = chip.matrix.load_cycles
        macs_per_cycle = chip.matrix.macs_per_cycle[dtype]
        if dataflow and dataflow != own and "output-stationary" in (own, dataflow):
            # As in a chip file's defaults: rows load as fast as they stream, and sums need no load.
            load_cycles = min(rows, math.ceil(rows * rows * columns / macs_per_cycle)) * (own == "output-stationary")
        return cls(
            rows,
            columns,
            chip.matrix.depth,
            load_cycles,
            rows + columns - 2 if is_systolic else math.ceil(math.log2(rows)),
            DATAFLOWS.index(dataflow or own),
            chip.matrix.overlap,
            macs_per_cycle,
        )

    @property
    def granules(self) -> tuple[int, int, int]:
        """The multiples of m, n and k that need no padding."""
        rows = self.rows
        columns = self.columns
        depth = self.depth
        return ((depth, columns, rows), (columns, depth, rows), (rows, columns, depth))[self.dataflow]

    def costs(self, m: Rows, n: Rows, k: Rows, drains: Rows) -> Rows:
        """Cycles, then elements of A read, of B read and of C written, along a new first axis."""
        blocks = np.empty((*np.broadcast(m, n, k, drains).shape, 4), np.int64)
        blocks[..., 0] = m
        blocks[..., 1] = n
        blocks[..., 2] = k
        blocks[..., 3] = drains
        costs = _tiling.block_costs(self._asdict(), blocks.reshape(-1, 4))
        return costs.reshape(blocks.shape).transpose(-1, *range(blocks.ndim - 1))


class Operand(NamedTuple):
    dims: int
    in_epilogue: bool  # needed only where a sum is completed
    bytes_per_point: float
    dram_share: float
    conversion_cycles: float  # for each point


class Product(NamedTuple):
    """A matrix product in each turn. Its m, n and k are each a dimension of the kernel."""

    axes: tuple[int, int, int]
    a_bytes: float
    b_bytes: float


class Problem(NamedTuple):
    sizes: tuple[int, ...]
    granules: tuple[int, ...]
    splittable: int  # dimensions that may be split over tiles
    blockable: int  # dimensions that may be cut into turns
    result_bytes: float  # for each point of M × N, while it is held in a tile
    output_bytes: float
    output_dram_share: float
    scratch_bytes: float  # for each point of M × K
    step_vector_cycles: float  # for each point of `step_dims`, in every turn
    block_vector_cycles: float  # for each point of M × N, once its sum is complete
    step_dims: int
    pinned_blocks: tuple[int, ...] = (0, 0, 0, 0)  # 0 leaves a dimension to the search, as in the next
    pinned_splits: tuple[int, ...] = (0, 0, 0, 0)
    pinned_n_outer: int = -1


class Target(NamedTuple):
    tiles: int
    multicasts: bool
    in_waves: bool
    reduces_in_chain: bool
    has_last_level: bool
    last_level_is_cache: bool
    shares_vector_unit: bool
    buffer_bytes: float
    staging_bytes: float
    most_sums: float  # in a block of results
    dram_rate: float
    last_level_rate: float
    port_rate: float
    fabric_rate: float
    feed_rate: float
    vector_rate: float
    dram_latency: float
    last_level_latency: float
    issue_cycles: float
    block_cycles: float  # to start each block of results
    split_cycles: float  # for tiles that split K to meet
    reading_rate: float  # of one tile from DRAM
    mean_hops: float
    hops_per_reader: float  # between routers, that each further tile adds to a multicast


class Tiling(NamedTuple):
    splits: tuple[int, ...]  # tiles along each dimension
    blocks: tuple[int, ...]
    n_outer: bool  # the loops are G, N, M, K rather than G, M, N, K
    holds: bool  # an operand that the inner loop reuses stays in the tile for all of K
    depth: int  # blocks in an operand's buffer
    result_depth: int
    staged: int  # mask of operands that are read from DRAM once and then from the store
    cycles: float  # the formula's estimate, which only ranks
    dataflow: str = ""  # where another than the chip's own is pinned

    @property
    def order(self) -> tuple[int, ...]:
        return (G, N, M, K) if self.n_outer else (G, M, N, K)

    def iterations(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """By dimension."""
        return tuple(
            -(-size // (split * block)) for size, split, block in zip(sizes, self.splits, self.blocks, strict=True)
        )


def rank_tilings(
    problem: Problem,
    operands: Sequence[Operand],
    products: Sequence[Product],
    unit: MatrixUnit,
    target: Target,
    most: int,
) -> tuple[list[Tiling], float]:
    """The most promising tilings that fit, fastest first, each with a different split.

    And the fewest bytes of buffers that any needed, which says how far off they are if none fits.
    """
    ranked, least_bytes = _tiling.rank_tilings(
        problem._asdict(),
        [operand._asdict() for operand in operands],
        [product._asdict() for product in products],
        unit._asdict(),
        target._asdict(),
        _list_splits(problem, target.tiles),
        most,
    )
    return [Tiling(tuple(found.pop("splits")), tuple(found.pop("blocks")), **found) for found in ranked], least_bytes


def _list_splits(problem: Problem, tiles: int) -> list[tuple[int, ...]]:
    pinned = problem.pinned_splits
    tiles //= math.prod(split or 1 for split in pinned)
    most = [
        -(-size // (problem.pinned_blocks[dim] or granule)) if problem.splittable >> dim & 1 and not pinned[dim] else 1
        for dim, (size, granule) in enumerate(zip(problem.sizes, problem.granules, strict=True))
    ]
    return _splits_within(tuple(min(ways, tiles) for ways in most), tiles, pinned)


@lru_cache(maxsize=128)
def _splits_within(most: tuple[int, ...], tiles: int, pinned: tuple[int, ...]) -> list[tuple[int, ...]]:
    def ways(dim: int, room: int) -> set[int]:
        """Powers of two, and for each small count of the other dimensions the most tiles left for this one."""
        powers = {2**power for power in range(room.bit_length())}
        if dim == K:
            return {min(way, most[dim]) for way in powers | {3, 6, 12, room} if way <= room}
        divisors = {way for way in range(1, math.isqrt(room) + 2) if way <= 8 or room % way * 16 <= room}
        return {min(way, most[dim]) for way in powers | divisors | {room // way for way in divisors} if 0 < way <= room}

    splits = set()
    for g in ways(G, tiles):
        for k in ways(K, tiles // g):
            for m in ways(M, tiles // (g * k)):
                n = min(tiles // (g * k * m), most[N])
                splits |= {(g, m, n, k), (g, m, 1 << n.bit_length() - 1, k)}
    widest = max(math.prod(split) for split in splits)
    # Leaving tiles idle can pay on small kernels, but never most of them.
    kept = (split for split in splits if 8 * math.prod(split) > widest or math.prod(split) == 1)
    return sorted(tuple(fixed or free for fixed, free in zip(pinned, split, strict=True)) for split in kept)
