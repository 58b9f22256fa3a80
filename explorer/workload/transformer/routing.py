"""How many experts a batch touches, and how many rows they get, on the busiest chip."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

from explorer.workload.graph import divide_up

_HOT_RATIO = 1.5  # an expert is hot if it gets this many times the rows of the average touched one


class Load(NamedTuple):
    """Experts that get similar numbers of rows, and so run as one grouped product."""

    name: str
    touched: int
    rows: int  # of all together

    @property
    def rows_each(self) -> int:
        return divide_up(self.rows, self.touched)


@lru_cache(maxsize=64)
def choice_chances(count: int, chosen: int, skew: float) -> tuple[float, ...]:
    """That a token chooses each expert, most popular first: Zipf's law, but no expert is chosen twice."""
    for certain in range(chosen):
        # Relative to the first that is left, so that no skew makes them all underflow.
        shares = [((certain + 1) / rank) ** skew for rank in range(certain + 1, count + 1)]
        scale = (chosen - certain) / sum(shares)
        if scale <= 1:
            break
    return (1.0,) * certain + tuple(scale * share for share in shares)


def busiest_loads(count: int, chosen: int, tokens: int, chips: int, skew: float) -> list[Load]:
    """The chip's rows are spread over a cross-section of the experts that starts with the most popular."""
    all_chances = choice_chances(count, chosen, skew)
    chances = all_chances[::chips]
    rows = _busiest_rows(all_chances, chosen, tokens, chips)
    draws = rows / sum(chances)
    touches = [1 - (1 - chance) ** draws for chance in chances]

    def load(name: str, part: slice, part_rows: int) -> Load:
        touched = max(round(sum(touches[part])), divide_up(part_rows, tokens))
        return Load(name, min(touched, part_rows, len(touches[part])), part_rows)

    threshold = _HOT_RATIO * rows / sum(touches)
    pairs = zip(chances, touches, strict=True)
    hot = sum(1 for chance, touch in pairs if draws * chance > threshold * touch > 0)
    hot_rows = min(round(draws * sum(chances[:hot])), hot * tokens)
    cold_rows = rows - hot_rows
    most_cold_rows = (len(chances) - hot) * tokens
    if tokens == 1 or not hot_rows or not 0 < cold_rows <= most_cold_rows:
        return [load("Experts", slice(None), rows)]
    return [load("Hot experts", slice(hot), hot_rows), load("Cold experts", slice(hot, None), cold_rows)]


def _busiest_rows(chances: tuple[float, ...], chosen: int, tokens: int, chips: int) -> int:
    """Experts are placed blind to popularity. A chip is above the mean by that, and by its tokens' choices."""
    if chips == 1:
        return tokens * chosen
    count = len(chances)
    held = divide_up(count, chips)
    mean = tokens * chosen * held / count
    spread = (
        held * (count - held) / (count * (count - 1))
    )  # the variance of a chip's sum, for each unit of squared deviation
    deviations = NormalDist().inv_cdf((chips - 0.375) / (chips + 0.25))  # Blom's estimate of the largest of a sample
    by_choice = deviations * math.sqrt(spread * tokens * chosen * (count - chosen) / count)
    unevenness = sum((chance - chosen / count) ** 2 for chance in chances)
    by_placement = deviations * tokens * math.sqrt(spread * unevenness)
    # Popularity is far from normal, so the excess is held between those of two placements that are known exactly.
    with_hottest = tokens * (chances[0] + (held - 1) * (chosen - chances[0]) / (count - 1))
    with_all_hottest = tokens * sum(chances[:held])
    by_placement = min(max(by_placement, with_hottest - mean), with_all_hottest - mean)
    rows = max(round(mean + math.hypot(by_placement, by_choice)), divide_up(tokens * chosen, chips))
    return min(rows, tokens * min(chosen, held))
