"""The event loop again, slow and obvious. The compiled one must give the same tasks, spans and fills."""

import heapq
import math
from collections import defaultdict, deque
from itertools import count, product
from types import SimpleNamespace

from explorer.engine.records import Op, Wait


def rows(table):
    return [SimpleNamespace(**dict(zip(table.dtype.names, row, strict=True))) for row in table.tolist()]


def time_for(amount, ps_per_unit):
    return math.ceil(amount * ps_per_unit * (1 - 1e-14))


class Oracle:
    def __init__(self, program, resources):
        self.program = program
        self.resources = rows(resources)
        self.hops = rows(program.hops)
        self.parts = rows(program.parts)
        self.semaphores = rows(program.semaphores)
        self.value = [semaphore.initial for semaphore in self.semaphores]
        self.free_at = defaultdict(int)
        self.holder = defaultdict(lambda: -1)
        self.now = 0
        self.order = count()
        self.future = []
        self.waiting = defaultdict(list)
        self.iterations_done = defaultdict(int)
        self.tasks = []
        self.spans = []
        self.fills = []
        self.steps = rows(program.instructions)
        self.actors = [
            SimpleNamespace(number=number, cause=-1, reason=Wait.NOTHING, moves=deque(), is_done=False)
            for number in range(len(program.paces))
        ]
        for actor in self.actors:
            actor.life = self.live(actor)
        self.ready = deque(self.actors)

    def run(self):
        while self.ready or self.future:
            if self.ready:
                next(self.ready.popleft().life, None)
            else:
                self.now, _, action = heapq.heappop(self.future)
                action()
        assert all(actor.is_done for actor in self.actors), "deadlock"
        return self

    def at(self, time, action):
        heapq.heappush(self.future, (time, next(self.order), action))

    def live(self, actor):
        """A generator that yields whenever the actor has to wait."""
        program = self.program
        pacers = int(self.program.paces.sum())
        mine = [(at, step) for at, step in enumerate(self.steps) if step.actor == actor.number]
        for iteration, indices in enumerate(product(*map(range, program.counts))):
            first = sum(1 << loop for loop, index in enumerate(indices) if index == 0)
            last = sum(1 << loop for loop, index in enumerate(indices) if index == program.counts[loop] - 1)
            for at, step in mine:
                if (
                    step.if_first & ~first
                    or step.if_not_first & first
                    or step.if_last & ~last
                    or step.if_not_last & last
                ):
                    continue
                while iteration >= program.lead and self.iterations_done[iteration - program.lead] < pacers:
                    self.waiting["iteration", iteration - program.lead].append(actor)
                    yield
                yield from self.execute(actor, step, at, iteration, last)
            self.iterations_done[iteration] += int(program.paces[actor.number])
            if program.paces[actor.number] and self.iterations_done[iteration] == pacers:
                self.wake(("iteration", iteration), actor.cause, Wait.PACE)
        actor.is_done = True

    def execute(self, actor, step, at, iteration, last):
        amount = int(self.program.amounts[step.amount, last])
        if step.op == Op.ACQUIRE:
            for semaphore in range(step.target, step.target + step.count):
                while self.value[semaphore] < amount:
                    self.waiting[semaphore].append(actor)
                    yield
                self.change(semaphore, -amount)
        elif step.op == Op.RELEASE:
            self.give(step.target, step.count, amount, actor.cause)
        elif step.op == Op.MOVE:
            self.move(actor, step, self.open_task(actor, at, iteration, amount), last)
        elif amount:
            self.compute(actor, step, self.open_task(actor, at, iteration, amount), last)
            yield
        elif step.head_signal >= 0:
            self.give(step.head_signal, 1, 1, actor.cause)

    def change(self, semaphore, amount):
        self.value[semaphore] += amount
        if amount and self.semaphores[semaphore].memory >= 0:
            self.fills.append((self.now, -amount, semaphore))

    def give(self, first, how_many, amount, cause):
        for semaphore in range(first, first + how_many):
            self.change(semaphore, amount)
            self.wake(semaphore, cause, self.semaphores[semaphore].reason)

    def wake(self, key, cause, reason):
        for actor in self.waiting.pop(key, []):
            actor.cause = cause
            actor.reason = reason
            self.ready.append(actor)

    def open_task(self, actor, at, iteration, amount):
        task = SimpleNamespace(number=len(self.tasks), ready_ps=self.now, starts=[], end_ps=self.now, amount=amount)
        task.queued_ps = 0
        task.instruction = at
        task.iteration = iteration
        task.waited_for = actor.cause
        task.reason = actor.reason
        actor.reason = Wait.NOTHING
        self.tasks.append(task)
        return task

    def queue_for(self, task, resource):
        if self.free_at[resource] > self.now:
            is_behind_another = self.holder[resource] != task.number
            if self.program.is_static:
                task.reason = Wait.SCHEDULE
            elif is_behind_another:
                task.reason = Wait.QUEUE
                task.queued_ps = max(task.queued_ps, self.free_at[resource] - self.now)
            if is_behind_another:
                task.waited_for = self.holder[resource]
        return max(self.now, self.free_at[resource])

    def hold(self, task, resource, hop, start, duration, amount, tail):
        self.free_at[resource] = start + duration
        self.holder[resource] = task.number
        tail = max(tail, start + duration)
        self.spans.append((start, start + duration, tail, amount, task.number, resource, hop, 0))
        task.starts.append(start)
        task.end_ps = max(task.end_ps, tail + self.resources[resource].latency_ps)
        return tail + self.resources[resource].latency_ps

    def compute(self, actor, step, task, last):
        unit = self.resources[step.target]
        fed_bytes = int(self.program.amounts[step.feed, last])
        duration = max(time_for(task.amount, unit.ps_per_unit), time_for(fed_bytes, unit.ps_per_fed_byte))
        start = self.queue_for(task, step.target)
        self.hold(task, step.target, -1, start, duration, task.amount, 0)

        def finish():
            actor.cause = task.number
            self.ready.append(actor)

        self.announce(step, task, start, finish)

    def announce(self, step, task, head_at, finish):
        if step.head_signal >= 0:
            self.at(head_at, lambda: self.give(step.head_signal, 1, 1, task.number))
        self.at(task.end_ps, finish)

    def branches(self, hop):
        while hop >= 0:
            yield hop
            hop = self.hops[hop].sibling

    def move(self, actor, step, task, last):
        task.heads = 0
        task.head_at = self.now
        task.has_ended = False
        actor.moves.append((task, step, last))

        def finish():
            task.has_ended = True
            while actor.moves and actor.moves[0][0].has_ended:
                _, done, its_last = actor.moves.popleft()
                self.give(
                    done.signal, done.signal_count, int(self.program.amounts[done.signal_amount, its_last]), task.number
                )

        def send(time, hop, size, tail):
            task.heads += 1
            self.at(time, lambda: arrive(hop, size, tail))

        def cross(hop, start, size, tail):
            number = self.hops[hop].resource
            delay = 1000 * int(self.hops[hop].delay_ns)
            onward = start + self.resources[number].latency_ps + delay
            duration = time_for(size, self.resources[number].ps_per_unit * (1 + float(self.hops[hop].others)))
            tail = self.hold(task, number, hop, start, duration, size, tail) + delay
            task.end_ps = max(task.end_ps, tail)
            task.head_at = max(task.head_at, onward)
            for child in self.branches(self.hops[hop].child):
                if self.program.is_static and not delay and not self.hops[child].delay_ns:
                    cross(child, max(onward, self.free_at[self.hops[child].resource]), size, tail)
                else:
                    send(onward, child, size, tail)

        def arrive(hop, size, tail):
            if not self.program.is_static or self.hops[hop].delay_ns:
                cross(hop, self.queue_for(task, self.hops[hop].resource), size, tail)
            elif self.route_clears_at(hop) > self.now:
                task.reason = Wait.SCHEDULE
                if tail:
                    cross(hop, self.route_clears_at(hop), size, tail)
                else:
                    send(self.route_clears_at(hop), hop, size, 0)
            else:
                cross(hop, self.now, size, tail)
            task.heads -= 1
            if not task.heads:
                self.announce(step, task, task.head_at, finish)

        for part in self.parts[step.target : step.target + step.count]:
            size = math.ceil(task.amount * part.share_to) - math.ceil(task.amount * part.share_from)
            for hop in self.branches(part.hop if size and task.iteration % part.period == part.phase else -1):
                send(self.now, hop, size, 0)
        if not task.heads:
            self.announce(step, task, self.now, finish)

    def route_clears_at(self, hop):
        resource = self.hops[hop].resource
        latency = self.resources[resource].latency_ps
        if self.hops[hop].delay_ns:
            return self.free_at[resource]
        children = [child for child in self.branches(self.hops[hop].child) if not self.hops[child].delay_ns]
        later = [self.route_clears_at(child) - latency for child in children]
        return max([self.free_at[resource], *later])

    def task_rows(self):
        return [
            (
                t.ready_ps,
                min(t.starts, default=t.ready_ps),
                t.end_ps,
                t.amount,
                t.queued_ps,
                t.instruction,
                t.iteration,
                t.waited_for,
                t.reason,
            )
            for t in self.tasks
        ]
