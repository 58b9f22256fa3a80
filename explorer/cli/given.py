"""What several commands make of their flags."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from explorer.cli.display_check import install_command, missing_packages
from explorer.cli.flags import with_flags
from explorer.decisions.study_sections import with_prices
from explorer.errors import InputError
from explorer.plan.options import Options
from explorer.report.export import FORMATS
from explorer.study.study_file import Study, read_study


def study_path(arguments: Namespace) -> Path | None:
    return Path(arguments.chip) if arguments.model is None else None


def study_of(arguments: Namespace) -> Study:
    """What `run` and `open` are asked for."""
    path = study_path(arguments)
    study = read_study(path) if path else Study(Options(arguments.chip, arguments.model))
    study = with_prices(study, getattr(arguments, "prices", ()), path)
    study = study.with_options(with_flags(study.options, arguments))
    return replace(study, view=with_flags(study.view, arguments))


def check_drawing(path: Path) -> None:
    if not FORMATS[path.suffix.lower()].usual_theme:
        return
    packages = missing_packages(for_x11=False)
    if packages:
        remedy = f"On Debian or Ubuntu, install them with: {install_command(packages)}"
        raise InputError("Qt lacks system libraries to draw this", remedy, source=str(path))
