"""A dragonfly: a member's chips pool their links to reach every other member, and forward for each other."""

import numpy as np

from explorer.hardware.spec.levels import Level
from explorer.hardware.system.network import Indices, Legs, Network, ranks_within
from explorer.hardware.system.wirings import Wiring


class Dragonfly(Wiring):
    """All of a member's links are dealt among the members that are there, so a small system has parallel ones."""

    def __init__(self, network: Network, level: Level, ports: range, inner: Wiring | None) -> None:
        super().__init__(network, level.member_chips, inner)
        size = level.member_chips
        self.count = level.count
        members = np.arange(-(-network.chips // size))
        self.sizes = np.minimum(network.chips - members * size, size)
        first = members - members % level.count
        present = np.minimum(len(members) - first, level.count)
        one = np.repeat(members, present - 1)
        ahead = ranks_within(present - 1) + 1
        present = present[one]
        other = first[one] + (one - first[one] + ahead) % present
        # Links that are left over go to the nearest members on both sides, so that the two ends agree.
        turns = [2 * np.minimum(way, present - way) - 2 + (2 * way > present) for way in (ahead, present - ahead)]
        offered = [
            (self.sizes[end] * len(ports) - turn + present - 2) // (present - 1)
            for end, turn in zip((one, other), turns, strict=True)
        ]
        cables = np.minimum(*offered)
        self.cables, self.first_cable = np.zeros((2, len(members), min(level.count, len(members))), np.int64)
        self.cables[one, other % level.count] = cables
        self.first_cable[one, other % level.count] = np.cumsum(cables) - cables
        rounds = ranks_within(cables) * np.repeat(present - 1, cables)
        self.exits, self.entries = (
            np.repeat(end * size, cables) + (rounds + np.repeat(turn, cables)) // len(ports)
            for end, turn in zip((one, other), turns, strict=True)
        )
        keys, link_of_cable, counts = np.unique(
            self.exits * network.chips + self.entries, return_inverse=True, return_counts=True
        )
        sources, targets = np.divmod(keys, network.chips)
        before = np.cumsum(counts) - counts
        first_ports = ports.start + before - before[np.searchsorted(sources, sources)]
        self.links = network.add_links(
            source=sources,
            target=targets,
            first_port=first_ports,
            ports=counts,
            first_arrival_port=first_ports[np.searchsorted(keys, targets * network.chips + sources)],
            arrival_ports=counts,
            **network.figures_of(level, counts),
        )[link_of_cable]

    def across(self, pairs: Indices, sources: Indices, targets: Indices) -> Legs:
        size = self.member_chips
        one = sources // size
        other = targets // size % self.count
        cables = self.cables[one, other]
        legs = []
        if (is_cut := cables == 0).any():
            # A last member of few chips has too few links to reach all others. It always reaches the first.
            last = len(self.sizes) - 1
            via = np.full(is_cut.sum(), self.entries[self.first_cable[last, 0]])
            legs = self.across(pairs[is_cut], sources[is_cut], via) + self.across(pairs[is_cut], via, targets[is_cut])
            pairs, sources, targets, one, other, cables = (
                column[~is_cut] for column in (pairs, sources, targets, one, other, cables)
            )
        # Each source takes the cables nearest to it, and its targets are spread over those.
        share = (sources % size + (targets - sources) % size / size) / self.sizes[one]
        cable = self.first_cable[one, other] + (share * cables).astype(np.int64)
        legs += self.inside(pairs, sources, self.exits[cable])
        return [*legs, (pairs, self.links[cable]), *self.inside(pairs, self.entries[cable], targets)]
