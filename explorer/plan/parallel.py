"""Divide a model over chips: tensor-parallel groups, in a pipeline if one group cannot hold it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from explorer.display import format_bytes
from explorer.errors import InputError
from explorer.formats import BITS
from explorer.hardware.machine import Machine
from explorer.plan.kernels import Work, build_work, exchange
from explorer.plan.options import Formats, Options
from explorer.plan.residency import Lifetimes, store_room_bytes
from explorer.workload.graph import Collective, Kind, Layer, Model, Sizes, Tensor, count_weights, divide_up, weight
from explorer.workload.single import COLLECTIVES, SingleOperator

MOST_CHIPS = 65_536


@dataclass(frozen=True, eq=False)
class Partition:
    tp: int
    pp: int
    layers: list[Layer]  # of the busiest chip in a tensor-parallel group
    work: list[list[Work]]  # by layer
    first_layers: list[int]  # of each pipeline stage
    weight_bytes: int  # on the fullest chip, as are the next two
    cache_bytes: int
    activation_bytes: int

    @property
    def chips(self) -> int:
        return self.tp * self.pp

    @property
    def needed_bytes(self) -> int:
        return self.weight_bytes + self.cache_bytes + self.activation_bytes


def capacity_bytes(machine: Machine) -> int:
    return machine.dram.capacity_bytes if machine.dram else store_room_bytes(machine)


class Partitioner:
    def __init__(self, machine: Machine, model: Model, sizes: Sizes, formats: Formats, options: Options) -> None:
        self.machine, self.model, self.sizes, self.formats, self.options = machine, model, sizes, formats, options
        self._shards: dict[int, tuple[list[Layer], list[list[Work]], int]] = {}
        self._most_stages = max(len(self._shard(1)[0]) - 2, 1)
        self._is_collective = isinstance(model, SingleOperator) and model.form in COLLECTIVES

    def choose(self) -> Partition:
        options, chip = self.options, self.machine.chip
        for key, value in (("--chips", options.chips), ("--tp", options.tp), ("--pp", options.pp)):
            if value is not None and not 1 <= value <= chip.most_chips:
                reach = (
                    f"joins up to {chip.most_chips:,} chips" if chip.most_chips > 1 else "has no links to other chips"
                )
                raise InputError(f"{value} is out of range: {chip.name} {reach}", "Use another count.", key=key)
        if self._is_collective and (options.chips or options.tp or 1) < 2:
            raise InputError(
                "a collective needs two chips or more", "Add --chips 4, for example.", source=self.model.name
            )
        pinned = (options.tp or 1) * (options.pp or 1)
        if options.chips and (options.chips % pinned or (options.tp and options.pp and pinned != options.chips)):
            cause = f"tp × pp is the number of chips, and {pinned} does not make {options.chips}"
            raise InputError(cause, f"Use --chips {pinned}, or change --tp or --pp.")
        if options.chips is None:
            counts = range(1, min(chip.most_chips, MOST_CHIPS) + 1)
        else:
            counts = range(options.chips, options.chips + 1)
            if not any(self._splits(options.chips)):
                raise self._cannot_divide(options.chips)
        return self._first_that_fits(counts) or self._refuse(counts)

    def _splits(self, chips: int) -> Iterator[tuple[int, int]]:
        """The widest tensor-parallel group first: a single request gains nothing from a pipeline."""
        for pp in range(1, min(chips, self._most_stages) + 1):
            tp, rest = divmod(chips, pp)
            is_allowed = self.options.tp in (None, tp) and self.options.pp in (None, pp)
            if not rest and tp <= self.model.most_shards and is_allowed:
                yield tp, pp

    def _first_that_fits(self, counts: range) -> Partition | None:
        whole, capacity = self._partition(1, 1), capacity_bytes(self.machine)
        fewest = (whole.weight_bytes + whole.cache_bytes) // capacity
        most = self.model.most_shards * self._most_stages
        for chips in range(max(counts.start, fewest), min(counts.stop, most + 1)):
            for tp, pp in self._splits(chips):
                if (partition := self._partition(tp, pp)).needed_bytes <= capacity:
                    return partition
            if len(self._shards) > 512:
                break
        return None

    def _cannot_divide(self, chips: int) -> InputError:
        near = sorted(
            range(1, min(2 * chips + 64, self.machine.chip.most_chips + 1)), key=lambda count: abs(count - chips)
        )
        working = next((count for count in near if any(self._splits(count))), None)
        cause = (
            f"{self.model.name} does not divide over {chips:,} chips: a tensor-parallel group has up to "
            f"{self.model.most_shards:,}, a pipeline up to {self._most_stages} stages, and tp × pp is the count"
        )
        return InputError(cause, f"The nearest that works is {working}." if working else "Change --tp or --pp.")

    def _refuse(self, counts: range) -> Partition:
        chip, capacity = self.machine.chip, capacity_bytes(self.machine)
        split = next((split for count in reversed(counts[:4096]) for split in self._splits(count)), None)
        if split is None:
            raise self._cannot_divide((self.options.tp or 1) * (self.options.pp or 1))
        tried = self._partition(*split)
        cause = (
            f"{self.model.name} does not fit on {tried.chips:,} × {chip.name}: a chip needs "
            f"{format_bytes(tried.needed_bytes)} (weights {format_bytes(tried.weight_bytes)}, cache "
            f"{format_bytes(tried.cache_bytes)}, activations {format_bytes(tried.activation_bytes)}) and has "
            f"{format_bytes(capacity)}, which is {format_bytes(tried.needed_bytes - capacity)} short"
        )
        enough = self._first_that_fits(range(tried.chips + 1, MOST_CHIPS))
        if enough is None:
            raise InputError(cause, "No split of it fits; use a smaller batch, fewer tokens or a smaller format.")
        way = (
            f"use --chips {enough.chips}"
            if enough.chips <= chip.most_chips
            else f"its links join only {chip.most_chips:,}"
        )
        raise InputError(cause, f"{enough.chips:,} chips would hold it; {way}.")

    def _shard(self, tp: int) -> tuple[list[Layer], list[list[Work]], int]:
        if tp not in self._shards:
            layers = self.model.layers(self.sizes, tp, BITS[self.formats.activation])
            distinct = {id(layer.operators): layer.operators for layer in layers}
            built = {
                key: build_work(operators, self.formats, self.options.fusion) for key, operators in distinct.items()
            }
            peak_bytes = Lifetimes([piece for pieces in built.values() for piece in pieces]).peak_bytes()
            self._shards[tp] = layers, [built[id(layer.operators)] for layer in layers], peak_bytes
        return self._shards[tp]

    def _partition(self, tp: int, pp: int) -> Partition:
        layers, work, activation_bytes = self._shard(tp)
        starts = self._cut_pipeline(layers, pp)
        stages = [layers[start:end] for start, end in pairwise([*starts, len(layers)])]
        loads = [
            (
                self.formats.size_bytes(weight("", count_weights(stage, stage[0] is layers[0]))),
                self.formats.size_bytes(Tensor("", sum(layer.cache_elements for layer in stage), Kind.CACHE)),
            )
            for stage in stages
        ]
        work = list(work)
        for start in starts[1:]:
            handed = work[start - 1][-1].outputs[-1].tensor
            work[start - 1] = [
                *work[start - 1],
                exchange(Collective("Send", "send", tp, (handed,), (handed,)), self.formats),
            ]
        return Partition(tp, pp, layers, work, starts, *max(loads, key=sum), activation_bytes)

    @staticmethod
    def _cut_pipeline(layers: list[Layer], stages: int) -> list[int]:
        """Where each stage starts, so that the fullest holds as little as can be."""
        loads = [layer.weight_elements + layer.cache_elements for layer in layers]

        def cut(limit: int) -> list[int]:
            starts, held = [0], 0
            for at, load in enumerate(loads):
                if at and (held + load > limit or len(loads) - at <= stages - len(starts)):
                    starts, held = [*starts, at], 0
                held += load
            return starts

        low, high = max(max(loads), divide_up(sum(loads), stages)), sum(loads)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if len(cut(middle)) <= stages else (middle + 1, high)
        return cut(low)
