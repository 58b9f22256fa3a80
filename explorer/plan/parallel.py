"""Divide a model over chips: tensor-parallel groups, in a pipeline if one group cannot hold it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from explorer.display import format_bytes
from explorer.errors import InputError
from explorer.formats import BITS
from explorer.hardware.machine import Machine
from explorer.plan.fusion import build_work
from explorer.plan.kernels import Work, exchange
from explorer.plan.memory import Footprint, cut_pipeline, footprint
from explorer.plan.options import Formats, Options
from explorer.plan.residency import Lifetimes, store_room_bytes
from explorer.workload.graph import Collective, Layer, Model, Sizes, divide_up
from explorer.workload.phases import build_layers
from explorer.workload.single import COLLECTIVES, SingleOperator
from explorer.workload.tables import Tables

MOST_CHIPS = 65_536
_MOST_GROUP_SIZES_TRIED = 256


@dataclass(frozen=True, eq=False)
class Partition:
    sizes: Sizes
    tp: int
    pp: int
    layers: list[Layer]  # of the busiest chip in a tensor-parallel group
    work: list[list[Work]]  # by layer
    stages: list[int]  # by layer: its pipeline stage
    footprint: Footprint  # of the fullest chip

    @property
    def chips(self) -> int:
        return self.tp * self.pp

    @property
    def needed_bytes(self) -> int:
        return sum(self.footprint)

    @property
    def tables(self) -> Tables | None:
        return next((layer.tables for layer in self.layers if layer.tables), None)


class _Shard(NamedTuple):
    layers: list[Layer]
    work: list[list[Work]]
    homes: list[int]
    loads: list[int]  # by home
    passing_bytes: int


def capacity_bytes(machine: Machine) -> int:
    return machine.dram.capacity_bytes if machine.dram else store_room_bytes(machine)


def divide(machine: Machine, model: Model, sizes: Sizes, formats: Formats, options: Options) -> Partition:
    """In serving, requests whose cache does not fit wait: as many run at once as there is room for."""
    partitioner = _Partitioner(machine, model, sizes, formats, options)
    counts = partitioner.chip_counts()
    best = partitioner.first_that_fits(counts)
    low, high = 1, sizes.batch - 1 if sizes.phase == "serve" and not best else 0
    while low <= high:
        running = (low + high) // 2
        partitioner = _Partitioner(machine, model, sizes._replace(running=running), formats, options)
        found = partitioner.first_that_fits(counts)
        best, low, high = (found, running + 1, high) if found else (best, low, running - 1)
    if best is None:
        raise partitioner.refusal(counts)
    return best


class _Partitioner:
    def __init__(self, machine: Machine, model: Model, sizes: Sizes, formats: Formats, options: Options) -> None:
        self.machine, self.model, self.sizes, self.formats, self.options = machine, model, sizes, formats, options
        self._shards: dict[int, _Shard] = {}
        self._most_stages = max(len(self._shard(1).loads) - 2, 1)

    def chip_counts(self) -> range:
        options, chip = self.options, self.machine.chip
        for key, value in (("--chips", options.chips), ("--tp", options.tp), ("--pp", options.pp)):
            if value is not None and not 1 <= value <= chip.most_chips:
                reach = f"joins up to {chip.most_chips:,} chips" if chip.most_chips > 1 else "has no links"
                raise InputError(f"{value} is out of range: {chip.name} {reach}", "Use another count.", key=key)
        is_collective = isinstance(self.model, SingleOperator) and self.model.form in COLLECTIVES
        if is_collective and (options.chips or options.tp or 1) < 2:
            remedy = "Add --chips 4, for example."
            raise InputError("a collective needs two chips or more", remedy, source=self.model.name)
        if options.chips is None:
            return range(1, min(chip.most_chips, MOST_CHIPS) + 1)
        pinned = (options.tp or 1) * (options.pp or 1)
        if options.chips % pinned or (options.tp and options.pp and pinned != options.chips):
            cause = f"tp × pp is the number of chips, and {pinned} does not make {options.chips}"
            raise InputError(cause, f"Use --chips {pinned}, or change --tp or --pp.")
        if not any(self._splits(options.chips)):
            raise self._cannot_divide(options.chips)
        return range(options.chips, options.chips + 1)

    def _splits(self, chips: int) -> Iterator[tuple[int, int]]:
        """The widest tensor-parallel group first: a single request gains nothing from a pipeline."""
        for pp in range(1, min(chips, self._most_stages) + 1):
            tp, rest = divmod(chips, pp)
            is_allowed = self.options.tp in (None, tp) and self.options.pp in (None, pp)
            if not rest and tp <= self.model.most_shards and is_allowed:
                yield tp, pp

    def first_that_fits(self, counts: range) -> Partition | None:
        capacity = capacity_bytes(self.machine)
        fewest = sum(footprint(self._shard(1).layers, self.formats, True)) // capacity
        most = self.model.most_shards * self._most_stages
        thinnest = self._shard(min(self.model.most_shards, counts[-1] if counts else 1))
        if max(thinnest.loads) + thinnest.passing_bytes > capacity:
            return None
        for chips in range(max(counts.start, fewest), min(counts.stop, most + 1)):
            for tp, pp in self._splits(chips):
                shard = self._shard(tp)
                may_fit = pp == 1 or max(*shard.loads, sum(shard.loads) // pp) + shard.passing_bytes <= capacity
                if may_fit and (partition := self._partition(tp, pp)).needed_bytes <= capacity:
                    return partition
            if len(self._shards) > _MOST_GROUP_SIZES_TRIED:
                break
        return None

    def _cannot_divide(self, chips: int) -> InputError:
        counts = range(1, min(2 * chips + 64, self.machine.chip.most_chips + 1))
        near = sorted(counts, key=lambda count: abs(count - chips))
        working = next((count for count in near if any(self._splits(count))), None)
        cause = (
            f"{self.model.name} does not divide over {chips:,} chips: a tensor-parallel group has up to "
            f"{self.model.most_shards:,}, a pipeline up to {self._most_stages} stages, and tp × pp is the count"
        )
        return InputError(cause, f"The nearest that works is {working}." if working else "Change --tp or --pp.")

    def refusal(self, counts: range) -> InputError:
        chip, capacity = self.machine.chip, capacity_bytes(self.machine)
        split = next((split for count in reversed(counts[:4096]) for split in self._splits(count)), None)
        if split is None:
            return self._cannot_divide((self.options.tp or 1) * (self.options.pp or 1))
        tried = self._partition(*split)
        names = ("weights", "cache", "activations", "training state")
        parts = ", ".join(
            f"{name} {format_bytes(size)}" for name, size in zip(names, tried.footprint, strict=True) if size
        )
        cause = (
            f"{self.model.name} does not fit on {tried.chips:,} × {chip.name}: a chip needs "
            f"{format_bytes(tried.needed_bytes)} ({parts}) and has {format_bytes(capacity)}, "
            f"which is {format_bytes(tried.needed_bytes - capacity)} short"
        )
        enough = self.first_that_fits(range(tried.chips + 1, MOST_CHIPS))
        if enough is None:
            fewest = divide_up(sum(footprint(self._shard(1).layers, self.formats, True)), capacity)
            remedy = "but one layer and its activations overfill a chip however they are split"
            remedy += ". Use a smaller batch or fewer tokens, or give the chip more memory."
            return InputError(cause, f"It takes {max(fewest, tried.chips + 1):,} chips at least, {remedy}")
        way = f"use --chips {enough.chips}"
        if enough.chips > chip.most_chips:
            way = (
                f"its links join only {chip.most_chips:,}"
                if chip.most_chips > 1
                else "give the chip [links], or [dram]"
            )
        return InputError(cause, f"{enough.chips:,} chips would hold it; {way}.")

    def _shard(self, tp: int) -> _Shard:
        if tp not in self._shards:
            layers = build_layers(self.model, self.sizes, tp, BITS[self.formats.activation])
            work = build_work(layers, self.formats, self.options.fusion)
            homes = [at if layer.home is None else layer.home for at, layer in enumerate(layers)]
            loads = [0] * (max(homes) + 1)
            for home, layer in zip(homes, layers, strict=True):
                loads[home] += sum(footprint([layer], self.formats, False)) * (not layer.is_recomputed)
            changes = [pieces for at, pieces in enumerate(work) if not at or pieces is not work[at - 1]]
            passing_bytes = Lifetimes([piece for pieces in changes for piece in pieces]).peak_bytes()
            self._shards[tp] = _Shard(layers, work, homes, loads, passing_bytes)
        return self._shards[tp]

    def _partition(self, tp: int, pp: int) -> Partition:
        shard = self._shard(tp)
        dealt = cut_pipeline(shard.loads, pp)
        stages, work = [dealt[home] for home in shard.homes], list(shard.work)
        held: list[list[Layer]] = [[] for _ in range(pp)]
        for at, (layer, stage) in enumerate(zip(shard.layers, stages, strict=True)):
            held[stage].append(layer)
            passing = [access.tensor for access in work[at][-1].outputs if not access.tensor.is_stored]
            if passing and stages[at : at + 2] != [stage] * len(stages[at : at + 2]):
                send = Collective("Send", "send", tp, (passing[-1],), (passing[-1],))
                work[at] = [*work[at], exchange(send, self.formats)]
        loads = [footprint(layers, self.formats, not at, shard.passing_bytes) for at, layers in enumerate(held)]
        return Partition(self.sizes, tp, pp, shard.layers, work, stages, max(loads, key=sum))
