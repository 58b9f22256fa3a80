"""Run a comparison, and give it the keys of `chip-explorer compare --json`."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from explorer.analysis.metrics.formats_used import describe_formats
from explorer.analysis.result import Result
from explorer.decisions.compare.basis import Footing, settle
from explorer.decisions.compare.layer_times import layer_differences
from explorer.decisions.compare.ranking import Contender, rank, unlike
from explorer.decisions.compare.sides import Comparison, Runs, Side
from explorer.decisions.cost.estimate import cost_of
from explorer.errors import InputError
from explorer.hardware.spec.loading import load_chip
from explorer.plan.options import Options
from explorer.plan.parallel.search import Planner
from explorer.wording.conditions import changed_options
from explorer.workload.models import load_model
from explorer.workload.uncosted import check_whole


class Compared(NamedTuple):
    comparison: Comparison
    results: list[Result | None]
    value: dict[str, Any]


def _varied(options: Sequence[Options]) -> list[dict[str, Any]]:
    names = [
        one.name for one in fields(Options) if one.name == "chip" or len({getattr(o, one.name) for o in options}) > 1
    ]
    values = [{name: getattr(one, name) for name in names} for one in options]
    return [
        {name: list(value) if name in ("settings", "dims", "tilings") else value for name, value in one.items()}
        for one in values
    ]


def _labels(names: Sequence[str]) -> list[str]:
    return [f"{name} ({'ABCD'[at]})" if names.count(name) > 1 else name for at, name in enumerate(names)]


def _needs(result: Result, capacity_bytes: int) -> dict[str, float]:
    """One copy of the whole model, and the chips that each part would fill."""
    run = result.run
    whole = Planner(run.machine, run.model, run.sizes, run.formats, run.options).whole
    parts = {"weight": whole.weight_bytes, "cache": whole.cache_bytes, "training": whole.training_bytes}
    needs: dict[str, float] = {f"{name}_bytes": size for name, size in parts.items()}
    needs |= {f"{name}_chips": size / capacity_bytes for name, size in parts.items()}
    return needs | {"hosted_bytes": run.partition.hosted_bytes * run.plan.chips}


def _entry(side: Side, footing: Footing, runs: Runs) -> tuple[Result | None, dict[str, Any]]:
    try:
        result = runs.result(footing.options)
        summary = runs.summary(footing.options)
    except InputError as error:
        return None, {"error": str(error), "conditions": [one.text for one in changed_options(footing.options)]}
    run = result.run
    return result, summary | {
        "cost": cost_of(run.system, summary, side.prices),
        "needs": _needs(result, summary["memory"]["capacity_bytes"]),
        "formats": describe_formats(run),
        "is_sparse": run.formats.is_sparse,
        "dense_peak_flops_per_s": run.chip.peak_flops_per_s[run.formats.arithmetic],
    }


def compare(
    comparison: Comparison, runs: Runs | None = None, report: Callable[[float], None] = lambda _: None
) -> Compared:
    """A chip or a model that cannot be read is bad input. A side that cannot run is a finding."""
    runs = runs or Runs()
    sides = comparison.sides
    names = [load_chip(side.options.chip, side.options.settings).name for side in sides]
    readings = dict.fromkeys((side.options.model, side.options.dims, side.options.family) for side in sides)
    models = {reading: load_model(*reading) for reading in readings}
    for options in (side.options for side in sides):
        model = models[options.model, options.dims, options.family]
        check_whole(model.name, model.uncosted, options.remainder)
    footings, basis_text = settle(comparison, runs, report)
    labels = _labels(names)
    varied = _varied([footing.options for footing in footings])
    results = []
    entries = []
    contenders = []
    for at, (side, footing) in enumerate(zip(sides, footings, strict=True)):
        result, entry = _entry(side, footing, runs)
        results.append(result)
        entries.append({"chip": names[at], "label": labels[at], "varied": varied[at]} | entry)
        contenders += [Contender(at, labels[at], result, entry)] if result else []
    runs.forget_the_unused()
    notes = [f"{label} {footing.note}" for label, footing in zip(labels, footings, strict=True) if footing.note]
    value = {
        "model": " and ".join(dict.fromkeys(model.name for model in models.values())),
        "basis": comparison.basis,
        "basis_text": basis_text,
        "verdict": rank([one for one in contenders if not footings[one.place].misses_limit], comparison.basis),
        "notes": notes + unlike(contenders),
        "runs": entries,
        "layers": layer_differences(results),
        "warnings": list(dict.fromkeys(warning for entry in entries for warning in entry.get("warnings", ()))),
    }
    return Compared(comparison, results, value)
