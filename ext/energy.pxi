# Energy over time, in bins from which the peak power is read.

cdef enum:
    BIN_BITS = 21
    MOST_BINS = 1_000_000


cdef struct Bin:
    double joules, rise


cdef inline int spend(Table* table, int64_t start_ps, int64_t hold_ps, double joules) except -1 nogil:
    """Spread energy evenly over a span. It is two ramps, one rising from its start and one falling from its end."""
    cdef int64_t first = start_ps >> BIN_BITS, last = (start_ps + hold_ps) >> BIN_BITS
    cdef double rate
    if last >= MOST_BINS or joules == 0:
        return 0
    while table.count <= last:
        (<Bin*>table_append(table))[0] = Bin(0, 0)
    cdef Bin* bins = <Bin*>table.rows
    if first == last:
        bins[first].joules += joules
        return 0
    rate = joules / hold_ps
    bins[first].joules += rate * (((first + 1) << BIN_BITS) - start_ps)
    bins[last].joules -= rate * (((last + 1) << BIN_BITS) - start_ps - hold_ps)
    bins[first].rise += rate
    bins[last].rise -= rate
    return 0
