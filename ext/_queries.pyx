# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Queries over a trace's columns."""
from libc.stdint cimport int64_t

import numpy as np


cdef inline Py_ssize_t first_after(const int64_t[::1] times_ps, int64_t time_ps) noexcept nogil:
    cdef Py_ssize_t low = 0
    cdef Py_ssize_t high = times_ps.shape[0]
    cdef Py_ssize_t middle
    while low < high:
        middle = (low + high) >> 1
        if times_ps[middle] <= time_ps:
            low = middle + 1
        else:
            high = middle
    return low


def accumulate(
    const int64_t[::1] start_ps, const int64_t[::1] end_ps, const int64_t[::1] row, const double[::1] value,
    Py_ssize_t rows, const int64_t[::1] times_ps,
):
    """Spread each value evenly over its interval; return each row's total up to each of the sorted times."""
    cdef Py_ssize_t count = start_ps.shape[0]
    cdef Py_ssize_t samples = times_ps.shape[0]
    cdef Py_ssize_t index, sample
    cdef int64_t elapsed_ps
    if not count == end_ps.shape[0] == row.shape[0] == value.shape[0]:
        raise ValueError("the columns differ in length")
    if count and not 0 <= np.min(row) <= np.max(row) < rows:
        raise ValueError("a row is out of range")
    under_way_array = np.zeros((rows, samples))
    finished_array = np.zeros((rows, samples + 1))
    cdef double[:, ::1] under_way = under_way_array  # of the intervals under way at each time
    cdef double[:, ::1] finished = finished_array  # of those that ended since the time before
    with nogil:
        for index in range(count):
            sample = first_after(times_ps, start_ps[index])
            while sample < samples and times_ps[sample] < end_ps[index]:
                elapsed_ps = times_ps[sample] - start_ps[index]
                under_way[row[index], sample] += value[index] * elapsed_ps / (end_ps[index] - start_ps[index])
                sample += 1
            finished[row[index], sample] += value[index]
    return under_way_array + np.cumsum(finished_array[:, :samples], axis=1)
