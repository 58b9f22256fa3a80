"""What the lowering of kernels and of exchanges share: flows, launch, vector timing and prefetch."""

import math
from typing import NamedTuple

import numpy as np

from explorer.engine.engine import Engine
from explorer.engine.program import EVERY_LOOP, Program, ProgramBuilder, When
from explorer.engine.records import Rows, Wait
from explorer.hardware.chip import Chip
from explorer.hardware.dram_split import Operand
from explorer.hardware.machine import Unit
from explorer.plan.kernels import Exchange, Step
from explorer.plan.lowering.placement import Placer
from explorer.workload.graph import Kind, Tensor

AT_START = When(first=EVERY_LOOP)


class Flow(NamedTuple):
    """What the tasks and buffers that name it carry."""

    name: str
    kind: Kind
    action: str  # read, write, partial, pass, exchange, prefetch, evict or work


class Prefetch(NamedTuple):
    tensor: Tensor
    size_bytes: int


class Placement(NamedTuple):
    """For each input and output, the share that lies in the store. The rest is in DRAM."""

    inputs: tuple[float, ...]
    outputs: tuple[float, ...]


class OverlappedCollective(NamedTuple):
    """A collective, or a share of one, that runs beside a kernel in the first of its ways."""

    exchange: Exchange
    placement: Placement


class Lowered(NamedTuple):
    program: Program
    flows: tuple[Flow, ...]
    senders: tuple[int, ...]  # the actor that sends each phase of a collective


def vector_cycles(chip: Chip, ops: float, nonlinear: float) -> float:
    return ops / chip.vector.ops_per_cycle + nonlinear / chip.vector.nonlinear_per_cycle


def step_cycles(chip: Chip, step: Step) -> float:
    """For each point of a vector or layout step."""
    if step.unit is Unit.LAYOUT:
        return step.fed_bytes / 2 * chip.clock_hz / chip.layout.bytes_per_s
    return vector_cycles(chip, step.ops, step.nonlinear) + step.sorts / chip.vector.sorted_per_cycle


class Draft:
    """A program under construction."""

    def __init__(self, engine: Engine, counts: tuple[int, ...]) -> None:
        self.machine, self.chip = engine.machine, engine.machine.chip
        self.builder = ProgramBuilder(counts)
        self.placer = Placer(engine, self.builder)
        self.senders: list[int] = []
        self._flows: dict[Flow, int] = {}
        self._launched = self.builder.semaphores(1, Wait.COMMAND)
        self._waiting_for_launch = 0

    def flow(self, name: str, kind: Kind, action: str) -> int:
        return self._flows.setdefault(Flow(name, kind, action), len(self._flows))

    def output_flow(self, tensor: Tensor) -> int:
        return self.flow(tensor.name, Kind.CACHE if tensor.kind is Kind.CACHE else Kind.OUTPUT, "write")

    def launched_actors(self, count: int) -> Rows:
        actors = self.builder.actors(count)
        self.builder.acquire(actors, self._launched, when=AT_START)
        self._waiting_for_launch += count
        return actors

    def add_prefetch(self, prefetch: Prefetch | None, behind: Rows | None = None) -> None:
        """Fetch a slice in each turn. With an actor to stay `behind`, it yields to that turn's own loads."""
        if not prefetch:
            return
        builder = self.builder
        actor = self.builder.actors(1)
        if behind is not None:
            loaded = builder.semaphores(1, Wait.PACE)
            builder.release(behind, loaded)
            builder.acquire(actor, loaded)
        each, rest = divmod(prefetch.size_bytes, math.prod(builder.counts))
        sizes = np.full(EVERY_LOOP + 1, each)
        sizes[EVERY_LOOP] += rest
        flow = self.flow(prefetch.tensor.name, prefetch.tensor.kind, "prefetch")
        arrived = builder.semaphores(1)
        routes = self.placer.spread(0.0, 1.0, reads=Operand.WEIGHTS)
        builder.move(actor, routes, builder.amounts(sizes), signal=arrived, flow=flow)
        # Two slices in flight keep DRAM busy, and leave little in the way of the kernel's own blocks.
        builder.release(actor, arrived, when=AT_START)
        builder.acquire(actor, arrived)

    def finish(self, launch_s: float, lead: int = 4, unfoldable: int = 0, flop_j: float = 0.0) -> Lowered:
        builder = self.builder
        launcher = self.builder.actors(1)
        launch_ns = builder.amounts(round(launch_s * 1e9))
        flow = self.flow("launch", Kind.ACTIVATION, "work")
        builder.compute(launcher, self.machine.launcher, launch_ns, AT_START, flow=flow)
        builder.release(launcher, self._launched, builder.amounts(self._waiting_for_launch), AT_START)
        program = builder.build(lead=lead, is_static=self.chip.is_static, unfoldable=unfoldable, flop_j=flop_j)
        return Lowered(program, tuple(self._flows), tuple(self.senders))
