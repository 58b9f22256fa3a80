"""A chip's record of what was checked: for each kind of work its error, and the formats and sizes of its rows."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from explorer.accuracy.results import Prediction
from explorer.analysis.trust.coverage import WorkPiece
from explorer.hardware.parts import AccuracyEntry


def record_accuracy(predictions: Sequence[Prediction]) -> list[AccuracyEntry]:
    """The entries of `accuracy`. A row that gives only a bound shows no error, so it is left out."""
    groups = defaultdict(list)
    for prediction in predictions:
        if not prediction.measurement.relation:
            groups[prediction.work].append(prediction)
    entries = []
    for work, own in sorted(groups.items()):
        error = statistics.fmean(abs(prediction.relative_error) for prediction in own)
        timed = [prediction.piece for prediction in own if prediction.piece]
        entries.append(AccuracyEntry(work=work, error=round(error, 3), rows=len(own), **_coverage(timed)))
    return entries


def _coverage(pieces: list[WorkPiece]) -> dict[str, Any]:
    if not pieces:
        return {}
    sizes = defaultdict(list)
    for piece in pieces:
        for name, size in piece.sizes.items():
            sizes[name].append(size)
    spans = {name: (min(own), max(own)) for name, own in sizes.items()}
    return {"covers": tuple(sorted({trait for piece in pieces for trait in piece.traits}))} | spans
