"""One chip's share of a model under a parallel plan: what it holds, and the work of one micro-batch."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from explorer.engine.records import Rows
from explorer.hardware.machine import Machine
from explorer.plan.collectives.algorithms import CollectivePhase
from explorer.plan.collectives.network import Network
from explorer.plan.fusion import build_work
from explorer.plan.kernels import Exchange, Kernel, Work, accesses
from explorer.plan.memory.residency import Lifetimes
from explorer.plan.options import Formats
from explorer.plan.parallel.footprint import Footprint, Loads
from explorer.plan.parallel.parallel_plan import ParallelPlan
from explorer.units.formats import BITS, STORED_BITS
from explorer.workload.graph import Layer
from explorer.workload.phases import build_layers
from explorer.workload.protocol import Model
from explorer.workload.recommender.tables import Tables
from explorer.workload.sizes import Sizes


class Shard:
    """The busiest chip's layers, before they are dealt to pipeline stages."""

    def __init__(self, model: Model, sizes: Sizes, tp: int, formats: Formats, fuses: bool) -> None:
        self.sizes = sizes
        self._formats = formats
        self._fuses = fuses
        self.layers = build_layers(model, sizes, tp, BITS[formats.activation])
        self.loads = Loads(self.layers, formats)

    @cached_property
    def work(self) -> list[list[Work]]:
        return build_work(self.layers, self._formats, self._fuses)

    @cached_property
    def passing_bytes(self) -> int:
        """Of the activations that are alive at once."""
        distinct = {id(pieces): pieces for pieces in self.work}.values()
        return Lifetimes([piece for pieces in distinct for piece in pieces]).peak_bytes()

    @cached_property
    def rounds(self) -> Rows:
        """By layer. Each sampled step of serving is a round of the pipeline, and so is training's update."""
        starts = [
            after.step == "update" != before.step or (self.sizes.phase == "serve" and after.home == 0)
            for before, after in pairwise(self.layers)
        ]
        return np.cumsum([0, *starts])


@dataclass(frozen=True, eq=False)
class Partition:
    plan: ParallelPlan
    shard: Shard
    machine: Machine  # with the cards' memory as its DRAM, if SRAM is too small
    stages: list[int]  # by layer: its pipeline stage
    footprint: Footprint  # of the fullest chip
    hosted_bytes: int = 0  # of its tables, which lie in the host's memory

    @property
    def layers(self) -> list[Layer]:
        return self.shard.layers

    @property
    def sizes(self) -> Sizes:
        """Of one micro-batch."""
        return self.shard.sizes

    @property
    def needed_bytes(self) -> int:
        return sum(self.footprint)

    @property
    def tables(self) -> Tables | None:
        return next((layer.tables for layer in self.layers if layer.tables), None)


def route_collectives(work: list[Work], network: Network, machine: Machine) -> list[Work]:
    return [piece if isinstance(piece, Kernel) else _routed(piece, network, machine) for piece in work]


def _routed(exchange: Exchange, network: Network, machine: Machine) -> Exchange:
    source = exchange.inputs[0]
    result = exchange.outputs[0]
    size_bytes = max(source.size_bytes, result.size_bytes)
    if exchange.pattern == "send":
        algorithms = network.send(size_bytes, 0, 1, exchange.chips - 1, 1)
        return replace(exchange, algorithms=algorithms, senders=1 / exchange.chips)
    if exchange.feeds_next and machine.chip.links.dtype is not None:
        size_bytes = min(
            size_bytes, -(-result.tensor.elements * round(8 * STORED_BITS[machine.chip.links.dtype]) // 64)
        )
    skew = round(result.size_bytes / source.size_bytes, 2) if exchange.pattern == "all_to_all" else 1.0
    whole = CollectivePhase("", exchange.chips, exchange.stride, size_bytes, 0, max(skew, 0.01))
    return replace(exchange, algorithms=network.ways(exchange.pattern, whole))


def send_on(work: list[Work], plan: ParallelPlan, network: Network, stage: int, next_stage: int) -> list[Work]:
    """What hands a layer's last activation to another pipeline stage."""
    passing = [access.tensor for piece in work for access in piece.outputs if not access.tensor.is_stored]
    if not passing:
        return []
    moved = accesses((passing[-1],), work[0].formats, 0)
    chips = plan.stage_chips
    copies = plan.tp if plan.sharding == "usual" and not plan.trains else 1  # otherwise each has a slice
    algorithms = network.send(moved[0].size_bytes, stage * chips, chips, (next_stage - stage) * chips, copies)
    return [Exchange("Send", "send", 2, moved, moved, work[0].formats, algorithms=algorithms)]


def list_work(partition: Partition, network: Network) -> list[list[Work]]:
    """By layer, with its collectives routed, and a send wherever the micro-batch leaves a stage."""
    shard = partition.shard
    stages = partition.stages
    distinct = {id(work): work for work in shard.work}
    routed = {key: route_collectives(work, network, partition.machine) for key, work in distinct.items()}
    work = [routed[id(pieces)] for pieces in shard.work]
    known = dict[Work, Work]()
    for at, (stage, next_stage) in enumerate(pairwise(stages)):
        if stage != next_stage and shard.rounds[at] == shard.rounds[at + 1] and shard.layers[at].step != "update":
            sends = send_on(work[at], partition.plan, network, stage, next_stage)
            work[at] = [*work[at], *(known.setdefault(send, send) for send in sends)]
    return work
