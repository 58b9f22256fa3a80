"""Axes that place values from 0 to 1: linear, logarithmic, or one step for each word."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from explorer.decisions.sweep.axes import Axis

_LOGARITHMIC_FROM = 12  # highest over lowest
_MARGIN = 0.06


class Scale(NamedTuple):
    low: float
    high: float
    is_logarithmic: bool
    ticks: list[tuple[float, str]]
    title: str

    def share(self, value: float) -> float:
        return ((math.log10(value) if self.is_logarithmic else value) - self.low) / (self.high - self.low)


def _spanning(values: Sequence[float], title: str, is_logarithmic: bool) -> Scale:
    low, high = (math.log10(end) if is_logarithmic else end for end in (min(values), max(values)))
    margin = _MARGIN * (high - low) or abs(high) / 10 or 1
    return Scale(low - margin, high + margin, is_logarithmic, [], title + " (logarithmic)" * is_logarithmic)


def _is_wide(values: Sequence[float], ratio: float) -> bool:
    return min(values) > 0 and max(values) / min(values) >= ratio


def figure_scale(values: Sequence[float], title: str, show: Callable[[float], str], from_zero: bool = True) -> Scale:
    values = values or [1]
    if _is_wide(values, _LOGARITHMIC_FROM**2 if from_zero else _LOGARITHMIC_FROM):
        scale = _spanning(values, title, is_logarithmic=True)
        factors = (1,) if scale.high - scale.low > 3 else (1, 2, 5)
        powers = range(math.floor(scale.low), math.ceil(scale.high))
        ticks = [factor * 10.0**power for power in powers for factor in factors]
    else:
        scale = _spanning([0, *values] if from_zero else values, title, is_logarithmic=False)
        scale = scale._replace(low=max(scale.low, 0))
        power = 10.0 ** math.floor(math.log10(rough := (scale.high - scale.low) / 6))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        ticks = [step * at for at in range(math.ceil(scale.low / step), math.floor(scale.high / step) + 1)]
    return scale._replace(ticks=[(tick, show(tick)) for tick in ticks if 0 <= scale.share(tick) <= 1])


def axis_scale(axis: Axis) -> tuple[Scale, list[float]]:
    """With the value that stands for each of the axis's own."""
    numbers = axis.numbers or [float(at) for at in range(len(axis.values))]
    ordered = sorted(numbers)
    # Even steps stay even; doublings, whose middle lies far below the mean of their ends, become so.
    is_logarithmic = _is_wide(numbers, 4) and ordered[len(ordered) // 2] < 0.42 * (ordered[0] + ordered[-1])
    ticks = sorted(zip(numbers, axis.values, strict=True))
    return _spanning(numbers, axis.key, is_logarithmic)._replace(ticks=ticks), numbers
