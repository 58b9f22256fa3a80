"""Stop work that is under way on another thread."""

import numpy as np


class Cancelled(Exception):
    pass


class Cancellation:
    """A flag that another thread may set; the event loop reads it without the GIL."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.uint8)

    def cancel(self) -> None:
        self.flag[0] = 1

    @property
    def is_set(self) -> bool:
        return bool(self.flag[0])
