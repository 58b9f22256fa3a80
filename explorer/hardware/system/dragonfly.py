"""A dragonfly: a member's chips pool their links to reach every other member, and forward for each other."""

import math

import numpy as np

from explorer.hardware.spec.levels import Level
from explorer.hardware.system.network import Indices, Legs, Network, ranks_within
from explorer.hardware.system.wirings import Wiring


def _place_in_deal(ahead: Indices, present: Indices) -> Indices:
    """Links are dealt to the nearest members first, on both sides alternately, so that the two ends agree."""
    distance = np.minimum(ahead, present - ahead)
    is_behind = 2 * ahead > present
    return 2 * (distance - 1) + is_behind


def _links_dealt(links: Indices, place: Indices, others: Indices) -> Indices:
    """To the member at this place, when they are dealt round all the others."""
    return (links - place + others - 1) // others


class Dragonfly(Wiring):
    """All of a member's links are dealt among the members that are there, so a small system has parallel ones."""

    def __init__(self, network: Network, level: Level, ports: range, inner: Wiring | None) -> None:
        super().__init__(network, level.member_chips, inner)
        size = level.member_chips
        self.count = level.count
        members = np.arange(math.ceil(network.chips / size))
        self.sizes = np.minimum(network.chips - members * size, size)
        first = members - members % level.count  # of each member's dragonfly
        present = np.minimum(len(members) - first, level.count)

        # From here on, arrays have a row for each ordered pair of members: `other` lies `ahead` places after `one`.
        one = np.repeat(members, present - 1)
        ahead = ranks_within(present - 1) + 1
        present = present[one]
        other = first[one] + (one - first[one] + ahead) % present
        place_at_one = _place_in_deal(ahead, present)
        place_at_other = _place_in_deal(present - ahead, present)
        cables = np.minimum(
            _links_dealt(self.sizes[one] * len(ports), place_at_one, present - 1),
            _links_dealt(self.sizes[other] * len(ports), place_at_other, present - 1),
        )
        shape = (len(members), min(level.count, len(members)))
        self.cables = np.zeros(shape, np.int64)
        self.cables[one, other % level.count] = cables
        self.first_cable = np.zeros(shape, np.int64)
        self.first_cable[one, other % level.count] = np.cumsum(cables) - cables

        # And now a row for each cable, with the chips at its ends. Cables between the same two chips make one link.
        dealt_before = ranks_within(cables) * np.repeat(present - 1, cables)
        self.exits = np.repeat(one * size, cables) + (dealt_before + np.repeat(place_at_one, cables)) // len(ports)
        self.entries = np.repeat(other * size, cables) + (dealt_before + np.repeat(place_at_other, cables)) // len(
            ports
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
        is_cut = cables == 0
        if is_cut.any():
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
