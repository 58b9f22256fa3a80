# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The event loop: actors run their instructions once an iteration, and wait for each other on semaphores.

traffic.pxi times the tasks that they start. tests/support/oracle.py is the same loop in Python.
"""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

include "table.pxi"
include "queue.pxi"
include "records.pxi"
include "energy.pxi"
include "traffic.pxi"

cdef enum:
    FINISHED, DEADLOCKED, CANCELLED


cdef struct Actor:
    int32_t begin, end, at, iteration
    int32_t member  # how many semaphores of a range it already holds
    int32_t cause, reason  # the task that last let it go on, and what kind of wait that ended
    int32_t next_waiting
    int32_t oldest_move, newest_move


cdef struct Step:  # the quarter of an Instruction that most iterations need
    uint16_t op, guards
    int32_t amount, target, count


cdef struct Line:
    int32_t front, back


cdef struct Counter:  # a semaphore at run time
    int64_t value
    Line waiting
    int32_t memory, reason


cdef inline uint16_t pack_guards(int first, int not_first, int last, int not_last) noexcept nogil:
    return (first & 15) | (not_first & 15) << 4 | (last & 15) << 8 | (not_last & 15) << 12


@cython.final
cdef class _Loop(_Traffic):
    cdef const Instruction[::1] instructions
    cdef const int64_t[::1, :] amounts
    cdef const Part[::1] parts
    cdef const Semaphore[::1] semaphores
    cdef const Iteration[::1] iterations
    cdef const uint8_t[::1] paces
    cdef const uint8_t[::1] cancelled
    cdef int32_t lead, pacers, paced_iterations, running

    cdef int64_t[::1] iteration_end_ps, held_bytes, peak_bytes
    cdef int32_t[::1] pacers_done
    cdef Table fills, actor_table, step_table, counter_table, line_table
    cdef Actor* actors
    cdef Step* steps
    cdef Counter* counters
    cdef Line* paced  # by iteration: the actors that wait for its end
    cdef Line ready

    def __cinit__(self):
        table_open(&self.fills, sizeof(Fill))
        table_open(&self.actor_table, sizeof(Actor))
        table_open(&self.step_table, sizeof(Step))
        table_open(&self.counter_table, sizeof(Counter))
        table_open(&self.line_table, sizeof(Line))

    def __dealloc__(self):
        table_close(&self.fills)
        table_close(&self.actor_table)
        table_close(&self.step_table)
        table_close(&self.counter_table)
        table_close(&self.line_table)

    cdef inline void join(self, Line* line, int32_t actor) noexcept nogil:
        self.actors[actor].next_waiting = -1
        if line.front < 0:
            line.front = actor
        else:
            self.actors[line.back].next_waiting = actor
        line.back = actor

    cdef inline void wake(self, Line* line, int32_t cause, int32_t reason) noexcept nogil:
        cdef int32_t actor = line.front, following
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
            if self.records:
                (<Fill*>table_append(&self.fills))[0] = Fill(self.now_ps, amount, semaphore)
        return 0

    cdef inline int give(self, int32_t first, int32_t count, int64_t amount, int32_t cause) except -1 nogil:
        cdef int32_t semaphore
        for semaphore in range(first, first + count):
            self.take(semaphore, -amount)
            self.wake(&self.counters[semaphore].waiting, cause, self.counters[semaphore].reason)
        return 0

    cdef inline int32_t open_task(self, Actor* actor, int64_t amount) except -1 nogil:
        cdef int32_t index = self.open_flight()
        cdef bint signals_head = self.instructions[actor.at].head_signal >= 0
        self.flight(index)[0] = Flight(
            self.now_ps, self.now_ps, self.iterations[actor.iteration].weight, actor.at, actor.iteration, 0, -1, signals_head, False
        )
        if self.records:
            (<Task*>table_append(&self.tasks))[0] = Task(
                self.now_ps, -1, self.now_ps, amount, 0, actor.at, actor.iteration, actor.cause, actor.reason
            )
        actor.reason = NOTHING
        return index

    cdef inline int end_task(self, int32_t index) except -1 nogil:
        cdef const Instruction* step = &self.instructions[self.flight(index).instruction]
        cdef Actor* actor = &self.actors[step.actor]
        cdef int32_t oldest
        if step.op == COMPUTE:
            actor.cause = index
            self.join(&self.ready, step.actor)
            self.close_flight(index)
            return 0
        # An actor's moves signal in the order of their issue, so a consumer never takes a later block first.
        self.flight(index).ended = True
        while actor.oldest_move >= 0 and self.flight(actor.oldest_move).ended:
            oldest = actor.oldest_move
            step = &self.instructions[self.flight(oldest).instruction]
            self.give(
                step.signal, step.signal_count,
                self.amounts[step.signal_amount, self.iterations[self.flight(oldest).iteration].last], index,
            )
            actor.oldest_move = self.flight(oldest).next_move
            self.close_flight(oldest)
        return 0

    cdef inline void end_iteration(self, int32_t number) noexcept nogil:
        cdef Actor* actor = &self.actors[number]
        if self.paces[number]:
            self.pacers_done[actor.iteration] += 1
            if self.pacers_done[actor.iteration] == self.pacers:
                self.iteration_end_ps[actor.iteration] = self.now_ps
                self.paced_iterations += 1
                self.wake(&self.paced[actor.iteration], actor.cause, PACE)
        actor.iteration += 1
        actor.at = actor.begin

    cdef inline int execute(self, int32_t number, const Step* step, int32_t variant) except -1 nogil:
        """Return whether the actor goes on at once."""
        cdef Actor* actor = &self.actors[number]
        cdef const Instruction* whole = &self.instructions[actor.at]
        cdef int64_t amount = self.amounts[step.amount, variant]
        cdef int32_t index
        if step.op == ACQUIRE:
            while actor.member < step.count:
                if self.counters[step.target + actor.member].value < amount:
                    self.join(&self.counters[step.target + actor.member].waiting, number)
                    return False
                self.take(step.target + actor.member, amount)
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
            self.move(index, &self.parts[step.target] if step.count else NULL, step.count, amount)
        elif amount:
            index = self.open_task(actor, amount)
            self.compute(
                index, step.target, amount, self.amounts[whole.work, variant], self.amounts[whole.feed, variant]
            )
            actor.at += 1
            return False
        elif whole.head_signal >= 0:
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
        cdef int32_t number
        while not self.cancelled[0]:
            while self.ready.front >= 0:
                number = self.ready.front
                self.ready.front = self.actors[number].next_waiting
                self.act(number)
            if not queue_pop(&self.queue, &event):
                return DEADLOCKED if self.running else FINISHED
            self.now_ps = event.time_ps
            if event.hop >= 0:
                self.advance_head(&event)
            elif event.hop == TASK_ENDED:
                self.end_task(event.task)
            else:
                self.give(self.instructions[self.flight(event.task).instruction].head_signal, 1, 1, event.task)
        return CANCELLED

    cdef int open_tables(self) except -1 nogil:
        cdef const Instruction* whole
        cdef const Semaphore* semaphore
        cdef Py_ssize_t at
        for at in range(self.instructions.shape[0]):
            whole = &self.instructions[at]
            (<Step*>table_append(&self.step_table))[0] = Step(
                whole.op, pack_guards(whole.if_first, whole.if_not_first, whole.if_last, whole.if_not_last),
                whole.amount, whole.target, whole.count,
            )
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

    cdef int seat_actors(self) except -1 nogil:
        cdef int32_t number, at = 0, begin
        for number in range(self.paces.shape[0]):
            begin = at
            while at < self.instructions.shape[0] and self.instructions[at].actor == number:
                at += 1
            (<Actor*>table_append(&self.actor_table))[0] = Actor(begin, at, begin, 0, 0, -1, NOTHING, -1, -1, -1)
            self.pacers += self.paces[number]
        self.actors = <Actor*>self.actor_table.rows
        self.ready = Line(-1, -1)
        self.running = self.paces.shape[0]
        for number in range(self.running):
            self.join(&self.ready, number)
        return 0


def run(program, iterations, resources, Py_ssize_t memories, bint records, cancelled, dtypes):
    """Run a program whose indices have been checked. `dtypes` are those of usage, tasks, spans, fills and bins."""
    cdef _Loop loop = _Loop()
    cdef int status
    loop.instructions = program.instructions
    loop.amounts = np.asfortranarray(program.amounts)
    loop.parts = program.parts
    loop.hops = program.hops
    loop.semaphores = program.semaphores
    loop.paces = program.paces
    loop.lead = program.lead
    loop.is_static = program.is_static
    loop.iterations = iterations
    loop.resources = resources
    loop.records = records
    loop.cancelled = cancelled
    loop.usage = usage = np.zeros(len(resources), dtypes[0])
    loop.iteration_end_ps = iteration_end_ps = np.zeros(len(iterations), np.int64)
    loop.peak_bytes = peak_bytes = np.zeros(memories, np.int64)
    loop.held_bytes = np.zeros(memories, np.int64)
    loop.holder = np.full(len(resources), -1, np.int32)
    loop.pacers_done = np.zeros(len(iterations), np.int32)
    with nogil:
        loop.open_stations()
        loop.open_tables()
        loop.seat_actors()
        status = loop.run()
        loop.close_stations()
    stuck = [
        loop.actors[number].at for number in range(loop.paces.shape[0] if status == DEADLOCKED else 0)
        if loop.actors[number].iteration < len(iterations)
    ]
    return (
        status == CANCELLED, stuck, loop.now_ps, loop.effort, iteration_end_ps, usage, peak_bytes,
        table_to_array(&loop.tasks, dtypes[1]),
        table_to_array(&loop.spans, dtypes[2]),
        table_to_array(&loop.fills, dtypes[3]),
        table_to_array(&loop.bins, dtypes[4]),
    )
