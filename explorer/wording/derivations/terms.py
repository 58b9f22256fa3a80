"""How a figure was reached: a sentence, its terms, and the chip file's figures that went into it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from explorer.analysis.metrics.json_form import look_up
from explorer.analysis.metrics.summary_types import Summary
from explorer.hardware.spec.figures import Figure
from explorer.units.display import format_bytes, format_number, format_seconds, format_share, format_si

_MOST_SHARES = 6  # terms with names of their own; more would make a pop-up too long to take in
_SPECIAL_UNITS: dict[str, Callable[[float], str]] = {"s": format_seconds, "B": format_bytes, "%": format_share}


class Term(NamedTuple):
    name: str
    value: float  # in SI base units
    unit: str  # % for a share

    @property
    def text(self) -> str:
        if self.unit in ("W", "J", "Hz", "FLOP", "FLOP/s", "B/s", "FLOP/B"):
            return format_si(self.value, self.unit)
        if self.unit in _SPECIAL_UNITS:
            return _SPECIAL_UNITS[self.unit](self.value)
        is_singular = self.value == 1 and "/" not in self.unit
        unit = self.unit.removesuffix("s") if is_singular else self.unit
        return f"{format_number(self.value)} {unit}"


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


def summary_term(summary: Summary, key: str, name: str, unit: str) -> Term:
    value = look_up(summary, key)
    if value is None:
        raise KeyError(f"this run has no {key}")
    return Term(name, value, unit)


def largest_shares(amounts: Iterable[tuple[str, float]], unit: str) -> tuple[Term, ...]:
    """Summed by name, largest first, and with the small ones together, so that they still add up."""
    totals: dict[str, float] = {}
    for name, amount in amounts:
        totals[name] = totals.get(name, 0) + amount
    terms = [Term(name, value, unit) for name, value in totals.items() if value]
    terms.sort(key=lambda term: -term.value)
    if len(terms) <= _MOST_SHARES + 1:
        return tuple(terms)
    rest = terms[_MOST_SHARES:]
    return (*terms[:_MOST_SHARES], Term(f"{len(rest):,} others", sum(term.value for term in rest), unit))
