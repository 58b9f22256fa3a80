"""How each figure of a run was reached. The keys are those of the summary."""

from explorer.analysis.metrics.summary_types import Summary
from explorer.analysis.result import Result
from explorer.wording.derivations.memory import derive_memory
from explorer.wording.derivations.operator import derive_operator
from explorer.wording.derivations.power import derive_power
from explorer.wording.derivations.terms import Derivation
from explorer.wording.derivations.times import derive_time
from explorer.wording.derivations.totals import derive_rate, derive_total


def derive(result: Result, summary: Summary, key: str, operator_id: int = 0) -> Derivation:
    """Also `power_per_chip_w`, `clock_hz`, `sram.0`, a part's field such as `memory.…`, and `operator.…`."""
    head, _, tail = key.partition(".")
    if head == "operator":
        return derive_operator(result, operator_id, tail)
    for family in (derive_time, derive_rate, derive_total, derive_power, derive_memory):
        if derivation := family(result, summary, head, tail):
            return derivation
    raise KeyError(key)
