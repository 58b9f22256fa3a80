"""Hide collectives behind the kernels that do not wait for them. What is left over is exposed, as a stage of its own.

A hidden part runs in its kernel's program, so the two contend for memory, NoC and tiles.
"""

from collections.abc import Sequence
from dataclasses import replace

from explorer.plan.kernels import SHARES, Exchange, Kernel
from explorer.plan.lowering.draft import OverlappedCollective
from explorer.simulation.kernel_runs import KernelRunner, Request
from explorer.simulation.schedule import Scheduled

_FILL = 0.95  # of a kernel's time, that the links may be busy
_WORTH = 0.25  # of its time alone, that hiding must save


def hide_collectives(runner: KernelRunner, scheduled: list[Scheduled], stretches: Sequence[object]) -> list[Scheduled]:
    """`stretches` labels each piece of work; nothing is hidden from one stretch into the next."""
    hider = _Hider(runner)
    hidden = list[Scheduled]()
    waiting: Scheduled | None = None
    left = 0
    for entry, following in zip(scheduled, [*scheduled[1:], None], strict=True):
        work = entry.kernel_run.work
        goes_on = following is not None and stretches[following.number] == stretches[entry.number]
        is_free = isinstance(work, Exchange) and work.is_collective and goes_on
        is_free = is_free and following is not None and not _needs(following, entry)
        if waiting and _feeds(waiting) and left == SHARES and isinstance(work, Kernel):
            # The product starts on the chip's own slice. What cannot arrive in time has to come before it.
            entry, share = hider.ride(entry, waiting, left)
            hidden += hider.exposed(waiting, left - share, waiting)
            waiting = None
        elif waiting and (is_free or _needs(entry, waiting)):
            hidden += hider.exposed(waiting, left, hidden[-1] if hidden else waiting)
            waiting = None
        if is_free or (goes_on and following and _feeds(entry) and isinstance(following.kernel_run.work, Kernel)):
            hidden += hider.exposed(waiting, left, hidden[-1]) if waiting else ()
            waiting = entry
            left = SHARES
            continue
        if waiting:
            entry, share = hider.ride(entry, waiting, left)
            left -= share
        hidden.append(entry)
        if waiting and not (goes_on and left):
            hidden += hider.exposed(waiting, left, entry)
            waiting = None
    return hidden


def _feeds(entry: Scheduled) -> bool:
    return isinstance(entry.kernel_run.work, Exchange) and entry.kernel_run.work.feeds_next


def _needs(entry: Scheduled, collective: Scheduled) -> bool:
    result = collective.kernel_run.work.outputs[0].tensor.name
    return any(access.tensor.name == result for access in entry.kernel_run.work.inputs)


class _Hider:
    def __init__(self, runner: KernelRunner) -> None:
        self.runner = runner
        self._known: dict[tuple[object, ...], tuple[Scheduled, int]] = {}

    def _part(self, collective: Scheduled, share: int) -> Request:
        kernel_run = collective.kernel_run
        assert isinstance(kernel_run.work, Exchange) and kernel_run.algorithm
        return kernel_run.request._replace(
            work=replace(kernel_run.work, share=share, algorithms=(kernel_run.algorithm,)), prefetch=None
        )

    def exposed(self, collective: Scheduled, share: int, after: Scheduled) -> list[Scheduled]:
        if not share:
            return []
        kernel_run = collective.kernel_run if share == SHARES else self.runner.stage(self._part(collective, share))
        return [collective._replace(number=max(after.number, collective.number), kernel_run=kernel_run)]

    def ride(self, entry: Scheduled, collective: Scheduled, left: int) -> tuple[Scheduled, int]:
        """The entry with as much of the collective beside it as pays, and that share."""
        key = (entry.kernel_run, collective.kernel_run, left)
        if key not in self._known:
            self._known[key] = self._try(entry, collective, left)
        found, share = self._known[key]
        return entry._replace(
            kernel_run=found.kernel_run, hidden_ps=found.hidden_ps, delayed_ps=found.delayed_ps
        ), share

    def _try(self, entry: Scheduled, collective: Scheduled, left: int) -> tuple[Scheduled, int]:
        plain = entry.kernel_run
        alone = collective.kernel_run
        exchange = collective.kernel_run.work
        assert isinstance(exchange, Exchange)
        window_ps = plain.duration_ps * (1 - 1 / exchange.chips if exchange.feeds_next else _FILL)
        share = min(int(SHARES * window_ps / alone.duration_ps), left)
        if (
            not (share and isinstance(plain.work, Kernel) and plain.work.products)
            or plain.work in self.runner.minor_work
        ):
            return entry, 0
        part = self._part(collective, share)
        assert isinstance(part.work, Exchange)
        overlapped = OverlappedCollective(part.work, part.placement)
        if not self.runner.has_room_for(overlapped):
            return entry, 0
        both = self.runner.stage(plain.request._replace(overlapped=overlapped))
        alone_ps = alone.duration_ps * share // SHARES
        delayed_ps = max(both.duration_ps - plain.duration_ps, 0)
        if alone_ps - delayed_ps < _WORTH * alone_ps and not exchange.is_concurrent:
            return entry, 0
        return entry._replace(kernel_run=both, hidden_ps=max(alone_ps - delayed_ps, 0), delayed_ps=delayed_ps), share
