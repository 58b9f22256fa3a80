# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The event loop: actors run their instructions once an iteration, and wait for each other on semaphores.

traffic.pxd times the tasks that they start. tests/support/oracle.py is the same loop in Python.
"""
cimport cython
from event_queue cimport Event, queue_pop
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from records cimport (
    ACQUIRE, COMPUTE, MOVE, NOTHING, PACE, RELEASE, Fill, Hop, Instruction, Iteration, Part, Resource, Semaphore, Task,
    Usage,
)
from table cimport Table, table_append, table_bytes, table_close, table_open
from traffic cimport (
    TASK_ENDED, Flight, Traffic, advance_head, close_flight, close_stations, flight_at, open_flight, open_stations,
    start_compute, start_move, traffic_close, traffic_open,
)

import numpy as np

from explorer.engine.records import BIN, FILL, SPAN, TASK, USAGE, Outcome

cdef enum:
    FINISHED, DEADLOCKED, CANCELLED

cdef enum:
    LOOPS = 4
    EVERY_LOOP = (1 << LOOPS) - 1


cdef struct Actor:
    int32_t begin, end  # its range of instructions
    int32_t at, iteration  # where it stands
    int32_t member  # how many semaphores of a range it already holds
    int32_t cause, reason  # the task that last let it go on, and what kind of wait that ended
    int32_t next_waiting
    int32_t oldest_move, newest_move  # the ends of a list of its moves that have not yet signalled


cdef struct Step:  # the quarter of an Instruction that most iterations need
    uint16_t op, guards
    int32_t amount, target, count


cdef struct Line:  # of actors, linked by `next_waiting`
    int32_t front, back


cdef struct Counter:  # a semaphore at run time
    int64_t value
    Line waiting
    int32_t memory, reason


cdef inline uint16_t pack_guards(int first, int not_first, int last, int not_last) noexcept nogil:
    """Four masks of loops in one word, so that one test says whether an instruction runs."""
    return (
        (first & EVERY_LOOP)
        | (not_first & EVERY_LOOP) << LOOPS
        | (last & EVERY_LOOP) << (2 * LOOPS)
        | (not_last & EVERY_LOOP) << (3 * LOOPS)
    )


@cython.final
cdef class _Loop:
    cdef const Instruction[::1] instructions
    cdef const int64_t[::1, :] amounts
    cdef const Part[::1] parts
    cdef const Semaphore[::1] semaphores
    cdef const Iteration[::1] iterations
    cdef const uint8_t[::1] paces
    cdef const uint8_t[::1] cancelled
    cdef int32_t lead
    cdef int32_t pacers  # the actors that no other may outrun by more than `lead` iterations
    cdef int32_t paced_iterations  # that all of them have finished
    cdef int32_t running  # actors

    cdef int64_t[::1] iteration_end_ps, held_bytes, peak_bytes
    cdef int32_t[::1] pacers_done
    cdef Table fills, actor_table, step_table, counter_table, line_table
    cdef Actor* actors
    cdef Step* steps
    cdef Counter* counters
    cdef Line* paced  # by iteration: the actors that wait for its end
    cdef Line ready
    cdef Traffic traffic

    def __cinit__(self):
        traffic_open(&self.traffic)
        table_open(&self.fills, sizeof(Fill))
        table_open(&self.actor_table, sizeof(Actor))
        table_open(&self.step_table, sizeof(Step))
        table_open(&self.counter_table, sizeof(Counter))
        table_open(&self.line_table, sizeof(Line))

    def __dealloc__(self):
        traffic_close(&self.traffic)
        table_close(&self.fills)
        table_close(&self.actor_table)
        table_close(&self.step_table)
        table_close(&self.counter_table)
        table_close(&self.line_table)

    cdef inline Flight* flight(self, int32_t index) noexcept nogil:
        return flight_at(&self.traffic, index)

    cdef inline void join(self, Line* line, int32_t actor) noexcept nogil:
        self.actors[actor].next_waiting = -1
        if line.front < 0:
            line.front = actor
        else:
            self.actors[line.back].next_waiting = actor
        line.back = actor

    cdef inline void wake(self, Line* line, int32_t cause, int32_t reason) noexcept nogil:
        cdef int32_t actor = line.front
        cdef int32_t following
        line.front = -1
        while actor >= 0:
            following = self.actors[actor].next_waiting
            self.actors[actor].cause = cause
            self.actors[actor].reason = reason
            self.join(&self.ready, actor)
            actor = following

    cdef inline int take(self, int32_t semaphore, int64_t amount) except -1 nogil:
        """A negative amount gives back. A semaphore that lies in a memory counts its free bytes."""
        cdef int32_t memory = self.counters[semaphore].memory
        self.counters[semaphore].value -= amount
        if memory >= 0 and amount:
            self.held_bytes[memory] += amount
            self.peak_bytes[memory] = max(self.peak_bytes[memory], self.held_bytes[memory])
            if self.traffic.records:
                (<Fill*>table_append(&self.fills))[0] = Fill(self.traffic.now_ps, amount, semaphore)
        return 0

    cdef inline int give(self, int32_t first, int32_t count, int64_t amount, int32_t cause) except -1 nogil:
        cdef int32_t semaphore
        for semaphore in range(first, first + count):
            self.take(semaphore, -amount)
            self.wake(&self.counters[semaphore].waiting, cause, self.counters[semaphore].reason)
        return 0

    cdef inline int32_t open_task(self, Actor* actor, int64_t amount) except -1 nogil:
        cdef int32_t index = open_flight(&self.traffic)
        self.flight(index)[0] = Flight(
            head_ps=self.traffic.now_ps,
            end_ps=self.traffic.now_ps,
            weight=self.iterations[actor.iteration].weight,
            instruction=actor.at,
            iteration=actor.iteration,
            hops_left=0,
            next_move=-1,
            signals_head=self.instructions[actor.at].head_signal >= 0,
            ended=False,
        )
        if self.traffic.records:
            (<Task*>table_append(&self.traffic.tasks))[0] = Task(
                ready_ps=self.traffic.now_ps,
                start_ps=-1,
                end_ps=self.traffic.now_ps,
                amount=amount,
                queued_ps=0,
                instruction=actor.at,
                iteration=actor.iteration,
                waited_for=actor.cause,
                reason=actor.reason,
            )
        actor.reason = NOTHING
        return index

    cdef inline int end_task(self, int32_t index) except -1 nogil:
        cdef const Instruction* step = &self.instructions[self.flight(index).instruction]
        cdef Actor* actor = &self.actors[step.actor]
        cdef int32_t oldest, variant
        if step.op == COMPUTE:
            actor.cause = index
            self.join(&self.ready, step.actor)
            close_flight(&self.traffic, index)
            return 0
        # An actor's moves signal in the order of their issue, so a consumer never takes a later block first.
        self.flight(index).ended = True
        while actor.oldest_move >= 0 and self.flight(actor.oldest_move).ended:
            oldest = actor.oldest_move
            step = &self.instructions[self.flight(oldest).instruction]
            variant = self.iterations[self.flight(oldest).iteration].last
            self.give(step.signal, step.signal_count, self.amounts[step.signal_amount, variant], index)
            actor.oldest_move = self.flight(oldest).next_move
            close_flight(&self.traffic, oldest)
        return 0

    cdef inline void end_iteration(self, int32_t number) noexcept nogil:
        cdef Actor* actor = &self.actors[number]
        if self.paces[number]:
            self.pacers_done[actor.iteration] += 1
            if self.pacers_done[actor.iteration] == self.pacers:
                self.iteration_end_ps[actor.iteration] = self.traffic.now_ps
                self.paced_iterations += 1
                self.wake(&self.paced[actor.iteration], actor.cause, PACE)
        actor.iteration += 1
        actor.at = actor.begin

    cdef inline int execute(self, int32_t number, const Step* step, int32_t variant) except -1 nogil:
        """Return whether the actor goes on at once."""
        cdef Actor* actor = &self.actors[number]
        cdef const Instruction* whole = &self.instructions[actor.at]
        cdef int64_t amount = self.amounts[step.amount, variant]
        cdef int64_t work, fed_bytes
        cdef const Part* parts
        cdef int32_t index, semaphore
        if step.op == ACQUIRE:
            while actor.member < step.count:
                semaphore = step.target + actor.member
                if self.counters[semaphore].value < amount:
                    self.join(&self.counters[semaphore].waiting, number)
                    return False
                self.take(semaphore, amount)
                actor.member += 1
            actor.member = 0
        elif step.op == RELEASE:
            self.give(step.target, step.count, amount, actor.cause)
        elif step.op == MOVE:
            index = self.open_task(actor, amount)
            if actor.oldest_move < 0:
                actor.oldest_move = index
            else:
                self.flight(actor.newest_move).next_move = index
            actor.newest_move = index
            parts = &self.parts[step.target] if step.count else NULL
            start_move(&self.traffic, index, parts, step.count, amount)
        elif amount:  # a computation
            index = self.open_task(actor, amount)
            work = self.amounts[whole.work, variant]
            fed_bytes = self.amounts[whole.feed, variant]
            start_compute(&self.traffic, index, step.target, amount, work, fed_bytes)
            actor.at += 1
            return False
        elif whole.head_signal >= 0:  # an empty computation still lets its follower go on
            self.give(whole.head_signal, 1, 1, actor.cause)
        actor.at += 1
        return True

    cdef inline int act(self, int32_t number) except -1 nogil:
        """Run one actor until it has to wait."""
        cdef Actor* actor = &self.actors[number]
        cdef const Iteration* iteration
        cdef uint16_t unmet
        cdef bint is_too_early
        while actor.iteration < self.iterations.shape[0]:
            iteration = &self.iterations[actor.iteration]
            unmet = pack_guards(~iteration.first, iteration.first, ~iteration.last, iteration.last)
            is_too_early = self.pacers and actor.iteration - self.lead >= self.paced_iterations
            while actor.at < actor.end:
                if self.steps[actor.at].guards & unmet:
                    actor.at += 1
                elif is_too_early:
                    self.join(&self.paced[actor.iteration - self.lead], number)
                    return 0
                elif not self.execute(number, &self.steps[actor.at], iteration.last):
                    return 0
            self.end_iteration(number)
        self.running -= 1
        return 0

    cdef int run(self) except -1 nogil:
        cdef Event event
        cdef int32_t number, head_signal
        while not self.cancelled[0]:
            while self.ready.front >= 0:
                number = self.ready.front
                self.ready.front = self.actors[number].next_waiting
                self.act(number)
            if not queue_pop(&self.traffic.queue, &event):
                return DEADLOCKED if self.running else FINISHED
            self.traffic.now_ps = event.time_ps
            if event.hop >= 0:
                advance_head(&self.traffic, &event)
            elif event.hop == TASK_ENDED:
                self.end_task(event.task)
            else:  # its head has arrived
                head_signal = self.instructions[self.flight(event.task).instruction].head_signal
                self.give(head_signal, 1, 1, event.task)
        return CANCELLED

    cdef int open_tables(self) except -1 nogil:
        cdef const Instruction* whole
        cdef const Semaphore* semaphore
        cdef uint16_t guards
        cdef Py_ssize_t at
        for at in range(self.instructions.shape[0]):
            whole = &self.instructions[at]
            guards = pack_guards(whole.if_first, whole.if_not_first, whole.if_last, whole.if_not_last)
            (<Step*>table_append(&self.step_table))[0] = Step(whole.op, guards, whole.amount, whole.target, whole.count)
        for at in range(self.semaphores.shape[0]):
            semaphore = &self.semaphores[at]
            (<Counter*>table_append(&self.counter_table))[0] = Counter(
                semaphore.initial, Line(-1, -1), semaphore.memory, semaphore.reason
            )
        while self.line_table.count < self.iterations.shape[0]:
            (<Line*>table_append(&self.line_table))[0] = Line(-1, -1)
        self.steps = <Step*>self.step_table.rows
        self.counters = <Counter*>self.counter_table.rows
        self.paced = <Line*>self.line_table.rows
        return 0

    cdef int open_actors(self) except -1 nogil:
        cdef int32_t at = 0
        cdef int32_t number, begin
        for number in range(self.paces.shape[0]):
            begin = at
            while at < self.instructions.shape[0] and self.instructions[at].actor == number:
                at += 1
            (<Actor*>table_append(&self.actor_table))[0] = Actor(
                begin=begin,
                end=at,
                at=begin,
                iteration=0,
                member=0,
                cause=-1,
                reason=NOTHING,
                next_waiting=-1,
                oldest_move=-1,
                newest_move=-1,
            )
            self.pacers += self.paces[number]
        self.actors = <Actor*>self.actor_table.rows
        self.ready = Line(-1, -1)
        self.running = self.paces.shape[0]
        for number in range(self.running):
            self.join(&self.ready, number)
        return 0

    cdef list stuck_instructions(self):
        """Where each actor stands that has not finished."""
        return [
            self.actors[number].at
            for number in range(self.paces.shape[0])
            if self.actors[number].iteration < self.iterations.shape[0]
        ]


cdef object _to_array(const Table* table, object dtype):
    return np.frombuffer(table_bytes(table, dtype), dtype)


def run(program, iterations, const Resource[::1] resources, Py_ssize_t memories, bint records, cancelled):
    """Run a program whose indices have been checked, and return its Outcome."""
    cdef Py_ssize_t resource_count = resources.shape[0]
    usage = np.zeros(resource_count, USAGE)
    iteration_end_ps = np.zeros(len(iterations), np.int64)
    peak_bytes = np.zeros(memories, np.int64)

    cdef _Loop loop = _Loop()
    loop.instructions = program.instructions
    loop.amounts = np.asfortranarray(program.amounts)
    loop.parts = program.parts
    loop.semaphores = program.semaphores
    loop.paces = program.paces
    loop.lead = program.lead
    loop.iterations = iterations
    loop.cancelled = cancelled
    loop.iteration_end_ps = iteration_end_ps
    loop.peak_bytes = peak_bytes
    loop.held_bytes = np.zeros(memories, np.int64)
    loop.pacers_done = np.zeros(len(iterations), np.int32)

    # These views keep alive the arrays that the traffic points into.
    cdef const Hop[::1] hops = program.hops
    cdef Usage[::1] usage_view = usage
    cdef int32_t[::1] holder = np.full(resource_count, -1, np.int32)
    cdef Traffic* traffic = &loop.traffic
    traffic.is_static = program.is_static
    traffic.records = records
    if hops.shape[0]:
        traffic.hops = &hops[0]
    if resource_count:
        traffic.resources = &resources[0]
        traffic.usage = &usage_view[0]
        traffic.holder = &holder[0]

    cdef int status
    with nogil:
        open_stations(traffic, resource_count)
        loop.open_tables()
        loop.open_actors()
        status = loop.run()
        close_stations(traffic)
    return Outcome(
        is_cancelled=status == CANCELLED,
        stuck=loop.stuck_instructions() if status == DEADLOCKED else [],
        end_ps=traffic.now_ps,
        events=traffic.events,
        iteration_end_ps=iteration_end_ps,
        usage=usage,
        peak_bytes=peak_bytes,
        tasks=_to_array(&traffic.tasks, TASK),
        spans=_to_array(&traffic.spans, SPAN),
        fills=_to_array(&loop.fills, FILL),
        bins=_to_array(&traffic.bins, BIN),
    )
