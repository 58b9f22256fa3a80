"""What each command does. Heavy modules are imported by the commands that need them."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from explorer.display import printable
from explorer.errors import InputError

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
    from explorer.decisions.prices import read_prices
    from explorer.decisions.study_sections import prices_in
    from explorer.plan.options import Options
    from explorer.study.study_file import Study, read_study

    path = study_path(arguments)
    study = read_study(path) if path else Study(Options(arguments.chip, arguments.model))
    if prices := prices_in(study, path.name if path else "") | read_prices(getattr(arguments, "prices", ())):
        study = replace(study, sections={**study.sections, "prices": prices})
    return replace(study, options=with_flags(study.options, arguments), view=with_flags(study.view, arguments))


def check_drawing(path: Path) -> None:
    from explorer.cli.display_check import install_command, missing_packages
    from explorer.report.export import check_ending

    if check_ending(path).usual_theme and (packages := missing_packages(for_x11=False)):
        remedy = f"On Debian or Ubuntu, install them with: {install_command(packages)}"
        raise InputError("Qt lacks system libraries to draw this", remedy, source=str(path))


def run_and_export(study: "Study", arguments: Namespace) -> "Result":
    from explorer.analysis.result import Result
    from explorer.plan.run import simulate
    from explorer.report.export import export, protect_inputs

    for path in arguments.export:
        check_drawing(path)
        protect_inputs(path, filter(None, [study_path(arguments)]))
    result = Result(simulate(study.options))
    for path in arguments.export:
        export(result, path, study, framing=_framing(arguments, result.run.duration_ps))
    return result


def _framing(arguments: Namespace, duration_ps: int) -> "Framing":
    from explorer.report.framing import Framing
    from explorer.report.panels import PICTURED

    given, range_ps = vars(arguments), None
    if "range" in given:
        from_ps = min(round(arguments.range[0] * duration_ps), duration_ps - 1)
        range_ps = from_ps, max(round(arguments.range[1] * duration_ps), from_ps + 1)
    panel = given.get("pictured", given.get("panel"))
    return Framing(range_ps, panel if panel in PICTURED else None, given.get("theme"))


def _list(arguments: Namespace) -> dict[str, Any]:
    from explorer.hardware.layers import shipped_chips
    from explorer.tours.shipped import tour_tables
    from explorer.workload.presets import presets

    return {"chips": shipped_chips(), "models": presets(), "tours": list(tour_tables())}


def _spec(arguments: Namespace) -> dict[str, Any]:
    from explorer.analysis.specs import describe_chip
    from explorer.hardware.chip import load_chip

    return describe_chip(load_chip(arguments.chip, getattr(arguments, "settings", ())))


def _model(arguments: Namespace) -> dict[str, Any]:
    from explorer.plan.options import Options
    from explorer.plan.run import sizes_of
    from explorer.workload.models import count_model, load_model
    from explorer.workload.phases import list_warnings

    options = with_flags(Options("", arguments.model), arguments)
    model = load_model(options.model, options.dims)
    sizes = sizes_of(model, options)
    return count_model(model, sizes) | {"warnings": list_warnings(model, sizes)}


def _run(arguments: Namespace) -> dict[str, Any]:
    from explorer.decisions.cost import summarise_with_cost

    study = study_of(arguments)
    return summarise_with_cost(run_and_export(study, arguments), study.sections.get("prices", {}))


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
