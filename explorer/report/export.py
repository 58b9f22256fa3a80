"""Choose a writer by a file's ending, and save what it makes."""

from collections.abc import Callable, Iterable
from pathlib import Path

from explorer.analysis.result import Result
from explorer.errors import InputError
from explorer.files import write_whole
from explorer.report.operators_csv import operators_csv
from explorer.report.perfetto import perfetto_trace

FORMATS: dict[str, tuple[str, Callable[[Result], bytes]]] = {
    ".json": ("Perfetto trace", perfetto_trace),
    ".csv": ("Table of operators", operators_csv),
}


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        known = " or ".join(f"{ending} ({name})" for ending, (name, _) in FORMATS.items())
        raise InputError("there is no export with this ending", f"Use {known}.", source=str(path))


def protect_inputs(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError("this is one of the run's inputs", "Choose another name.", source=str(path))


def export(result: Result, path: Path) -> None:
    check_ending(path)
    protect_inputs(path, result.run.input_files)
    write_whole(path, FORMATS[path.suffix.lower()][1](result))
