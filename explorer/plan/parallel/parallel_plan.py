"""A parallel plan, and the plans that a number of chips allows."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from explorer.workload.graph import divide_up
from explorer.workload.sizes import Sharding, Sharing, Sizes

MOST_MICRO_BATCHES = 4096


class ParallelPlan(NamedTuple):
    """tp × pp × dp chips. Experts are dealt into `ep` hands over a tensor-parallel group, or over several replicas'.

    Chips are numbered through a tensor-parallel group, then through the replicas that exchange data with
    it, then through the pipeline's stages, and last through independent replicas.
    """

    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: int = 1
    micro_batches: int = 1  # of each replica
    sharding: Sharding = Sharding.USUAL
    trains: bool = False
    chunks: int = 1  # of a prompt, in a pipeline

    @property
    def form(self) -> str:
        return self.sharding

    @property
    def chips(self) -> int:
        return self.tp * self.pp * self.dp

    @property
    def expert_replicas(self) -> int:
        """How many share one set of experts."""
        return max(self.ep // self.tp, 1)

    @property
    def stage_chips(self) -> int:
        return self.tp * (self.dp if self.trains else self.expert_replicas)

    def micro_sizes(self, sizes: Sizes) -> Sizes:
        batch = divide_up(sizes.batch, self.dp * self.micro_batches)
        busy = min(self.expert_replicas, divide_up(sizes.batch, batch * self.micro_batches))
        dp = self.dp if self.trains else self.expert_replicas
        sharing = Sharing(self.sharding, self.ep, dp, busy, self.trains and self.micro_batches > 1, self.chunks)
        return sizes._replace(batch=batch, sharing=sharing)

    def describe(self) -> str:
        ways = [f"{name.upper()} {count}" for name in ("tp", "pp", "ep", "dp") if (count := getattr(self, name)) > 1]
        ways += [f"{self.micro_batches:,} micro-batches"] * (self.micro_batches > 1)
        ways += [f"prompt in {self.chunks:,} chunks"] * (self.chunks > 1)
        if self.tp > 1 and self.sharding != Sharding.USUAL:
            ways.append("gather-based GEMM" if self.sharding == Sharding.GATHER else f"tables by {self.sharding}")
        return " · ".join(ways) or "one chip"

    def describe_chip(self, chip: int) -> str:
        outer, inner = divmod(chip, self.stage_chips)
        replica = outer // self.pp * (self.stage_chips // self.tp) + inner // self.tp
        places = (
            ("shard", inner % self.tp, self.tp),
            ("stage", outer % self.pp, self.pp),
            ("replica", replica, self.dp),
        )
        return ", ".join(f"{name} {at + 1} of {count:,}" for name, at, count in places if count > 1) or "the only chip"


class SearchSpace(NamedTuple):
    """What the model and the batch allow, and what the user has pinned."""

    sizes: Sizes
    most_shards: int
    most_stages: int
    most_replicas: int
    most_chunks: int
    experts: int
    forms: tuple[str, ...]
    tp: int | None
    pp: int | None
    dp: int | None
    ep: int | None
    micro_batches: int | None

    def splits(self, chips: int) -> Iterator[ParallelPlan]:
        """Each with one micro-batch."""
        for tp in reversed(_divisors(chips, self.most_shards, self.tp)):
            for pp in _divisors(chips // tp, self.most_stages, self.pp):
                dp = chips // (tp * pp)
                for ep in self._hands(tp, dp) if self.dp in (None, dp) else ():
                    plan = ParallelPlan(tp, pp, dp, ep, trains=self.sizes.phase == "train")
                    # A replica without samples is of use only for its experts.
                    if dp // plan.expert_replicas <= self.most_replicas:
                        yield from (plan._replace(sharding=form) for form in self.forms[: None if tp > 1 else 1])

    def _hands(self, tp: int, dp: int) -> list[int]:
        experts = max(self.experts, 1)
        within = _divisors(tp, experts)
        across = [tp * count for count in _divisors(dp, experts // tp)[1:]]
        if self.ep:
            return [self.ep] * (self.ep in within + across)
        across = [ep for ep in across if ep == across[-1] or ep.bit_count() == 1]
        return [*dict.fromkeys([within[-1], 1]), *across]

    def most_frugal(self, plan: ParallelPlan) -> ParallelPlan:
        chunks = min(self.most_chunks, MOST_MICRO_BATCHES // (count := self.micro_batch_counts(plan)[-1]))
        return plan._replace(micro_batches=count, chunks=chunks if plan.pp > 1 else 1)

    def micro_batch_counts(self, plan: ParallelPlan) -> list[int]:
        """Fewest first. The last takes least memory."""
        samples = divide_up(self.sizes.batch, plan.dp)
        if self.micro_batches:
            wanted = [self.micro_batches]
        elif self.sizes.phase in ("decode", "serve"):
            wanted = [max(plan.pp // 4, 1), max(plan.pp // 2, 1), plan.pp]
        elif plan.trains:
            wanted = [divide_up(samples, 2**power) for power in reversed(range(math.ceil(math.log2(samples)) + 1))]
        else:
            wanted = [1, plan.pp, 4 * plan.pp, 16 * plan.pp] if plan.pp > 1 else [1]
        counts = (min(count, samples, MOST_MICRO_BATCHES) for count in wanted)
        return list(dict.fromkeys(divide_up(samples, divide_up(samples, count)) for count in counts))


@lru_cache(maxsize=4096)
def _divisors(number: int, most: int, pinned: int | None = None) -> list[int]:
    tried = range(1, min(number, most) + 1) if pinned is None else [pinned] * (pinned <= most)
    return [divisor for divisor in tried if not number % divisor]
