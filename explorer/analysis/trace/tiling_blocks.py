"""A product's A, B and C as blocks: which tiles have each, and how far the trace has come with it."""

import math
from typing import NamedTuple

import numpy as np

from explorer.analysis.trace.instant import Instant
from explorer.engine.records import Rows
from explorer.engine.tiling import DATAFLOWS, G, K, M, N
from explorer.hardware.machine import Machine
from explorer.plan.kernels import Kernel
from explorer.plan.lowering.blocks import Blocks
from explorer.plan.lowering.kernel import free_tiles, worker_nodes
from explorer.simulation.kernel_runs import KernelRun
from explorer.workload.graph import Kind

TO_DO, NEEDED_AGAIN, DONE, IN_FLIGHT = range(4)
STATE_NAMES = ("to do", "needed again", "done", "in flight")
AXES = {"A": (M, K), "B": (K, N), "C": (M, N)}  # down and across


class Cell(NamedTuple):
    matrix: str
    row: int
    column: int


class Progress(NamedTuple):
    """By tile at work."""

    iteration: Rows  # the real turn that it is on; all of them once it is through
    is_on: Rows  # whether it fetches or multiplies that turn's blocks


class DataflowCost(NamedTuple):
    dataflow: str
    cycles: int  # of the busiest matrix unit
    a_reads: int  # elements, in all tiles
    b_reads: int
    c_writes: int


def compare_dataflows(machine: Machine, kernel_run: KernelRun) -> list[DataflowCost]:
    """By the matrix unit's closed form, with the stage's own blocks."""
    assert kernel_run.tiling and isinstance(kernel_run.work, Kernel)
    costs = []
    for dataflow in DATAFLOWS:
        blocks = Blocks(machine.chip, kernel_run.work, kernel_run.tiling._replace(dataflow=dataflow))
        by_tile = np.sum(
            [blocks.matrix_costs(product) @ blocks.repeats for product in kernel_run.work.products], axis=0
        )
        costs.append(DataflowCost(dataflow, int(by_tile[0].max()), *(int(total) for total in by_tile[1:].sum(axis=1))))
    return costs


class BlockMap:
    """A cell is one block or, where M, N or K has more than its `most_cells`, a run of them. It shows one group."""

    def __init__(self, machine: Machine, kernel_run: KernelRun, most_cells: tuple[int, int, int]) -> None:
        assert kernel_run.tiling and isinstance(kernel_run.work, Kernel)
        self.kernel = kernel_run.work
        self.tiling = kernel_run.tiling
        self.blocks = blocks = Blocks(machine.chip, self.kernel, self.tiling)
        seats = free_tiles(machine, kernel_run.request.overlapped)[: blocks.count]
        self.nodes = worker_nodes(machine, self.kernel)[seats].reshape(self.tiling.splits)
        self._last_ends = [np.cumsum(blocks.last_extents(dim)) for dim in (G, M, N, K)]
        self.counts = [
            (iterations - 1) * split + int(np.count_nonzero(blocks.last_extents(dim)))
            for dim, (iterations, split) in enumerate(zip(blocks.iterations, self.tiling.splits, strict=True))
        ]
        # For each dimension, the first block of each cell, and the end.
        self.edges = [
            np.minimum(np.arange(0, count + (each := -(-count // most)), each), count)
            for count, most in zip(self.counts, (1, *most_cells), strict=True)
        ]
        order = self.tiling.order
        counts = blocks.loop_counts
        self._strides = {dim: math.prod(counts[at + 1 :]) for at, dim in enumerate(order)}

    def shape(self, matrix: str) -> tuple[int, int]:
        down, across = AXES[matrix]
        return len(self.edges[down]) - 1, len(self.edges[across]) - 1

    def tensor(self, matrix: str) -> tuple[str, Kind]:
        if matrix == "A" and len(self.kernel.products) > 1:
            return "scores", Kind.ACTIVATION
        if matrix == "C":
            return self.kernel.outputs[0].tensor.name, Kind.OUTPUT
        tensor = self.kernel.inputs["AB".index(matrix)].tensor
        return tensor.name, tensor.kind

    def elements(self, dim: int, cell: int) -> range:
        split = self.tiling.splits[dim]
        size = self.tiling.blocks[dim]
        full = (self.blocks.iterations[dim] - 1) * split
        first, end = (
            block * size if block <= full else full * size + int(self._last_ends[dim][block - full - 1])
            for block in self.edges[dim][cell : cell + 2].tolist()
        )
        return range(first, end)

    def _holders(self, dim: int) -> Rows:
        """By cell and by place along the split."""
        edges = self.edges[dim]
        split = self.tiling.splits[dim]
        return (np.arange(split) - edges[:-1, None]) % split < np.diff(edges)[:, None]

    @staticmethod
    def _facing(by_tile: Rows, matrix: str) -> Rows:
        """A group's M × N × K array, with the matrix's own dimensions first."""
        return np.moveaxis(by_tile, [dim - M for dim in AXES[matrix]], [0, 1])

    def nodes_of(self, cell: Cell, group: int) -> tuple[int, ...]:
        down, across = AXES[cell.matrix]
        nodes = self._facing(self.nodes[group], cell.matrix)
        return tuple(nodes[self._holders(down)[cell.row]][:, self._holders(across)[cell.column]].ravel().tolist())

    def cells_of(self, matrix: str, nodes: tuple[int, ...], group: int) -> Rows:
        down, across = AXES[matrix]
        is_among = self._facing(np.isin(self.nodes[group], nodes), matrix).any(axis=2)
        return self._holders(down) @ is_among @ self._holders(across).T

    def group_of(self, nodes: tuple[int, ...]) -> int | None:
        """The place along the split of the groups of the first of them that is at work."""
        return next(iter(np.nonzero(np.isin(self.nodes, nodes))[G].tolist()), None)

    def progress(self, instant: Instant) -> Progress:
        trace = instant.recording.trace
        count = self.blocks.count
        now_ps = instant.simulated_ps
        if (indices := instant.loop_indices) is None:
            return Progress(
                np.full(self.nodes.shape, math.prod(self.blocks.iterations)), np.zeros(self.nodes.shape, bool)
            )
        slowest = trace.unfolding.iteration_at(instant.local_ps)[0]
        lead = trace.program.lead
        tasks = instant.recording.main_tasks
        tasks = tasks[(tasks["end_ps"] > now_ps) & (tasks["iteration"] <= slowest + lead)]
        actors = trace.program.instructions["actor"][tasks["instruction"]]
        tile = np.searchsorted(np.flatnonzero(trace.program.paces)[-count:], actors)
        ahead = np.full(count, lead + 1)
        np.minimum.at(ahead, tile, tasks["iteration"] - slowest)
        real = sum(index * self._strides[dim] for dim, index in zip(self.tiling.order, indices, strict=True))
        # The first buffer to be claimed is that of the first load, or of the first results.
        has_begun = trace.fills["time_ps"][0] <= now_ps
        iteration = np.minimum(real + np.minimum(ahead, lead), math.prod(self.blocks.iterations))
        return Progress(iteration.reshape(self.nodes.shape), ((ahead <= lead) & has_begun).reshape(self.nodes.shape))

    def group_iteration(self, progress: Progress, group: int) -> int:
        last = (self.counts[G] - 1 - group) // self.tiling.splits[G]
        return min(int(progress.iteration[group].min()) // self._strides[G], max(last, 0))

    def states(self, matrix: str, progress: Progress, group: int) -> Rows:
        """A cell of several blocks is in flight if any is, and otherwise as far on as its last."""
        down, across = AXES[matrix]
        other = M + N + K - down - across
        splits = self.tiling.splits
        iterations = self.blocks.iterations
        iteration = (
            self._facing(progress.iteration[group], matrix) - self.group_iteration(progress, group) * self._strides[G]
        )
        (row_iteration, row_tile), (column_iteration, column_tile) = (
            np.divmod(self.edges[dim][1:] - 1, splits[dim]) for dim in (down, across)
        )
        first_use = row_iteration[:, None] * self._strides[down] + column_iteration * self._strides[across]
        last_use = first_use + (iterations[other] - 1) * self._strides[other]
        slowest, fastest = (ends[row_tile][:, column_tile] for ends in (iteration.min(axis=2), iteration.max(axis=2)))
        begun = IN_FLIGHT if matrix == "C" else NEEDED_AGAIN  # a block of sums stays in its tile until it is complete
        states = np.where(last_use < slowest, DONE, np.where(first_use < fastest, begun, TO_DO))

        is_on = self._facing(progress.is_on[group], matrix) & (iteration < self._strides[G])
        rows, columns = (
            iteration[is_on] // self._strides[dim] % iterations[dim] * splits[dim] + places
            for dim, places in zip((down, across), np.nonzero(is_on), strict=False)
        )
        exists = (rows < self.counts[down]) & (columns < self.counts[across])
        cells = (
            np.searchsorted(self.edges[dim], blocks[exists], side="right") - 1
            for dim, blocks in ((down, rows), (across, columns))
        )
        states[tuple(cells)] = IN_FLIGHT
        return states
