"""Predict the rows of tables of measurements, and sum up the errors by chip and kind of work."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from explorer.accuracy.table import POWER_KEYS, SHIPPED, TIME_KEYS, UNFITTED_KEYS, Measurement, read_table
from explorer.analysis.metrics.summary import summarise, summarise_totals
from explorer.analysis.result import Result
from explorer.analysis.trust.coverage import Piece, kind_of_work, whole_of
from explorer.errors import InputError
from explorer.plan.options import Options
from explorer.runtime.cancellation import Cancellation
from explorer.runtime.workers import map_in_processes
from explorer.simulation.run import Run, simulate
from explorer.units.display import format_si

_SAMPLED_EACH = 8
_SAMPLED_MODELS = 2
_BY_WORK = (*TIME_KEYS, "embedding_hit_rate")  # errors of other figures are summed up apart


class Prediction(NamedTuple):
    row: dict[str, Any]  # one of the `rows` of `validate --json`
    piece: Piece | None = None  # the work, if its time was measured


def simulate_row(row: Measurement) -> Run:
    """Where the duration is measured, the clock is not ours to lower, so events cost their full energy."""
    held = ("energy.voltage_exponent=0",) if row.latency_s else ()
    return simulate(replace(row.options, settings=(*row.options.settings, *held)))


def predicted_value(run: Run, row: Measurement) -> float:
    totals = (summarise if row.key in UNFITTED_KEYS else summarise_totals)(Result(run))
    if row.key not in totals:
        raise InputError(f"this run has no {row.key}", "Check its phase.")
    if not row.latency_s:
        return totals[row.key]
    static_w = run.chip.energy.static_w * run.plan.chips
    energy_j = totals["energy_j"] + static_w * (row.latency_s - run.latency_s)
    return energy_j if row.key == "energy_j" else energy_j / row.latency_s


def predict(row: Measurement) -> dict[str, Any]:
    return _predict(row).row


def predict_all(
    measurements: Sequence[Measurement],
    progress: Callable[[float], None] | None = None,
    cancellation: Cancellation | None = None,
) -> list[Prediction]:
    return map_in_processes(_predict, measurements, progress, cancellation)


def _predict(row: Measurement) -> Prediction:
    defaults = asdict(Options("", ""))
    given = {name: value for name, value in asdict(row.options).items() if value != defaults[name]}
    described = given | {
        "table": row.table,
        "line": row.line,
        "split": row.split,
        "key": row.key,
        "measured": row.value,
    }
    described |= {name: text for name in ("relation", "note") if (text := getattr(row, name))}
    try:
        run = simulate_row(row)
        predicted = predicted_value(run, row)
    except InputError as error:
        return Prediction(described | {"predicted": None, "error": str(error)})
    ratio = {"at most": max(predicted / row.value, 1), "at least": min(predicted / row.value, 1)}
    work = "power" if row.key in POWER_KEYS else kind_of_work(run) if row.key in _BY_WORK else row.key
    deviation = ratio.get(row.relation, predicted / row.value) - 1
    described |= {"work": work, "predicted": predicted, "relative_error": deviation}
    return Prediction(described, whole_of(run) if row.key in TIME_KEYS else None)


def format_measured(value: float, key: str) -> str:
    unit = "/s" if key.endswith("_per_s") else {"s": "s", "w": "W", "j": "J", "bytes": "B"}.get(key.rpartition("_")[2])
    return format_si(value, unit) if unit else f"{value:.3g}"


def describe_row(row: dict[str, Any]) -> str:
    sizes = [f"{name} {row[name]:,}" for name in ("chips", "batch", "tokens") if name in row]
    words = [row[name] for name in ("phase", "dtype") if name in row]
    return ", ".join([f"{Path(row['model']).name} on {Path(row['chip']).stem}", *words, *sizes])


def summarise_errors(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for row in rows:
        if row["predicted"] is not None:
            groups[row["chip"], row["work"], row["split"]].append(row["relative_error"])
    return [
        {
            "chip": chip,
            "work": work,
            "split": split,
            "rows": len(errors),
            "mean_error": statistics.fmean(map(abs, errors)),
            "bias": statistics.median(errors),
            "worst_error": max(errors, key=abs),
        }
        for (chip, work, split), errors in sorted(groups.items())
    ]


def list_unused(measurements: Sequence[Measurement]) -> list[str]:
    return list(dict.fromkeys(warning for row in measurements for warning in row.warnings))


def validate(
    measurements: Sequence[Measurement],
    progress: Callable[[float], None] | None = None,
    cancellation: Cancellation | None = None,
) -> dict[str, Any]:
    """Under the keys of `chip-explorer validate --json`."""
    return report_errors(measurements, predict_all(measurements, progress, cancellation))


def report_errors(measurements: Sequence[Measurement], predictions: Sequence[Prediction]) -> dict[str, Any]:
    rows = [prediction.row for prediction in predictions]
    failed = [row for row in rows if row["predicted"] is None]
    if len(failed) == len(rows):
        raise InputError(failed[0]["error"], source=failed[0]["table"], line=failed[0]["line"])
    warnings = list_unused(measurements) + [f"{row['table']}, line {row['line']}: {row['error']}" for row in failed]
    return {"rows": rows, "summary": summarise_errors(rows), "warnings": warnings}


def read_tables(paths: Sequence[Path]) -> list[Measurement]:
    """With none, an even sample of the shipped `check` rows, and the published results."""
    if paths:
        return [row for path in paths for row in read_table(path)]
    groups = defaultdict(list)
    for path in sorted(set(SHIPPED.glob("*.csv")) - {SHIPPED / "published.csv"}):
        for row in read_table(path):
            groups[row.table, row.options.chip, row.split].append(row)
    checks = [rows for (_, _, split), rows in groups.items() if split == "check"]
    counts = [_SAMPLED_MODELS if rows[0].options.phase == "serve" else _SAMPLED_EACH for rows in checks]
    sample = [row for rows, count in zip(checks, counts, strict=True) for row in spread_evenly(rows, count)]
    return sample + read_table(SHIPPED / "published.csv")


def spread_evenly(rows: Sequence[Measurement], most: int) -> list[Measurement]:
    count = min(most, len(rows))
    return [rows[(2 * at + 1) * len(rows) // (2 * count)] for at in range(count)]
