"""The command `run`, whose simulation and exports `open` shares."""

from argparse import Namespace
from dataclasses import replace

from explorer.analysis.result import Result
from explorer.cli.given import check_drawing, study_of, study_path
from explorer.decisions.cost.estimate import CostedSummary, summarise_with_cost
from explorer.files.text import check_output
from explorer.report.export import FORMATS, export, files_of
from explorer.report.framing import Framing, range_of
from explorer.report.panels import PICTURED
from explorer.simulation.run import simulate
from explorer.study.study_file import Study


def run_and_export(study: Study, arguments: Namespace) -> Result:
    for path in arguments.export:
        check_output(path, FORMATS, files_of([study.options], study_path(arguments)))
        check_drawing(path)
    result = Result(simulate(study.options))
    for path in arguments.export:
        export(result, path, study, framing=_framing(arguments, result))
    return result


def _framing(arguments: Namespace, result: Result) -> Framing:
    given = vars(arguments)
    range_ps = range_of(result, arguments.range) if "range" in given else None
    panel = given.get("pictured", given.get("panel"))
    return Framing(range_ps, panel if panel in PICTURED else None, given.get("theme"))


def run_one(arguments: Namespace) -> CostedSummary:
    study = study_of(arguments)
    summary = summarise_with_cost(run_and_export(study, arguments), study.sections.get("prices", {}))
    return replace(summary, warnings=[*summary.warnings, *study.changes("run", [summary])])
