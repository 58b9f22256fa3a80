"""A row for each operator. The headers are the JSON keys, which end in their units."""

import csv
import io

from explorer.analysis.operators import list_operators
from explorer.analysis.result import Result


def _cell(value: object) -> object:
    text = ", ".join(value) if isinstance(value, list) else value
    # A spreadsheet would run a name that starts like a formula.
    return f"'{text}" if isinstance(text, str) and text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def operators_csv(result: Result) -> bytes:
    operators, text = list_operators(result), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(operators[0])
    writer.writerows([_cell(value) for value in operator.values()] for operator in operators)
    return text.getvalue().encode()
