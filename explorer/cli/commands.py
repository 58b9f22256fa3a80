"""What each command does. Heavy modules are imported by the commands that need them."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from explorer.errors import InputError
from explorer.files.text import check_output
from explorer.units.display import printable

if TYPE_CHECKING:
    from explorer.analysis.result import Result
    from explorer.plan.options import Options
    from explorer.report.framing import Framing
    from explorer.study.study_file import Study
    from explorer.study.tables import View

Record = TypeVar("Record", bound="Options | View")


def execute(arguments: Namespace) -> int:
    if arguments.command is None:
        raise InputError("no command was given", "See chip-explorer --help.")
    if arguments.command == "open":
        from explorer.cli.window import open_run, open_tour

        return open_tour(arguments) if arguments.tour else open_run(arguments)
    value = _VALUES[arguments.command](arguments)
    warn(value.get("warnings", ()))
    if arguments.json:
        json.dump(value, sys.stdout, indent=2, allow_nan=False)  # piece by piece, as a sweep may be long
        print()
    else:
        from explorer.cli.tables import PRINTERS

        PRINTERS[arguments.command](value)
    if "error" in value:  # nothing ran, though each reason was worth listing
        raise InputError(value["error"])
    return 0


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)


def with_flags(record: Record, arguments: Namespace) -> Record:
    """A flag that may be repeated adds to what is there."""
    names = {field.name for field in fields(record)} - {"chip", "model"}
    given: dict[str, Any] = {}
    for name in names & set(vars(arguments)):
        value = getattr(arguments, name)
        given[name] = (*getattr(record, name), *value) if isinstance(value, list) else value
    return replace(record, **given)


def study_path(arguments: Namespace) -> Path | None:
    return Path(arguments.chip) if arguments.model is None else None


def study_of(arguments: Namespace) -> "Study":
    """What `run` and `open` are asked for."""
    from explorer.decisions.study_sections import with_prices
    from explorer.plan.options import Options
    from explorer.study.study_file import Study, read_study

    path = study_path(arguments)
    study = read_study(path) if path else Study(Options(arguments.chip, arguments.model))
    study = with_prices(study, getattr(arguments, "prices", ()), path)
    study = study.with_options(with_flags(study.options, arguments))
    return replace(study, view=with_flags(study.view, arguments))


def check_drawing(path: Path) -> None:
    from explorer.cli.display_check import install_command, missing_packages
    from explorer.report.export import FORMATS

    if FORMATS[path.suffix.lower()].usual_theme and (packages := missing_packages(for_x11=False)):
        remedy = f"On Debian or Ubuntu, install them with: {install_command(packages)}"
        raise InputError("Qt lacks system libraries to draw this", remedy, source=str(path))


def run_and_export(study: "Study", arguments: Namespace) -> "Result":
    from explorer.analysis.result import Result
    from explorer.report.export import FORMATS, export, files_of
    from explorer.simulation.run import simulate

    for path in arguments.export:
        check_output(path, FORMATS, files_of([study.options], study_path(arguments)))
        check_drawing(path)
    result = Result(simulate(study.options))
    for path in arguments.export:
        export(result, path, study, framing=_framing(arguments, result))
    return result


def _framing(arguments: Namespace, result: "Result") -> "Framing":
    from explorer.report.framing import Framing, range_of
    from explorer.report.panels import PICTURED

    given = vars(arguments)
    range_ps = range_of(result, arguments.range) if "range" in given else None
    panel = given.get("pictured", given.get("panel"))
    return Framing(range_ps, panel if panel in PICTURED else None, given.get("theme"))


def _list(arguments: Namespace) -> dict[str, Any]:
    from explorer.hardware.spec.layers import shipped_chips
    from explorer.tours.shipped import tour_tables
    from explorer.workload.presets import presets

    return {"chips": shipped_chips(), "models": presets(), "tours": list(tour_tables())}


def _spec(arguments: Namespace) -> dict[str, Any]:
    from explorer.analysis.metrics.specs import describe_chip
    from explorer.hardware.spec.loading import load_chip

    return describe_chip(load_chip(arguments.chip, getattr(arguments, "settings", ())))


def _model(arguments: Namespace) -> dict[str, Any]:
    from explorer.analysis.metrics.counts import describe_model
    from explorer.plan.options import Options

    return describe_model(with_flags(Options("", arguments.model), arguments))


def _run(arguments: Namespace) -> dict[str, Any]:
    from explorer.decisions.cost.estimate import summarise_with_cost

    study = study_of(arguments)
    summary = summarise_with_cost(run_and_export(study, arguments), study.sections.get("prices", {}))
    return summary | {"warnings": [*summary["warnings"], *study.changes("run", [summary])]}


def _compare(arguments: Namespace) -> dict[str, Any]:
    from explorer.cli.compare import run_compare

    return run_compare(arguments)


def _sweep(arguments: Namespace) -> dict[str, Any]:
    from explorer.cli.sweep import run_sweep

    return run_sweep(arguments)


def _validate(arguments: Namespace) -> dict[str, Any]:
    from explorer.cli.accuracy import run_validate

    return run_validate(arguments)


def _calibrate(arguments: Namespace) -> dict[str, Any]:
    from explorer.cli.accuracy import run_calibrate

    return run_calibrate(arguments)


_VALUES = {
    "list": _list,
    "spec": _spec,
    "model": _model,
    "run": _run,
    "compare": _compare,
    "sweep": _sweep,
    "validate": _validate,
    "calibrate": _calibrate,
}
