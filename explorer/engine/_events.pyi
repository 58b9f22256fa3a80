from typing import Any

from explorer.engine.program import Program
from explorer.engine.records import Rows

def run(
    program: Program, iterations: Rows, resources: Rows, memories: int, records: bool, cancelled: Rows, dtypes: Any
) -> tuple[bool, list[int], int, int, Rows, Rows, Rows, Rows, Rows, Rows]: ...
