"""Collective algorithms, as phases in each of which every chip of a group sends to some peers."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from explorer.engine.records import Rows
from explorer.workload.graph import divide_up

_NEAR_PEERS = 16  # on each side; beyond them, a few far peers stand for all


class CollectivePhase(NamedTuple):
    """Groups of `members` chips, `stride` apart, tile the system. A `shift` sends `stride` chips on."""

    pattern: str  # direct, ring, up, down or shift
    members: int
    stride: int
    sent_bytes: int  # by the busiest chip
    summed_bytes: int = 0  # the chip's own part, to which it adds what arrives
    skew: float = 1.0  # above 1, the first member receives this many times what the others do; below, it sends more

    @property
    def steps(self) -> int:
        """How many times in a row a piece has to travel."""
        depth = self.members.bit_length() - 1
        return {"ring": self.members - 1, "up": depth, "down": depth}.get(self.pattern, 1)


def list_pairs(phase: CollectivePhase, most_peers: int) -> tuple[Rows, Rows, Rows]:
    """Within one group: who sends, to whom, and what share of `sent_bytes`."""
    count = phase.members
    ranks = np.arange(phase.members)
    if phase.pattern in ("up", "down"):
        # Two binary trees, one the mirror of the other, each carry half, so that few chips are inner nodes of both.
        children = np.concatenate([ranks[1:], count - 1 - ranks[1:]])
        parents = np.concatenate([(ranks[1:] - 1) // 2, count - 1 - (ranks[1:] - 1) // 2])
        ends = (children, parents) if phase.pattern == "up" else (parents, children)
        return *ends, np.full(len(children), 0.5)
    offsets = np.tile(np.arange(1, count), (count, 1)) if count <= most_peers + 1 else None
    shares = None
    if phase.pattern == "ring":
        offsets = np.tile([1, count - 1], (count, 1))
    elif offsets is None:
        near = min(_NEAR_PEERS, most_peers // 4)
        far = most_peers - 2 * near
        gap = (count - 1 - 2 * near) / (most_peers - 2 * near)
        spread = near + 1 + (np.arange(far) + ranks[:, None] * 0.618034 % 1) * gap
        offsets = np.hstack([np.tile(np.r_[1 : near + 1, count - near : count], (count, 1)), spread.astype(np.int64)])
        shares = np.tile(np.r_[np.ones(2 * near), np.full(far, gap)] / (count - 1), count)
    sources = np.repeat(ranks, offsets.shape[1])
    targets = (sources + offsets.ravel()) % count
    shares = np.full(len(sources), 1 / offsets.shape[1]) if shares is None else shares
    is_busy = (targets if phase.skew > 1 else sources) == 0
    return sources, targets, np.where(is_busy, shares, shares / max(phase.skew, 1 / phase.skew))


def _factors(members: int, stride: int, spans: Sequence[int]) -> list[int]:
    """Cut a group where the wiring changes, innermost first."""
    factors = []
    for span in spans:
        if not span % stride and 1 < (factor := math.gcd(members, span // stride)) < members:
            factors.append(factor)
            members = members // factor
            stride = stride * factor
    return [*factors, members]


def _by_factors(
    collective: str, whole: CollectivePhase, factors: Sequence[int], patterns: Sequence[str], order: Sequence[int] = ()
) -> tuple[CollectivePhase, ...]:
    size_bytes = whole.sent_bytes
    scatter = []
    for at in order or range(len(factors)):
        members = factors[at]
        stride = whole.stride * math.prod(factors[:at])
        part = divide_up(size_bytes, members)
        scatter.append(CollectivePhase(patterns[at], members, stride, part * (members - 1), part, whole.skew))
        size_bytes = size_bytes if collective == "all_to_all" else part
    gather = [phase._replace(summed_bytes=0) for phase in reversed(scatter)]
    return tuple({"reduce_scatter": scatter, "all_reduce": scatter + gather}.get(collective, gather))


def list_algorithms(
    collective: str, whole: CollectivePhase, spans: Sequence[int], affords_direct: bool, is_everyone: bool
) -> Iterator[tuple[str, tuple[CollectivePhase, ...]]]:
    """`whole` gives the group, and the full buffer on one chip as its `sent_bytes`."""
    members = whole.members
    is_exchange = collective == "all_to_all"
    if affords_direct or is_exchange:
        yield "direct", _by_factors(collective, whole, [members], ["direct"])
    if not is_exchange:
        yield "ring", _by_factors(collective, whole, [members], ["ring"])
    if members.bit_count() == 1:
        halvings = members.bit_length() - 1
        yield "halving", _by_factors(collective, whole, [2] * halvings, ["direct"] * halvings)
    if collective == "all_reduce":
        yield "tree", (whole._replace(pattern="up", summed_bytes=whole.sent_bytes), whole._replace(pattern="down"))
    factors = _factors(members, whole.stride, spans)
    if is_everyone and members > spans[0] and members % spans[0]:
        # The chips of the last, partly filled level stand in for those that it lacks.
        yield from _hierarchies(collective, whole, [spans[0], divide_up(members, spans[0])])
    if len(factors) > 1:
        yield from _hierarchies(collective, whole, factors)


def _hierarchies(
    collective: str, whole: CollectivePhase, factors: list[int]
) -> Iterator[tuple[str, tuple[CollectivePhase, ...]]]:
    direct = ["direct"] * len(factors)
    rings = ["ring" if factor > 3 else "direct" for factor in factors]
    choices = [direct] if collective == "all_to_all" else [direct, rings, ["direct", *rings[1:]]]
    for patterns in dict.fromkeys(map(tuple, choices)):
        yield "hierarchical", _by_factors(collective, whole, factors, patterns)
    if len(factors) == 2 and collective != "all_to_all":
        # Each half of the buffer starts along another axis, so that the links of both are busy.
        half = whole._replace(sent_bytes=divide_up(whole.sent_bytes, 2))
        halves = (_by_factors(collective, half, factors, rings, order) for order in ((0, 1), (1, 0)))
        yield "hierarchical", sum(halves, ())
