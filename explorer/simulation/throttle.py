"""Hold a stage's mean power to the cap by lowering its clock, and with it the voltage of all that the clock drives."""

import math

from explorer.engine.engine import Engine
from explorer.engine.trace import Trace

_CLOSE_ENOUGH = 1.02
_MOST_RERUNS = 10
_STEEPEST_STEP = 8


def throttle(
    engine: Engine, trace: Trace, window_iterations: int | None, clocked_j: float, other_j: float
) -> tuple[Trace, float]:
    """Return the trace at a clock that keeps within the cap, and that clock's share of the full one.

    The duration rises with the slowdown: in proportion if the tiles set it, and only late if DRAM or the
    links do. The first guess assumes the former, and is usually right; secants find the others.
    """
    chip = engine.machine.chip

    def headroom(slowdown: float, duration_ps: float) -> float:
        energy_j = clocked_j * chip.energy_share(1 / slowdown) + other_j
        return (chip.power_cap_w - chip.energy.static_w) * duration_ps * 1e-12 / energy_j if energy_j else math.inf

    if headroom(1, trace.duration_ps) >= 1:
        return trace, 1.0
    aim = (1 + _CLOSE_ENOUGH) / 2
    too_fast = (1.0, headroom(1, trace.duration_ps), trace)
    slow_enough = None
    slowdown = 1.0
    for _ in range(12):
        slowdown *= (aim / headroom(slowdown, slowdown * trace.duration_ps)) ** 0.4
    for _ in range(_MOST_RERUNS):
        slowed = engine.run(trace.program, window_iterations, 1 / slowdown)
        earlier = too_fast
        tried = (slowdown, headroom(slowdown, slowed.duration_ps), slowed)
        if tried[1] < 1:
            too_fast = tried
        else:
            slow_enough = tried
            if tried[1] <= _CLOSE_ENOUGH:
                break
        (low, low_room, _), (high, high_room, _) = (too_fast, slow_enough) if slow_enough else (earlier, too_fast)
        slowdown = min(low + (aim - low_room) / max(high_room - low_room, 1e-9) * (high - low), _STEEPEST_STEP * high)
    slowdown, _, trace = slow_enough or too_fast
    return trace, 1 / slowdown
