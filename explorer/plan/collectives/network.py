"""Fold a system's traffic onto one chip, and rank the algorithms of a collective.

Every pair of a phase is routed over the system's true links. The one chip that is simulated then holds
its ports for as long as the fullest link anywhere is held, and its blocks take as long as the longest route.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from explorer.engine.records import Rows
from explorer.errors import InputError
from explorer.hardware.chip import Chip
from explorer.hardware.system.network import ranks_within
from explorer.hardware.system.system import System
from explorer.plan.collectives.algorithms import CollectivePhase, list_algorithms, list_pairs
from explorer.workload.graph import divide_up

CHUNKS = 16  # a buffer passes through the phases in up to this many pieces
_MOST_PAIRS = 30_000
_MOST_CHIPS_ROUTED = 320
_FEWEST_PEERS = 8
_MOST_PEERS = 128
_WORTH_TRYING = 1.1


@dataclass(frozen=True)
class LevelLoads:
    """How long each level's fullest link is held, as a share of the longest. It explains a time, and never sets one."""

    by_level: dict[int, float] = field(default_factory=dict, compare=False)

    @property
    def fullest(self) -> int:
        return max(self.by_level, key=self.by_level.__getitem__)


class Crossing(NamedTuple):
    """What a phase's traffic means for the busiest chip."""

    ports: tuple[int, ...]
    shares: tuple[float, ...]  # of its bytes, by port
    load: float  # how many times as long as its own bytes would the fullest link takes
    latency_s: float  # of the longest route
    crossings: float  # bytes that leave any chip's port, relayed ones too: the mean chip's, for each byte that it sends
    level: int | None = None  # of the scale-out, if the fullest link lies beyond the ports, at a switch
    has_own_ports: bool = False  # and that level's links start at the chip, apart from those of the levels inside it
    loads: LevelLoads = LevelLoads()


class CollectiveAlgorithm(NamedTuple):
    name: str
    plane: int
    phases: tuple[CollectivePhase, ...]
    crossings: tuple[Crossing, ...]
    estimate_s: float  # only ranks
    is_eager: bool = False

    @property
    def link_bytes(self) -> float:
        return sum(phase.sent_bytes * way.crossings for phase, way in zip(self.phases, self.crossings, strict=True))


def list_traffic(
    phase: CollectivePhase, first: int, chips: int, most_pairs: int = _MOST_PAIRS
) -> tuple[Rows, Rows, Rows]:
    """Sources, targets and shares for all groups among `chips` chips; of a shift, from chip `first` on."""
    if phase.pattern == "shift":
        sources = first + np.arange(phase.members)
        return sources, sources + phase.stride, np.ones(phase.members)
    most_peers = min(max(most_pairs // chips, _FEWEST_PEERS), _MOST_PEERS)
    sources, targets, shares = list_pairs(phase, most_peers)
    everyone = np.arange(max(chips, phase.members * phase.stride))
    leaders = everyone[everyone // phase.stride % phase.members == 0, None]
    sources, targets = ((leaders + ranks * phase.stride).ravel() for ranks in (sources, targets))
    shares = np.tile(shares, len(leaders))
    if present := chips % (phase.stride if phase.stride > 1 else phase.members):
        sources, targets = (
            np.where(ends < chips, ends, chips - present + ends % present) for ends in (sources, targets)
        )
    is_sent = sources != targets
    return first + sources[is_sent], first + targets[is_sent], shares[is_sent]


class Network:
    def __init__(self, chip: Chip, chips: int, algorithm: str | None = None, insists: bool = False) -> None:
        """Unless it `insists`, a collective that has no such `algorithm` takes another."""
        self.system = System(chip, chips)
        self.algorithm = algorithm
        self.chip = chip
        self.insists = insists
        self.port_bytes_per_s = chip.links.bytes_per_s * chip.links.efficiency
        self._crossings: dict[tuple[CollectivePhase, int, int], Crossing] = {}
        self._ways: dict[tuple[str, CollectivePhase], tuple[CollectiveAlgorithm, ...]] = {}

    def ways(self, collective: str, whole: CollectivePhase) -> tuple[CollectiveAlgorithm, ...]:
        """The best, and a runner-up if it is close."""
        if (collective, whole) not in self._ways:
            pairs = self._chips_routed(whole) * (whole.members - 1)
            affords_direct = pairs <= _MOST_PAIRS or self.algorithm == "direct"
            offered = list(
                list_algorithms(
                    collective, whole, self.system.spans, affords_direct, whole.members == self.system.chips
                )
            )
            known = (*self.chip.collectives.algorithms, *["direct"] * (collective == "all_to_all"))
            allowed = [entry for entry in offered if entry[0] in ([self.algorithm] if self.algorithm else known)]
            allowed = allowed if allowed or (self.algorithm and self.insists) else offered
            if not allowed:
                names = ", ".join(dict.fromkeys(name for name, _ in offered))
                cause = f"there is no {self.algorithm} {collective.replace('_', '-')} among these {whole.members} chips"
                raise InputError(cause, f"Use one of {names}.", key="--collective")
            set_up_s = self.chip.collectives.all_to_all_launch_s * (collective == "all_to_all")
            self._ways[collective, whole] = self._best(allowed, 0, set_up_s)
        return self._ways[collective, whole]

    def send(
        self, size_bytes: int, first: int, senders: int, distance: int, copies: int
    ) -> tuple[CollectiveAlgorithm, ...]:
        """`copies` neighbours hold the same tensor, so each may send a slice, which those that receive then gather."""
        offered: list[tuple[str, tuple[CollectivePhase, ...]]] = [
            ("direct", (CollectivePhase("shift", senders, distance, size_bytes),))
        ]
        if copies > 1:
            gather = (
                self.ways("all_gather", CollectivePhase("", copies, 1, size_bytes))[0].phases
                if not self.algorithm
                else ()
            )
            sliced = CollectivePhase("shift", senders, distance, divide_up(size_bytes, copies))
            offered += [("in slices", (sliced, *gather))] * bool(gather)
        return self._best(offered, first)

    def _best(
        self, offered: list[tuple[str, tuple[CollectivePhase, ...]]], first: int, set_up_s: float = 0.0
    ) -> tuple[CollectiveAlgorithm, ...]:
        algorithms: dict[object, CollectiveAlgorithm] = {}
        for plane in range(len(self.system.planes)):
            for name, phases in offered:
                crossings = tuple(self._cross(phase, plane, first * (phase.pattern == "shift")) for phase in phases)
                for is_eager, slowdown, handshake_s in self._protocols(phases):
                    slowed = tuple(one._replace(load=one.load * slowdown) for one in crossings)
                    # The first phase's blocks wait for it; a step's latency counts once for each step.
                    latency_s = slowed[0].latency_s + (set_up_s + handshake_s) / phases[0].steps
                    slowed = (slowed[0]._replace(latency_s=latency_s), *slowed[1:])
                    algorithm = CollectiveAlgorithm(
                        name, plane, phases, slowed, self._estimate_s(phases, slowed), is_eager
                    )
                    algorithms.setdefault(
                        (tuple(phase.sent_bytes for phase in phases), slowed, algorithm.estimate_s), algorithm
                    )
        # Among near equals the one with fewest phases comes first.
        least_s = min(algorithm.estimate_s for algorithm in algorithms.values())
        best = sorted(
            algorithms.values(),
            key=lambda algorithm: (max(algorithm.estimate_s, 1.01 * least_s), len(algorithm.phases)),
        )[:2]
        return tuple(algorithm for algorithm in best if algorithm.estimate_s <= _WORTH_TRYING * best[0].estimate_s)

    def _protocols(self, phases: tuple[CollectivePhase, ...]) -> list[tuple[bool, float, float]]:
        """Whether each is eager, how many times as long it holds the links, and what it waits first."""
        is_pair = all(phase.members == 2 and phase.stride == phases[0].stride for phase in phases)
        slowdown = 1 / self.chip.collectives.pair_efficiency if is_pair else 1.0
        if not (handshake_s := self.chip.collectives.handshake_s):
            return [(False, slowdown, 0.0)]
        return [(False, slowdown, handshake_s), (True, slowdown / self.chip.collectives.eager_efficiency, 0.0)]

    def _estimate_s(self, phases: tuple[CollectivePhase, ...], crossings: tuple[Crossing, ...]) -> float:
        """Phases on different ports overlap, but for one chunk of each."""
        by_port: dict[int, float] = {}
        all_s = latency_s = 0.0
        for phase, crossing in zip(phases, crossings, strict=True):
            seconds = phase.sent_bytes * crossing.load / self.port_bytes_per_s
            held = zip(crossing.ports, crossing.shares, strict=True)
            for port, share in held if crossing.level is None else [(-1 - crossing.level, max(crossing.shares))]:
                by_port[port] = by_port.get(port, 0) + seconds * share
            all_s = all_s + seconds * max(crossing.shares)
            latency_s = latency_s + phase.steps * crossing.latency_s
        busiest_s = max(by_port.values())
        return latency_s + busiest_s + (all_s - busiest_s) / CHUNKS

    def _chips_routed(self, phase: CollectivePhase) -> int:
        """Enough whole groups to meet every way in which one can lie across the wiring."""
        block = phase.members * phase.stride
        span = next((span for span in self.system.spans if span >= block), block)
        return min(math.lcm(block, span), max(_MOST_CHIPS_ROUTED // block, 2) * block, self.system.chips)

    def _cross(self, phase: CollectivePhase, plane: int, first: int) -> Crossing:
        key = (phase._replace(sent_bytes=0, summed_bytes=0), plane, first)
        if key not in self._crossings:
            self._crossings[key] = self._route(*key)
        return self._crossings[key]

    def _route(self, phase: CollectivePhase, plane: int, first: int) -> Crossing:
        chips = phase.members if phase.pattern == "shift" else self._chips_routed(phase)
        sources, targets, shares = list_traffic(phase, first, chips)
        links = self.system.links
        pair, link = self.system.crossed(sources, targets, plane)
        loads = np.bincount(link, shares[pair])
        used = np.flatnonzero(loads > 0)  # of a large system's links, few are
        loads, held_s = loads[used], loads[used] / links["bytes_per_s"][used]
        # The chip that sends most stands for all; among equals, one in the middle, which has neighbours on all sides.
        sent = np.bincount(sources, shares).round(9)
        busiest = np.flatnonzero(sent == sent.max())
        own = sources == busiest[len(busiest) // 2]
        own_hops = np.flatnonzero(own[pair])
        exits = links[link[own_hops[np.unique(pair[own_hops], return_index=True)[1]]]]
        counts = exits["ports"]
        taken = np.repeat(exits["first_port"], counts) + ranks_within(counts)
        by_port = np.bincount(taken, np.repeat(shares[own] / shares[own].sum() / counts, counts))
        ports = np.flatnonzero(by_port)
        fullest = links[used[held_s.argmax()]]
        load = held_s.max() * self.port_bytes_per_s / by_port.max()
        levels = links["level"][used]
        by_level = {level: float(held_s[levels == level].max() / held_s.max()) for level in set(levels.tolist())}
        return Crossing(
            tuple(ports.tolist()),
            tuple(by_port[ports].round(12).tolist()),
            max(round(float(load), 6), 1.0),
            round(float(np.bincount(pair, links["latency_s"][link]).max()), 12),
            round(float(loads[links["source"][used] < self.system.chips].sum()) / chips, 9),
            # The cards' network and the way to the NICs have no level, and share the spare one after the last.
            (int(fullest["level"]) if fullest["level"] >= 0 else len(self.chip.levels))
            if load > 1.01 and max(fullest["source"], fullest["target"]) >= self.system.chips
            else None,
            bool((exits["level"] == fullest["level"]).all()),
            LevelLoads(by_level),
        )
