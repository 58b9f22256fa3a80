"""Run many points in workers, keep each as it finishes, and hand them back in order. Only a few are held at once."""

import hashlib
import json
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace

from explorer.decisions.cost.prices import Prices
from explorer.decisions.sweep.cache import PointCache
from explorer.decisions.sweep.definition import Sweep
from explorer.decisions.sweep.pools import DaskPool, LocalPool
from explorer.decisions.sweep.task import Answer, Outcome, Task
from explorer.errors import InputError
from explorer.hardware.spec.loading import load_chip
from explorer.plan.options import Options
from explorer.runtime.cancellation import Cancellation, Cancelled
from explorer.study.embedding import pack
from explorer.workload.models import hub_repository, load_model
from explorer.workload.uncosted import check_whole

_AHEAD = 16  # points for each worker that may wait behind a slow one
_POLL_S = 0.1
_MOST_LOST_AT_FIRST = 3  # workers that cannot run at all must not be started anew for every point
_DIED = "The worker died twice on this point, perhaps for lack of memory. Try fewer workers, or a smaller run."


@dataclass(eq=False)
class _Entry:
    outcome: Outcome | None = None
    task: Task | None = None
    key: str = ""
    is_suspect: bool = False  # a worker died while it ran


def check_inputs(sweep: Sweep) -> None:
    """What is wrong with every point is bad input, not a result."""
    options = sweep.options
    keys = {axis.key for axis in sweep.axes}
    if "chip" not in keys:
        try:
            load_chip(options.chip, options.settings)
        except InputError:
            load_chip(options.chip, sweep.options_at(next(sweep.places())).settings)
    if "model" not in keys:
        first = sweep.options_at(next(sweep.places()))
        model = load_model(first.model, first.dims, first.family)
        check_whole(model.name, model.uncosted, options.remainder or "remainder" in keys)


class Runner:
    def __init__(self, workers: int | None = None, scheduler: str | None = None, prices: Prices | None = None) -> None:
        self.simulated = self.reused = self._lost = 0
        self.cache = PointCache()
        self._workers = workers
        self._scheduler = scheduler
        self._prices = dict(prices or {})
        self._packed: dict[tuple[str, str], tuple[Task, str]] = {}
        self._unfetched: dict[str, str] = {}  # why not; a silent Hub is waited for once, not at every point

    def _pack(self, options: Options) -> tuple[Task, str]:
        """The files are read once, so an edit during the sweep can neither mix with it nor spoil the cache."""
        if (names := (options.chip, options.model)) not in self._packed:
            packed, files = pack(options)
            hub_name = hub_repository(options.model) or ""
            self._packed[names] = (
                Task(packed, files, hub_name, self._prices, options),
                hashlib.sha256(json.dumps(files).encode()).hexdigest(),
            )
        task, digest = self._packed[names]
        packed = replace(options, chip=task.options.chip, model=task.options.model)
        return task._replace(options=packed, originals=options), digest

    def _entry(self, options: Options) -> _Entry:
        if refusal := self._unfetched.get(options.model):
            return _Entry(Outcome.failed(refusal))
        try:
            task, digest = self._pack(options)
        except InputError as error:
            if hub_repository(options.model) and str(error).startswith("hf:"):
                self._unfetched[options.model] = str(error)
            return _Entry(Outcome.failed(str(error)))
        key = self.cache.key(task.options, task.hub_name, task.prices, digest)
        if content := self.cache.read(key):
            self.reused += 1
            return _Entry(Outcome.from_bytes(content))
        return _Entry(None, task, key)

    def _take(self, entry: _Entry, answer: Answer | None) -> None:
        if answer:
            entry.outcome = answer.outcome
            self.simulated = self.simulated + 1
            if answer.is_repeatable and answer.version == self.cache.version:
                self.cache.write(entry.key, answer.outcome.to_bytes())
        elif entry.is_suspect:
            entry.outcome = Outcome.failed(_DIED)
            self._lost += 1
            if self._lost >= _MOST_LOST_AT_FIRST and not (self.simulated or self.reused):
                cause = f"workers died twice on each of the first {self._lost} points, and none has finished"
                raise InputError(cause, "Try one point with `run`; if memory is short, use fewer workers.")
        else:
            entry.is_suspect = True

    def run(
        self, points: Iterable[Options], cancellation: Cancellation | None = None
    ) -> Generator[Outcome, None, None]:
        pool = DaskPool(self._scheduler, self._workers) if self._scheduler else LocalPool(self._workers)
        entries = map(self._entry, points)
        line = deque[_Entry]()
        running = dict[Future[Answer], _Entry]()
        try:
            while True:
                if cancellation and cancellation.is_set:
                    raise Cancelled
                if suspect := next((entry for entry in line if entry.is_suspect and not entry.outcome), None):
                    # It runs alone, so that another death is its own.
                    if not running and suspect.task:
                        running[pool.submit(suspect.task)] = suspect
                else:
                    while len(running) < pool.width and len(line) < _AHEAD * pool.width:
                        if not (entry := next(entries, None)):
                            break
                        line.append(entry)
                        if entry.task:
                            running[pool.submit(entry.task)] = entry
                if not line:
                    return
                if running:
                    pool.check()
                for future in wait(running, 0 if line[0].outcome else _POLL_S, FIRST_COMPLETED).done:
                    self._take(running.pop(future), pool.answer(future, self.cache.version))
                for future in [future for future in running if future.cancelled()]:
                    self._take(running.pop(future), pool.answer(future, self.cache.version))
                if outcome := line[0].outcome:
                    line.popleft()
                    yield outcome
        finally:
            pool.close()
