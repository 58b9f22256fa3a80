"""How often the named limit is the one whose relief helps most: `.venv/bin/python benchmarks/verdicts.py [--all]`.

Each run, and each of its three longest operators, is simulated again with every resource that it uses made twice as
good in turn. Each shipped chip gets every second kind of work, or with --all every kind. Misses are listed.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

from explorer.analysis.bottleneck.levers import levers_for
from explorer.analysis.bottleneck.trials import Trials
from explorer.analysis.bottleneck.what_if import joint_keys
from explorer.analysis.bottleneck.why import list_uses
from explorer.analysis.result import Result
from explorer.errors import InputError
from explorer.hardware.spec.shipped import shipped_chips
from explorer.plan.options import Options
from explorer.simulation.run import simulate
from explorer.wording.explanation import explain

WORK = (
    Options("", "llama-3.2-1b", phase="prefill", tokens=1024),
    Options("", "llama-3.2-1b", phase="decode", batch=4),
    Options("", "dlrm", phase="train", batch=1024),
    Options("", "resnet-18", batch=8),
    Options("", "dlrm", batch=2048),
    Options("", "all_reduce:64MB", chips=16),
    Options("", "llama-2-7b", phase="decode", batch=16, chips=8, pp=2),
    Options("", "all_to_all:1MB", chips=16),
    Options("", "gpt-2", phase="train", batch=8, tokens=128, chips=2, pp=2),
    Options("", "gemm:2048x8192x4096"),
    Options("", "qwen3-30b-a3b", phase="decode", batch=32, chips=16),
    Options("", "bert-base", tokens=384, batch=4),
)
OPERATORS = 3
CLOSE = 0.01  # of the time: savings this near each other are a tie
_UNUSED = 0.04  # what is neither on the path nor busy for this share of the time is not tried


@dataclass(frozen=True)
class Finding:
    scope: str
    title: str
    named: str
    saved: dict[str, float]  # the share of the time, by the cause that was relieved
    saved_together: float  # by relieving the limit with what the verdict names beside it

    @property
    def shortfall(self) -> float:
        return max(self.saved.values(), default=0.0) - self.saved.get(self.named, 0.0)

    @property
    def shortfall_together(self) -> float:
        return min(self.shortfall, max(self.saved.values(), default=0.0) - self.saved_together)


def _used(result: Result, scope: str, operator_id: int) -> list[str]:
    found = explain(result, scope, operator_id)
    busy_ps = Counter[str]()
    for use in list_uses(result, scope, operator_id):
        totals = result.totals[use.kernel_run]
        for cause, share in (totals.busy | totals.link_busy).items():
            busy_ps[cause] += round(share * use.time_ps)
    del busy_ps["link"]  # each level is tried
    times_ps = [*((part.cause, part.time_ps) for part in found.parts), *busy_ps.items()]
    causes = [cause for cause, time_ps in times_ps if time_ps >= _UNUSED * found.total_ps]
    if found.is_throttled:
        causes.append("power")
    return list(dict.fromkeys(causes))


def judge(result: Result, scope: str = "run", operator_id: int = 0) -> Finding:
    found = explain(result, scope, operator_id)
    trials = Trials(result, scope, operator_id, None)
    saved: dict[str, float] = {}
    for cause in _used(result, scope, operator_id):
        for lever in levers_for(result.run, cause, found.kernel_runs):
            if outcome := trials.outcome(trials.changed(lever.keys, 2), lever.keys):
                saved[cause] = max(saved.get(cause, -1.0), 1 - outcome.time_ps / found.total_ps)
    keys = joint_keys(result.run, found)
    together = 0.0
    names_the_cap = "power cap" in found.heading
    if names_the_cap:
        keys += ("power_cap",)
    if (found.close_behind or names_the_cap) and (outcome := trials.outcome(trials.changed(keys, 2), keys)):
        together = 1 - outcome.time_ps / found.total_ps
    options = result.run.options
    title = f"{options.chip}, {options.model}, {result.run.sizes.phase}"
    return Finding(scope, title if scope == "run" else f"{title}, {found.title}", found.cause, saved, together)


def survey(options: Options) -> list[Finding]:
    """Nothing, if the chip cannot run the work."""
    try:
        result = Result(simulate(options))
    except InputError:
        return []
    kernel_runs = [scheduled.kernel_run for scheduled in result.run.timeline]
    longest = list_uses(result, "run", 0)[:OPERATORS] if len(kernel_runs) > 1 else []
    return [judge(result), *(judge(result, "operator", kernel_runs.index(use.kernel_run)) for use in longest)]


def list_runs(step: int) -> Iterator[Options]:
    for at, chip in enumerate(shipped_chips()):
        for work in WORK[at % step :: step]:
            yield replace(work, chip=chip)


def main() -> None:
    findings: list[Finding] = []
    with ProcessPoolExecutor() as pool:
        for found in pool.map(survey, list_runs(1 if "--all" in sys.argv else 2)):
            findings += found
            if found:
                print(
                    f"{found[0].title}: {sum(one.shortfall <= CLOSE for one in found)} of {len(found)} agree",
                    flush=True,
                )
            for miss in (one for one in found if one.shortfall > CLOSE):
                saved = ", ".join(f"{cause} {share:.0%}" for cause, share in miss.saved.items())
                print(
                    f"  {miss.title}: named {miss.named}; doubling saves {saved}; together {miss.saved_together:.0%}",
                    flush=True,
                )
    for scope in ("run", "operator"):
        shortfalls = [one.shortfall for one in findings if one.scope == scope]
        agreeing, near = (sum(gap <= most for gap in shortfalls) for most in (CLOSE, 0.05))
        together = sum(one.shortfall_together <= CLOSE for one in findings if one.scope == scope)
        print(
            f"{scope.capitalize()}s: {agreeing} of {len(shortfalls)} agree, {near} are within 5 % of the time, "
            f"and the worst falls short by {max(shortfalls):.0%}. With all that the verdict names, {together} agree."
        )


if __name__ == "__main__":
    main()
