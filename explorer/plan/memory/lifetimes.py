"""From which operator to which each activation is alive."""

from collections.abc import Sequence

from explorer.plan.kernels import Access, Work
from explorer.workload.graph import Tensor


def _passing(accesses: Sequence[Access]) -> list[Access]:
    return [access for access in accesses if not access.tensor.is_stored]


class Lifetimes:
    def __init__(self, work: Sequence[Work]) -> None:
        self.work = work
        self.sources: dict[str, tuple[Tensor, int]] = {}  # read before anything writes them
        self.next_use: list[dict[str, int]] = []  # of each tensor that is alive after each step
        uses: dict[str, int] = {}
        for at in reversed(range(len(work))):
            self.next_use.append(dict(uses))
            for access in work[at].outputs:
                uses.pop(access.tensor.name, None)
                self.sources.pop(access.tensor.name, None)
            for access in _passing(work[at].inputs):
                uses[access.tensor.name] = at
                self.sources[access.tensor.name] = (access.tensor, work[at].formats.size_bytes(access.tensor))
        self.next_use.reverse()

    def peak_bytes(self) -> int:
        """Of all activations alive at once."""
        alive = {name: size for name, (_, size) in self.sources.items()}
        peak = 0
        for work, uses in zip(self.work, self.next_use, strict=True):
            made = {access.tensor.name: access.size_bytes for access in _passing(work.outputs)}
            peak = max(peak, sum(alive.values()) + sum(made.values()))
            alive = {name: size for name, size in (alive | made).items() if name in uses}
        return peak
