"""Choose which instants of an operator to show, so that the eye can follow its blocks.

An operator may have thousands of turns, and a block is in flight for a small part of one. So a few
turns are played in slow motion, hurrying where nothing moves, and the cursor jumps between them.
"""

from typing import NamedTuple

import numpy as np

from explorer.analysis.trace.recording import Recording
from explorer.engine.records import Rows

_ITERATIONS_SHOWN = 6
_SAMPLES = 96  # in each stretch
_SECONDS_A_FLIGHT = 0.8
_FEWEST_SECONDS = 5.0
_MOST_SECONDS = 10.0
_STILL_WEIGHT = 0.08  # how much of the usual time a moment gets when no block is in flight
_IDLE_WEIGHT = 0.3  # and when blocks fly but no unit works
_ENDS_WEIGHT = 0.5  # the most that start-up or drain gets, against a steady turn


class Pace(NamedTuple):
    """A rising map between seconds on screen and the stage's time."""

    seconds: Rows
    times_ps: Rows
    telling_ps: int  # an instant at which much is going on


def _count_open(start_ps: Rows, end_ps: Rows, times_ps: Rows) -> Rows:
    return np.searchsorted(np.sort(start_ps), times_ps, side="right") - np.searchsorted(
        np.sort(end_ps), times_ps, side="right"
    )


def _stretches(recording: Recording) -> list[tuple[int, int]]:
    unfolding = recording.trace.unfolding
    duration_ps = recording.trace.duration_ps
    if recording.trace.iterations["weight"].sum() <= _ITERATIONS_SHOWN:
        return [(0, duration_ps)]
    last_iteration_ps = unfolding.iteration_at(unfolding.iteration_at(duration_ps)[1] - 1)[1]
    iterations = {
        unfolding.iteration_at(last_iteration_ps * at // (_ITERATIONS_SHOWN - 1))[1:]
        for at in range(_ITERATIONS_SHOWN - 1)
    }
    return [
        *sorted(iteration for iteration in iterations if iteration[0] < last_iteration_ps),
        (last_iteration_ps, duration_ps),
    ]


def pace(recording: Recording) -> Pace:
    flights = recording.flights
    main = recording.main_tasks
    trace = recording.trace
    times_ps = np.array([np.linspace(*stretch, _SAMPLES + 1) for stretch in _stretches(recording)]).astype(np.int64)
    middles_ps = (times_ps[:, :-1] + times_ps[:, 1:]) // 2
    simulated_ps = trace.unfolding.simulated_ps(middles_ps.ravel()).reshape(middles_ps.shape)
    flying = _count_open(flights.start_ps, flights.end_ps, simulated_ps)
    working = _count_open(main["start_ps"], main["end_ps"], simulated_ps)
    weights = np.diff(times_ps) * np.where(flying, np.where(working, 1, _IDLE_WEIGHT), _STILL_WEIGHT)
    if len(weights) > 2:
        # Start-up and drain are long beside a turn, but a small part of the operator.
        ends = weights[[0, -1]].sum(axis=1, keepdims=True)
        steady = weights[1:-1].sum(axis=1).mean()
        weights[[0, -1]] *= np.minimum(_ENDS_WEIGHT * steady / np.maximum(ends, 1), 1)
    flight_ps = max(float(np.median(flights.end_ps - flights.start_ps)), 1) if len(flights.hop) else np.inf
    total_s = np.clip(weights.sum() / flight_ps * _SECONDS_A_FLIGHT, _FEWEST_SECONDS, _MOST_SECONDS)
    steps_s = np.pad(weights * total_s / max(weights.sum(), 1), ((0, 0), (1, 0))) + 1e-9

    # Where blocks are mid-way, they are out in the open rather than at a source or a destination.
    quarter_ps = (flights.end_ps - flights.start_ps) // 4
    midway = _count_open(flights.start_ps + quarter_ps, flights.end_ps - quarter_ps, simulated_ps)
    centrality = 1 - abs(middles_ps / max(trace.duration_ps, 1) - 0.4)
    interest = np.log(2 + midway) * (1 + working) * centrality
    return Pace(np.cumsum(steps_s), times_ps.ravel(), int(middles_ps.ravel()[interest.argmax()]))
