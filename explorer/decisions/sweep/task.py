"""One point's run, as a worker does it. A task carries the user's files, so it needs nothing from the sender's disk."""

import json
import zlib
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from explorer.analysis.metrics.json_form import to_json
from explorer.analysis.result import Result
from explorer.decisions.cost.estimate import summarise_with_cost
from explorer.decisions.sweep.cache import product_version
from explorer.decisions.sweep.metrics import PointMetrics, PointWords, measure
from explorer.errors import InputError, describe_fault
from explorer.plan.options import Options
from explorer.runtime.cancellation import Cancelled
from explorer.runtime.pools import worker_cancellation
from explorer.simulation.run import simulate
from explorer.study.confinement import OwnFiles, unpack
from explorer.study.embedding import pack
from explorer.study.unpacking import Files, write_files

_SOURCE = "the sweep"


class Task(NamedTuple):
    options: Options  # naming the packed files
    files: Files
    hub_name: str  # which a packed config would lose
    prices: dict[str, float]
    originals: Options  # naming the sender's files


class PointOutcome(NamedTuple):
    """A run, deflated. Its operators, which are most of it, are read only on demand."""

    head: bytes
    operators: bytes = b""

    @classmethod
    def of(cls, run: dict[str, Any], measured: PointMetrics) -> "PointOutcome":
        head = [run | {"operators": None} if "operators" in run else run, measured.figures, asdict(measured.words)]
        return cls(*(zlib.compress(json.dumps(part).encode(), 1) for part in (head, run.get("operators"))))

    @classmethod
    def failed(cls, message: str) -> "PointOutcome":
        return cls.of({"error": message}, PointMetrics({}, PointWords(error=message)))

    @classmethod
    def from_bytes(cls, content: bytes) -> "PointOutcome":
        end = 4 + int.from_bytes(content[:4])
        return cls(content[4:end], content[end:])

    def to_bytes(self) -> bytes:
        return len(self.head).to_bytes(4) + self.head + self.operators

    def measured(self) -> PointMetrics:
        _, figures, words = json.loads(zlib.decompress(self.head))
        return PointMetrics(figures, PointWords(**words))

    def run(self, with_operators: bool = True) -> dict[str, Any]:
        """As `run --json` gives it, or its `error`."""
        run = json.loads(zlib.decompress(self.head))[0]
        if with_operators and "operators" in run:
            return run | {"operators": json.loads(zlib.decompress(self.operators))}
        return {key: value for key, value in run.items() if key != "operators"}


class Answer(NamedTuple):
    outcome: PointOutcome
    version: str  # of the product that ran it
    is_repeatable: bool = False  # another try would end the same, so it may be kept


def _simulate(task: Task, options: Options) -> Answer:
    version = product_version()
    try:
        result = Result(simulate(options, worker_cancellation))
        summary = summarise_with_cost(result, task.prices)
        if task.hub_name:
            summary = replace(summary, model=task.hub_name)
        return Answer(PointOutcome.of(to_json(summary), measure(result, summary)), version, is_repeatable=True)
    except InputError as error:
        return Answer(PointOutcome.failed(str(error)), version, is_repeatable=True)
    except Cancelled:
        raise
    except Exception as error:
        return Answer(PointOutcome.failed(describe_fault(error)), version)


def _run_without_cache(task: Task) -> Answer | None:
    """On temporary copies of the files. If the whole disk is full, on the sender's own, provided that they held."""
    with suppress(OSError, InputError), TemporaryDirectory() as name:
        write_files(Path(name), task.files)
        own = OwnFiles(Path(name), task.files, _SOURCE, None)
        options = task.options
        return _simulate(task, replace(options, chip=own.chip(options.chip), model=own.model(options.model)))
    answer = _simulate(task, task.originals)
    with suppress(InputError):
        if pack(task.originals)[1] == task.files:
            return answer
    return None


def run_task(task: Task) -> Answer:
    try:
        options = unpack(task.options, task.files, _SOURCE)
    except InputError as error:
        return _run_without_cache(task) or Answer(PointOutcome.failed(str(error)), product_version())
    return _simulate(task, options)
