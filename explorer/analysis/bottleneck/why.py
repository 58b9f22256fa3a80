"""What limits the run, a layer or an operator: how its time divides along the critical path, and one sentence on it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from explorer.analysis.bottleneck.bounds import Totals, close_behind
from explorer.analysis.bottleneck.causes import bound_of
from explorer.analysis.bottleneck.levers import setting_figures
from explorer.analysis.derivations.terms import inputs
from explorer.analysis.metrics.run_path import critical_path_s
from explorer.analysis.result import Result
from explorer.analysis.trace.recording import Recording
from explorer.hardware.spec.figures import Figure
from explorer.runtime.cancellation import Cancellation, Cancelled
from explorer.simulation.kernel_runs import KernelRun
from explorer.simulation.run import Run
from explorer.units.display import format_share, format_si, format_time
from explorer.wording.limits import activity, cause_names, describe_close_behind, limit_heading

SCOPES = ("run", "layer", "operator")
MOST_WALKED = 24  # distinct stages; the shorter ones beyond these count whole under their limits
_MOST_PARTS = 5
_WORTH_TELLING = 0.05  # of the time


class Use(NamedTuple):
    """A stage in a scope, and how often it counts."""

    kernel_run: KernelRun
    runs: float

    @property
    def time_ps(self) -> float:
        return self.runs * self.kernel_run.duration_ps


class Part(NamedTuple):
    cause: str  # see causes.py
    name: str
    time_ps: float


class Explanation(NamedTuple):
    title: str
    cause: str  # the limit, which is the largest part
    heading: str
    sentence: str
    total_ps: float
    parts: tuple[Part, ...]  # largest first; they add up to the total
    estimates: tuple[Figure, ...]  # the estimated figures that set the limit
    is_throttled: bool
    kernel_runs: tuple[KernelRun, ...]
    close_behind: tuple[str, ...]  # the causes that have to be relieved with the limit

    @property
    def limit(self) -> str:
        """The bound that the cause falls under."""
        return bound_of(self.cause)

    @property
    def largest_parts(self) -> tuple[Part, ...]:
        """With the smallest together, so that they still add up."""
        if len(self.parts) <= _MOST_PARTS:
            return self.parts
        shown = self.parts[: _MOST_PARTS - 1]
        rest = self.parts[_MOST_PARTS - 1 :]
        return (*shown, Part("rest", "All else", sum(part.time_ps for part in rest)))


def scope_operators(run: Run, scope: str, operator_id: int) -> range:
    if scope == "run":
        return range(len(run.timeline))
    return (
        run.layer_operator_ids[run.timeline[operator_id].layer]
        if scope == "layer"
        else range(operator_id, operator_id + 1)
    )


def list_uses(result: Result, scope: str, operator_id: int) -> list[Use]:
    """Longest first. A run counts the path of one token or step; a wait counts as the work that it waits for."""
    run = result.run
    counts = defaultdict[KernelRun, float](float)
    runs = result.path.runs if scope == "run" else None
    for index in scope_operators(run, scope, operator_id):
        counts[run.timeline[index].kernel_run] += runs[index] if runs else 1
    return sorted(
        (Use(kernel_run, count) for kernel_run, count in counts.items() if count), key=lambda use: -use.time_ps
    )


def mean_clock_share(uses: list[Use]) -> float:
    return sum(use.time_ps * use.kernel_run.clock_share for use in uses) / (sum(use.time_ps for use in uses) or 1)


def weigh(
    uses: list[Use],
    totals: Mapping[KernelRun, Totals],
    record: Callable[[KernelRun], Recording] | None = None,
    cancellation: Cancellation | None = None,
) -> dict[str, float]:
    """The time by cause. `uses` come longest first."""
    times_ps = defaultdict[str, float](float)
    for rank, use in enumerate(uses):
        if cancellation and cancellation.is_set:
            raise Cancelled
        own = totals[use.kernel_run]
        if rank >= MOST_WALKED:
            shares = {own.cause: 1.0}
        else:
            shares = own.shares(record(use.kernel_run) if record and not own.is_divided else None)
        for cause, share in shares.items():
            times_ps[cause] += share * use.time_ps
    return times_ps


def largest(times_ps: Mapping[str, float]) -> str:
    return max(times_ps, key=times_ps.__getitem__, default="launch")


def run_cause(result: Result) -> str:
    """The cause that `explain` gives the run, from only as many critical paths as it takes to be sure of it."""
    uses = list_uses(result, "run", 0)
    while True:
        known_ps = Counter[str]({"host_wait": result.path.host_wait_ps})
        open_ps = dict[KernelRun, float]()  # what a path that has not been walked may give to any cause
        for rank, use in enumerate(uses):
            own = result.totals[use.kernel_run]
            if rank >= MOST_WALKED:
                shares = {own.cause: 1.0}
            elif own.is_divided or not own.majority:
                shares = own.shares()
            else:
                shares = own.sure_shares
                open_ps[use.kernel_run] = (1 - sum(shares.values())) * use.time_ps
            known_ps.update({cause: round(share * use.time_ps) for cause, share in shares.items()})
        (cause, first_ps), *others = known_ps.most_common(2)
        if not open_ps or first_ps - others[0][1] > sum(open_ps.values()):
            return cause
        result.totals[max(open_ps, key=open_ps.__getitem__)].shares()


def explain(
    result: Result, scope: str = "run", operator_id: int = 0, cancellation: Cancellation | None = None
) -> Explanation:
    """`scope` is one of SCOPES; the layer and the operator are those of the slot."""
    run = result.run
    scheduled = result.run.timeline[operator_id]
    uses = list_uses(result, scope, operator_id)
    times_ps = weigh(uses, result.totals, result.recording, cancellation)
    if scope == "run":
        times_ps["host_wait"] = result.path.host_wait_ps
    total_ps = sum(times_ps.values())
    cause = largest(times_ps)
    names = cause_names(run.chip)
    parts = [Part(own, names[own], time_ps) for own, time_ps in times_ps.items() if time_ps >= 0.5]
    parts.sort(key=lambda part: -part.time_ps)
    clock_share = mean_clock_share(uses)
    is_throttled = 0 < clock_share < 0.995
    kernel_runs = tuple(use.kernel_run for use in uses)
    figures = inputs(run.chip, *setting_figures(run, cause, kernel_runs))
    titles = {
        "run": f"{run.model.name} on {run.chip.name}",
        "layer": run.partition.layers[scheduled.layer].name,
        "operator": scheduled.kernel_run.work.name,
    }
    sentence = _describe(run, parts, total_ps)
    behind = close_behind(cause, _busy_under(cause, uses, result.totals))
    sentence += describe_close_behind(run.chip, behind)
    if is_throttled:
        sentence += f" The power cap holds the clock to {format_si(run.chip.clock_hz * clock_share, 'Hz')}."
    if scope == "run":
        sentence += _describe_path(result)
    return Explanation(
        titles[scope],
        cause,
        limit_heading(run.chip, cause, clock_share),
        sentence,
        total_ps,
        tuple(parts),
        tuple(figure for figure in figures if figure.status == "estimated"),
        is_throttled,
        kernel_runs,
        behind,
    )


def _busy_under(cause: str, uses: list[Use], totals: Mapping[KernelRun, Totals]) -> dict[str, float]:
    """How busy each resource is during the operators that this cause limits."""
    limited = [use for use in uses if totals[use.kernel_run].cause == cause]
    total_ps = sum(use.time_ps for use in limited) or 1
    busy = defaultdict[str, float](float)
    for use in limited:
        for other, share in totals[use.kernel_run].own_busy.items():
            busy[other] += share * use.time_ps / total_ps
    return busy


def _describe(run: Run, parts: list[Part], total_ps: float) -> str:
    if not parts:
        return "It takes no time."
    first = parts[0]
    share = format_share(first.time_ps / total_ps)
    return f"Of the {format_time(total_ps)}, {share} goes on {activity(run.chip, first.cause)}."


def _describe_path(result: Result) -> str:
    """What the parts do not show: communication is spread over several, and waiting over all."""
    run = result.run
    text = ""
    shares = {part: time_s / run.latency_s for part, time_s in critical_path_s(run, result.path).items()}
    if shares["communication"] >= _WORTH_TELLING:
        text += f" Communication between chips takes {format_share(shares['communication'])} in all."
    if shares["waiting"] >= _WORTH_TELLING:
        waiting = format_share(shares["waiting"])
        text += f" For {waiting} a token waits behind other micro-batches, which counts as their work."
    return text
