"""A run as NumPy structured arrays, whose columns have public names and do not follow the engine's layouts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explorer.analysis.metrics.json_form import to_json
from explorer.analysis.metrics.operators import list_operators
from explorer.analysis.result import Result
from explorer.analysis.trace.task_facts import resource_name
from explorer.engine.records import Op, Wait
from explorer.hardware.machine import Unit


def _table(columns: dict[str, NDArray[Any]]) -> NDArray[np.void]:
    length = len(next(iter(columns.values())))
    table = np.empty(length, [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column
    table.flags.writeable = False
    return table


def operator_array(result: Result) -> NDArray[np.void]:
    """A row for each scheduled operator. FLOPs and bytes are floats, because a large system's overflow 64 bits."""
    rows = [to_json(row) | {"fused": ", ".join(row.fused)} for row in list_operators(result, by_operator=True)]
    columns = {}
    for key in rows[0]:
        dtype = np.float64 if key.endswith(("_flops", "_bytes")) else None
        columns[key] = np.array([row[key] for row in rows], dtype)
    return _table(columns)


def span_array(result: Result, operator_id: int, start_s: float) -> NDArray[np.void]:
    """A row for each time that a task of the operator holds a resource, in order of start."""
    machine = result.run.machine
    kernel_run = result.run.timeline[operator_id].kernel_run
    trace = result.recording(kernel_run).trace
    spans = trace.spans[np.argsort(trace.spans["start_ps"], kind="stable")]
    tasks = trace.tasks[spans["task"]]
    instructions = trace.task_instructions[spans["task"]]
    resources, resource_of = np.unique(spans["resource"], return_inverse=True)
    units = machine.resources["unit"][spans["resource"]]
    starts_ps = trace.unfolding.real_ps(spans["start_ps"])
    resource_names = np.array([resource_name(machine, resource) for resource in resources.tolist()], str)
    tensors = np.array([*(flow.name for flow in kernel_run.flows), ""])  # the last is for tasks that move none
    counts_cycles = units < Unit.SRAM
    return _table(
        {
            "task": spans["task"].astype(np.int64),
            "resource": resource_names[resource_of],
            "unit": np.array([unit.name.lower() for unit in Unit])[units],
            "tensor": tensors[np.where(instructions["op"] == Op.MOVE, instructions["flow"], -1)],
            "start_s": start_s + starts_ps * 1e-12,
            "duration_s": (spans["end_ps"] - spans["start_ps"]) * 1e-12,
            "cycles": np.where(counts_cycles, spans["amount"], 0),
            "bytes": np.where(counts_cycles, 0, spans["amount"]),
            "repeats": trace.iterations["weight"][tasks["iteration"]],
            "waited_for": np.array([wait.name.lower() for wait in Wait])[tasks["reason"]],
        }
    )
