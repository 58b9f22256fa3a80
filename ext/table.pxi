# A growable array of C structs that can be filled without the GIL.
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

import numpy as np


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
    cdef char* grown
    if table.count == table.capacity:
        grown = <char*>realloc(table.rows, (2 * table.capacity + 256) * table.row_bytes)
        if grown == NULL:
            with gil:
                raise MemoryError()
        table.rows = grown
        table.capacity = 2 * table.capacity + 256
    table.count += 1
    return table.rows + (table.count - 1) * table.row_bytes


cdef object table_to_array(Table* table, object dtype):
    if dtype.itemsize != table.row_bytes:
        raise TypeError("the compiled core is out of date: build it again")
    raw = np.empty(table.count * table.row_bytes, np.uint8)
    cdef unsigned char[::1] view = raw
    if table.count:
        memcpy(&view[0], table.rows, table.count * table.row_bytes)
    raw.flags.writeable = False
    return raw.view(dtype)


cdef inline void table_close(Table* table) noexcept nogil:
    free(table.rows)
    table.rows = NULL
