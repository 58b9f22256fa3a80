"""A sweep: every combination of its axes' values, applied to one run."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from explorer.decisions.sweep.axes import MOST_POINTS, Axis, read_axis
from explorer.decisions.sweep.metrics import METRICS, PointWords
from explorer.errors import InputError
from explorer.plan.options import Options
from explorer.units.quantities import Dimension, parse_quantity

CHARTS = ("Lines", "Heat map", "Pareto front", "Serving curve")
Place = tuple[int, ...]  # a value's index on each axis


class Point(NamedTuple):
    """What charts and tables need of a run."""

    place: Place
    figures: dict[str, float]  # by the keys of METRICS
    words: PointWords

    @property
    def error(self) -> str:
        return self.words.error


class Look(NamedTuple):
    """How a sweep is drawn. Empty fields are chosen from its points."""

    chart: str = ""
    figure: str = ""
    against: str = ""


@dataclass(frozen=True)
class Sweep:
    options: Options
    axes: tuple[Axis, ...]
    latency_limit_s: float | None = None

    def __post_init__(self) -> None:
        keys = [axis.key for axis in self.axes]
        if not keys:
            raise InputError("nothing is varied", "Name a key and its values, as in --vary batch=1..256:x2.")
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise InputError("this is varied twice", "List all its values at once.", source="--vary", key=twice[0])
        if self.count > MOST_POINTS:
            raise InputError(f"the sweep has {self.count:,} points, over {MOST_POINTS:,}", "Take larger steps.")

    @property
    def count(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    @property
    def moving(self) -> list[int]:
        """The axes with more than one value; the others only hold something fixed."""
        return [at for at, axis in enumerate(self.axes) if len(axis.values) > 1] or [0]

    @property
    def along(self) -> int:
        """The axis that curves run along: the batch, if it moves."""
        return next((at for at in self.moving if self.axes[at].key == "batch"), self.moving[0])

    def places(self) -> Iterator[Place]:
        return product(*(range(len(axis.values)) for axis in self.axes))

    def options_at(self, place: Place) -> Options:
        options = self.options
        for axis, at in zip(self.axes, place, strict=True):
            options = axis.apply(options, at)
        return options

    def varied_at(self, place: Place) -> dict[str, Any]:
        return {axis.key: axis.value(at) for axis, at in zip(self.axes, place, strict=True)}

    def describe(self, place: Place, without: int | None = None) -> str:
        return ", ".join(f"{self.axes[at].key} {self.axes[at].label(place[at])}" for at in self.moving if at != without)

    def curves(self, points: Sequence[Point]) -> dict[str, list[Point]]:
        """The points that differ only along one axis, in its order, by what they have in common."""
        along = self.along
        curves = dict[str, list[Point]]()
        order = self.axes[along].numbers or range(len(self.axes[along].values))
        for point in points:
            curves.setdefault(self.describe(point.place, along), []).append(point)
        return {name: sorted(own, key=lambda point: order[point.place[along]]) for name, own in curves.items()}


def read_latency_limit(text: str) -> float:
    try:
        limit_s = parse_quantity(text, Dimension.TIME)
    except ValueError:
        limit_s = 0
    if limit_s <= 0:
        raise InputError(f'"{text}" is not a time above 0', "Write it like 30ms.", key="--latency-limit")
    return limit_s


def to_section(sweep: Sweep, look: Look) -> dict[str, Any]:
    """A study's `sweep` section."""
    limit = {"latency_limit": f"{sweep.latency_limit_s * 1e3:.10g} ms"} if sweep.latency_limit_s else {}
    chosen = {name: value for name, value in look._asdict().items() if value}
    return {"vary": [axis.text for axis in sweep.axes], **limit, **chosen}


def from_section(options: Options, section: object) -> tuple[Sweep, Look]:
    texts = section.get("vary") if isinstance(section, dict) else None
    if not (isinstance(section, dict) and isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise InputError("the study's sweep is damaged", "Mend it, or use another copy.", key="sweep.vary")
    limit_s = read_latency_limit(str(section["latency_limit"])) if "latency_limit" in section else None

    def chosen(name: str, known: Collection[str]) -> str:
        word = str(section.get(name))
        return word if word in known else ""

    look = Look(chosen("chart", CHARTS), chosen("figure", METRICS), chosen("against", METRICS))
    return Sweep(options, tuple(map(read_axis, texts)), limit_s), look
