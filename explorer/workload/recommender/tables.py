"""Embedding tables, how chips divide them, and the share of lookups that a cache of their hottest rows serves."""

import heapq
import math
from functools import lru_cache
from typing import NamedTuple

# Where the skew is nearer than these to 1 or to 0, the formulas would divide by zero.
_NEARLY_ONE = 1e-9
_LEAST_SKEW = 1e-6
_LARGEST_LOG_RANK = 60  # far past any table's rows, and short of overflow
# The bisection for the coldest cached row starts wider than any table needs, and ends at a float's precision.
_LOG_HEAT_RANGE = 200.0
_BISECTIONS = 80
_HIT_RATE_DIGITS = 9


class Tables(NamedTuple):
    rows: tuple[int, ...]
    lookups: tuple[int, ...]  # for each sample
    width: int
    skew: float  # row r of a table is read in proportion to r ** -skew

    def _mass(self, rows: float) -> float:
        """The sum of r ** -skew over the first rows, as an integral."""
        power = 1 - self.skew
        if abs(power) < _NEARLY_ONE:
            return math.log(2 * rows + 1)
        return ((rows + 0.5) ** power - 0.5**power) / power

    def hit_rate(self, cached_rows: float) -> float:
        """With the rows that are read most often, of whichever table, held in SRAM."""
        scales = [lookups / self._mass(rows) for rows, lookups in zip(self.rows, self.lookups, strict=True)]

        def hotter_than(log_heat: float) -> list[float]:
            """The rows of each table that are read more often than that."""
            log_ranks = ((math.log(scale) - log_heat) / max(self.skew, _LEAST_SKEW) for scale in scales)
            ranks = (math.exp(min(log_rank, _LARGEST_LOG_RANK)) for log_rank in log_ranks)
            return list(map(min, ranks, self.rows))

        low = -_LOG_HEAT_RANGE
        high = _LOG_HEAT_RANGE
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            if sum(hotter_than(middle)) > cached_rows:
                low = middle
            else:
                high = middle
        hits = sum(scale * self._mass(rows) for scale, rows in zip(scales, hotter_than(high), strict=True))
        return min(round(hits / sum(self.lookups), _HIT_RATE_DIGITS), 1.0)


class TableShare(NamedTuple):
    """Of the tables, on the busiest chip."""

    rows: int
    lookups: float  # for each sample
    bags: float  # that it pools for each sample


def shard_by_row(tables: Tables, chips: int) -> TableShare:
    """A chip pools only the bags that have a row of its own."""
    bags = sum(1 - (1 - 1 / chips) ** lookups for lookups in tables.lookups)
    own_rows = sum(-(-rows // chips) for rows in tables.rows)
    return TableShare(own_rows, sum(tables.lookups) / chips, bags)


@lru_cache(maxsize=256)
def shard_by_table(tables: Tables, chips: int) -> TableShare:
    """The heaviest table first, to the lightest chip. All wait for the slowest, so each figure is any chip's most."""
    all_rows = sum(tables.rows)
    all_lookups = sum(tables.lookups)
    pairs = zip(tables.rows, tables.lookups, strict=True)
    weighed = [(rows / all_rows + lookups / all_lookups, rows, lookups) for rows, lookups in pairs]
    lightest_first = [(0.0, TableShare(0, 0, 0))] * min(chips, len(weighed))  # a heap
    for load, rows, lookups in sorted(weighed, reverse=True):
        load_so_far, share = lightest_first[0]
        grown = TableShare(share.rows + rows, share.lookups + lookups, share.bags + 1)
        heapq.heapreplace(lightest_first, (load_so_far + load, grown))
    shares = [share for _, share in lightest_first]
    return TableShare(
        rows=max(share.rows for share in shares),
        lookups=max(share.lookups for share in shares),
        bags=max(share.bags for share in shares),
    )
