# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Energy over time, in bins from which the peak power is read."""
from libc.stdint cimport int64_t
from records cimport Bin
from table cimport Table, table_append

cdef enum:
    BIN_BITS = 21  # a bin lasts 2**21 ps, or 2.1 µs: BIN_PS in explorer/engine/records.py
    MOST_BINS = 1_000_000  # 16 MB, for the first 2.1 s that are simulated; the peak is read from these alone


cdef inline int spend(Table* table, int64_t start_ps, int64_t hold_ps, double joules) except -1 nogil:
    """Spread energy evenly over a span. It is two ramps, one rising from its start and one falling from its end."""
    cdef int64_t first = start_ps >> BIN_BITS
    cdef int64_t last = (start_ps + hold_ps) >> BIN_BITS
    if last >= MOST_BINS or joules == 0:
        return 0
    while table.count <= last:
        (<Bin*>table_append(table))[0] = Bin(joules=0, rise=0)
    cdef Bin* bins = <Bin*>table.rows
    if first == last:
        bins[first].joules += joules
        return 0
    cdef double joules_per_ps = joules / hold_ps
    cdef int64_t after_start_ps = ((first + 1) << BIN_BITS) - start_ps
    cdef int64_t after_end_ps = ((last + 1) << BIN_BITS) - start_ps - hold_ps
    bins[first].joules += joules_per_ps * after_start_ps
    bins[last].joules -= joules_per_ps * after_end_ps
    bins[first].rise += joules_per_ps
    bins[last].rise -= joules_per_ps
    return 0
