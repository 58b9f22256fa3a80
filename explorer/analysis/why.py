"""What limits the run, a layer or an operator: how its time divides along the critical path, and one sentence on it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from explorer.analysis.bounds import total_up
from explorer.analysis.levers import setting_figures
from explorer.analysis.operators import times_run
from explorer.analysis.path_time import DELAYS, divide_path
from explorer.analysis.plans import divide_time
from explorer.analysis.recording import Recording
from explorer.analysis.result import Result
from explorer.analysis.wording import cause_names, limit_heading, limit_name, resource_names
from explorer.display import format_share, format_si, format_time
from explorer.engine.engine import Cancellation, Cancelled
from explorer.hardware.chip import Chip
from explorer.hardware.figures import Figure
from explorer.hardware.machine import Machine
from explorer.plan.run import Run
from explorer.plan.stages import Stage

SCOPES = ("run", "layer", "operator")
MOST_WALKED = 24  # distinct stages; the shorter ones beyond these count under their bounds
_MOST_PARTS = 5
_NEAR_TIE = 0.75  # the busiest kind of resource is named if it has this share of the path's largest part
_PATHS: WeakKeyDictionary[Stage, dict[str, float]] = WeakKeyDictionary()


class Use(NamedTuple):
    """A stage in a scope: how often it counts, and how much of each time is exposed communication."""

    stage: Stage
    runs: float
    exposed_ps: int = 0


class Part(NamedTuple):
    cause: str  # one of path_time.CAUSES, or communication, bubble or host_wait
    name: str
    time_ps: float


class Explanation(NamedTuple):
    title: str
    limit: str  # a bound, or communication, bubble or host_wait
    heading: str
    sentence: str
    total_ps: float
    parts: tuple[Part, ...]  # largest first; they add up to the total
    estimates: tuple[Figure, ...]  # the estimated figures that set the limit
    is_throttled: bool
    stages: tuple[Stage, ...]

    @property
    def largest_parts(self) -> tuple[Part, ...]:
        """With the smallest together, so that they still add up."""
        if len(self.parts) <= _MOST_PARTS:
            return self.parts
        shown, rest = self.parts[: _MOST_PARTS - 1], self.parts[_MOST_PARTS - 1 :]
        return (*shown, Part("rest", "All else", sum(part.time_ps for part in rest)))


def limit_of(cause: str) -> str:
    return "latency" if cause in DELAYS else cause


def scope_slots(run: Run, scope: str, slot_index: int) -> range:
    if scope == "run":
        return range(len(run.slots))
    return run.layer_slots[run.slots[slot_index].layer] if scope == "layer" else range(slot_index, slot_index + 1)


def list_uses(run: Run, scope: str, slot_index: int) -> list[Use]:
    """A run counts its mean pipeline stage. A collective is opened up only where it is all that is asked about."""
    counts = defaultdict[tuple[Stage, int], float](float)
    slots = scope_slots(run, scope, slot_index)
    for slot in run.slots[slots.start : slots.stop]:
        count = times_run(run, slot) / run.split.pp if scope == "run" else 1
        counts[slot.stage, slot.exposed_ps * (len(slots) > 1)] += count
    return [Use(stage, count, exposed_ps) for (stage, exposed_ps), count in counts.items()]


def mean_clock_share(uses: list[Use]) -> float:
    times_ps = [use.runs * use.stage.duration_ps for use in uses]
    return sum(time_ps * use.stage.clock_share for time_ps, use in zip(times_ps, uses, strict=True)) / (
        sum(times_ps) or 1
    )


def longest_first(uses: list[Use]) -> list[Use]:
    return sorted(uses, key=lambda use: use.runs * (use.exposed_ps - use.stage.duration_ps))


def weigh(
    machine: Machine,
    uses: list[Use],
    record: Callable[[Stage], Recording],
    waits_ps: Mapping[str, float],
    cancellation: Cancellation | None = None,
) -> tuple[str, dict[str, float]]:
    """The limit, and the time by cause."""
    on_path, by_bound = defaultdict(float, waits_ps), defaultdict(float, waits_ps)
    for rank, (stage, count, exposed_ps) in enumerate(longest_first(uses)):
        if cancellation and cancellation.is_set:
            raise Cancelled
        for times_ps in (on_path, by_bound):
            times_ps["communication"] += count * exposed_ps
        if exposed_ps == stage.duration_ps:
            continue
        bound, own_ps = total_up(machine, stage).bound, count * (stage.duration_ps - exposed_ps)
        by_bound[bound] += own_ps
        if rank < MOST_WALKED and stage not in _PATHS:
            _PATHS[stage] = divide_path(record(stage))
        path = _PATHS[stage] if rank < MOST_WALKED else {"transit" if bound == "latency" else bound: 1.0}
        for cause, time_ps in path.items():
            on_path[cause] += own_ps * time_ps / sum(path.values())
    by_limit = defaultdict[str, float](float)
    for cause, time_ps in on_path.items():
        by_limit[limit_of(cause)] += time_ps
    longest, busiest = (max(times_ps, key=times_ps.__getitem__) for times_ps in (by_limit, by_bound))
    limit = busiest if by_limit[busiest] >= _NEAR_TIE * max(on_path.values()) else longest
    return limit, {cause: time_ps for cause, time_ps in on_path.items() if time_ps >= 0.5}


def explain(
    result: Result, scope: str = "run", slot_index: int = 0, cancellation: Cancellation | None = None
) -> Explanation:
    """`scope` is one of SCOPES; the layer and the operator are those of the slot."""
    run, slot = result.run, result.run.slots[slot_index]
    uses, waits_ps = list_uses(run, scope, slot_index), {}
    if scope == "run":
        times = divide_time(run)
        waits_ps = {"bubble": times["bubble_s"] * 1e12, "host_wait": times["host_wait_s"] * 1e12}
    limit, times_ps = weigh(run.machine, uses, result.recording, waits_ps, cancellation)
    names = cause_names(run.chip)
    parts = sorted((Part(cause, names[cause], ps) for cause, ps in times_ps.items()), key=lambda part: -part.time_ps)
    total_ps = sum(use.runs * use.stage.duration_ps for use in uses) + sum(waits_ps.values())
    clock_share = mean_clock_share(uses)
    own = [part for part in parts if limit_of(part.cause) == limit]
    is_throttled = 0 < clock_share < 0.995
    stages = tuple(use.stage for use in uses)
    keys = setting_figures(run, own[0].cause, stages) if own else []
    titles = {
        "run": f"{run.model.name} on {run.chip.name}",
        "layer": run.partition.layers[slot.layer].name,
        "operator": slot.stage.work.name,
    }
    cap = f", at the {format_si(run.chip['clock'] * clock_share, 'Hz')} that the power cap allows" * is_throttled
    bound = result.totals[slot.stage].bound if scope == "operator" else limit
    aside = f"; the busiest resource, {limit_name(run.chip, bound)}, sets less of the time"
    return Explanation(
        titles[scope],
        limit,
        limit_heading(run.chip, limit),
        f"{_describe(run, own, total_ps)}{cap}{aside * (bound not in (limit, 'latency'))}.",
        total_ps,
        tuple(parts),
        tuple(run.chip.figures[key] for key in keys if run.chip.figures[key].status == "estimated"),
        is_throttled,
        stages,
    )


def _activity(chip: Chip, cause: str) -> str:
    names = resource_names(chip)
    return {
        "matrix": "multiplying in the matrix units",
        "vector": "the vector units' arithmetic",
        "sram": "reading and writing SRAM",
        "noc": "moving blocks over the NoC",
        "dram": f"moving data to and from {names.get('dram')}",
        "link": f"moving data over {names.get('link')}",
        "host": "moving data over the host link",
        "launch": "launching kernels",
        "commands": "issuing commands, and starting and joining blocks",
        "reads": f"waiting for {names.get('dram')}, with as many reads in flight as a tile can have",
        "transit": "waiting for blocks that are on their way",
        "communication": "communication between chips that no computing hides",
        "bubble": "pipeline bubbles, in which a stage has no micro-batch to work on",
        "host_wait": "waiting for the hosts to load the next batch",
    }[cause]


def _describe(run: Run, own: list[Part], total_ps: float) -> str:
    if not own:
        return "It takes no time"
    told = [part for part in own[:2] if 4 * part.time_ps > own[0].time_ps]
    shares = [(format_share(part.time_ps / total_ps), _activity(run.chip, part.cause)) for part in told]
    more = "".join(f", and {share} on {activity}" for share, activity in shares[1:])
    return f"Of the {format_time(total_ps)}, {shares[0][0]} goes on {shares[0][1]}{more}"
