# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Rounding up, so that work always takes a whole number of cycles or picoseconds."""
from libc.stdint cimport int64_t

cdef extern from *:
    # Some 45 times a double's precision: it keeps an exact product from being rounded up by floating-point noise.
    const double JUST_BELOW_ONE "(1 - 1e-14)"


cdef inline int64_t divide_up(int64_t dividend, int64_t divisor) noexcept nogil:
    return (dividend + divisor - 1) // divisor


cdef inline int64_t round_up(double value) noexcept nogil:
    # Several times as fast as ceil(), which is a call unless the compiler may assume a newer processor.
    cdef int64_t whole = <int64_t>value
    return whole + (whole < value)
