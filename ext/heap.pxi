# The queue of future events: a binary heap keyed by (time, sequence), so ties keep their order.

cdef struct Event:
    int64_t time_ps
    int64_t sequence
    int64_t size_bytes
    int64_t tail_ps  # when the last byte will have left the hops behind
    int32_t kind
    int32_t task
    int32_t hop


cdef inline bint precedes(const Event* a, const Event* b) noexcept nogil:
    return a.time_ps < b.time_ps or (a.time_ps == b.time_ps and a.sequence < b.sequence)


cdef inline int heap_push(Table* heap, const Event* event) except -1 nogil:
    table_append(heap)
    cdef Event* events = <Event*>heap.rows
    cdef Py_ssize_t hole = heap.count - 1
    while hole and precedes(event, &events[(hole - 1) >> 1]):
        events[hole] = events[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    events[hole] = event[0]
    return 0


cdef inline Event heap_pop(Table* heap) noexcept nogil:
    cdef Event* events = <Event*>heap.rows
    cdef Event first = events[0]
    heap.count -= 1
    cdef Event* last = &events[heap.count]
    cdef Py_ssize_t hole = 0, child = 1
    while child < heap.count:
        if child + 1 < heap.count and precedes(&events[child + 1], &events[child]):
            child += 1
        if not precedes(&events[child], last):
            break
        events[hole] = events[child]
        hole = child
        child = 2 * hole + 1
    events[hole] = last[0]
    return first
