"""Lower a tiled kernel to a program.

Loaders fill circular buffers in the tiles. In each tile a chain of actors, one for each step, works
through the blocks and hands them on by semaphores. After the last iteration of K, partial sums are reduced,
the epilogue runs and a writer sends the block to memory. Every actor blocks only on its own semaphores, so
loading, computing and writing overlap as far as the buffers allow.
"""

import math
from typing import NamedTuple

import numpy as np

from explorer.engine.engine import Engine
from explorer.engine.program import ALWAYS, DEFAULT_LEAD, ZERO, When
from explorer.engine.records import Floats, Ints, Wait
from explorer.engine.tiling import G, K, M, N, Tiling, mask
from explorer.hardware.dram_split import Operand
from explorer.hardware.machine import Machine, Unit
from explorer.plan.kernels import SUM_BYTES, Access, Kernel, Step
from explorer.plan.lowering.blocks import DOUBLE_BUFFERED, Blocks, block_start_s, launch_s, result_bytes
from explorer.plan.lowering.draft import (
    IN_LAST_LEVEL,
    Draft,
    Lowered,
    OverlappedCollective,
    Placement,
    Prefetch,
    step_cycles,
    vector_cycles,
)
from explorer.plan.lowering.energy import flop_joules
from explorer.plan.lowering.exchanges import add_exchange, adding_tiles
from explorer.units.formats import BITS
from explorer.workload.graph import Kind

_RESULT = mask(G, M, N)
_SCORES = mask(G, M, K)
_SPARE_LEAD = 2  # iterations beyond one for each step, in which loads run ahead
_TREE_FAN_IN = 2  # without a reduction network, partial sums go up a binary tree
_ACCESSES_PER_SUM = 3  # two reads and a write


class _Buffer(NamedTuple):
    """By tile, as in `_Signal`."""

    space: Ints
    size_bytes: Ints
    filled: Ints
    kept: int  # mask of the loops through which a block stays


class _StepCosts(NamedTuple):
    """By tile and variant."""

    cycles: Ints | Floats
    work: Ints | Floats  # useful FLOPs or vector operations
    fed_bytes: Floats  # of SRAM traffic


class _Signal(NamedTuple):
    """Semaphores, one for each tile, that say a block is ready; when chained, also that its head is."""

    done: Ints
    nodes: Ints
    head: Ints | None = None


def worker_nodes(machine: Machine, kernel: Kernel) -> Ints:
    return machine.vector_nodes if kernel.steps[-1].unit is Unit.VECTOR else machine.tiles


def free_tiles(machine: Machine, overlapped: OverlappedCollective | None) -> Ints:
    """By their place in `machine.tiles`. Those that add for a collective are lost to the kernel beside it."""
    everyone = np.arange(len(machine.tiles))
    if overlapped is None or machine.vector_nodes is not machine.tiles:
        return everyone
    return np.delete(everyone, adding_tiles(machine, overlapped.exchange, overlapped.exchange.algorithms[0]))


def lower_kernel(
    engine: Engine,
    kernel: Kernel,
    tiling: Tiling,
    placement: Placement,
    prefetch: Prefetch | None,
    overlapped: OverlappedCollective | None = None,
) -> Lowered:
    lowering = _Lowering(engine, kernel, tiling, placement, free_tiles(engine.machine, overlapped))
    if overlapped:
        add_exchange(lowering.draft, overlapped.exchange, overlapped.exchange.algorithms[0], overlapped.placement)
    return lowering.lower(prefetch)


class _Lowering:
    def __init__(self, engine: Engine, kernel: Kernel, tiling: Tiling, placement: Placement, free: Ints) -> None:
        self.kernel = kernel
        self.tiling = tiling
        self.placement = placement
        self.machine = engine.machine
        self.chip = engine.machine.chip
        self.blocks = Blocks(self.chip, kernel, tiling)
        self.draft = Draft(engine, self.blocks.loop_counts)
        self.builder = self.draft.builder
        self.placer = self.draft.placer
        self.everyone = np.arange(self.blocks.count)
        self.nodes = worker_nodes(self.machine, kernel)[free[self.everyone]]
        self.units = {unit: resources[free] for unit, resources in self.machine.units.items()}
        self.at_first_k = When(first=self.blocks.loop(K))
        self.at_last_k = When(last=self.blocks.loop(K))
        self.result_flow = self.draft.flow("partial sums" if kernel.products else "results", Kind.OUTPUT, "partial")
        self.result_bytes = self.builder.amounts(self.blocks.size_bytes(_RESULT, result_bytes(self.chip, kernel)))
        output_blocks = math.prod(self.blocks.iterations[:K])
        depth = min(tiling.result_depth, output_blocks)
        self.full_result_bytes = self.blocks.full_bytes(_RESULT, result_bytes(self.chip, kernel))
        self.results = self.builder.buffers(self.nodes, depth * self.full_result_bytes, self.result_flow)

    def lower(self, prefetch: Prefetch | None) -> Lowered:
        buffers = [(access, self._load(number, access)) for number, access in enumerate(self.kernel.inputs)]
        for_steps = [buffer for access, buffer in buffers if not access.in_epilogue]
        for_epilogue = [buffer for access, buffer in buffers if access.in_epilogue]
        ready = self._run_steps(for_steps, prefetch)
        if self.tiling.splits[K] > 1:
            ready = self._reduce(ready)
        if self.kernel.epilogue:
            ready = self._run_epilogue(self.kernel.epilogue, ready, for_epilogue)
        self._write(ready)
        # Steps in a chain work on different iterations at once, so the lead grows with their number.
        lead = max(DEFAULT_LEAD, len(self.kernel.steps) + _SPARE_LEAD)
        flop_j = flop_joules(self.chip, self.kernel.formats.arithmetic, self.kernel.is_sparse)
        unfoldable = self.blocks.loop(K) if self.tiling.holds else 0
        return self.draft.finish(launch_s(self.chip, self.kernel), lead, unfoldable, flop_j=flop_j)

    def _load(self, number: int, access: Access) -> _Buffer:
        builder = self.builder
        blocks = self.blocks
        share = self.placement.inputs[number]
        groups = blocks.groups(access)
        reuse = blocks.reuse(access)
        is_staged = bool(self.tiling.staged & (1 << number))
        through_last_level = is_staged
        is_scattered = access.tensor.is_gathered or (access.tensor.kind is Kind.CACHE and access.tensor.is_stored)
        if not self.chip.noc.multicast:
            if self.machine.last_level is not self.machine.tile_sram and groups.shape[1] > 1:
                # The first tile to ask brings the block into the last-level SRAM, where the others find it.
                share = 1 - (1 - share) / groups.shape[1]
                through_last_level = True
            groups = groups.reshape(-1, 1)
        tiles = groups.reshape(-1)
        width = groups.shape[1]
        flow = self.draft.flow(access.tensor.name, access.tensor.kind, "read")
        bytes_per_point = self.kernel.bytes_per_point(access)
        size_bytes = builder.amounts(blocks.size_bytes(access.dims, bytes_per_point))
        block_bytes = blocks.full_bytes(access.dims, bytes_per_point)
        space = builder.buffers(self.nodes[tiles], reuse.buffered_blocks * block_bytes, flow)
        filled = builder.semaphores(len(tiles))

        when = When(first=reuse.kept)
        if access.in_epilogue:
            when = When(first=reuse.kept & ~blocks.loop(K), last=blocks.loop(K))
        operand = Operand.WEIGHTS if access.tensor.kind is Kind.WEIGHT else Operand.INPUTS
        passes = [(when, share)]
        if is_staged and reuse.reread_by is not None:
            again = blocks.loop(reuse.reread_by)
            first_pass = when._replace(first=when.first | again)
            later_passes = when._replace(not_first=again)
            passes = [(first_pass, share), (later_passes, IN_LAST_LEVEL)]
        loaders = self.draft.launched_actors(len(groups))
        sizes = size_bytes[groups[:, 0]]
        builder.acquire(loaders, space[::width], sizes, when, count=width)
        for guard, last_level_share in passes:
            readers = self.nodes[groups]
            routes = self.placer.read(readers, block_bytes, last_level_share, through_last_level, is_scattered, operand)
            builder.move(loaders, routes, sizes, guard, signal=filled[::width], signal_count=width, flow=flow)
        by_tile = np.argsort(tiles)
        return _Buffer(space[by_tile], size_bytes[tiles[by_tile]], filled[by_tile], reuse.kept)

    def _run_steps(self, buffers: list[_Buffer], prefetch: Prefetch | None) -> _Signal:
        builder = self.builder
        blocks = self.blocks
        kernel = self.kernel
        steps = [*self._conversions(), *kernel.steps]
        chain = [builder.actors(blocks.count, paces=step is steps[-1]) for step in steps]
        queue = self._issue_commands(chain[0], len(buffers) + len(steps))
        for buffer in buffers:
            builder.acquire(chain[0], buffer.filled, when=When(first=buffer.kept))
        reads_dram = min(self.placement.inputs) < IN_LAST_LEVEL
        self.draft.add_prefetch(prefetch, behind=chain[0][:1] if reads_dram else None)
        if kernel.scratch_bytes:
            depth = min(DOUBLE_BUFFERED, math.prod(blocks.iterations))
            size = depth * blocks.full_bytes(_SCORES, kernel.scratch_bytes)
            scratch = builder.buffers(self.nodes, size, self.draft.flow("scores", Kind.OUTPUT, "partial"))
            scratch_bytes = builder.amounts(blocks.size_bytes(_SCORES, kernel.scratch_bytes))
            builder.acquire(chain[steps.index(kernel.products[0])], scratch, scratch_bytes)
        builder.acquire(chain[-1], self.results, self.result_bytes, self.at_first_k)
        start_s = block_start_s(self.chip, kernel)
        if start_s:
            has_work = blocks.points(_RESULT) > 0
            self._stall(chain[-1], self.everyone, np.where(has_work, start_s, 0.0), self.at_first_k)

        ready = None
        for at, (actors, step) in enumerate(zip(chain, steps, strict=True)):
            is_last = at == len(steps) - 1
            follower = kernel.epilogue if is_last else steps[at + 1]
            awaits_reduction = is_last and self.tiling.splits[K] > 1
            chains = step.unit is Unit.MATRIX and follower is not None and not awaits_reduction
            hands_on = self.at_last_k if is_last else ALWAYS
            ready = self._run_step(actors, self.everyone, step, ready, ALWAYS, hands_on, chains)
        assert ready
        for buffer in buffers:
            builder.release(chain[-1], buffer.space, buffer.size_bytes, When(last=buffer.kept))
        if kernel.scratch_bytes:
            builder.release(chain[-1], scratch, scratch_bytes)
        if queue is not None:
            builder.release(chain[0], queue)
        return ready

    def _stall(self, actors: Ints, tiles: Ints, seconds: Floats | float, when: When) -> None:
        cycles = self.builder.amounts(np.round(seconds * self.chip.clock_hz))
        flow = self.draft.flow("commands", Kind.ACTIVATION, "work")
        self.builder.compute(actors, self.units[Unit.CONTROL][tiles], cycles, when, flow=flow)

    def _conversions(self) -> list[Step]:
        """A vector step for each input that is stored in another format than the arithmetic's."""
        value_bytes = BITS[self.kernel.formats.arithmetic] / 8
        steps = []
        for access in self.kernel.inputs:
            if access.converted_elements:
                ops = access.converted_elements / self.kernel.points(access.dims)
                fed_bytes = self.kernel.bytes_per_point(access) + ops * value_bytes
                steps.append(Step(Unit.VECTOR, access.dims, ops=ops, fed_bytes=fed_bytes, is_local=True))
        return steps

    def _issue_commands(self, first_step: Ints, commands: int) -> Ints | None:
        """Each tile's control processor queues an iteration's commands ahead of its units."""
        if self.chip.is_static:
            return None
        builder = self.builder
        count = self.blocks.count
        controllers = self.draft.launched_actors(count)
        queue = builder.semaphores(count, Wait.SPACE, self.chip.control.queue_depth)
        issued = builder.semaphores(count, Wait.COMMAND)
        cycles = builder.amounts(round(commands * self.chip.control.issue_s * self.chip.clock_hz))
        flow = self.draft.flow("commands", Kind.ACTIVATION, "work")
        builder.acquire(controllers, queue)
        builder.compute(controllers, self.units[Unit.CONTROL][:count], cycles, flow=flow)
        builder.release(controllers, issued)
        builder.acquire(first_step, issued)
        return queue

    def _run_step(
        self,
        actors: Ints,
        tiles: Ints,
        step: Step,
        ready: _Signal | None,
        when: When,
        hands_on: When,
        chains: bool = False,
    ) -> _Signal:
        """Wait for a block, run one step on it, and signal in the iterations of `hands_on`."""
        builder = self.builder
        units = self.units[step.unit][tiles]
        if self.kernel.products and not step.is_local:
            nodes = self.machine.resources["node"][units]
        else:
            nodes = self.nodes[tiles]
        if ready and (ready.nodes != nodes).any():
            ready = self._pass_on(ready, nodes, tiles, when)
        if ready:
            builder.acquire(actors, ready.done if ready.head is None else ready.head, when=when)
        costs = self._costs(step, is_chained=bool(ready and ready.head is not None))
        fields = {
            "work": builder.amounts(costs.work[tiles]),
            "feed": builder.amounts(costs.fed_bytes[tiles]),
            "flow": self.result_flow,
        }
        cycle_rows = builder.amounts(costs.cycles[tiles])
        done = builder.semaphores(len(tiles))
        head = None
        if chains and self.chip.control.chaining:
            head = builder.semaphores(len(tiles))
            if hands_on != when:
                builder.compute(actors, units, cycle_rows, When(not_last=hands_on.last), **fields)
            builder.compute(actors, units, cycle_rows, hands_on, head_signal=head, **fields)
        else:
            builder.compute(actors, units, cycle_rows, when, **fields)
        if ready and ready.head is not None:
            builder.acquire(actors, ready.done, when=when)
        builder.release(actors, done, when=hands_on)
        return _Signal(done, nodes, head)

    def _pass_on(self, ready: _Signal, nodes: Ints, tiles: Ints, when: When) -> _Signal:
        """Carry a block between a tile and a central vector unit: straight if chained, else by the last level."""
        builder = self.builder
        count = len(tiles)
        is_scores = when == ALWAYS
        sizes = self.blocks.size_bytes(_SCORES if is_scores else _RESULT, SUM_BYTES)[tiles]
        movers = builder.actors(count)
        arrived = builder.semaphores(count)
        flow = self.draft.flow("scores" if is_scores else "results", Kind.OUTPUT, "pass")
        fields = {"signal": arrived, "flow": flow}
        vias = None
        if not self.chip.control.chaining:
            banks = self.machine.last_level.nodes
            vias = banks[np.arange(count) * len(banks) // count]
        routes = self.placer.direct(ready.nodes, nodes, vias)
        if ready.head is None:
            builder.acquire(movers, ready.done, when=when)
            builder.move(movers, routes, builder.amounts(sizes), when, **fields)
            return _Signal(arrived, nodes)
        head = builder.semaphores(count)
        done = builder.semaphores(count)
        builder.acquire(movers, ready.head, when=when)
        builder.move(movers, routes, builder.amounts(sizes), when, head_signal=head, **fields)
        builder.acquire(movers, ready.done, when=when)
        builder.acquire(movers, arrived, when=when)
        builder.release(movers, done, when=when)
        return _Signal(done, nodes, head)

    def _costs(self, step: Step, is_chained: bool) -> _StepCosts:
        if step.unit is Unit.MATRIX:
            return self._matrix_costs(step)
        points = self.blocks.points(step.dims)
        # Chained sums come straight from the matrix unit, not through SRAM.
        bytes_per_point = step.fed_bytes - SUM_BYTES if is_chained else step.fed_bytes
        cycles = np.ceil(points * step_cycles(self.chip, step))
        return _StepCosts(
            cycles=np.maximum(cycles, points > 0),  # any work takes a cycle
            work=np.ceil(points * (step.ops + step.nonlinear)),
            fed_bytes=np.ceil(points * bytes_per_point),
        )

    def _matrix_costs(self, step: Step) -> _StepCosts:
        blocks = self.blocks
        kernel = self.kernel
        cycles, a_read, b_read, _ = blocks.matrix_costs(step)
        work = 2 * blocks.points(step.dims)
        if kernel.unmasked != 1:
            work = np.floor(work * float(kernel.unmasked)).astype(np.int64)
            # What rounding down left over goes to the first tile's last iteration.
            dealt_flops = sum((work @ blocks.repeats).tolist())
            work[0, -1] += kernel.flops // len(kernel.products) - dealt_flops
        fed_bytes = np.ceil((a_read + b_read) * BITS[kernel.formats.arithmetic] / 8)
        return _StepCosts(cycles, work, fed_bytes)

    def _reduce(self, ready: _Signal) -> _Signal:
        """Sum over the tiles that split K: along the reduction network, or up a binary tree on the NoC."""
        builder = self.builder
        when = self.at_last_k
        position = self.tiling.splits[K] - 1 - self.blocks.coordinates[K]  # in the tree, whose root is 0
        fan_in = 1 if self.chip.noc.reduction else _TREE_FAN_IN
        senders = np.flatnonzero(position > 0)
        parent_position = (position[senders] - 1) // fan_in
        parents = senders + position[senders] - parent_position
        reducers = builder.actors(self.blocks.count)
        landing = builder.buffers(self.nodes[parents], self.full_result_bytes, self.result_flow)
        arrived = builder.semaphores(len(senders))
        sent = builder.semaphores(len(senders))
        builder.acquire(reducers, ready.done, when=when)
        points = self.blocks.points(_RESULT)[parents]
        # A reduction network adds as the sums pass; elsewhere a vector unit has to.
        cycles = ZERO if self.chip.noc.reduction else builder.amounts(np.ceil(points * vector_cycles(self.chip, 1, 0)))
        builder.acquire(reducers[parents], arrived, when=when)
        units = self.units[Unit.VECTOR][parents]
        work = builder.amounts(points)
        fed_bytes = builder.amounts(_ACCESSES_PER_SUM * SUM_BYTES * points)
        builder.compute(reducers[parents], units, cycles, when, work=work, feed=fed_bytes, flow=self.result_flow)
        builder.release(reducers[parents], landing, self.result_bytes[parents], when)

        actors = reducers[senders]
        sizes = self.result_bytes[senders]
        builder.acquire(actors, landing, sizes, when)
        routes = self.placer.direct(self.nodes[senders], self.nodes[parents])
        builder.move(actors, routes, sizes, when, signal=sent, flow=self.result_flow)
        builder.acquire(actors, sent, when=when)
        builder.release(actors, arrived, when=when)
        builder.release(actors, self.results[senders], sizes, when)
        roots = self.blocks.roots
        done = builder.semaphores(len(roots))
        if self.chip.control.split_sum_s is not None:
            self._stall(reducers[roots], roots, self.chip.control.split_sum_s, when)
        builder.release(reducers[roots], done, when=when)
        return _Signal(done, self.nodes[roots])

    def _run_epilogue(self, epilogue: Step, ready: _Signal, buffers: list[_Buffer]) -> _Signal:
        builder = self.builder
        roots = self.blocks.roots
        last_k = self.blocks.loop(K)
        actors = builder.actors(len(roots))
        for buffer in buffers:
            builder.acquire(actors, buffer.filled, when=When(first=buffer.kept & ~last_k, last=last_k))
        ready = self._run_step(actors, roots, epilogue, ready, self.at_last_k, self.at_last_k)
        for buffer in buffers:
            builder.release(actors, buffer.space, buffer.size_bytes, When(last=buffer.kept))
        return ready

    def _write(self, ready: _Signal) -> None:
        builder = self.builder
        roots = self.blocks.roots
        writers = builder.actors(len(roots))
        builder.acquire(writers, ready.done, when=self.at_last_k)
        outputs = self.kernel.outputs
        for number, (access, share) in enumerate(zip(outputs, self.placement.outputs, strict=True)):
            sizes = self.blocks.size_bytes(access.dims, self.kernel.bytes_per_point(access))[roots]
            routes = self.placer.write(ready.nodes, int(sizes.max()), share)
            frees = {}
            if number == len(outputs) - 1:  # moves signal in order, so the last one frees the block
                frees = {"signal": self.results[roots], "signal_amount": self.result_bytes[roots]}
            flow = self.draft.output_flow(access.tensor)
            builder.move(writers, routes, builder.amounts(sizes), self.at_last_k, flow=flow, **frees)
