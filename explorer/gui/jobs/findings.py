"""Work out a verdict, its what-ifs and its flip points off the GUI thread, handing each over as it arrives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from explorer.analysis.bottleneck.what_if import Flip, Gain, flip_point, what_would_help
from explorer.analysis.result import Result
from explorer.gui.jobs.worker import Job, Worker, describe_failure
from explorer.wording.explanation import Explanation, explain

MOST_FLIPS = 3  # each takes a search of several simulations


@dataclass
class Findings:
    """All that is known so far of one scope."""

    explanation: Explanation | None = None
    gains: dict[str, Gain] = field(default_factory=dict)
    flips: dict[str, Flip] = field(default_factory=dict)
    has_all_gains: bool = False
    is_complete: bool = False
    failure: str = ""


def fill_in(
    findings: Findings,
    worker: Worker,
    changed: Callable[[], object],
    *,
    result: Result,
    scope: str,
    operator_id: int,
    simulates: bool,
) -> None:
    """Goes on from what is known, in place of the worker's other jobs. Unless it `simulates`, only the verdict."""
    has_all_gains = findings.has_all_gains
    known_flips = set(findings.flips)

    def work(job: Job) -> Explanation:
        explanation = explain(result, scope, operator_id, job.cancellation)
        if not simulates:
            return explanation
        job.hand_over(partial(take_explanation, explanation))
        if not has_all_gains:
            for gain in what_would_help(result, scope, operator_id, job.cancellation):
                job.hand_over(partial(take_gain, gain))
            job.hand_over(end_gains)
        for figure in explanation.estimates[:MOST_FLIPS]:
            if figure.key not in known_flips:
                flip = flip_point(result, figure.key, scope, operator_id, job.cancellation)
                job.hand_over(partial(take_flip, figure.key, flip))
        return explanation

    def take_explanation(explanation: Explanation) -> None:
        findings.explanation = explanation
        changed()

    def take_gain(gain: Gain) -> None:
        findings.gains[gain.name] = gain
        changed()

    def end_gains() -> None:
        findings.has_all_gains = True
        changed()

    def take_flip(key: str, flip: Flip) -> None:
        findings.flips[key] = flip
        changed()

    def done(explanation: Explanation) -> None:
        if simulates:
            findings.is_complete = True
        take_explanation(explanation)

    def failed(error: Exception) -> None:
        findings.failure = describe_failure(error)
        findings.is_complete = True
        changed()

    worker.cancel_all()
    worker.submit(work, done, failed)
