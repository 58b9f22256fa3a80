"""Hold a stage's mean power to the cap by lowering its clock. The voltage, and so each event's energy, stays."""

from explorer.engine.engine import Engine
from explorer.engine.trace import Trace

_CLOSE_ENOUGH, _MOST_RERUNS = 1.02, 10
_STEEPEST_STEP = 8


def throttle(engine: Engine, trace: Trace, window_turns: int | None, energy_j: float) -> tuple[Trace, float]:
    """Return the trace at a clock that keeps within the cap, and that clock's share of the full one.

    The duration rises with the slowdown: in proportion if the tiles set it, and only late if DRAM or the
    links do. The first guess assumes the former, and is usually right; secants find the others.
    """
    chip = engine.machine.chip
    shortest_ps = energy_j / (chip["power_cap"] - chip["energy.static"]) * 1e12
    if trace.duration_ps >= shortest_ps:
        return trace, 1.0
    aim_ps = shortest_ps * (1 + _CLOSE_ENOUGH) / 2
    too_fast, slow_enough = (1.0, trace), None
    slowdown = aim_ps / trace.duration_ps
    for _ in range(_MOST_RERUNS):
        earlier, tried = too_fast, (slowdown, engine.run(trace.program, window_turns, 1 / slowdown))
        if tried[1].duration_ps < shortest_ps:
            too_fast = tried
        else:
            slow_enough = tried
            if tried[1].duration_ps <= _CLOSE_ENOUGH * shortest_ps:
                break
        (low, low_trace), (high, high_trace) = (too_fast, slow_enough) if slow_enough else (earlier, too_fast)
        step = (aim_ps - low_trace.duration_ps) / max(high_trace.duration_ps - low_trace.duration_ps, 1)
        slowdown = min(low + step * (high - low), _STEEPEST_STEP * high)
    slowdown, trace = slow_enough or too_fast
    return trace, 1 / slowdown
