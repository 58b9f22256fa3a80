"""A chip: its figures, and the totals that follow from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from explorer.hardware.spec.checks import check
from explorer.hardware.spec.defaults import assume_the_rest, reference_dtype
from explorer.hardware.spec.description import replace_description
from explorer.hardware.spec.entries import Layer
from explorer.hardware.spec.figures import Figure, Figures
from explorer.hardware.spec.fingerprint import fingerprint
from explorer.hardware.spec.keys import KEYS
from explorer.hardware.spec.layers import locate_chip, override_layer, read_layers
from explorer.hardware.spec.levels import Level, read_levels

# A what-if that adds tiles must not make each MAC cheaper, so these are estimated for the first file alone.
_KEPT_FROM_THE_ORIGINAL = ("energy.mac",)
_LOWEST_VOLTAGE_AT = 0.6  # of the clock


@dataclass(frozen=True, eq=False)
class Chip:
    """`chip["dram.bandwidth"]` gives a figure of `keys.KEYS` in SI base units."""

    figures: Mapping[str, Figure]
    dtypes: tuple[str, ...]
    default_dtype: str
    tiles: int
    warnings: tuple[str, ...]
    files: tuple[Path, ...]
    fingerprint: str  # of the stated figures; a record of accuracy with another is of another chip

    def __contains__(self, key: str) -> bool:
        return key in self.figures

    def __getitem__(self, key: str) -> Any:
        return self.figures[key].value

    def get(self, key: str, otherwise: Any = 0) -> Any:
        figure = self.figures.get(key)
        return otherwise if figure is None else figure.value

    @property
    def name(self) -> str:
        return self["name"]

    @property
    def peak_flops_per_s(self) -> dict[str, float]:
        return {dtype: self[f"peak.{dtype}"] for dtype in self.dtypes}

    @property
    def site_grid(self) -> tuple[int, int]:
        columns, rows = self["tiles.grid"]
        return columns, rows + self.get("tiles.spare_rows")

    @property
    def cluster_grid(self) -> tuple[int, int]:
        """Spare rows join the last row of clusters."""
        (columns, rows), (wide, high) = self["tiles.grid"], self["clusters.shape"]
        return math.ceil(columns / wide), math.ceil(rows / high)

    @property
    def sram_bytes(self) -> int:
        in_clusters = math.prod(self.cluster_grid) * self.get("clusters.sram")
        return self.tiles * self["tiles.sram"] + in_clusters + self.get("shared_sram.capacity")

    @property
    def link_bytes_per_s(self) -> float:
        return self.get("links.count") * self.get("links.bandwidth")

    @property
    def vector_ops_per_s(self) -> float:
        units = 1 if self["vector.place"] == "centre" else self.tiles
        return units * self["vector.ops_per_cycle"] * self["clock"]

    @cached_property
    def levels(self) -> list[Level]:
        return read_levels(self.get("scale_out", ()), self.get("links.count"))

    @property
    def most_chips(self) -> int:
        return math.prod(level["count"] for level in self.get("scale_out", ()))

    @property
    def is_static(self) -> bool:
        return self["control.schedule"] == "static"

    def energy_share(self, clock_share: float) -> float:
        """Of an event on the chip at a lowered clock. The voltage follows the clock down to a floor."""
        return max(clock_share, _LOWEST_VOLTAGE_AT) ** self["energy.voltage_exponent"]

    def listed_figures(self) -> list[Figure]:
        return [self.figures[key] for key in KEYS if key in self and KEYS[key].is_figure]


def load_chip(reference: str, settings: Sequence[str] = ()) -> Chip:
    """Load a shipped chip by name, or a chip file; `settings` are `--set` overrides."""
    layers = read_layers(locate_chip(reference))
    if settings:
        layers.append(override_layer(settings))
    figures = Figures()
    figures.apply(layers[0])
    original = figures.copy()
    described, undescribed = figures.copy(), list[Layer]()
    for layer in layers[1:]:
        figures.apply(layer)
        if "about" in layer.entries or "about" in layer.removed:
            described, undescribed = figures.copy(), []
        else:
            undescribed.append(layer)
    replace_description(described, figures, undescribed)
    assume_the_rest(original)
    for key in _KEPT_FROM_THE_ORIGINAL:
        figures.by_key.setdefault(key, original.by_key[key])
    assume_the_rest(figures)
    check(figures)
    return Chip(
        figures.by_key,
        tuple(figures.dtypes),
        reference_dtype(figures),
        figures.tiles,
        tuple(figures.warnings),
        tuple(layer.path for layer in layers if layer.path),
        fingerprint(figures),
    )
