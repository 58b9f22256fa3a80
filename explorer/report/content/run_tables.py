"""The tables of a run's report."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from explorer.analysis.metrics.operators import operator_figures, passes, repeats
from explorer.analysis.metrics.run_path import PATH_PARTS, critical_path_s
from explorer.analysis.metrics.specs import describe_chip
from explorer.drawing import theme
from explorer.drawing.captions import cause_colour
from explorer.hardware.chip import Chip
from explorer.report.content.document import Cell, Table
from explorer.report.framing import Subject
from explorer.units.display import format_bytes, format_number, format_seconds, format_share, format_si, format_time
from explorer.wording.facts import leading_plans, traffic_facts
from explorer.wording.headline import plan_outcome
from explorer.wording.limits import STAGE_TIMES, cause_names

MOST_LAYER_ROWS = 130


def facts_table(facts: Iterable[tuple[str, str]], columns: int = 2) -> Table:
    """Names and figures, in pairs of columns."""
    cells = [[Cell(name), Cell(text, 0)] for name, text in facts]
    height = -(-len(cells) // columns)
    cells += [[Cell(""), Cell("")]] * (height * columns - len(cells))
    return Table([""] * 2 * columns, [[cell for pair in cells[at::height] for cell in pair] for at in range(height)])


def totals_table(summary: dict[str, Any]) -> Table:
    window = format_seconds(summary["peak_power_window_s"])
    return facts_table(
        [
            ("Latency", format_seconds(summary["latency_s"])),
            ("Matrix work", format_si(summary["matmul_flops"], "FLOP", lowest=0)),
            ("Energy", format_si(summary["energy_j"], "J")),
            ("Mean power", format_si(summary["avg_power_w"], "W")),
            (f"Peak power, over {window}", format_si(summary["peak_power_w"], "W")),
            *traffic_facts(summary),
        ]
    )


def _time_table(subject: Subject, heading: str, groups: list[tuple[str, list[int]]]) -> Table:
    """A row adds up its operators, with all their repeats. Its time is that on the path of one token or step."""
    result = subject.result
    run = subject.result.run
    figures = operator_figures(subject.result)
    names = cause_names(run.chip)
    sums = []
    for name, members in groups:
        by_cause = Counter[str]()
        time_ps = 0.0
        flops = 0.0
        dram_bytes = 0.0
        energy_j = 0.0
        for index in members:
            scheduled = run.timeline[index]
            own = figures[index]
            count = float(repeats(run, scheduled))
            by_cause[result.totals[scheduled.kernel_run].cause] += round(
                scheduled.kernel_run.duration_ps * count * passes(run, scheduled)
            )
            time_ps += scheduled.kernel_run.duration_ps * result.path.own_runs[index]
            flops = flops + float(own.matmul_flops) * count
            dram_bytes = dram_bytes + own.dram_traffic_bytes * count
            energy_j += own.energy_j * count
        sums.append((name, by_cause.most_common(1)[0][0], (time_ps, flops, dram_bytes, energy_j)))
    if not subject.framing.range_ps:
        waits = (
            (PATH_PARTS["waiting"], "waiting", critical_path_s(run, result.path)["waiting"] * 1e12),
            (STAGE_TIMES["host_wait_s"], "host_wait", result.path.host_wait_ps),
        )
        sums += [(name, cause, (wait_ps, 0, 0, 0)) for name, cause, wait_ps in waits if wait_ps]
    whole = [sum(column) for column in zip(*(amounts for *_, amounts in sums), strict=True)]

    def cells(time_ps: float, flops: float, dram_bytes: float, energy_j: float) -> list[Cell]:
        return [
            Cell(format_time(time_ps), time_ps),
            Cell(format_share(time_ps / (whole[0] or 1)), time_ps),
            Cell(format_si(flops, "FLOP", lowest=0), flops),
            Cell(format_bytes(dram_bytes), dram_bytes),
            Cell(format_si(energy_j, "J"), energy_j),
        ]

    return Table(
        [heading, "Limited by", "Time", "Share", "Matrix work", "DRAM traffic", "Energy"],
        [
            [Cell(name), Cell(names.get(cause, "Other micro-batches"), None, cause_colour(cause)), *cells(*row)]
            for name, cause, row in sums
        ],
        [Cell("Total"), Cell(""), *cells(*whole)],
    )


def layer_table(subject: Subject) -> Table:
    """Where layers are too many for a row each, those whose names differ only in their last number share one."""
    run = subject.result.run
    groups = dict[object, list[int]]()
    is_folded = len({run.timeline[index].layer for index in subject.operator_ids}) > MOST_LAYER_ROWS
    for index in subject.operator_ids:
        layer = run.timeline[index].layer
        key = re.sub(r"\d+(?=\D*$)", "", run.partition.layers[layer].name) if is_folded else layer
        groups.setdefault(key, []).append(index)
    rows = []
    for members in groups.values():
        others = len({run.timeline[index].layer for index in members}) - 1
        name = run.partition.layers[run.timeline[members[0]].layer].name
        rows.append((name + f" and {format_number(others)} more" * bool(others), members))
    return _time_table(subject, "Layer", rows)


def operator_table(subject: Subject, most: int = 16) -> Table:
    """By name over all layers, the longest first."""
    run = subject.result.run
    groups = dict[str, list[int]]()
    for index in subject.operator_ids:
        groups.setdefault(run.timeline[index].kernel_run.work.name, []).append(index)

    def time_ps(members: list[int]) -> float:
        return sum(
            run.timeline[index].kernel_run.duration_ps * subject.result.path.own_runs[index] for index in members
        )

    rows = sorted(groups.items(), key=lambda group: -time_ps(group[1]))
    if len(rows) > most + 1:
        rows[most:] = [(f"{len(rows) - most:,} others", [index for _, members in rows[most:] for index in members])]
    return _time_table(subject, "Operator", rows)


def plan_table(summary: dict[str, Any]) -> Table:
    rows = [
        [Cell(plan["text"]), Cell(f"rejected. {plan['reason']}"), Cell("", 0)]
        if "reason" in plan
        else [Cell(plan["text"]), Cell(plan["status"]), Cell(plan_outcome(plan), plan["latency_s"])]
        for plan in leading_plans(summary)
    ]
    return Table(["Plan", "Status", "Latency"], rows)


def input_table(chip: Chip) -> Table:
    rows = [
        [
            Cell(one["key"]),
            Cell(one["text"]),
            Cell(one["status"], None, theme.STATUS.get(one["status"])),
            Cell(one["source"]),
        ]
        for one in describe_chip(chip)["figures"]
    ]
    return Table(["Figure", "Value", "Status", "Source"], rows)
