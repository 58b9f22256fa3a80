"""A limit that is known without walking the critical path is the one that the walk finds."""

import pytest

from explorer.analysis.bottleneck.bounds import find_limits
from explorer.analysis.result import Result
from explorer.plan.options import Options
from explorer.simulation.run import simulate


@pytest.mark.parametrize("options", [Options("t4", "dlrm"), Options("a100", "gpt-2", phase="decode")])
def test_a_long_launch_has_the_share_that_the_walk_gives_it(options):
    all_totals = Result(simulate(options)).totals.values()
    find_limits(all_totals)
    assert all(totals.is_divided != bool(totals.majority) for totals in all_totals)
    mostly_launch = [totals for totals in all_totals if totals.majority and not totals.saturated]
    assert mostly_launch
    for totals in mostly_launch:
        cause, share = totals.majority
        assert totals.shares()[cause] == pytest.approx(share)
