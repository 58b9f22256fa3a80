"""The chain of tasks that sets a kernel run's length: from its last task back through what each last waited for."""

import numpy as np

from explorer.analysis.trace.recording import Recording
from explorer.engine.records import Ints


def critical_tasks(recording: Recording, last_task: int | None = None) -> Ints:
    """Indices of the recording's tasks, in time order, up to `last_task` or the one that ends the kernel run."""
    tasks = recording.trace.tasks
    if not len(tasks):
        return np.zeros(0, np.int64)
    task = int(tasks["end_ps"].argmax()) if last_task is None else last_task
    waited_for = tasks["waited_for"]
    path = dict[int, None]()  # a set that keeps its order
    # Two blocks can each queue behind the other on different links, so the chain can come back on itself.
    while task >= 0:
        path[task] = None
        earlier = int(waited_for[task])
        task = _before_the_queue(recording, task, path) if earlier in path else earlier
    return np.array(list(path)[::-1], np.int64)


def _before_the_queue(recording: Recording, task: int, path: dict[int, None]) -> int:
    """The task whose end made this one ready."""
    tasks = recording.trace.tasks
    ended_ps = tasks["end_ps"][:task]
    earlier = np.flatnonzero(ended_ps <= tasks["ready_ps"][task])
    latest_first = earlier[np.argsort(-ended_ps[earlier], kind="stable")]
    return next((int(other) for other in latest_first if other not in path), -1)
