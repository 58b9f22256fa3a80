"""A row for each operator. The headers are the JSON keys, which end in their units."""

from explorer.analysis.metrics.operators import list_operators
from explorer.analysis.metrics.summary_types import OperatorRow
from explorer.report.framing import Subject
from explorer.report.writers.csv_table import csv_bytes


def operators_csv(subject: Subject) -> bytes:
    """A range lies within one micro-batch, so there a row stands for all of them."""
    if subject.framing.range_ps:
        by_id = list_operators(subject.result, by_operator=True)
        rows = [by_id[operator_id] for operator_id in subject.operator_ids]
    else:
        rows = list_operators(subject.result)
    return csv_bytes(OperatorRow._fields, rows)
