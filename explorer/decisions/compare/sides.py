"""What a comparison asks for, and the runs that answer it."""

from dataclasses import dataclass, field

from explorer.analysis.metrics.summary import summarise_totals
from explorer.analysis.metrics.summary_types import RunTotals, Summary
from explorer.analysis.result import Result
from explorer.decisions.cost.prices import Prices
from explorer.errors import InputError
from explorer.plan.options import Options
from explorer.runtime.cancellation import Cancellation
from explorer.simulation.run import simulate
from explorer.wording.summary import summarise

MOST_SIDES = 4  # each has a letter, a colour and a picture of its chip in the window


@dataclass(frozen=True)
class Side:
    options: Options
    prices: Prices = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    sides: tuple[Side, ...]
    basis: str = "fewest"
    limit_s: float | None = None  # for equal latency; without it, the slowest side's

    def __post_init__(self) -> None:
        if not 1 <= len(self.sides) <= MOST_SIDES:
            raise InputError(f"{len(self.sides)} sides cannot be compared", f"Give up to {MOST_SIDES}, or use sweep.")


class Runs:
    """Makes each run once. `known` is what earlier work has made already."""

    def __init__(self, cancellation: Cancellation | None = None, known: "Runs | None" = None) -> None:
        self._cancellation = cancellation
        self._results: dict[Options, Result | InputError] = {}
        self._summaries: dict[Options, Summary] = dict(known._summaries) if known else {}
        self._earlier = dict(known._results) if known else {}

    def add(self, result: Result, summary: Summary) -> None:
        self._results[result.run.options] = result
        self._summaries[result.run.options] = summary

    def result(self, options: Options) -> Result:
        if options not in self._results:
            try:
                self._results[options] = self._earlier.get(options) or Result(simulate(options, self._cancellation))
            except InputError as error:
                self._results[options] = error
        found = self._results[options]
        if isinstance(found, InputError):
            raise found
        return found

    def totals(self, options: Options) -> RunTotals:
        return summarise_totals(self.result(options))

    def summary(self, options: Options) -> Summary:
        result = self.result(options)
        if options not in self._summaries:
            self._summaries[options] = summarise(result)
        return self._summaries[options]

    def forget_the_unused(self) -> None:
        self._earlier = {}
        self._summaries = {key: value for key, value in self._summaries.items() if key in self._results}
