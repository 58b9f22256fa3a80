"""The formats that a run really used, which for a quantised checkpoint are several."""

from collections import Counter

from explorer.analysis.metrics.operators import times_run
from explorer.analysis.metrics.summary_types import FormatsUsed
from explorer.simulation.run import Run
from explorer.units.formats import Format, Scheme
from explorer.workload.graph import weight


def weight_schemes(run: Run) -> list[Scheme]:
    """Those that the model's file quantises come first, in order of the weights that they hold."""
    elements: Counter[Scheme] = Counter()
    usual = run.formats.scheme(weight("", 0))
    for layer in run.partition.layers:
        elements[usual] += layer.weight_elements
        for stored_as, count in layer.quantised:
            elements[usual] -= count
            elements[run.formats.scheme(weight("", 0, stored_as))] += count
    used = [scheme for scheme, count in elements.most_common() if count > 0]
    return sorted(used, key=lambda scheme: scheme == usual) or [usual]


def arithmetic_shares(run: Run) -> dict[Format, float]:
    """Of the matrix work, by format, with the run's own first."""
    flops = {run.formats.arithmetic: 0.0}
    if run.formats.wide:
        for scheduled in run.timeline:
            work = scheduled.kernel_run.work
            if work.flops:
                name = work.formats.arithmetic
                flops[name] = flops.get(name, 0) + work.flops * times_run(run, scheduled)
    total = sum(flops.values())
    if not total:
        return {run.formats.arithmetic: 1.0}
    return {name: own / total for name, own in flops.items()}


def mean_peak_flops_per_s(run: Run) -> float:
    """A chip's rate if it did each product at the peak of that product's format."""
    if not run.formats.wide:
        return run.formats.peak_flops_per_s(run.chip)
    seconds_per_flop = 0.0
    for name, share in arithmetic_shares(run).items():
        seconds_per_flop += share / run.formats._replace(arithmetic=name).peak_flops_per_s(run.chip)
    return 1 / seconds_per_flop


def describe_formats(run: Run) -> FormatsUsed:
    weights = list(dict.fromkeys(scheme.name for scheme in weight_schemes(run)))
    return FormatsUsed(
        weight=weights[0],
        activation=run.formats.activation,
        kv=run.formats.cache,
        all_weights=weights,
        all_arithmetic=list(arithmetic_shares(run)),
    )


def arithmetic_words(run: Run) -> str:
    return " + ".join(name.upper() for name in arithmetic_shares(run))
