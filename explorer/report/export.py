"""Choose a writer by a file's ending, and save what it makes. Qt loads only for the writers that draw."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from explorer.analysis.metrics.summary import summarise_totals
from explorer.analysis.result import Result
from explorer.errors import InputError
from explorer.files.text import check_output, named_path, write_whole
from explorer.hardware.spec.layers import locate_chip, read_layers
from explorer.plan.options import Options
from explorer.report.framing import Framing, Progress, Subject
from explorer.report.writers.operators_csv import operators_csv
from explorer.report.writers.perfetto import perfetto_trace
from explorer.study.study_file import Study, study_bytes
from explorer.study.words import STUDY_ENDING
from explorer.workload.models import model_files

Writer = Callable[[Subject], bytes]


class ExportFormat(NamedTuple):
    name: str
    write: Writer
    usual_theme: str | None = None  # of a format that is drawn, where no window or flag chooses one


def _html(subject: Subject) -> bytes:
    from explorer.report.content.run_report import html_report

    return html_report(subject)


def _pdf(subject: Subject) -> bytes:
    from explorer.report.content.run_report import pdf_report

    return pdf_report(subject)


def _png(subject: Subject) -> bytes:
    from explorer.report.writers.pictures import png_picture

    return png_picture(subject)


def _svg(subject: Subject) -> bytes:
    from explorer.report.writers.pictures import svg_picture

    return svg_picture(subject)


def _gif(subject: Subject) -> bytes:
    from explorer.report.writers.animation import gif_animation

    return gif_animation(subject)


def _study(subject: Subject) -> bytes:
    totals = summarise_totals(subject.result)
    return study_bytes(subject.study.with_record("run", [totals]))


FORMATS = {
    ".html": ExportFormat("Report for a browser", _html, "light"),
    ".pdf": ExportFormat("Report in pages", _pdf, "light"),
    ".json": ExportFormat("Perfetto trace", perfetto_trace),
    ".csv": ExportFormat("Table of operators", operators_csv),
    ".png": ExportFormat("Picture", _png, "dark"),
    ".svg": ExportFormat("Vector picture", _svg, "dark"),
    ".gif": ExportFormat("Animation", _gif, "dark"),
    STUDY_ENDING: ExportFormat("Study", _study),
}


# Of a comparison or a sweep.
SUMMARY_FORMATS = {ending: FORMATS[ending].name for ending in (".html", ".pdf", ".csv", STUDY_ENDING)}
SUMMARY_FORMATS[".csv"] = "Table"


def files_of(runs: Iterable[Options], study_path: Path | None = None) -> Iterator[Path]:
    """What some runs would read, for exports to keep off. A name that leads nowhere is the run's own to refuse."""
    yield from filter(None, [study_path])
    for chip, model in dict.fromkeys((options.chip, options.model) for options in runs):
        with suppress(InputError):
            yield from [*model_files(model), named_path(chip)]
            yield from (layer.path for layer in read_layers(locate_chip(chip)) if layer.path)


def render(chosen: ExportFormat, subject: Subject) -> bytes:
    if not chosen.usual_theme:
        return chosen.write(subject)
    from explorer.report.writers.devices import drawing

    with drawing(subject.framing.theme, chosen.usual_theme):
        return chosen.write(subject)


def export(
    result: Result,
    path: Path,
    study: Study | None = None,
    report: Progress = lambda _: None,
    framing: Framing | None = None,
) -> None:
    """`study` is the run with its view. `report` hears the share done, and may raise to leave the file as it was."""
    check_output(path, FORMATS, result.run.input_files)
    subject = Subject(result, study or Study(result.run.options), framing or Framing(), report)
    content = render(FORMATS[path.suffix.lower()], subject)
    report(1)
    write_whole(path, content)
