"""What each command does. Heavy modules are imported by the commands that need them."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from explorer.display import printable
from explorer.errors import InputError

if TYPE_CHECKING:
    from explorer.plan.options import Options


def execute(arguments: Namespace) -> int:
    if arguments.command is None:
        raise InputError("no command was given", "See chip-explorer --help.")
    if arguments.command == "open":
        from explorer.cli.window import open_run

        return open_run(options_of(arguments), arguments)
    value = {"list": _list, "spec": _spec, "model": _model, "run": _run}[arguments.command](arguments)
    warn(value.get("warnings", ()))
    if arguments.json:
        print(json.dumps(value, indent=2, allow_nan=False))
    else:
        from explorer.cli.tables import PRINTERS

        PRINTERS[arguments.command](value)
    return 0


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)


def options_of(arguments: Namespace) -> "Options":
    from explorer.plan.options import Options

    given: dict[str, Any] = vars(arguments) | {
        "fusion": arguments.fusion == "on",
        "settings": tuple(arguments.settings),
    }
    return Options(**{field.name: given[field.name] for field in fields(Options)})


def _list(arguments: Namespace) -> dict[str, Any]:
    from explorer.hardware.layers import shipped_chips
    from explorer.workload.models import presets

    return {"chips": shipped_chips(), "models": presets(), "tours": []}


def _spec(arguments: Namespace) -> dict[str, Any]:
    from explorer.analysis.specs import describe_chip
    from explorer.hardware.chip import load_chip

    return describe_chip(load_chip(arguments.chip, arguments.settings))


def _model(arguments: Namespace) -> dict[str, Any]:
    from explorer.workload.models import count_model, load_model
    from explorer.workload.phases import choose_sizes, list_warnings

    model, lengths = (
        load_model(arguments.model, arguments.dims),
        (arguments.batch, arguments.tokens, arguments.output_tokens),
    )
    sizes = choose_sizes(model, arguments.phase, *lengths, arguments.skew, arguments.optimiser, arguments.recompute)
    return count_model(model, sizes) | {"warnings": list_warnings(model, sizes)}


def _run(arguments: Namespace) -> dict[str, Any]:
    from explorer.analysis.result import Result
    from explorer.analysis.summary import summarise
    from explorer.plan.run import simulate
    from explorer.report.export import check_ending, export

    for path in arguments.export:
        check_ending(path)
    result = Result(simulate(options_of(arguments)))
    for path in arguments.export:
        export(result, path)
    return summarise(result)
