# The formula for one tiling's cycles: start-up + the slowest resource's total + drain. It ignores contention, so it
# only ranks. explorer/engine/tiling.py explains the structures.

cdef enum:
    G, M, N, K

cdef enum:
    MOST_OPERANDS = 12


cdef struct Operand:
    int64_t dims, in_epilogue
    double bytes_per_point, dram_share, conversion_cycles


cdef struct Product:
    int64_t axes[3]
    double a_bytes, b_bytes


cdef struct Problem:
    int64_t sizes[4]
    int64_t granules[4]
    int64_t splittable, blockable
    double result_bytes, output_bytes, output_dram_share, scratch_bytes
    double step_vector_cycles, block_vector_cycles
    int64_t step_dims
    int64_t pinned_blocks[4]
    int64_t pinned_n_outer


cdef struct Target:
    int64_t multicasts, in_waves, reduces_in_chain, has_last_level, last_level_is_cache, shares_vector_unit
    double buffer_bytes, staging_bytes, most_sums
    double dram_rate, last_level_rate, port_rate, fabric_rate, feed_rate, vector_rate
    double dram_latency, last_level_latency, issue_cycles, block_cycles, split_cycles
    double reading_rate, mean_hops, hops_per_reader


cdef struct Tiling:
    int64_t splits[4]
    int64_t blocks[4]
    int64_t n_outer, holds, depth, result_depth, staged
    double cycles


cdef struct Buffer:
    double block_bytes, loads
    double panel  # the blocks that it holds for reuse
    bint is_streamed


cdef inline double points(int64_t dims, const double* extents) noexcept nogil:
    cdef double total = 1
    cdef int dim
    for dim in range(4):
        if dims >> dim & 1:
            total *= extents[dim]
    return total


cdef inline double combine(
    double latency, double computing, double loading, double waiting, double iterations, double tiles, int64_t depth
) noexcept nogil:
    """Near ties go to less traffic and fewer iterations: they contend less, and simulate sooner.

    It rises with every argument, so the search gets a lower bound from their lower bounds.
    """
    return (
        (latency + max(computing, loading, waiting) + 0.03 * min(computing, loading))
        * (1 + 5e-4 * sqrt(iterations * max(1.0, tiles / 128)) + 1e-4 * depth)
    )


cdef class _Formula:
    cdef Problem problem
    cdef Target target
    cdef MatrixUnit unit
    cdef Operand operands[MOST_OPERANDS]
    cdef Product products[2]
    cdef int operand_count, product_count
    cdef Tiling trial
    cdef int64_t iterations[4]
    cdef int64_t last[4]  # the busiest tile's extent in each loop's last iteration
    cdef double block[4]
    cdef double share[4]  # of the busiest tile
    cdef double wave[4]  # of all tiles in one iteration
    cdef double whole[4]
    cdef double tile_count, iteration_count, result_bytes, scratch_bytes
    cdef int partials  # buffers for other tiles' sums
    cdef Buffer buffers[MOST_OPERANDS]
    cdef double from_dram  # bytes
    cdef double first_pass[4]  # by loop: the bytes from DRAM that only its first iteration needs
    cdef double matrix_cycles, latency, first_iteration, converting, loading
    cdef double least_bytes  # of buffers, among the tilings that were tried

    @cython.final
    cdef void set_block(self, int dim, int64_t block) noexcept nogil:
        cdef int64_t split = self.trial.splits[dim], granule = min(self.problem.granules[dim], block)
        self.trial.blocks[dim] = block
        self.iterations[dim] = divide_up(self.problem.sizes[dim], split * block)
        cdef int64_t rest = self.problem.sizes[dim] - (self.iterations[dim] - 1) * split * block
        if self.target.in_waves and self.product_count:
            self.last[dim] = min(block, rest) if dim == K else block
        else:
            self.last[dim] = min(divide_up(divide_up(rest, granule), split) * granule, block, rest)

    @cython.final
    cdef double product_cycles(self, int64_t m, int64_t n, int64_t k, bint drains) noexcept nogil:
        cdef int64_t extents[4]
        cdef int64_t shape[3]
        cdef double elements[3]
        cdef double total = 0
        cdef const Product* product
        cdef int number, axis
        extents[M], extents[N], extents[K] = m, n, k
        for number in range(self.product_count):
            product = &self.products[number]
            for axis in range(3):
                shape[axis] = extents[product.axes[axis]]
            unit_traffic(&self.unit, shape[0], shape[1], shape[2], drains, elements)
            total += max(
                unit_cycles(&self.unit, shape[0], shape[1], shape[2], drains),
                (elements[0] * product.a_bytes + elements[1] * product.b_bytes) / self.target.feed_rate,
            )
        return total

    @cython.final
    cdef void total_matrix_cycles(self) noexcept nogil:
        cdef int64_t extents[4]
        cdef double repeats
        cdef double known[8]
        cdef int variant, dim, alike
        cdef int even = (self.last[M] == self.trial.blocks[M]) | (self.last[N] == self.trial.blocks[N]) << 1
        self.matrix_cycles = 0
        for variant in range(8):
            known[variant] = -1
        for variant in range(8 if self.product_count else 0):
            repeats = self.iterations[G]
            for dim in range(1, 4):
                if variant >> (dim - 1) & 1:
                    extents[dim] = self.last[dim]
                else:
                    extents[dim] = self.trial.blocks[dim]
                    repeats *= self.iterations[dim] - 1
            if repeats:
                alike = variant | even  # a last iteration that is full costs what the others do
                if known[alike] < 0:
                    known[alike] = self.product_cycles(extents[M], extents[N], extents[K], variant >> 2)
                self.matrix_cycles += repeats * known[alike]

    @cython.final
    cdef void measure_blocks(self) noexcept nogil:
        """What the trial's blocks cost, however they are ordered and buffered."""
        cdef const Problem* problem = &self.problem
        cdef const Target* target = &self.target
        cdef int dim
        self.tile_count = self.iteration_count = 1
        for dim in range(4):
            self.block[dim] = self.trial.blocks[dim]
            self.share[dim] = (self.iterations[dim] - 1) * self.block[dim] + self.last[dim]
            self.whole[dim] = problem.sizes[dim]
            self.wave[dim] = min(self.whole[dim], self.block[dim] * self.trial.splits[dim])
            self.tile_count *= self.trial.splits[dim]
            self.iteration_count *= self.iterations[dim]
        self.result_bytes = ceil(self.block[M] * self.block[N] * problem.result_bytes)
        self.scratch_bytes = min(2, self.iteration_count) * ceil(self.block[M] * self.block[K] * problem.scratch_bytes)
        self.partials = min(self.trial.splits[K] - 1, 1 if target.reduces_in_chain else 2)

    @cython.final
    cdef void measure_loads(self) noexcept nogil:
        """What the trial's order of loops loads, however it is buffered."""
        cdef const Target* target = &self.target
        cdef Tiling* trial = &self.trial
        cdef const Operand* operand
        cdef Buffer* buffer
        cdef int dim, number, again
        cdef int outer = N if trial.n_outer else M, inner = M if trial.n_outer else N
        cdef double into_tile = 0, from_dram = 0, from_last_level = 0, on_fabric = 0, reading = 0
        cdef double staging_left = target.staging_bytes, passes, group, sent, missed, copies, readers
        cdef bint has_k
        self.latency = target.last_level_latency
        self.first_iteration = self.converting = self.first_pass[M] = self.first_pass[N] = 0
        trial.staged = 0
        for number in range(self.operand_count):
            operand, buffer = &self.operands[number], &self.buffers[number]
            has_k = operand.dims >> K & 1
            buffer[0] = Buffer(
                ceil(points(operand.dims, self.block) * operand.bytes_per_point), 1, 1, has_k or not self.product_count
            )
            group, again = 1, -1
            for dim in range(4):
                if operand.dims >> dim & 1:
                    buffer.loads *= self.iterations[dim]
                elif dim != K or not operand.in_epilogue:
                    group *= trial.splits[dim]
            if not operand.dims >> inner & 1:
                if has_k and self.iterations[K] > 1:
                    if trial.holds:
                        buffer.panel = self.iterations[K]
                    else:
                        again = inner
            elif not operand.dims >> outer & 1 and (self.iterations[inner] > 1 or (has_k and self.iterations[K] > 1)):
                again = outer
            passes = self.iterations[again] if again >= 0 else 1
            buffer.loads *= passes

            sent = points(operand.dims, self.whole) * operand.bytes_per_point
            copies = 1 if target.multicasts else group
            missed = sent * operand.dram_share * passes * (1 if target.has_last_level else copies)
            if operand.dram_share:
                self.latency = max(self.latency, target.dram_latency)
                if passes > 1 and target.has_last_level and self.stage(number, again, outer, &staging_left):
                    trial.staged |= 1 << number
                    missed /= passes
                    self.first_pass[again] += missed
                elif again < 0 and not operand.dims >> inner & 1:
                    self.first_pass[inner] += missed
            into_tile += points(operand.dims, self.share) * operand.bytes_per_point * passes
            from_dram += missed
            readers = self.tile_count / group if target.multicasts and not target.in_waves else self.tile_count
            reading = max(reading, missed / readers / target.reading_rate)
            from_last_level += sent * passes * copies - (0 if target.last_level_is_cache else missed)
            on_fabric += sent * passes * (copies * target.mean_hops + (group - copies) * target.hops_per_reader)
            self.converting += points(operand.dims, self.share) * operand.conversion_cycles * passes
            if buffer.is_streamed:
                sent = points(operand.dims, self.wave) * operand.bytes_per_point
                self.first_iteration += max(
                    buffer.block_bytes / target.port_rate, sent * operand.dram_share / target.dram_rate,
                    sent * (copies - operand.dram_share) / target.last_level_rate,
                )
        cdef double output = self.whole[G] * self.whole[M] * self.whole[N] * self.problem.output_bytes
        self.from_dram = from_dram
        self.loading = max(
            (from_dram + output * self.problem.output_dram_share) / target.dram_rate,
            from_last_level / target.last_level_rate, into_tile / target.port_rate,
            (on_fabric + output * target.mean_hops) / target.fabric_rate,
            self.iteration_count * target.issue_cycles, reading,
        )

    @cython.final
    cdef bint fits(self) noexcept nogil:
        """Whether the buffers of a trial that has been measured fit a tile."""
        cdef const Buffer* buffer
        cdef int number, depth
        cdef double results = min(self.trial.result_depth, self.iteration_count / self.iterations[K]) + self.partials
        cdef double needed = results * self.result_bytes + self.scratch_bytes
        for number in range(self.operand_count):
            buffer = &self.buffers[number]
            depth = self.trial.depth if buffer.is_streamed else 2 - self.operands[number].in_epilogue
            needed += buffer.block_bytes * min(buffer.panel + depth - 1, buffer.loads)
        self.least_bytes = min(self.least_bytes, needed)
        return needed <= self.target.buffer_bytes

    @cython.final
    cdef double cycles(self) noexcept nogil:
        """Of a trial that has been measured."""
        cdef const Problem* problem = &self.problem
        cdef const Target* target = &self.target
        cdef double result_points = self.block[M] * self.block[N], iterations = self.iteration_count
        cdef double output_blocks = iterations / self.iterations[K]
        cdef double sharers = self.tile_count if target.shares_vector_unit else 1
        cdef double step_vector = sharers * (
            self.converting + points(problem.step_dims | 1 << G, self.share) * problem.step_vector_cycles
        )
        cdef double block_vector = result_points * problem.block_vector_cycles * sharers
        cdef double reduction = 0
        if self.partials:
            reduction = self.result_bytes / target.port_rate + target.last_level_latency
            if target.reduces_in_chain:
                reduction *= self.trial.splits[K] - 1
            else:
                reduction += result_points * sharers / target.vector_rate
                reduction *= self.partials * <int>log2(<double>self.trial.splits[K])
            reduction += target.split_cycles
        cdef double write = max(
            result_points * problem.output_bytes / target.port_rate,
            self.wave[G] * self.wave[M] * self.wave[N] * problem.output_bytes
            * max(problem.output_dram_share / target.dram_rate, 1 / target.last_level_rate),
        )
        cdef double drain = reduction + block_vector + write + target.last_level_latency
        cdef double compute = max(self.matrix_cycles, step_vector + block_vector * output_blocks)
        compute += output_blocks * target.block_cycles
        cdef double one_iteration = (self.matrix_cycles + step_vector) / iterations
        cdef double exposed = drain
        if self.trial.result_depth > 1:
            exposed = max(0, (drain - compute / output_blocks) / 2)
        cdef double computing = self.first_iteration + compute + (output_blocks - 1) * exposed + drain
        cdef double loading = self.loading + one_iteration + drain - write * problem.output_dram_share
        cdef double waiting = (iterations - 1) * (self.latency + self.loading / iterations + one_iteration) / self.trial.depth
        cdef double sent
        cdef int dim
        for dim in range(M, K):
            if self.first_pass[dim]:
                # The later passes cannot start before the first has its operand, however fast they are.
                sent = self.first_pass[dim] + (self.from_dram - self.first_pass[dim]) / self.iterations[dim]
                computing += max(0, sent / target.dram_rate - compute / self.iterations[dim])
        return combine(self.latency, computing, loading, waiting, iterations, self.tile_count, self.trial.depth)

    @cython.final
    cdef bint stage(self, int number, int again, int outer, double* room) noexcept nogil:
        """Whether an operand that loop `again` rereads stays in the last_level between passes."""
        cdef double touched[4]
        cdef double footprint = 0
        cdef int other
        touched[G], touched[M], touched[N], touched[K] = self.wave[G], self.wave[M], self.wave[N], self.whole[K]
        if again == outer:
            touched[M + N - outer] = self.whole[M + N - outer]
        if self.target.last_level_is_cache:
            # A cache also keeps all else that passes through before the block is wanted again.
            for other in range(self.operand_count):
                footprint += points(self.operands[other].dims, touched) * self.operands[other].bytes_per_point * (
                    self.operands[other].dram_share
                )
            return footprint <= self.target.staging_bytes
        footprint = ceil(
            points(self.operands[number].dims, touched) * self.operands[number].bytes_per_point
            * self.operands[number].dram_share
        )
        if footprint > room[0]:
            return False
        room[0] -= footprint
        return True
