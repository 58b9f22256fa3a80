# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Single passes over a program's tables, for which NumPy would take dozens."""
from libc.stdint cimport int32_t, int64_t

include "records.pxi"


cdef inline bint within(int64_t value, int64_t lowest, int64_t end) noexcept nogil:
    return (lowest <= value) & (value < end)


def shift_hops(Hop[::1] hops, int32_t offset):
    """Make routes valid at `offset` in a longer table."""
    cdef Hop* hop
    cdef Py_ssize_t at
    with nogil:
        for at in range(hops.shape[0]):
            hop = &hops[at]
            hop.parent += offset * (hop.parent >= 0)
            hop.child += offset * (hop.child >= 0)
            hop.sibling += offset * (hop.sibling >= 0)


def out_of_range(program, int64_t resources, int64_t memories):
    """Name a table with an index that the event loop, which reads them unchecked, must not be given."""
    cdef const Instruction[::1] instructions = program.instructions
    cdef const Part[::1] parts = program.parts
    cdef const Hop[::1] hops = program.hops
    cdef const Semaphore[::1] semaphores = program.semaphores
    cdef int64_t actors = len(program.paces), amounts = len(program.amounts), counters = semaphores.shape[0], end
    cdef const Instruction* step
    cdef bint steps_fit = True, parts_fit = True, hops_fit = True, semaphores_fit = True
    cdef Py_ssize_t at
    with nogil:
        for at in range(instructions.shape[0]):
            step = &instructions[at]
            end = parts.shape[0] if step.op == MOVE else resources - 1 if step.op == COMPUTE else counters
            steps_fit &= (
                within(step.op, 0, RELEASE + 1) & within(step.actor, 0, actors)
                & within(step.amount, 0, amounts) & within(step.signal_amount, 0, amounts)
                & within(step.work, 0, amounts) & within(step.feed, 0, amounts)
                & (step.target >= 0) & within(step.count, 0, end - step.target + 1)
                & (step.signal >= 0) & within(step.signal_count, 0, counters - step.signal + 1)
                & within(step.head_signal, -1, counters)
            )
        for at in range(parts.shape[0]):
            parts_fit &= within(parts[at].hop, -1, hops.shape[0]) & (parts[at].period > 0)
        for at in range(hops.shape[0]):
            hops_fit &= (
                within(hops[at].child, -1, hops.shape[0]) & within(hops[at].sibling, -1, hops.shape[0])
                & within(hops[at].resource, 0, resources)
            )
        for at in range(counters):
            semaphores_fit &= within(semaphores[at].memory, -1, memories)
    fitting = {
        "instructions": steps_fit, "parts": parts_fit, "hops": hops_fit, "semaphores": semaphores_fit,
        "amounts": program.amounts.min(initial=0) >= 0, "lead": program.lead > 0,
    }
    for name, fits in fitting.items():
        if not fits:
            return name
    return None
