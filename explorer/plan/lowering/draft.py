"""What the lowering of kernels and of exchanges share: flows, launch, vector timing and prefetch."""

import math
from typing import NamedTuple

import numpy as np

from explorer.engine.engine import Engine
from explorer.engine.program import DEFAULT_LEAD, EVERY_LOOP, Program, ProgramBuilder, When
from explorer.engine.records import VARIANTS, Ints, Wait
from explorer.hardware.chip import Chip
from explorer.hardware.dram_split import Operand
from explorer.hardware.machine import Unit
from explorer.plan.kernels import Exchange, Step
from explorer.plan.lowering.placement import Placer
from explorer.workload.graph import Kind, Tensor

AT_START = When(first=EVERY_LOOP)
# The share of a tensor that lies in the last-level SRAM.
IN_DRAM = 0.0
IN_LAST_LEVEL = 1.0


class Flow(NamedTuple):
    """What the tasks and buffers that name it carry."""

    name: str
    kind: Kind
    action: str  # read, write, partial, pass, exchange, prefetch, evict or work


class Prefetch(NamedTuple):
    tensor: Tensor
    size_bytes: int


class Placement(NamedTuple):
    """For each input and output, the share that lies in the last-level SRAM. The rest is in DRAM."""

    inputs: tuple[float, ...]
    outputs: tuple[float, ...]


class OverlappedCollective(NamedTuple):
    """A collective, or a share of one, that runs beside a kernel by the first of its algorithms."""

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
        moved_bytes = step.fed_bytes / 2  # each is read and then written
        return moved_bytes * chip.clock_hz / chip.layout.bytes_per_s
    cycles = vector_cycles(chip, step.ops, step.nonlinear)
    if step.sorts:
        cycles += 1 / chip.vector.sorted_per_cycle
    return cycles


class Draft:
    """A program under construction."""

    def __init__(self, engine: Engine, counts: tuple[int, ...]) -> None:
        self.machine = engine.machine
        self.chip = engine.machine.chip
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

    def launched_actors(self, count: int) -> Ints:
        actors = self.builder.actors(count)
        self.builder.acquire(actors, self._launched, when=AT_START)
        self._waiting_for_launch += count
        return actors

    def slices(self, size_bytes: int) -> Ints:
        """Sizes by variant: an equal slice in each iteration, and the rest in the last."""
        each, rest = divmod(size_bytes, math.prod(self.builder.counts))
        sizes = np.full(VARIANTS, each)
        sizes[EVERY_LOOP] += rest
        return sizes

    def add_prefetch(self, prefetch: Prefetch | None, behind: Ints | None = None) -> None:
        """Fetch a slice in each iteration. With an actor to stay `behind`, it yields to that iteration's own loads."""
        if not prefetch:
            return
        builder = self.builder
        actor = builder.actors(1)
        if behind is not None:
            loaded = builder.semaphores(1, Wait.PACE)
            builder.release(behind, loaded)
            builder.acquire(actor, loaded)
        sizes = self.slices(prefetch.size_bytes)
        flow = self.flow(prefetch.tensor.name, prefetch.tensor.kind, "prefetch")
        arrived = builder.semaphores(1)
        routes = self.placer.spread(IN_DRAM, IN_LAST_LEVEL, reads=Operand.WEIGHTS)
        builder.move(actor, routes, builder.amounts(sizes), signal=arrived, flow=flow)
        # Two slices in flight keep DRAM busy, and leave little in the way of the kernel's own blocks.
        builder.release(actor, arrived, when=AT_START)
        builder.acquire(actor, arrived)

    def finish(self, launch_s: float, lead: int = DEFAULT_LEAD, unfoldable: int = 0, flop_j: float = 0.0) -> Lowered:
        builder = self.builder
        launcher = builder.actors(1)
        launch_ns = builder.amounts(round(launch_s * 1e9))
        flow = self.flow("launch", Kind.ACTIVATION, "work")
        builder.compute(launcher, self.machine.launcher, launch_ns, AT_START, flow=flow)
        builder.release(launcher, self._launched, builder.amounts(self._waiting_for_launch), AT_START)
        program = builder.build(lead=lead, is_static=self.chip.is_static, unfoldable=unfoldable, flop_j=flop_j)
        return Lowered(program, tuple(self._flows), tuple(self.senders))
