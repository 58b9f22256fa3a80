"""Search the parallel plans: find the fewest chips that hold the run, prune by memory, and rank by formula."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from explorer.engine.records import Rows
from explorer.hardware.machine import Machine
from explorer.hardware.system.system import card_share, with_card_memory
from explorer.plan.collectives.network import Network
from explorer.plan.kernels import Kernel, Work
from explorer.plan.memory.residency import last_level_room_bytes
from explorer.plan.options import Formats, Options
from explorer.plan.parallel.estimate import Estimator, pipeline_s
from explorer.plan.parallel.footprint import cut_pipeline, footprint, weight_bytes
from explorer.plan.parallel.hosts import loading_s
from explorer.plan.parallel.parallel_plan import MOST_MICRO_BATCHES, ParallelPlan, SearchSpace
from explorer.plan.parallel.partition import Partition, Shard, route_collectives, send_on
from explorer.runtime.caching import cached_method
from explorer.runtime.cancellation import Cancellation, Cancelled
from explorer.workload.graph import divide_up
from explorer.workload.phases import most_chunks
from explorer.workload.protocol import Model
from explorer.workload.sizes import Sizes

MOST_CHIPS = 65_536
_MOST_SHAPES_TRIED = 148  # after this many, the search for the fewest chips tries only groups of a power of two
_MICRO_BATCH_COUNTS_TRIED = 3
_COSTLY_TILE_KERNELS = 3000
_MINOR_SHARE = 0.05


class Candidate(NamedTuple):
    plan: ParallelPlan
    needed_bytes: int  # on the fullest chip; a lower bound where there is no partition
    partition: Partition | None = None
    estimate_s: float | None = None  # None if it does not fit
    simulated_s: float | None = None


def capacity_bytes(machine: Machine) -> int:
    """The room for tensors in a chip's own memory."""
    if not machine.dram:
        return last_level_room_bytes(machine)
    return machine.chip.dram.capacity_bytes - machine.chip.dram.reserved_bytes


def room_bytes(machine: Machine, chips: int) -> int:
    """In a chip's own memory or, if that is more, in its share of the interface cards'."""
    return max(capacity_bytes(machine), card_share(machine.chip, chips)[0])


class Planner:
    def __init__(
        self,
        machine: Machine,
        model: Model,
        sizes: Sizes,
        formats: Formats,
        options: Options,
        cancellation: Cancellation | None = None,
    ) -> None:
        self.machine = machine
        self.model = model
        self.sizes = sizes
        self.formats = formats
        self.options = options
        self._cancellation = cancellation or Cancellation()
        self._shards: dict[tuple[int, Sizes], Shard] = {}
        self.network = cache(lambda chips: Network(machine.chip, chips, options.collective, model.needs_group))
        self._with_cards = cache(lambda chips: Machine(with_card_memory(machine.chip, chips)))
        self._estimator = cache(Estimator)
        self._layer_s = cached_method(self._time_layers)
        whole = self._shard(1, ParallelPlan().micro_sizes(sizes))
        self.whole = footprint(whole.layers, formats)
        self._heaviest_stage_bytes = cache(whole.loads.heaviest_stage_bytes)
        self.table_bytes = sum(weight_bytes(layer, formats, True) for layer in whole.layers if layer.tables)
        forms = all_forms = model.shardings(sizes.phase)
        if not machine.chip.collectives.gather_gemm and len(whole.layers) > 1:
            forms = tuple(form for form in forms if form != "gather")
        # Replicas of a table would have to exchange every row that they update.
        stays_whole = model.needs_group or (self.table_bytes and sizes.phase == "train")
        self.search_space = SearchSpace(
            sizes,
            max(model.most_shards, options.tp or 1),
            max(int(whole.loads.placement.max()) - 1, 1),
            1 if stays_whole else sizes.batch,
            most_chunks(model, sizes),
            model.experts,
            tuple(form for form in all_forms if form.endswith(options.sharding)) if options.sharding else forms,
            *(options.tp, options.pp, options.dp, options.ep, options.micro_batches),
        )

    def resized(self, sizes: Sizes) -> "Planner":
        return Planner(self.machine, self.model, sizes, self.formats, self.options, self._cancellation)

    def minor_work(self, partition: Partition, by_layer: list[list[Work]]) -> set[Work]:
        """In a run that is costly to simulate, the kernels that together take a twentieth of its time."""
        seconds = defaultdict[Work, float](float)
        estimator = self._estimator(partition.machine)
        repeats = defaultdict[int, float](float)
        for layer, work in zip(partition.layers, by_layer, strict=True):
            repeats[id(work)] += (
                layer.repeats * layer.chunks * (1 if layer.step == "update" else partition.plan.micro_batches)
            )
        for work in {id(work): work for work in by_layer}.values():
            for kernel in (piece for piece in work if isinstance(piece, Kernel)):
                seconds[kernel] += estimator.layer_s([kernel]) * repeats[id(work)]
        if len(seconds) * len(partition.machine.tiles) < _COSTLY_TILE_KERNELS:
            return set()
        ranked = sorted(seconds, key=lambda kernel: seconds[kernel])
        shares = np.cumsum([seconds[kernel] for kernel in ranked]) / sum(seconds.values())
        return set(ranked[: np.searchsorted(shares, _MINOR_SHARE)])

    def room_bytes(self, chips: int) -> int:
        return room_bytes(self.machine, chips)

    def fewest_chips(self, counts: range) -> int | None:
        thinnest = self._thinnest_bytes(counts[-1]) if len(counts) > 1 else 0
        most_shards = self.search_space.most_shards
        most_stages = self.search_space.most_stages
        most = min(counts.stop - 1, most_shards * most_stages * max(self.sizes.batch, 256))
        groups = {most_shards, *(2**power for power in range(most_shards.bit_length()))}
        even = {tp * pp for tp in groups for pp in range(1, most_stages + 1)}
        shapes = set[tuple[int, Sizes]]()
        for chips in range(counts.start, most + 1):
            is_thorough = len(shapes) < _MOST_SHAPES_TRIED
            if not (is_thorough or chips in even or (self.sizes.batch > 1 and chips.bit_count() <= 2)):
                continue
            room = self.room_bytes(chips)
            if max(thinnest, self._least_bytes(ParallelPlan(tp=chips))) > room:
                continue
            for plan in self.search_space.splits(chips):
                if (is_thorough or plan.tp in groups) and self._least_bytes(plan) <= room:
                    frugal = self.search_space.most_frugal(plan)
                    shapes.add((plan.tp, frugal.micro_sizes(self.sizes)))
                    if self._resting_bytes(frugal, room) <= room and self.partition(frugal).needed_bytes <= room:
                        return chips
        return None

    def candidates(self, chips: int) -> list[Candidate]:
        """Those that fit, fastest first; then those that do not, nearest first."""
        found = [candidate for plan in self.search_space.splits(chips) for candidate in self._try(plan)]
        if self.table_bytes and not any(candidate.estimate_s for candidate in found):
            found = [self._spill_tables(candidate) for candidate in found]
        return sorted(
            found, key=lambda one: (not one.estimate_s, not one.partition, one.estimate_s or one.needed_bytes)
        )

    def _try(self, plan: ParallelPlan) -> Iterator[Candidate]:
        room = self.room_bytes(plan.chips)
        counts = self.search_space.micro_batch_counts(plan)
        if self._least_bytes(plan) > room and not (self.table_bytes and plan.pp == 1):
            yield Candidate(plan, self._least_bytes(plan))
            return
        # Requests may wait and tables may go to the host, but nothing else makes room.
        if self.sizes.phase != "serve" and not self.table_bytes:
            resting_bytes = self._resting_bytes(plan._replace(micro_batches=counts[-1]), room)
            if resting_bytes > room:
                yield Candidate(plan._replace(micro_batches=counts[-1]), resting_bytes)
                return
        frugal = self._with_requests_that_fit(plan._replace(micro_batches=counts[-1]), room)
        fits = frugal.needed_bytes <= room
        may_chunk = self.search_space.most_frugal(plan).chunks > 1
        if not fits:
            refused = Candidate(frugal.plan, frugal.needed_bytes, frugal)
            yield from self._try_chunks(plan, counts, room) if may_chunk else [refused]
            return
        # Each chunk reads the weights again, which costs little if they lie in SRAM.
        if may_chunk and not self.machine.dram and frugal.needed_bytes <= capacity_bytes(self.machine):
            yield from (one for one in self._try_chunks(plan, counts, room) if one.estimate_s)
        if plan.trains and plan.pp > 1:
            counts = [count for count in counts if count >= min(2 * plan.pp, counts[-1])]
        tried = 0
        for count in counts:
            partition = self._with_requests_that_fit(plan._replace(micro_batches=count), room)
            if partition.needed_bytes <= room:
                yield self._estimate(partition)
                tried += 1
            # Without a pipeline, micro-batches only save memory.
            if tried == (1 if plan.pp == 1 else _MICRO_BATCH_COUNTS_TRIED + (not plan.trains)):
                return

    def _try_chunks(self, plan: ParallelPlan, counts: list[int], room: int) -> Iterator[Candidate]:
        """Smaller chunks leave more room for caches, and fill the pipeline sooner."""
        most = self.search_space.most_frugal(plan).chunks
        tried = 0
        if self.sizes.phase == "serve":
            counts = [max(counts[-1] >> halvings, 1) for halvings in range(counts[-1].bit_length())]
        for count in counts if self.sizes.phase == "serve" else counts[-1:]:
            for chunks in dict.fromkeys((most, max(most // 4, 2))):
                partition = self._with_requests_that_fit(plan._replace(micro_batches=count, chunks=chunks), room)
                if partition.needed_bytes > room:
                    break
                yield self._estimate(partition)
                tried += 1
            if tried:
                return
        yield Candidate(partition.plan, partition.needed_bytes, partition)

    def _least_bytes(self, plan: ParallelPlan) -> int:
        """Replicas repeat the weights, unless they share experts."""
        whole = self.whole
        samples = divide_up(self.sizes.batch, plan.dp)
        # The stages hold, on average, the saved activations of half as many micro-batches as are in flight.
        saved = whole.activation_bytes // self.sizes.batch * plan.dp * max(min(samples, plan.pp) // 2, 1)
        weights = whole.weight_bytes * (plan.dp // plan.expert_replicas)
        return (weights + whole.training_bytes + saved + self._least_cache_bytes) // plan.chips

    def _resting_bytes(self, plan: ParallelPlan, room: int) -> int:
        """Closer lower bounds, which need no kernels: by the whole model's layers, and if those fit, by the shard's."""
        if (stage_bytes := self._heaviest_stage_bytes(plan.pp) // (plan.tp * plan.expert_replicas)) > room:
            return stage_bytes
        unchunked = plan._replace(chunks=1) if self.sizes.phase == "prefill" else plan
        loads = self._shard(plan.tp, unchunked.micro_sizes(self.sizes)).loads
        return sum(loads.fullest(cut_pipeline(loads.typical(plan), plan.pp), plan))

    @property
    def _least_cache_bytes(self) -> int:
        may_wait = self.sizes.phase == "serve" and self.options.chips
        return self.whole.cache_bytes // (self.sizes.batch if may_wait else 1)

    def _thinnest_bytes(self, chips: int) -> int:
        """The activations of one sample, which no number of chips makes smaller."""
        tp = self.options.tp or min(self.model.most_shards, chips)
        plan = ParallelPlan(tp, chunks=min(self.search_space.most_chunks, MOST_MICRO_BATCHES))
        return self._shard(tp, plan.micro_sizes(self.sizes._replace(batch=1))).passing_bytes

    def _shard(self, tp: int, sizes: Sizes) -> Shard:
        if (tp, sizes) not in self._shards:
            if self._cancellation.is_set:
                raise Cancelled
            self._shards[tp, sizes] = Shard(self.model, sizes, tp, self.formats, self.options.fusion)
        return self._shards[tp, sizes]

    def partition(self, plan: ParallelPlan, running: int | None = None) -> Partition:
        shard = self._shard(plan.tp, plan.micro_sizes(self.sizes)._replace(running=running))
        return self._deal(plan, shard, shard.loads.typical(plan))

    def _deal(self, plan: ParallelPlan, shard: Shard, loads: Rows) -> Partition:
        dealt = cut_pipeline(loads, plan.pp)
        fullest = shard.loads.fullest(dealt, plan, shard.passing_bytes)
        return Partition(plan, shard, self.machine, dealt[shard.loads.placement].tolist(), fullest)

    def _with_requests_that_fit(self, plan: ParallelPlan, room: int) -> Partition:
        """In serving, requests whose cache does not fit wait: as many run at once as there is room for."""
        partition = self.partition(plan)
        running = partition.sizes.batch
        while self.sizes.phase == "serve" and partition.needed_bytes > room and running > 1:
            each = divide_up(partition.footprint.cache_bytes, running) or 1
            running = max(running - divide_up(partition.needed_bytes - room, each), 1)
            partition = self.partition(plan, running)
        return partition

    def _spill_tables(self, candidate: Candidate) -> Candidate:
        partition = candidate.partition
        chips = candidate.plan.chips
        if not partition or self.machine.host is None or candidate.plan.pp > 1:
            return candidate
        hosted = partition.needed_bytes - self.room_bytes(chips)
        held = sum(weight_bytes(layer, self.formats, True) for layer in partition.layers if layer.tables)
        if hosted >= held or hosted * chips > self.network(chips).system.host_memory_bytes:
            return candidate
        left = partition.footprint._replace(weight_bytes=partition.footprint.weight_bytes - hosted)
        found = self._estimate(replace(partition, footprint=left, hosted_bytes=hosted))
        # The formula knows nothing of the host link, so the plan that sends least across it comes first.
        return found._replace(estimate_s=(found.estimate_s or 0) / (1 - hosted / held))

    def _time_layers(self, shard: Shard, machine: Machine, chips: int, is_resident: bool) -> Rows:
        distinct = {id(work): work for work in shard.work}
        network = self.network(chips)
        estimator = self._estimator(machine, is_resident)
        seconds = {key: estimator.layer_s(route_collectives(work, network, machine)) for key, work in distinct.items()}
        return np.array([seconds[id(work)] for work in shard.work])

    def _estimate(self, partition: Partition) -> Candidate:
        plan = partition.plan
        shard = partition.shard
        network = self.network(partition.plan.chips)
        fits_sram = partition.needed_bytes <= capacity_bytes(self.machine)
        machine = self.machine if fits_sram else self._with_cards(plan.chips)
        is_resident = partition.needed_bytes <= last_level_room_bytes(machine)
        seconds = self._layer_s(shard, machine, plan.chips, is_resident)
        send_s = 0.0
        is_update = np.array([layer.step == "update" for layer in shard.layers])
        repeats = np.array([float(layer.repeats) for layer in shard.layers])
        if plan.pp > 1:
            by_time = self._deal(plan, shard, np.bincount(shard.loads.placement, seconds * repeats * ~is_update))
            partition = by_time if by_time.needed_bytes <= capacity_bytes(machine) else partition
            sends = send_on(shard.work[partition.stages.index(1) - 1], plan, network, 0, 1)
            send_s = self._estimator(machine).layer_s(sends) * (1 + plan.trains)
        stages = np.array(partition.stages)
        total_s = 0.0
        for number in range(shard.rounds[-1] + 1):
            here = shard.rounds == number
            stage_s = np.bincount(stages[here], seconds[here], plan.pp)
            if is_update[here][0]:
                total_s += stage_s.max()
            else:
                chunks = shard.layers[here.argmax()].chunks
                is_cyclic = self.sizes.phase in ("decode", "serve") and chunks == 1
                total_s += repeats[here][0] * pipeline_s(stage_s + send_s, plan.micro_batches * chunks, is_cyclic)
        partition = replace(partition, machine=machine)
        loading = loading_s(self.model, partition, network.system, self.formats) * plan.micro_batches
        # Where the hosts set the pace for every plan, the chips' own time still breaks the tie.
        return Candidate(plan, partition.needed_bytes, partition, float(max(total_s, loading + total_s / 100)))
