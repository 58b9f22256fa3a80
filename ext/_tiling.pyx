# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The tiling search: enumerate splits, blocks and loop orders that fit, and rank them by formula.

The engine then runs the best few.
"""
cimport cython
from libc.math cimport INFINITY, ceil, log2, sqrt
from libc.stdint cimport int64_t

import numpy as np

include "matrix.pxi"
include "formula.pxi"

cdef enum:
    MOST_OPTIONS = 64
    MOST_HELD_ITERATIONS = 32  # a panel's loop cannot be folded, so it has to stay short


@cython.final
cdef class _Search(_Formula):
    cdef Tiling best  # of the trial's split
    cdef double bar  # a tiling estimated above this is of no interest
    cdef double least_loading, least_vector  # cycles, for the trial's split

    cdef int block_options(self, int dim, int64_t* options) noexcept nogil:
        """Block sizes for one dimension, largest first: even cuts of the tile's share."""
        cdef int64_t share = divide_up(self.problem.sizes[dim], self.trial.splits[dim])
        cdef int64_t granule = self.problem.granules[dim], cuts = 1, block
        cdef int count = 0
        if dim == G or self.problem.pinned_blocks[dim]:
            options[0] = 1 if dim == G else self.problem.pinned_blocks[dim]
            return 1
        while count < MOST_OPTIONS:
            block = divide_up(share, cuts)
            if self.target.in_waves and self.product_count and self.problem.blockable >> dim & 1:
                block = <int64_t>1 << <int>ceil(log2(<double>block))
            elif cuts == 1 or 2 * block > granule:
                block = min(divide_up(block, granule) * granule, self.problem.sizes[dim])
            if count == 0 or block < options[count - 1]:
                options[count] = block
                count += 1
            if block == 1 or not self.problem.blockable >> dim & 1:
                break
            if cuts & (cuts - 1):
                cuts = cuts // 3 * 4
            else:
                cuts = cuts * 3 // 2 if 1 < cuts < 64 and dim != K else 2 * cuts
        return count

    cdef double single_bytes(self) noexcept nogil:
        """One block of everything, which the trial needs however it is ordered and buffered."""
        cdef double block[4]
        cdef int dim, number
        for dim in range(4):
            block[dim] = self.trial.blocks[dim]
        cdef double needed = block[M] * (block[N] * self.problem.result_bytes + block[K] * self.problem.scratch_bytes)
        for number in range(self.operand_count):
            needed += points(self.operands[number].dims, block) * self.operands[number].bytes_per_point
        return needed - 1  # for the sake of rounding

    cdef inline bint may_win(self, double loading) noexcept nogil:
        """By a lower bound on the trial's cycles, given one on its loading."""
        cdef double computing = max(self.matrix_cycles, self.least_vector)
        loading += self.matrix_cycles / self.iteration_count
        return combine(
            2 * self.target.last_level_latency, computing, loading, 0, self.iteration_count, self.tile_count, 1
        ) <= min(self.best.cycles, self.bar)

    cdef bint rate_orders(self) noexcept nogil:
        """Return whether the trial's blocks fit, unless their products alone take too long."""
        cdef bint fits = False
        cdef int order, holds
        cdef double single_bytes = self.single_bytes()
        if single_bytes > max(self.target.buffer_bytes, self.least_bytes):
            return False
        self.total_matrix_cycles()
        if self.matrix_cycles > min(self.best.cycles, self.bar):
            return False
        self.measure_blocks()
        if not self.may_win(self.least_loading):
            return single_bytes + self.partials * self.result_bytes < self.target.buffer_bytes
        for order in range(2):
            if (order and self.iterations[M] == 1) or (not order and self.iterations[M] > 1 and self.iterations[N] == 1):
                continue
            if self.problem.pinned_n_outer == 1 - order and self.iterations[M] > 1 and self.iterations[N] > 1:
                continue
            self.trial.n_outer = order
            for holds in range(2):
                if holds and (
                    self.target.in_waves or self.iterations[M if order else N] == 1
                    or not 1 < self.iterations[K] <= MOST_HELD_ITERATIONS
                ):
                    continue
                self.trial.holds = holds
                self.measure_loads()
                fits |= self.rate_buffering()
        return fits

    cdef bint rate_buffering(self) noexcept nogil:
        cdef bint fits = False, may_win = self.may_win(self.loading)
        cdef int buffering
        for buffering in range(0 if may_win else 4, 5):
            self.trial.depth = 3 if buffering < 2 else 2 if buffering < 4 else 1
            self.trial.result_depth = 2 if buffering == 0 or buffering == 2 else 1
            if not self.fits():
                continue
            if not may_win:
                return True
            fits, self.trial.cycles = True, self.cycles()
            if self.trial.cycles < self.best.cycles:
                self.best = self.trial
            if self.trial.depth == 2 or self.trial.result_depth == 2:
                break
        return fits

    cdef inline bint wastes_unit(self, int dim, int64_t block) noexcept nogil:
        """Such a block is tried only where nothing larger fits."""
        return 2 * block < self.problem.granules[dim] + (0 if self.product_count else block)

    cdef void search_blocks(self) noexcept nogil:
        """Find the best blocks for the trial's split."""
        cdef int64_t options[4][MOST_OPTIONS]
        cdef int counts[4]
        cdef int dim, m, n, k, m_fits = 0, n_fits, k_fits
        cdef double sums
        self.best.cycles = INFINITY
        for dim in range(4):
            counts[dim] = self.block_options(dim, options[dim])
        self.set_block(G, 1)
        # Past the first few sizes that fit, smaller blocks only add traffic.
        for m in range(counts[M]):
            if m_fits and self.wastes_unit(M, options[M][m]):
                break
            self.set_block(M, options[M][m])
            n_fits = 0
            for n in range(counts[N]):
                sums = <double>options[M][m] * options[N][n]
                if sums > self.target.most_sums:
                    continue
                # The smallest block goes on, so that a search in which nothing fits can say what it needs.
                if sums * self.problem.result_bytes > self.target.buffer_bytes and n < counts[N] - 1:
                    continue
                if n_fits and self.wastes_unit(N, options[N][n]):
                    break
                self.set_block(N, options[N][n])
                k_fits = 0
                for k in range(counts[K]):
                    if k_fits and self.wastes_unit(K, options[K][k]):
                        break
                    self.set_block(K, options[K][k])
                    k_fits += self.rate_orders()
                    if k_fits == 7:
                        break
                n_fits += k_fits > 0
                if n_fits == 6:
                    break
            m_fits += n_fits > 0
            if m_fits == 14:
                break

    cdef double least_matrix_cycles(self) noexcept nogil:
        cdef int dim
        for dim in range(4):
            self.set_block(dim, 1 if dim == G else divide_up(self.problem.sizes[dim], self.trial.splits[dim]))
        self.total_matrix_cycles()
        return self.matrix_cycles

    cdef void bound_split(self) noexcept nogil:
        """The vector unit's least cycles, and those of loading everything just once."""
        cdef const Target* target = &self.target
        cdef const Operand* operand
        cdef double whole[4]
        cdef double share[4]
        cdef double into_tile = 0, from_dram = 0, from_last_level = 0, on_fabric = 0, sent, group, copies
        cdef int dim, number
        for dim in range(4):
            whole[dim] = self.problem.sizes[dim]
            share[dim] = whole[dim] / self.trial.splits[dim]
        for number in range(self.operand_count):
            operand, group = &self.operands[number], 1
            for dim in range(4):
                if not operand.dims >> dim & 1 and (dim != K or not operand.in_epilogue):
                    group *= self.trial.splits[dim]
            sent, copies = points(operand.dims, whole) * operand.bytes_per_point, 1 if target.multicasts else group
            into_tile += points(operand.dims, share) * operand.bytes_per_point
            from_dram += sent * operand.dram_share
            from_last_level += sent * copies * (1 if target.last_level_is_cache else 1 - operand.dram_share)
            on_fabric += sent * (copies * target.mean_hops + (group - copies) * target.hops_per_reader)
        from_dram += whole[G] * whole[M] * whole[N] * self.problem.output_bytes * self.problem.output_dram_share
        self.least_loading = max(
            into_tile / target.port_rate, from_dram / target.dram_rate,
            from_last_level / target.last_level_rate, on_fabric / target.fabric_rate,
        )
        self.least_vector = points(self.problem.step_dims | 1 << G, share) * self.problem.step_vector_cycles


def rank_tilings(Problem problem, operands, products, MatrixUnit unit, Target target, splits, Py_ssize_t most):
    """Return the best tiling of each of the `most` most promising splits, fastest first, and the least bytes."""
    if len(operands) > MOST_OPERANDS or len(products) > 2:
        raise ValueError("too many operands or products for one kernel")
    cdef _Search search = _Search()
    search.problem, search.unit, search.target = problem, unit, target
    search.operand_count, search.product_count = len(operands), len(products)
    for number, operand in enumerate(operands):
        search.operands[number] = operand
    for number, product in enumerate(products):
        search.products[number] = product

    bounded = []
    for split in splits:
        search.trial.splits = split
        bounded.append((search.least_matrix_cycles(), len(bounded), split))
    ranked = []
    search.bar = search.least_bytes = INFINITY
    for least_cycles, _, split in sorted(bounded):
        if least_cycles > search.bar:
            break
        search.trial.splits = split
        search.bound_split()
        if max(search.least_loading, search.least_vector) > search.bar:
            continue
        with nogil:
            search.search_blocks()
        if search.best.cycles < search.bar:
            ranked.append((search.best.cycles, len(ranked), search.best))
            if len(ranked) >= most:
                search.bar = sorted([entry[0] for entry in ranked])[most - 1]
    return [entry[2] for entry in sorted(ranked)[:most]], search.least_bytes


def block_costs(MatrixUnit unit, const int64_t[:, ::1] blocks):
    """For rows of (m, n, k, drains): cycles, and elements of A read, of B read and of C written."""
    if blocks.shape[1] != 4:
        raise ValueError("a block is m, n, k and whether it drains")
    costs_array = np.empty((blocks.shape[0], 4))
    cdef double[:, ::1] costs = costs_array
    cdef Py_ssize_t row
    with nogil:
        for row in range(blocks.shape[0]):
            costs[row, 0] = ceil(
                unit_cycles(&unit, blocks[row, 0], blocks[row, 1], blocks[row, 2], blocks[row, 3]) * (1 - 1e-14)
            )
            unit_traffic(&unit, blocks[row, 0], blocks[row, 1], blocks[row, 2], blocks[row, 3], &costs[row, 1])
    return costs_array
