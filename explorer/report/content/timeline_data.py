"""What the page's script needs to draw the timeline: each distinct operator's curves once, and where they repeat."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from PySide6.QtGui import QColor

from explorer.analysis.bottleneck.causes import resource_names
from explorer.analysis.trace import curves
from explorer.analysis.trace.tracks import link_track_title, measure
from explorer.drawing import theme
from explorer.drawing.captions import power_names
from explorer.engine.records import Floats
from explorer.report.framing import Subject
from explorer.simulation.kernel_runs import KernelRun
from explorer.simulation.timeline import ScheduledOperator
from explorer.units.display import printable
from explorer.wording.limits import cause_names
from explorer.wording.work import describe_work

_ALL_BINS = 60_000  # shared among the distinct operators, which keeps the page to a few MB
_FEWEST_BINS = 4
_MOST_BINS = 400
# An operator with more events is slow to measure. If it lasts under 1/200 of the span, it is spread evenly.
_MOST_EVENTS = 300_000
_BRIEF = 200
_FULL = 10_000  # curves are whole numbers, in parts of a track's limit


def _tracks(subject: Subject) -> list[dict[str, Any]]:
    chip = subject.result.run.chip
    names = resource_names(subject.result.run.chip)

    def track(title: str, unit: str, limit: float, series: list[tuple[str, QColor]]) -> dict[str, Any]:
        parts = [{"name": printable(name), "colour": colour.name()} for name, colour in series]
        return {"title": printable(title), "unit": unit, "limit": limit, "series": parts}

    titles = {"matrix": "Matrix units", "vector": "Vector units", "noc": "Busiest NoC link"}
    titles |= {bound: names.get(bound, "") for bound in ("dram", "link", "host")}
    titles["link"] = link_track_title(subject.result)
    powers = power_names(chip)
    return [
        *(track(title, "%", 100, [(title, theme.BOUND[bound])]) for bound, title in titles.items()),
        track(
            "SRAM held",
            "B",
            chip.sram_bytes,
            [(theme.TENSOR_NAMES[kind], theme.TENSOR[kind]) for kind in sorted(theme.TENSOR)],
        ),
        track("Power", "W", chip.power_cap_w, [(powers.get(row, ""), theme.POWER[row]) for row in curves.POWER_ROWS]),
    ]


def timeline_data(subject: Subject, recorded: Iterable[int]) -> dict[str, Any]:
    """`recorded` is as `Subject.recorded` gives it."""
    result = subject.result
    run = result.run
    chip = run.chip
    # By kernel run and then by what is resident, which may differ between its repeats.
    places: dict[KernelRun, dict[int, list[ScheduledOperator]]] = {}
    for scheduled in subject.operators:
        places.setdefault(scheduled.kernel_run, {}).setdefault(id(scheduled.holdings), []).append(scheduled)
    most_bins = min(max(_ALL_BINS // sum(map(len, places.values())), _FEWEST_BINS), _MOST_BINS)
    known = dict[tuple[int, ...], int]()
    names = cause_names(chip)
    kinds = list[object]()
    operators = []

    def keep(shares: Floats) -> list[int]:
        rows = np.rint(shares * _FULL).astype(int).tolist()
        return [known.setdefault(tuple(row if len(set(row)) > 1 else row[:1]), len(known)) for row in rows]

    for operator_id in recorded:
        first = run.timeline[operator_id]
        kernel_run = first.kernel_run
        if not kernel_run.duration_ps:
            continue
        bound = result.totals[first.kernel_run].bound
        is_even = kernel_run.totals.events > _MOST_EVENTS and _BRIEF * kernel_run.duration_ps < np.ptp(subject.span_ps)
        bins = 1 if is_even else min(most_bins, kernel_run.duration_ps)
        edges_ps = curves.bin_edges(first.start_ps, first.end_ps, bins)
        about = printable(describe_work(run, kernel_run))
        if is_even:
            about += " · drawn from its totals"
        values = measure(result, edges_ps, ()).values
        loads = [values["tiles"].mean(axis=1), *(values[name] for name in ("noc", "dram", "link", "host"))]
        busy = keep(np.vstack(loads))
        power = keep(values["power"] / chip.power_cap_w)
        buffers = values["sram"] - curves.last_level_bytes(result, edges_ps)
        for alike in places[kernel_run].values():
            held = curves.last_level_bytes(result, edges_ps + alike[0].start_ps - first.start_ps) + buffers
            operators += [(scheduled.start_ps, len(kinds), scheduled.layer) for scheduled in alike]
            kinds.append(
                {
                    "name": printable(kernel_run.work.name),
                    "about": about,
                    "bound": printable(names[result.totals[kernel_run].cause]),
                    "colour": theme.BOUND[bound].name(),
                    "duration_ps": kernel_run.duration_ps,
                    "curves": [*busy, *keep(held / chip.sram_bytes), *power],
                }
            )
    return {
        "span_ps": [int(time_ps) for time_ps in subject.span_ps],
        "full": _FULL,
        "tracks": _tracks(subject),
        "layers": [printable(layer.name) for layer in run.partition.layers],
        "kinds": kinds,
        "operators": sorted(operators),
        "curves": list(known),
    }
