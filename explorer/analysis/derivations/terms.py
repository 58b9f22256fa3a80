"""How a figure was reached: a sentence, its terms, and the chip file's figures that went into it."""

from collections.abc import Iterable
from typing import NamedTuple

from explorer.analysis.metrics.chip_figures import figure_of
from explorer.hardware.chip import Chip
from explorer.hardware.spec.figures import Figure
from explorer.units.display import format_bytes, format_number, format_seconds, format_share, format_si

_MOST_SHARES = 6


class Term(NamedTuple):
    name: str
    value: float  # in SI base units
    unit: str  # % for a share

    @property
    def text(self) -> str:
        if self.unit in ("W", "J", "Hz", "FLOP", "FLOP/s", "B/s", "FLOP/B"):
            return format_si(self.value, self.unit)
        special = {"s": format_seconds(self.value), "B": format_bytes(self.value), "%": format_share(self.value)}
        unit = self.unit.removesuffix("s") if self.value == 1 and "/" not in self.unit else self.unit
        return special.get(self.unit, f"{format_number(self.value)} {unit}")


class Derivation(NamedTuple):
    figure: Term
    sentence: str
    terms: tuple[Term, ...] = ()
    inputs: tuple[Figure, ...] = ()  # each with its status and source

    @property
    def title(self) -> str:
        return self.figure.name

    @property
    def text(self) -> str:
        return self.figure.text


def inputs(chip: Chip, *keys: str) -> tuple[Figure, ...]:
    """Those that the chip has."""
    figures = (figure_of(chip, key) for key in dict.fromkeys(keys))
    return tuple(figure for figure in figures if figure)


def largest_shares(amounts: Iterable[tuple[str, float]], unit: str) -> tuple[Term, ...]:
    """Summed by name, largest first, and with the small ones together, so that they still add up."""
    totals: dict[str, float] = {}
    for name, amount in amounts:
        totals[name] = totals.get(name, 0) + amount
    terms = sorted((Term(name, value, unit) for name, value in totals.items() if value), key=lambda term: -term.value)
    if len(terms) <= _MOST_SHARES + 1:
        return tuple(terms)
    rest = terms[_MOST_SHARES:]
    return (*terms[:_MOST_SHARES], Term(f"{len(rest):,} others", sum(term.value for term in rest), unit))
