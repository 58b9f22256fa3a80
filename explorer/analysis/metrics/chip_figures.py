"""A chip's figures by the keys that `--set` takes, those of its levels of links among them."""

from dataclasses import dataclass

from explorer.hardware.chip import Chip
from explorer.hardware.spec.figures import Figure
from explorer.hardware.spec.keys import KEYS, LEVEL
from explorer.hardware.spec.kinds import ValueKind

LEVELS = "scale_out."


@dataclass(frozen=True)
class _LevelFigure(Figure):
    @property
    def text(self) -> str:
        return kind_of(self.key).show(self.value)


def level_and_field(key: str) -> tuple[str, str]:
    name, _, field = key.removeprefix(LEVELS).rpartition(".")
    return name, field


def kind_of(key: str) -> ValueKind:
    return LEVEL.fields[level_and_field(key)[1]] if key.startswith(LEVELS) else KEYS[key].kind


def figure_of(chip: Chip, key: str) -> Figure | None:
    """None if the chip has no such figure. A level's figure is as well founded as the whole of `scale_out`."""
    if not key.startswith(LEVELS):
        return chip.figures.get(key)
    name, field = level_and_field(key)
    levels = chip.figures["scale_out"]
    value = next(level[field] for level in levels.value if level["name"] == name)
    return None if value is None else _LevelFigure(key, value, levels.status, levels.source)


def figures_of(chip: Chip, *keys: str) -> tuple[Figure, ...]:
    """Those that the chip has, once each."""
    figures = (figure_of(chip, key) for key in dict.fromkeys(keys))
    return tuple(figure for figure in figures if figure)


def value_of(chip: Chip, key: str) -> float:
    """Zero if the chip has no such figure."""
    figure = figure_of(chip, key)
    return figure.value if figure else 0
