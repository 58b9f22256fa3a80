import numpy as np
from numpy.typing import NDArray

from explorer.engine.program import Program
from explorer.engine.records import Iterations, Outcome, Resources

def run(
    program: Program,
    iterations: Iterations,
    resources: Resources,
    memories: int,
    records: bool,
    cancelled: NDArray[np.uint8],
) -> Outcome: ...
