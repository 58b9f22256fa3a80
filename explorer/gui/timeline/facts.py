"""What lies under the pointer on the timeline."""

import numpy as np
from PySide6.QtCore import QPointF

from explorer.analysis.trace.curves import POWER_ROWS
from explorer.analysis.trace.task_facts import task_facts, task_title
from explorer.analysis.trace.tasks import place_task
from explorer.analysis.trace.tracks import Measured, tile_rows
from explorer.drawing import theme
from explorer.drawing.timeline.layout import Track
from explorer.drawing.timeline.painter import TimelinePainter
from explorer.gui.widgets.style import facts_html
from explorer.hardware.machine import Machine
from explorer.units.display import format_bytes, format_share, format_si, format_time
from explorer.wording.limits import verdict
from explorer.wording.work import describe_work
from explorer.workload.graph import Kind


def tile_at(machine: Machine, track: Track, y_px: float) -> int:
    rows = tile_rows(machine)
    row = min(int((y_px - track.box.top()) / track.box.height() * (rows[-1] + 1)), rows[-1])
    return int(np.searchsorted(rows, row))


def explain(timeline: TimelinePainter, measured: Measured | None, at: QPointF) -> str:
    if not (track := timeline.layout.track_at(at.y())):
        return ""
    result = timeline.result
    run = timeline.run
    time_ps = timeline.scale.time_ps(at.x())
    title = track.title
    if at.x() < track.box.left():
        members = len(timeline.layout.members.get(track.name, ()))
        return facts_html(title, [("Click", f"for its {members:,} rows")] * timeline.layout.can_unfold(track))
    if track.name in ("operators", "communication"):
        scheduled = run.timeline[run.operator_at(time_ps)]
        limit = verdict(run.chip, scheduled.kernel_run, result.totals[scheduled.kernel_run])[0]
        facts = [
            ("Work", describe_work(run, scheduled.kernel_run)),
            ("Time", format_time(scheduled.kernel_run.duration_ps)),
            ("", limit),
        ]
        times = (("Hidden communication", scheduled.hidden_ps), ("Exposed communication", scheduled.exposed_ps))
        facts += [(name, format_time(part_ps)) for name, part_ps in times if part_ps]
        return facts_html(result.operator_name(run.operator_at(time_ps)), facts)
    if not measured:
        return ""
    column = int(np.searchsorted(measured.edges_ps[1:-1], time_ps, "right"))
    if track.resource is None:
        values = measured.values[track.name][..., column]
    elif track.resource in measured.shares:
        values = measured.shares[track.resource][column, None]
    elif (slices := measured.slices.get(track.resource)) is not None:
        for index, task in slices[["operator_id", "task"]][
            (slices["start_ps"] <= time_ps) & (time_ps < slices["end_ps"])
        ].tolist():
            return facts_html(
                task_title(result, index, task), task_facts(result, place_task(result, index, task, time_ps))
            )
        values = np.zeros(1)
    else:
        return ""
    if track.resource is not None or track.name == "noc":
        facts = [("Load", format_share(values[0]))]
    elif track.name == "tiles":
        tile = tile_at(run.machine, track, at.y())
        title = run.machine.floorplan.nodes[run.machine.tiles[tile]].name
        title += " and its neighbours" * (run.chip.tiles.count > values.shape[1])
        shares = zip(
            (run.chip.matrix.label, run.chip.vector.label), values[:, tile_rows(run.machine)[tile]], strict=True
        )
        facts = [(label, f"{format_share(share)} busy") for label, share in shares]
    elif track.name == "sram":
        facts = [(theme.TENSOR_NAMES[kind], format_bytes(values[kind])) for kind in Kind]
    elif track.name == "power":
        parts = zip((*POWER_ROWS, "total"), (*values, values.sum()), strict=True)
        facts = [(name, format_si(watts, "W", lowest=0)) for name, watts in parts]
    else:
        facts = [("Mean load", format_share(values[0]))]
    return facts_html(f"{title} at {format_time(time_ps, 5)}", facts)
