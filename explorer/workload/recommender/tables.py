"""Embedding tables, how they are dealt to chips, and the share of lookups that a cache of their hottest rows serves."""

import heapq
import math
from functools import lru_cache
from typing import NamedTuple


class Tables(NamedTuple):
    rows: tuple[int, ...]
    lookups: tuple[int, ...]  # for each sample
    width: int
    skew: float  # row r of a table is read in proportion to r ** -skew

    def _mass(self, rows: float) -> float:
        """The sum of r ** -skew over the first rows, as an integral."""
        power = 1 - self.skew
        return math.log(2 * rows + 1) if abs(power) < 1e-9 else ((rows + 0.5) ** power - 0.5**power) / power

    def hit_rate(self, cached_rows: float) -> float:
        """With the rows that are read most often, of whichever table, held in SRAM."""
        scales = [lookups / self._mass(rows) for rows, lookups in zip(self.rows, self.lookups, strict=True)]

        def hotter_than(log_heat: float) -> list[float]:
            ranks = (math.exp(min((math.log(scale) - log_heat) / max(self.skew, 1e-6), 60)) for scale in scales)
            return list(map(min, ranks, self.rows))

        low = -200.0
        high = 200.0
        for _ in range(80):
            middle = (low + high) / 2
            low, high = (middle, high) if sum(hotter_than(middle)) > cached_rows else (low, middle)
        hits = sum(scale * self._mass(rows) for scale, rows in zip(scales, hotter_than(high), strict=True))
        return min(round(hits / sum(self.lookups), 9), 1.0)


class Share(NamedTuple):
    """Of the tables, on the busiest chip."""

    rows: int
    lookups: float  # for each sample
    bags: float  # that it pools for each sample


def deal_rows(tables: Tables, chips: int) -> Share:
    """A chip pools only the bags that have a row of its own."""
    bags = sum(1 - (1 - 1 / chips) ** lookups for lookups in tables.lookups)
    return Share(sum(-(-rows // chips) for rows in tables.rows), sum(tables.lookups) / chips, bags)


@lru_cache(maxsize=256)
def deal_tables(tables: Tables, chips: int) -> Share:
    """The heaviest table first, to the lightest hand. All wait for the slowest, so each figure is any hand's most."""
    all_rows = sum(tables.rows)
    all_lookups = sum(tables.lookups)
    pairs = zip(tables.rows, tables.lookups, strict=True)
    weighed = sorted(
        ((rows / all_rows + lookups / all_lookups, rows, lookups) for rows, lookups in pairs), reverse=True
    )
    hands = [(0.0, Share(0, 0, 0))] * min(chips, len(weighed))
    for burden, rows, lookups in weighed:
        borne, hand = hands[0]
        heapq.heapreplace(hands, (borne + burden, Share(hand.rows + rows, hand.lookups + lookups, hand.bags + 1)))
    return Share(*map(max, zip(*(hand for _, hand in hands), strict=True)))
