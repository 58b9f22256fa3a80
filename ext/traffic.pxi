# Tasks in flight, and the resources that they contend for.
#
# A resource serves first come, first served. A block holds each hop for bytes / rate; its head goes on after the
# hop's latency, and its tail cannot overtake the slowest hop behind it. Queues have no limit, so back-pressure comes
# from buffer semaphores alone.

cdef extern from *:
    """
    #ifdef _MSC_VER
    #define prefetch(address)
    #else
    #define prefetch(address) __builtin_prefetch(address)
    #endif
    """
    void prefetch(const void* address) noexcept nogil

cdef enum:
    HEAD_ARRIVED = -1
    TASK_ENDED = -2


cdef struct Station:  # all that a hop needs of a resource, side by side: the loop mostly waits for the cache
    int64_t free_ps, busy_ps, amount, latency_ps
    double ps_per_unit, joules_per_byte


cdef struct Flight:  # what the loop needs of a task; the rest is in a Task, and only if it is recorded
    int64_t head_ps, end_ps, weight
    int32_t instruction, iteration, hops_left, next_move
    bint signals_head, ended


cdef inline int64_t round_up(double value) noexcept nogil:
    # Several times as fast as ceil(), which is a call unless the compiler may assume a newer processor.
    return <int64_t>value + (<int64_t>value < value)


cdef inline int64_t duration_ps(int64_t amount, double ps_per_unit) noexcept nogil:
    # The small allowance keeps an exact product from being rounded up by floating-point noise.
    return round_up(amount * ps_per_unit * (1 - 1e-14))


cdef class _Traffic:
    cdef const Hop[::1] hops
    cdef const Resource[::1] resources
    cdef Usage[::1] usage
    cdef int32_t[::1] holder
    cdef bint is_static, records
    cdef int32_t spare_task  # the first of a list, linked by `next_move`
    cdef Queue queue
    cdef Table station_table, bins, tasks, flights, spans
    cdef Station* stations
    cdef int64_t now_ps
    cdef int64_t effort  # events, with one for each branch of a tree

    def __cinit__(self):
        self.spare_task = -1
        queue_open(&self.queue)
        table_open(&self.station_table, sizeof(Station))
        table_open(&self.bins, sizeof(Bin))
        table_open(&self.tasks, sizeof(Task))
        table_open(&self.flights, sizeof(Flight))
        table_open(&self.spans, sizeof(Span))

    def __dealloc__(self):
        queue_close(&self.queue)
        table_close(&self.station_table)
        table_close(&self.bins)
        table_close(&self.tasks)
        table_close(&self.flights)
        table_close(&self.spans)

    @cython.final
    cdef int open_stations(self) except -1 nogil:
        cdef const Resource* resource
        cdef Py_ssize_t at
        for at in range(self.resources.shape[0]):
            resource = &self.resources[at]
            (<Station*>table_append(&self.station_table))[0] = Station(
                0, 0, 0, resource.latency_ps, resource.ps_per_unit, resource.joules_per_byte
            )
        self.stations = <Station*>self.station_table.rows
        return 0

    @cython.final
    cdef void close_stations(self) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(self.resources.shape[0]):
            self.usage[at].busy_ps, self.usage[at].amount = self.stations[at].busy_ps, self.stations[at].amount

    @cython.final
    cdef inline Task* task(self, int32_t index) noexcept nogil:
        return <Task*>self.tasks.rows + index

    @cython.final
    cdef inline Flight* flight(self, int32_t index) noexcept nogil:
        return <Flight*>self.flights.rows + index

    @cython.final
    cdef inline int32_t open_flight(self) except -1 nogil:
        cdef int32_t index = self.spare_task
        if index < 0:
            table_append(&self.flights)
            return <int32_t>self.flights.count - 1
        self.spare_task = self.flight(index).next_move
        return index

    @cython.final
    cdef inline void close_flight(self, int32_t index) noexcept nogil:
        """Unless it is recorded, its row serves again, so that memory follows only what is in flight."""
        if self.records:
            self.task(index).end_ps = self.flight(index).end_ps
        else:
            self.flight(index).next_move = self.spare_task
            self.spare_task = index

    @cython.final
    cdef inline int post(
        self, int64_t time_ps, int32_t task, int32_t hop, int64_t size_bytes, int64_t tail_ps
    ) except -1 nogil:
        cdef Event event = Event(time_ps, size_bytes, tail_ps, task, hop)
        self.effort += 1
        if hop >= 0:  # a large chip's routes outgrow the cache
            prefetch(&self.hops[hop].resource)
            prefetch(&self.hops[hop].others)
        return queue_push(&self.queue, &event)

    @cython.final
    cdef inline int64_t wait_in_queue(self, int32_t index, int32_t resource) noexcept nogil:
        cdef int64_t wait_ps = self.stations[resource].free_ps - self.now_ps
        if self.records and wait_ps > 0:
            self.record_wait(self.task(index), self.holder[resource], self.holder[resource] != index, wait_ps)
        return self.now_ps + max(wait_ps, 0)

    @cython.final
    cdef void record_wait(self, Task* task, int32_t holder, bint is_another, int64_t wait_ps) noexcept nogil:
        if self.is_static:
            task.reason = SCHEDULE
        elif is_another:
            task.reason = QUEUE
            task.queued_ps = max(task.queued_ps, wait_ps)
        if is_another:
            task.waited_for = holder

    @cython.final
    cdef inline int64_t occupy(
        self, int32_t index, int32_t resource, int32_t hop, int64_t start_ps, int64_t hold_ps,
        int64_t amount, int64_t tail_ps
    ) except -1 nogil:
        """Hold a resource for a task; return when the task's tail leaves it."""
        cdef Station* station = &self.stations[resource]
        cdef int64_t weight = self.flight(index).weight
        tail_ps = max(tail_ps, start_ps + hold_ps)
        station.free_ps = start_ps + hold_ps
        station.busy_ps += hold_ps * weight
        station.amount += amount * weight
        if self.records:
            self.record_span(Span(start_ps, start_ps + hold_ps, tail_ps, amount, index, resource, hop, 0))
        return tail_ps

    @cython.final
    cdef int record_span(self, Span span) except -1 nogil:
        cdef Task* task = self.task(span.task)
        if task.start_ps < 0 or span.start_ps < task.start_ps:
            task.start_ps = span.start_ps
        self.holder[span.resource] = span.task
        (<Span*>table_append(&self.spans))[0] = span
        return 0

    @cython.final
    cdef inline int compute(
        self, int32_t index, int32_t resource, int64_t cycles, int64_t work, int64_t fed_bytes
    ) except -1 nogil:
        cdef const Resource* unit = &self.resources[resource]
        cdef Usage* usage = &self.usage[resource]
        cdef Flight* flight = self.flight(index)
        cdef int64_t working_ps = duration_ps(cycles, unit.ps_per_unit)
        cdef int64_t hold_ps = max(working_ps, duration_ps(fed_bytes, unit.ps_per_fed_byte))
        flight.head_ps = self.wait_in_queue(index, resource)
        flight.end_ps = self.occupy(index, resource, -1, flight.head_ps, hold_ps, cycles, 0) + unit.latency_ps
        usage.starved_ps += (hold_ps - working_ps) * flight.weight
        usage.work += work * flight.weight
        usage.fed_bytes += fed_bytes * flight.weight
        spend(&self.bins, flight.head_ps, hold_ps, work * unit.joules_per_work + fed_bytes * unit.joules_per_fed_byte)
        return self.land(index)

    @cython.final
    cdef inline int move(self, int32_t index, const Part* parts, int32_t count, int64_t size_bytes) except -1 nogil:
        cdef Flight* flight = self.flight(index)
        cdef int32_t number, hop, period = 1, phase = 0
        cdef int64_t part_bytes
        cdef const Part* part
        for number in range(count):
            part = &parts[number]
            if part.period != period:  # dividing is slow, and most parts have the same
                period, phase = part.period, flight.iteration % part.period
            if phase != part.phase:
                continue
            part_bytes = round_up(size_bytes * part.share_to) - round_up(size_bytes * part.share_from)
            hop = part.hop if part_bytes else -1
            while hop >= 0:
                flight.hops_left += 1
                self.post(self.now_ps, index, hop, part_bytes, 0)
                hop = self.hops[hop].sibling if self.is_static else -1
        if flight.hops_left:
            return 0
        if self.records:
            self.task(index).start_ps = self.now_ps
        return self.land(index)

    @cython.final
    cdef inline int land(self, int32_t index) except -1 nogil:
        cdef const Flight* flight = self.flight(index)
        if flight.signals_head:
            self.post(flight.head_ps, index, HEAD_ARRIVED, 0, 0)
        return self.post(flight.end_ps, index, TASK_ENDED, 0, 0)

    @cython.final
    cdef inline int64_t latency_ps(self, const Hop* hop) noexcept nogil:
        return self.stations[hop.resource].latency_ps + 1000 * <int64_t>hop.delay_ns

    @cython.final
    cdef inline int64_t hold_hop(
        self, int32_t index, int32_t hop, int64_t start_ps, int64_t size_bytes, int64_t tail_ps
    ) except -1 nogil:
        """Return when the tail reaches the next hop."""
        cdef const Hop* wire = &self.hops[hop]
        cdef const Station* station = &self.stations[wire.resource]
        cdef Flight* flight = self.flight(index)
        cdef int64_t latency_ps = self.latency_ps(wire)
        cdef int64_t hold_ps = duration_ps(size_bytes, station.ps_per_unit * (1.0 + wire.others))
        tail_ps = self.occupy(index, wire.resource, hop, start_ps, hold_ps, size_bytes, tail_ps) + latency_ps
        spend(&self.bins, start_ps, hold_ps, size_bytes * station.joules_per_byte)
        flight.end_ps = max(flight.end_ps, tail_ps)
        flight.head_ps = max(flight.head_ps, start_ps + latency_ps)
        return tail_ps

    @cython.final
    cdef inline int advance_head(self, const Event* event) except -1 nogil:
        cdef Flight* flight = self.flight(event.task)
        cdef int32_t hop = event.hop
        if self.is_static:
            if not self.keep_schedule(event):
                return 0
        else:
            # A head reaches all branches of its tree at once, so one event stands for them all.
            while hop >= 0:
                self.queue_for_hop(event, hop)
                hop = self.hops[hop].sibling
                self.effort += hop >= 0
        flight.hops_left -= 1
        return 0 if flight.hops_left else self.land(event.task)

    @cython.final
    cdef inline int queue_for_hop(self, const Event* event, int32_t hop) except -1 nogil:
        cdef const Hop* wire = &self.hops[hop]
        cdef int64_t start_ps = self.wait_in_queue(event.task, wire.resource)
        cdef int64_t tail_ps = self.hold_hop(event.task, hop, start_ps, event.size_bytes, event.tail_ps)
        hop = wire.child
        while hop >= 0:
            self.flight(event.task).hops_left += 1
            self.post(start_ps + self.latency_ps(wire), event.task, hop, event.size_bytes, tail_ps)
            hop = self.hops[hop].sibling if self.is_static else -1
        return 0

    @cython.final
    cdef int keep_schedule(self, const Event* event) except -1 nogil:
        """Return whether the block has left."""
        if self.hops[event.hop].delay_ns:
            self.queue_for_hop(event, event.hop)
            return True
        cdef int64_t start_ps = max(self.clear_route_ps(event.hop), self.now_ps)
        if start_ps > self.now_ps:
            if self.records:
                self.task(event.task).reason = SCHEDULE
            # What comes from another chip books its route at once; trying again later, it could starve.
            if not event.tail_ps:
                self.post(start_ps, event.task, event.hop, event.size_bytes, 0)
                return False
        self.reserve_route(event.task, event.hop, start_ps, event.size_bytes, event.tail_ps)
        return True

    @cython.final
    cdef int64_t clear_route_ps(self, int32_t hop) noexcept nogil:
        """The earliest departure that finds every hop free just as the head reaches it."""
        cdef const Hop* wire = &self.hops[hop]
        cdef int32_t child = wire.child
        cdef int64_t earliest_ps = self.stations[wire.resource].free_ps
        while child >= 0:
            if not self.hops[child].delay_ns:
                earliest_ps = max(earliest_ps, self.clear_route_ps(child) - self.latency_ps(wire))
            child = self.hops[child].sibling
        return earliest_ps

    @cython.final
    cdef int reserve_route(
        self, int32_t index, int32_t hop, int64_t start_ps, int64_t size_bytes, int64_t tail_ps
    ) except -1 nogil:
        """A static schedule reserves whole routes, but a block may wait at either end of a link between chips."""
        cdef int32_t child = self.hops[hop].child
        cdef int64_t head_ps = start_ps + self.latency_ps(&self.hops[hop]), free_ps
        tail_ps = self.hold_hop(index, hop, start_ps, size_bytes, tail_ps)
        while child >= 0:
            if self.hops[child].delay_ns:
                self.flight(index).hops_left += 1
                self.post(head_ps, index, child, size_bytes, tail_ps)
            else:
                free_ps = self.stations[self.hops[child].resource].free_ps  # later, if the route uses it twice
                self.reserve_route(index, child, max(head_ps, free_ps), size_bytes, tail_ps)
            child = self.hops[child].sibling
        return 0
