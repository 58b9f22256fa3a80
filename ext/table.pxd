# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""A growable array of C structs that can be filled without the GIL."""
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport free, realloc

cdef enum:
    FIRST_ROWS = 256  # so that a small table is allocated only once


cdef struct Table:
    char* rows
    Py_ssize_t count
    Py_ssize_t capacity
    Py_ssize_t row_bytes


cdef inline void table_open(Table* table, Py_ssize_t row_bytes) noexcept nogil:
    table.rows = NULL
    table.count = 0
    table.capacity = 0
    table.row_bytes = row_bytes


cdef inline void* table_append(Table* table) except NULL nogil:
    """Return the new last row. Pointers to earlier rows may no longer be valid."""
    cdef Py_ssize_t capacity
    cdef char* grown
    if table.count == table.capacity:
        capacity = 2 * table.capacity + FIRST_ROWS
        grown = <char*>realloc(table.rows, capacity * table.row_bytes)
        if grown == NULL:
            with gil:
                raise MemoryError()
        table.rows = grown
        table.capacity = capacity
    table.count += 1
    return table.rows + (table.count - 1) * table.row_bytes


cdef inline bytes table_bytes(const Table* table, object dtype):
    """A copy of the rows, which `np.frombuffer` makes a read-only array of `dtype`."""
    if dtype.itemsize != table.row_bytes:
        raise TypeError("the compiled core is out of date: build it again")
    return PyBytes_FromStringAndSize(table.rows, table.count * table.row_bytes)


cdef inline void table_close(Table* table) noexcept nogil:
    free(table.rows)
    table.rows = NULL
