# A matrix unit's time and SRAM traffic for one block, in closed form.
#
# The array holds `rows` × `columns` of the stationary operand while the third dimension streams by:
#   weight-stationary  holds k × n, streams m;  input-stationary  holds k × m, streams n;
#   output-stationary  holds m × n, streams k.
# Each placement is a fold. Without overlap every fold pays its load, fill and drain. With overlap the
# next load hides behind the stream, and fill and drain are paid once for an output block.

cdef enum:
    WEIGHT_STATIONARY, INPUT_STATIONARY, OUTPUT_STATIONARY


cdef struct MatrixUnit:
    int64_t rows, columns
    int64_t depth  # the streamed dimension is padded to a multiple of this
    int64_t load_cycles, skew_cycles
    int64_t dataflow, overlaps
    double macs_per_cycle


cdef inline int64_t divide_up(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline double unit_cycles(const MatrixUnit* unit, int64_t m, int64_t n, int64_t k, bint drains) noexcept nogil:
    cdef int64_t down = k, across = n, streamed = m
    if m == 0 or n == 0 or k == 0:
        return 0
    if unit.dataflow == INPUT_STATIONARY:
        across, streamed = m, n
    elif unit.dataflow == OUTPUT_STATIONARY:
        down, streamed = m, k
    cdef double folds = <double>divide_up(down, unit.rows) * divide_up(across, unit.columns)
    cdef double stream = (
        <double>(divide_up(streamed, unit.depth) * unit.depth) * unit.rows * unit.columns / unit.macs_per_cycle
    )
    if not unit.overlaps:
        return folds * (unit.load_cycles + unit.skew_cycles + stream)
    return folds * max(stream, <double>unit.load_cycles) + drains * (unit.load_cycles + unit.skew_cycles)


cdef inline void unit_traffic(
    const MatrixUnit* unit, int64_t m, int64_t n, int64_t k, bint drains, double* elements
) noexcept nogil:
    """Elements of A read, of B read and of C written."""
    elements[0], elements[1], elements[2] = <double>m * k, <double>k * n, <double>m * n * (k > 0)
    if unit.dataflow != INPUT_STATIONARY:
        elements[0] *= divide_up(n, unit.columns)
    if unit.dataflow == OUTPUT_STATIONARY:
        elements[1] *= divide_up(m, unit.rows)
        elements[2] *= drains
    else:
        elements[2] *= divide_up(k, unit.rows)
    if unit.dataflow == INPUT_STATIONARY:
        elements[1] *= divide_up(m, unit.columns)
    if m == 0 or n == 0:
        elements[0] = elements[1] = 0
