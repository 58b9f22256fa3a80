"""Decide, operator by operator, which activations stay in the last-level SRAM and which go to DRAM.

A tensor may be resident in part. In a scratchpad, a new result displaces what is needed much later.
In a cache, a result stays as far as it survives the traffic between now and its next use.
"""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from explorer.hardware.machine import Machine
from explorer.plan.kernels import Access, Exchange, Work
from explorer.plan.lowering.draft import IN_DRAM, IN_LAST_LEVEL, Placement
from explorer.plan.memory.lifetimes import Lifetimes
from explorer.workload.graph import Kind, Tensor, divide_up

# Where tiles have the only SRAM, this much of it may hold tensors; the rest is for buffers.
_TILE_SHARE_WITH_DRAM = 1 / 2  # large blocks save DRAM traffic
_TILE_SHARE_ALONE = 15 / 16  # without DRAM, every tensor has to fit
_SETTLING_VISITS = 4  # of a spilling result, before its share stops growing; more would leave more layers unalike
_STAGING_SHARE = 1 / 8  # of a scratchpad, kept for reread operands when activations overflow anyway


class Holding(NamedTuple):
    """A tensor's bytes in the last-level SRAM when an operator starts and when it ends."""

    name: str
    kind: Kind
    start_bytes: int
    end_bytes: int
    note: str = "stays"
    is_pinned: bool = False  # for good, so that it has no copy in DRAM


def most_held_bytes(holdings: Sequence[Holding]) -> int:
    return sum(max(holding.start_bytes, holding.end_bytes) for holding in holdings)


class Placed(NamedTuple):
    number: int  # of the work that it is, or that it makes room for
    work: Work
    placement: Placement
    holdings: tuple[Holding, ...]

    @property
    def held_bytes(self) -> int:
        return most_held_bytes(self.holdings)


def last_level_room_bytes(machine: Machine) -> int:
    if machine.last_level is not machine.tile_sram:
        return machine.last_level.capacity_bytes
    share = _TILE_SHARE_WITH_DRAM if machine.dram else _TILE_SHARE_ALONE
    return int(machine.last_level.bytes_each * share) * len(machine.tiles)


class _Resident(NamedTuple):
    tensor: Tensor
    size_bytes: int
    held_bytes: int


def _written(name: str, new: _Resident) -> Holding:
    kind = Kind.CACHE if new.tensor.kind is Kind.CACHE else Kind.OUTPUT
    note = "written" if new.held_bytes == new.size_bytes else "written; the rest spills to DRAM"
    return Holding(name, kind, 0, new.held_bytes, note)


class Residency:
    def __init__(
        self,
        machine: Machine,
        lifetimes: Lifetimes,
        pinned: tuple[Holding, ...],
        ends_share: float,
        stored_share: float,
        hit_rate: float,
    ) -> None:
        """`ends_share` of the run's inputs and results, and `stored_share` of weights and cache, are in SRAM.

        So is `hit_rate` of what is read from embedding tables.
        """
        self.machine = machine
        self.lifetimes = lifetimes
        self.pinned = pinned
        self.ends_share = ends_share
        self.stored_share = stored_share
        self.hit_rate = hit_rate
        self.room_bytes = last_level_room_bytes(machine)
        free = self.room_bytes - sum(holding.start_bytes for holding in pinned)
        wanted = lifetimes.peak_bytes()
        self.scratch_bytes = 0  # what a split SRAM sets aside
        if machine.last_level_mode == "split" and not pinned:
            step = machine.chip.shared_sram.split_step_bytes
            must_fit = ends_share == 1 and wanted <= free
            most = free if must_fit else max(free - step, 0)  # a step is left for the cache
            free = min(divide_up(wanted, step) * step, most)
            self.scratch_bytes = free
        elif machine.last_level_mode == "scratchpad" and machine.last_level is not machine.tile_sram and wanted > free:
            free -= int(free * _STAGING_SHARE * (1 - ends_share))
        self.activation_bytes = free
        self._leftovers: dict[tuple[object, ...], list[int]] = {}  # what each result that spills got, visit by visit
        self._alive = {
            name: _Resident(tensor, size, int(size * ends_share)) for name, (tensor, size) in lifetimes.sources.items()
        }

    def place(self) -> Iterator[Placed]:
        for at, work in enumerate(self.lifetimes.work):
            uses = self.lifetimes.next_use[at]
            wanted = [self._wanted_bytes(at, access, uses) for access in work.outputs]
            if self.machine.last_level_mode != "cache":
                yield from self._make_room(at, work, sum(wanted), uses)
            free = self._free_bytes()
            made = {}
            for access, size in zip(work.outputs, wanted, strict=True):
                if not access.tensor.is_stored:
                    held_bytes = size if size <= free else self._leftover_bytes(work, access, free)
                    made[access.tensor.name] = _Resident(access.tensor, access.size_bytes, held_bytes)
                    free -= held_bytes
            placement = Placement(self._shares(work.inputs, self._alive), self._shares(work.outputs, made))
            ending = {name for name in self._alive if name in made or name not in uses}
            written = [_written(name, new) for name, new in made.items() if new.held_bytes]
            holdings = (*self._holdings(ending), *written)
            yield Placed(at, work, placement, holdings)
            self._alive = {name: resident for name, resident in (self._alive | made).items() if name in uses}

    def _leftover_bytes(self, work: Work, output: Access, free_bytes: int) -> int:
        """What is left over can creep from layer to layer, so that no two are alike. Alternating is still allowed."""
        earlier = self._leftovers.setdefault((work, output.tensor.name, *self._alive), [])
        if len(earlier) >= _SETTLING_VISITS:
            free_bytes = min(free_bytes, earlier[-2])
        earlier.append(free_bytes)
        return free_bytes

    def _free_bytes(self) -> int:
        return max(self.activation_bytes - sum(resident.held_bytes for resident in self._alive.values()), 0)

    def _shares(self, accesses: Sequence[Access], residents: dict[str, _Resident]) -> tuple[float, ...]:
        return tuple(self._share(access.tensor, residents) for access in accesses)

    def _share(self, tensor: Tensor, residents: dict[str, _Resident]) -> float:
        if tensor.is_stored:
            return self.hit_rate if tensor.is_gathered else self.stored_share
        resident = residents[tensor.name]
        return resident.held_bytes / resident.size_bytes

    def _holdings(self, ending: Container[str] = ()) -> list[Holding]:
        holdings = list(self.pinned)
        for name, resident in self._alive.items():
            if resident.held_bytes:
                note = "last use" if name in ending else "stays"
                holdings.append(Holding(name, resident.tensor.kind, resident.held_bytes, resident.held_bytes, note))
        return holdings

    def _wanted_bytes(self, at: int, output: Access, uses: dict[str, int]) -> int:
        if output.tensor.is_stored:
            return 0
        if output.tensor.name not in uses:
            return int(output.size_bytes * self.ends_share)
        if self.machine.last_level_mode != "cache" or self.stored_share == 1:
            return output.size_bytes
        between = self.lifetimes.work[at + 1 : uses[output.tensor.name]]
        touched = {access.tensor.name: access.size_bytes for work in between for access in work.inputs + work.outputs}
        return max(0, min(output.size_bytes, self.activation_bytes - sum(touched.values())))

    def _make_room(self, at: int, work: Work, wanted_bytes: int, uses: dict[str, int]) -> Iterator[Placed]:
        """Evicting costs as much as spilling the result would, so it pays only if the room serves again."""
        read = {access.tensor.name for access in work.inputs}
        result_uses = [uses[access.tensor.name] for access in work.outputs if access.tensor.name in uses]
        if not result_uses:
            return
        needed_at = min(result_uses)
        latest_first = sorted(self._alive.keys() - read, key=lambda name: (-uses.get(name, 0), name))
        for name in latest_first:
            resident = self._alive[name]
            shortfall = wanted_bytes - self._free_bytes()
            if shortfall <= 0 or uses.get(name, 0) <= needed_at or not resident.held_bytes:
                continue
            evicted = min(shortfall, resident.held_bytes)
            left = resident.held_bytes - evicted
            holdings = tuple(
                holding._replace(end_bytes=left, note="evicted") if holding.name == name else holding
                for holding in self._holdings()
            )
            moved = (Access(resident.tensor, evicted, 0),)
            yield Placed(
                at,
                Exchange(f"Evict {name}", "evict", 1, moved, moved, work.formats),
                Placement((IN_LAST_LEVEL,), (IN_DRAM,)),
                holdings,
            )
            self._alive[name] = resident._replace(held_bytes=left)
