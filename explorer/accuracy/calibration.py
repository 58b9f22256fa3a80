"""Fit a chip's constants to measurements: find each row's slopes with its plan held, solve, plan again, and repeat."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from explorer.accuracy.chip_writer import extended_files, write_fitted_chip
from explorer.accuracy.constants import CONSTANTS, SEEN_IN_TIMINGS, Constant
from explorer.accuracy.record import record_accuracy
from explorer.accuracy.sensitivity import Slopes, extrapolate, find_slopes
from explorer.accuracy.table import POWER_KEYS, UNFITTED_KEYS, Measurement
from explorer.accuracy.validation import list_unused, predict_all, report_errors, spread_evenly
from explorer.engine.records import Rows
from explorer.errors import InputError
from explorer.files.text import check_output
from explorer.hardware.chip import Chip
from explorer.hardware.spec.loading import load_chip
from explorer.runtime.workers import map_in_processes
from explorer.workload.models import model_files
from explorer.workload.single import FORMS, is_collective

Progress = Callable[[str, float], None]
ROUNDS = 3
_MOST_KERNELS = 280
_MOST_COLLECTIVES = 120
_MOST_MODELS = 28
_FIRST_REACH = 3.0  # the factor by which a constant may move in the first round; it shrinks in each
_NOISE = 0.04  # errors beyond this count by their size rather than its square
_PULL = 0.03  # towards where a constant started, so that one which the rows hardly see stays there
_UNSEEN = 0.004  # a constant that moves no row by this share of its own change is not fitted


class _Fit:
    def __init__(self, chip: Chip, reference: str, progress: Progress) -> None:
        self.chip = chip
        self.reference = reference
        self.progress = progress
        self.values = {constant: constant.value(chip) for constant in CONSTANTS if constant.is_free(chip)}
        self.values = {one: float(np.clip(value, *one.bounds(chip))) for one, value in self.values.items()}
        self._first = dict(self.values)
        self.fitted: dict[Constant, str] = {}  # each with the tables that it was fitted to
        # Whole models are slow to plan, and their energy is nearly linear, so their first slopes serve every round.
        self._kept: dict[Measurement, Slopes] = {}

    def on_chip(self, row: Measurement) -> Measurement:
        settings = (*(one.setting(self.values[one]) for one in CONSTANTS if one in self.fitted), *row.options.settings)
        return row._replace(options=replace(row.options, chip=self.reference, settings=settings))

    def improve(self, title: str, rows: list[Measurement], free: list[Constant], reach: float) -> None:
        values = {constant: self.values[constant] for constant in free}
        # A format's own energy has to be stated, or it would follow the 16-bit one.
        stated = tuple(one.setting(value) for one, value in values.items())
        anew = [row for row in rows if row not in self._kept]
        placed = [self.on_chip(row) for row in anew]
        placed = [row._replace(options=replace(row.options, settings=stated + row.options.settings)) for row in placed]
        jobs = [(row, values) for row in placed]
        found = dict(zip(anew, map_in_processes(find_slopes, jobs, partial(self.progress, title)), strict=True))
        self._kept |= {row: own for row, own in found.items() if row.latency_s}
        slopes = [(self._kept | found)[row] for row in rows]
        signs = np.array([-1 if one.is_rate else 1 for one in free])
        now = np.array(list(values.values()))
        limits = np.sort(np.log(np.array([one.bounds(self.chip) for one in free]) / now[:, None]) * signs[:, None])
        moved = np.log(now / [self._first[one] for one in free]) * signs

        def errors(logs: Rows) -> Rows:
            return _errors(rows, slopes, np.expm1(logs), np.expm1(logs + moved))

        def residuals(logs: Rows) -> Rows:
            return np.concatenate([errors(logs), _PULL * (moved + logs)])

        seen = [abs(errors(nudge) - errors(0 * now)).max() > _UNSEEN for nudge in np.eye(len(free)) / 2]
        bounds = np.clip(limits, -np.log(reach), np.log(reach)).T * seen + np.array([[-1e-9], [1e-9]])
        logs = least_squares(residuals, 0 * now, bounds=bounds, loss="soft_l1", f_scale=_NOISE, max_nfev=40).x
        for constant, value, is_seen in zip(free, now * np.exp(logs * signs), seen, strict=True):
            if is_seen:
                self.values[constant] = float(np.clip(value, *constant.bounds(self.chip)))
                self.fitted[constant] = " and ".join(
                    sorted({row.table for row in rows if constant.acts_on == "energy" or not row.latency_s})
                )


def _errors(rows: list[Measurement], slopes: list[Slopes], changes: Rows, since_first: Rows) -> Rows:
    pairs = zip(rows, slopes, strict=True)
    errors = np.array(
        [extrapolate(row, own, since_first if row.latency_s else changes) / row.value - 1 for row, own in pairs]
    )
    relations = np.array([row.relation for row in rows])
    return np.where((relations == "at most") & (errors < 0) | (relations == "at least") & (errors > 0), 0, errors)


def _own_rows(reference: str, chip: Chip, rows: Sequence[Measurement]) -> list[Measurement]:
    """Those that name the chip or a file that it extends, the nearest first; or all, if they name only one."""
    for path in reversed(chip.files):
        if own := [row for row in rows if Path(row.options.chip).stem.lower() == path.stem.lower()]:
            return own
    if len(named := sorted({row.options.chip for row in rows})) > 1:
        remedy = f"The tables have {', '.join(named)}. Calibrate one of those, or a file that extends it."
        raise InputError(f"no row is of {reference}", remedy)
    return list(rows)


def calibrate(
    reference: str, measurements: Sequence[Measurement], output: Path, progress: Progress, rounds: int = ROUNDS
) -> dict[str, Any]:
    """Write the fitted chip, and return the keys of `chip-explorer calibrate --json`."""
    chip = load_chip(reference)
    models = [path for model in {row.options.model for row in measurements} for path in model_files(model)]
    check_output(output, [".toml"], [*extended_files(chip), *models])
    own = _own_rows(reference, chip, measurements)
    if not (rows := [row for row in own if row.key not in UNFITTED_KEYS]):
        raise InputError(f"{own[0].key} cannot be fitted", "Add times, rates, mean powers or energies.")
    if not any(row.split for row in rows):
        rows = [row._replace(split="check" if at % 2 else "fit") for at, row in enumerate(rows)]
    fitting, checking = ([row for row in rows if (row.split == "check") == is_held] for is_held in (False, True))
    if not fitting:
        raise InputError("every row is marked check, so there is nothing to fit", "Mark some rows fit.")
    fit = _Fit(chip, reference, progress)
    for title, group, acts_on, count in _list_passes(fitting, rounds):
        has_power = any(row.key in POWER_KEYS for row in group)
        free = [one for one in fit.values if one.acts_on in acts_on]
        free = [one for one in free if one.acts_on != "energy" or has_power or one.key in SEEN_IN_TIMINGS]
        for number in range(count if group and free else 0):
            reach = 100 if count == 1 and acts_on == ("server",) else _FIRST_REACH ** (1 / (number + 1))
            fit.improve(f"Fitting {title}, round {number + 1} of {count}", group, free, reach)
    if not fit.fitted:
        cause = "these rows move no figure that can be fitted: whole models set only energies and a server's overheads"
        raise InputError(cause, "Add timings of single operators.")
    # What is checked is what is written: each value as its text reads back.
    texts = {constant: constant.text(fit.values[constant]) for constant in CONSTANTS if constant in fit.fitted}
    settings = tuple(f"{constant.key}={text}" for constant, text in texts.items())
    held = [
        row._replace(options=replace(row.options, chip=reference, settings=settings + row.options.settings))
        for row in checking
    ]
    predictions = predict_all(held, lambda done: progress("Checking on the other rows", done))
    checked = report_errors(held, predictions) if held else {}
    write_fitted_chip(chip, texts, fit.fitted, record_accuracy(predictions), output)
    constants = [
        {"key": one.key, "value": fit.values[one], "text": text, "before": one.text(one.value(chip))}
        for one, text in texts.items()
    ]
    warnings = [*list_unused(own), *checked.get("warnings", ["No row was held back, so the error is not known."])]
    warnings += [f"Rows of {row.key} cannot be fitted, and are left out." for row in own if row.key in UNFITTED_KEYS]
    found = {"summary": checked.get("summary", []), "warnings": list(dict.fromkeys(warnings))}
    return {"chip": chip.name, "output": str(output), "constants": constants, "fit_rows": len(fitting)} | found


def _list_passes(rows: list[Measurement], rounds: int) -> list[tuple[str, list[Measurement], tuple[str, ...], int]]:
    """Kernels, then links, then servers: each is fitted on top of the ones before."""
    collectives = [row for row in rows if is_collective(row.options.model)]
    others = [row for row in rows if not is_collective(row.options.model)]
    kernels = [row for row in others if row.options.model.partition(":")[0] in FORMS]
    models = [row for row in others if row.options.model.partition(":")[0] not in FORMS]
    powers = spread_evenly([row for row in models if row.key in POWER_KEYS], _MOST_MODELS)
    servers = spread_evenly([row for row in models if row.options.phase == "serve"], _MOST_MODELS)
    return [
        (
            "kernels",
            spread_evenly(kernels, _MOST_KERNELS) + powers,
            ("resources", "program", "rotation", "energy"),
            rounds,
        ),
        ("collectives", spread_evenly(collectives, _MOST_COLLECTIVES), ("collective",), max(rounds, ROUNDS) + 1),
        ("serving", servers, ("server",), 1),
    ]
