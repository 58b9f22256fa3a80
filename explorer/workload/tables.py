"""Embedding tables, and the share of their lookups that a cache of the most used rows serves."""

import math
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

        low, high = -200.0, 200.0
        for _ in range(80):
            middle = (low + high) / 2
            low, high = (middle, high) if sum(hotter_than(middle)) > cached_rows else (low, middle)
        hits = sum(scale * self._mass(rows) for scale, rows in zip(scales, hotter_than(high), strict=True))
        return min(round(hits / sum(self.lookups), 9), 1.0)
