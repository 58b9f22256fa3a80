"""Lay tensors over memories, and route the blocks that are read from or written to them.

A tensor lies evenly over a level's nodes, in the order of the streams that use it: stream s of S owns
the interval [s/S, (s+1)/S) of its addresses, and has a part of each block in every node that this
overlaps. Every node then carries the same load, whatever the counts.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from explorer.engine.engine import Engine
from explorer.engine.program import ProgramBuilder, Routes, join_rows
from explorer.engine.records import Rows
from explorer.hardware.dram_split import Operand
from explorer.hardware.machine import Memory, Unit
from explorer.plan.collectives.network import Crossing

_SMALLEST_PIECE_BYTES = 128
_FEWEST_PLACES = 64
_MOST_KNOWN = 96


class _Pieces(NamedTuple):
    stream: Rows
    address: Rows  # of its middle, from 0 to 1
    share: Rows  # of the stream's block


def _distinct(values: Rows) -> Rows:
    """As `np.unique`, whose first call spends 15 ms on importing masked arrays."""
    values = np.sort(values)
    return values[np.concatenate([[True], values[1:] != values[:-1]])]


@lru_cache(maxsize=512)
def _cut(streams: int, stripes: int, counts: tuple[int, ...]) -> _Pieces:
    """Cut the address space wherever a stream or a node of any of the `counts` ends."""
    ends = _distinct(np.concatenate([np.arange(count + 1) / count for count in (streams * stripes, *counts)]))
    middles = (ends[:-1] + ends[1:]) / 2
    stream = (middles * streams * stripes).astype(np.int64) % streams
    order = np.argsort(stream, kind="stable")
    return _Pieces(stream[order], middles[order], np.diff(ends)[order] * streams)


def _at(nodes: Rows, address: Rows) -> Rows:
    return nodes[(address * len(nodes)).astype(np.int64)]


class _Leg(NamedTuple):
    """Pieces of blocks between two or three places."""

    stream: Rows
    share: Rows
    origins: Rows
    vias: Rows
    ends: Rows
    takes_turns: bool = False  # each turn's whole block comes from one of the stream's pieces


class _Routed(NamedTuple):
    hops: Rows
    first_hops: Rows
    stream: Rows
    fields: dict[str, Rows]  # of each part


_KNOWN: WeakKeyDictionary[Engine, dict[object, _Routed]] = WeakKeyDictionary()


class Placer:
    def __init__(self, engine: Engine, builder: ProgramBuilder) -> None:
        self.engine = engine
        self.machine = engine.machine
        self.builder = builder

    def _placement(self, last_level_share: float, operand: Operand) -> list[tuple[Memory, float]]:
        levels = [(self.machine.last_level, last_level_share), (self.machine.dram_for(operand), 1 - last_level_share)]
        return [(memory, share) for memory, share in levels if memory and share > 0]

    def _home_legs(
        self, nodes: Rows, block_bytes: int, last_level_share: float, through_last_level: bool, operand: Operand
    ) -> list[_Leg]:
        last_level = self.machine.last_level
        legs = []
        reads = operand is not Operand.RESULTS
        through_last_level = through_last_level or self.machine.last_level_mode != "scratchpad"
        for memory, share in self._placement(last_level_share, operand):
            passes = through_last_level and memory is not last_level
            counts = (len(memory.nodes), len(last_level.nodes)) if passes else (len(memory.nodes),)
            pieces = _cut(len(nodes), memory.stripes, counts)
            placement = _at(memory.nodes, pieces.address)
            users = nodes[pieces.stream]
            vias = _at(last_level.nodes, pieces.address) if passes else np.full(len(placement), -1)
            origins, ends = (placement, users) if reads else (users, placement[:, None])
            # Tiles that hold a stream's blocks send them in turn, as in SUMMA. So do the homes of small blocks.
            is_summa = reads and memory is self.machine.tile_sram and nodes.shape[1] > 1
            takes_turns = is_summa or block_bytes * len(nodes) < _SMALLEST_PIECE_BYTES * len(placement)
            shares = np.full(len(placement), share) if takes_turns else pieces.share * share
            legs.append(_Leg(pieces.stream, shares, origins, vias, ends, takes_turns))
        return legs

    def read(
        self,
        groups: Rows,
        block_bytes: int,
        last_level_share: float,
        through_last_level: bool,
        is_scattered: bool,
        operand: Operand,
    ) -> Routes:
        """From a tensor's home to each row of `groups`, as one multicast."""
        legs = self._home_legs(groups, block_bytes, last_level_share, through_last_level, operand)
        # Thread blocks that share a block each fetch a part of it; elsewhere one tile asks for all.
        readers = groups.shape[1] if self.machine.chip.control.schedule == "waves" else 1
        is_from_dram = self.machine.dram and last_level_share < 1
        return self._add(legs, partial(self._slow_dram_reads, readers, is_scattered) if is_from_dram else None)

    def _slow_dram_reads(self, readers: int, is_scattered: bool, hops: Rows) -> None:
        """By Little's law, a tile with so many bytes outstanding takes them in at that many for each latency."""
        chip = self.machine.chip
        resources = self.machine.resources
        is_dram = resources["unit"][hops["resource"]] == Unit.DRAM
        roots = np.maximum.accumulate(np.where(hops["parent"] < 0, np.arange(len(hops)), 0))
        is_arriving = is_dram[roots] & (hops["child"] < 0)
        rates = resources["rate"][hops["resource"][is_arriving]]
        hops["others"][is_arriving] = np.maximum(
            rates * chip.dram.latency_s / (chip.dram.in_flight_bytes * readers) - 1, 0
        )
        if is_scattered:
            hops["others"][is_dram] = 1 / chip.dram.scattered_efficiency - 1

    def write(self, nodes: Rows, block_bytes: int, last_level_share: float) -> Routes:
        return self._add(self._home_legs(nodes, block_bytes, last_level_share, False, Operand.RESULTS))

    def direct(self, origins: Rows, ends: Rows, vias: Rows | None = None) -> Routes:
        count = len(origins)
        vias = np.full(count, -1) if vias is None else vias
        return self._add([_Leg(np.arange(count), np.ones(count), origins, vias, ends[:, None])])

    def spread(
        self,
        origins: float | Rows,
        ends: float | Rows,
        ports: Rows | None = None,
        crossing: Crossing | None = None,
        reads: Operand = Operand.INPUTS,
    ) -> Routes:
        """One move, evenly from all origins to all ends, by the crossing's ports. A number is a home's store share."""
        places = (nodes.tobytes() if isinstance(nodes, np.ndarray) else nodes for nodes in (origins, ends, ports))
        key = (
            *places,
            origins is self.machine.engines or ends is self.machine.engines,
            crossing and crossing[:2],
            reads,
        )
        routed = self._remember(key, lambda: self._spread_legs(origins, ends, ports, crossing, reads))
        return self._enter(routed, partial(self._cross, crossing) if crossing else None)

    def _spread_legs(
        self, origins: float | Rows, ends: float | Rows, ports: Rows | None, crossing: Crossing | None, reads: Operand
    ) -> list[_Leg]:
        vias = np.array([-1])
        cuts = np.ones(1)
        if ports is not None and crossing:
            vias = ports[list(crossing.ports)]
            cuts = np.cumsum(crossing.shares) / sum(crossing.shares)
        legs = []
        for sources, source_share in self._places(origins, crossing, reads):
            for targets, target_share in self._places(ends, crossing, Operand.RESULTS):
                sources, targets = (self._facing(nodes, vias, cuts) for nodes in (sources, targets))
                if origins is self.machine.engines or ends is self.machine.engines:
                    sources = self._by_edge(sources)
                    targets = self._by_edge(targets)
                edges = np.concatenate([cuts, *(np.arange(len(nodes)) / len(nodes) for nodes in (sources, targets))])
                edges = _distinct(edges.round(12))
                address = (edges[:-1] + edges[1:]) / 2
                shares = np.diff(edges) * source_share * target_share
                starts = _at(sources, address)
                between = vias[np.searchsorted(cuts, address)]
                stops = _at(targets, address)
                legs.append(_Leg(np.zeros(len(address), np.int64), shares, starts, between, stops[:, None]))
        return legs

    def _cross(self, crossing: Crossing, hops: Rows) -> None:
        is_leaving = self.machine.of_unit(Unit.LINK_OUT, Unit.HOST)[hops["resource"]]
        is_arriving = self.machine.of_unit(Unit.LINK_IN)[hops["resource"]]
        hops["others"][is_leaving] = crossing.load - 1
        if crossing.level is not None and crossing.has_own_ports:
            hops["resource"][is_arriving] = self.machine.downlinks[crossing.level]
        if crossing.level is not None:
            # The ports stay free for other levels while a switch's link holds this traffic up.
            hops["resource"][is_leaving] = self.machine.uplinks[crossing.level]
            hops["others"][is_leaving] = crossing.load * max(crossing.shares) * len(self.machine.ports) - 1
        hops["delay_ns"][is_leaving] = max(round(crossing.latency_s * 1e9) - 1, 1)
        hops["delay_ns"][is_arriving] = 1  # both ends have a queue

    def _by_edge(self, nodes: Rows) -> Rows:
        """An order in which each message engine meets the memory next to it."""
        plan = self.machine.floorplan
        x, y = (np.array([plan.centre(node) for node in nodes.tolist()]) - plan.die.centre).T
        is_upright = plan.nodes[self.machine.engines[0]].side in ("east", "west")
        return nodes[np.lexsort((y, x > 0) if is_upright else (x, y > 0))]

    def _facing(self, nodes: Rows, ports: Rows, cuts: Rows) -> Rows:
        """Order many tiles so that each lies in line with the port that it uses."""
        plan = self.machine.floorplan
        if len(ports) < 2 or len(nodes) < _FEWEST_PLACES / 2 or nodes[0] not in self.machine.tiles:
            return nodes
        own = ports[np.searchsorted(cuts, (np.arange(len(nodes)) + 0.5) / len(nodes))].tolist()
        nodes = np.sort(nodes)[np.argsort(np.arange(len(nodes)) * 0.618034 % 1)]  # each side gets tiles from all over
        sides = np.array([plan.nodes[port].side for port in own])
        for side in set(sides):
            here = np.flatnonzero(sides == side)
            axis = int(side in ("east", "west"))
            order = np.argsort([plan.centre(own[at])[axis] for at in here], kind="stable")
            nodes[here[order]] = sorted(nodes[here].tolist(), key=lambda node: plan.centre(node)[axis])
        return nodes

    def _places(self, given: float | Rows, crossing: Crossing | None, operand: Operand) -> list[tuple[Rows, float]]:
        if isinstance(given, np.ndarray):
            return [(given, 1.0)]
        places = []
        for memory, share in self._placement(given, operand):
            # Where hundreds of tiles hold a tensor that leaves the chip, enough to fill the links stand for them all.
            wanted = 2 * self.machine.chip.link_bytes_per_s / memory.bytes_per_s * len(memory.nodes)
            count = min(max(math.ceil(wanted), _FEWEST_PLACES), len(memory.nodes)) if crossing else len(memory.nodes)
            places.append((_at(memory.nodes, (np.arange(count) + 0.5) / count), share))
        return places

    def _add(self, legs: list[_Leg], mark: Callable[[Rows], None] | None = None) -> Routes:
        key = tuple((leg.takes_turns, *(np.asarray(column).tobytes() for column in leg[:-1])) for leg in legs)
        return self._enter(self._remember(key, lambda: legs), mark)

    def _remember(self, key: object, list_legs: Callable[[], list[_Leg]]) -> _Routed:
        """The stages of a run have many routes in common."""
        known = _KNOWN.setdefault(self.engine, {})
        if (routed := known.get(key)) is None:
            if len(known) >= _MOST_KNOWN:
                known.clear()
            routed = known[key] = self._route(list_legs())
        return routed

    def _enter(self, routed: _Routed, mark: Callable[[Rows], None] | None) -> Routes:
        hops = routed.hops
        if mark:
            mark(hops := join_rows([hops]))
        return self.builder.routes(hops, routed.first_hops, routed.stream, **routed.fields)

    def _route(self, legs: list[_Leg]) -> _Routed:
        given = np.zeros(legs[0].stream[-1] + 1)
        columns = []
        for leg in legs:
            first = np.searchsorted(leg.stream, leg.stream)
            phase = np.zeros_like(first)
            period = np.ones_like(first)
            if leg.takes_turns:
                period = np.bincount(leg.stream)[leg.stream]
                phase = (np.arange(len(first)) - first + leg.stream) % period
                start = given[leg.stream]
                end = given[leg.stream] + leg.share
            else:
                total = np.cumsum(leg.share)
                end = given[leg.stream] + total - (total - leg.share)[first]
                start = np.where(
                    np.arange(len(first)) == first, given[leg.stream], np.concatenate([end[-1:], end[:-1]])
                )
            given = end[np.searchsorted(leg.stream, np.arange(len(given)), side="right") - 1]
            columns.append((leg.stream, leg.origins, leg.vias, leg.ends, start, end, phase, period))
        joined = [np.concatenate(column) for column in zip(*columns, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        stream, origins, vias, ends, start, end, phase, period = (column[order] for column in joined)
        # Rounding must not lose or add a byte at the end of a block.
        start, end = (np.where(shares > 1 - 1e-9, 1.0, shares) for shares in (start, end))
        fields = {"share_from": start, "share_to": end, "phase": phase, "period": period}
        return _Routed(*self.engine.routes(origins, vias, ends), stream, fields)
