"""What the arrays of a picture hold. Lengths are in pixels or in a plan's own units, whole or not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rectangles = NDArray[Any]  # a row for each: x, y, width and height
Segments = NDArray[Any]  # a row for each: x1, y1, x2 and y2
Positions = NDArray[Any]  # the last axis is x and y
Size = NDArray[Any]  # one width and height
Values = NDArray[Any]  # one number for each of some things
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
