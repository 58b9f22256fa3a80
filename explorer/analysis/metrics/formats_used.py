"""The formats that a run really used, which for a quantised checkpoint are several."""

from collections import Counter

from explorer.analysis.metrics.operators import times_run
from explorer.analysis.metrics.summary_types import FormatsUsed
from explorer.plan.format_choice import quantisation_of
from explorer.simulation.run import Run
from explorer.units.formats import Scheme, element_of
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


def arithmetic_shares(run: Run) -> dict[str, float]:
    """Of the matrix work, by format, with the run's own first."""
    flops = {run.formats.arithmetic: 0.0}
    if run.formats.wide:
        for scheduled in run.timeline:
            work = scheduled.kernel_run.work
            if work.flops:
                name = work.formats.arithmetic
                flops[name] = flops.get(name, 0) + work.flops * times_run(run, scheduled)
    total = sum(flops.values())
    return {name: own / total for name, own in flops.items()} if total else {run.formats.arithmetic: 1.0}


def mean_peak_flops_per_s(run: Run) -> float:
    """A chip's rate if it did each product at the peak of that product's format."""
    if not run.formats.wide:
        return run.formats.peak_flops_per_s(run.chip)
    shares = arithmetic_shares(run).items()
    return 1 / sum(share / run.formats._replace(arithmetic=name).peak_flops_per_s(run.chip) for name, share in shares)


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


def checkpoint_notes(run: Run) -> list[str]:
    """What became of a checkpoint's quantisation."""
    quantisation = quantisation_of(run.model)
    formats = run.formats
    if quantisation is None:
        return []
    if run.sizes.phase == "train":
        return [f"The checkpoint is quantised, but training keeps all its weights in {formats.weight.upper()}."]
    sentences = []
    if not formats.follows_model:
        sentences.append(f"All weights are stored in {formats.weight.upper()}, in place of the checkpoint's formats.")
    elif schemes := [scheme for scheme in weight_schemes(run) if scheme != formats.scheme(weight("", 0))]:
        stored = " and ".join(dict.fromkeys(map(_stored_words, schemes)))
        sentences.append(f"Quantised weights are stored as published, in {stored}; others in {formats.weight.upper()}.")
        sentences += _arithmetic_sentences(run, schemes)
    if formats.state:
        sentences.append(f"The cache is stored as published, in {formats.cache.upper()}.")
    return [" ".join(sentences)] if sentences else []


def _stored_words(scheme: Scheme) -> str:
    has_scales = scheme.bits % 1 != 0
    return f"{scheme.name.upper()} ({scheme.bits:.4g} bits with scales)" if has_scales else scheme.name.upper()


def _arithmetic_sentences(run: Run, schemes: list[Scheme]) -> list[str]:
    formats = run.formats
    sentences = []
    usual = formats.wide or formats.arithmetic
    if formats.narrow:
        narrow = " and ".join(name.upper() for name in formats.narrow)
        sentences.append(f"Products with quantised activations run in {narrow}, and all others in {usual.upper()}.")
    lacking = sorted({one.inputs.upper() for one in schemes if one.inputs and one.inputs not in run.chip.dtypes})
    if lacking:
        sentences.append(f"{run.chip.name} has no {' or '.join(lacking)} arithmetic.")
    converted = [
        one.name.upper() for one in schemes if one.inputs not in formats.narrow and element_of(one.name) != usual
    ]
    if converted:
        sentences.append(
            f"{' and '.join(dict.fromkeys(converted))} weights are converted to {usual.upper()} to multiply."
        )
    return sentences
