"""The feed-forward part of a block: one network, or a mixture of experts."""

from dataclasses import dataclass, replace

from explorer.workload.builder import ACTIVATION_COSTS, Builder
from explorer.workload.graph import Elementwise, MatMul, Tensor, divide_up
from explorer.workload.routing import Load, busiest_loads


@dataclass(frozen=True)
class FeedForward:
    ffn_width: int
    activation: str = "SiLU"
    is_gated: bool = True
    ffn_bias: bool = False

    def steps(self, owner: str = "") -> tuple[str, str, str]:
        """The names of its three operators."""
        up = "Gate + up" if self.is_gated else "Up projection"
        activation = f"{self.activation} × gate" if self.is_gated else self.activation
        prefix = f"{owner}: " if owner else ""
        return prefix + up, prefix + activation, f"{prefix}Down projection"

    @property
    def costs(self) -> tuple[float, float]:
        ops, nonlinear = ACTIVATION_COSTS[self.activation]
        return ops + self.is_gated, nonlinear

    def build(self, builder: Builder, source: Tensor, owner: str = "", module: str = "mlp") -> Tensor:
        width, (up, activation, down) = divide_up(self.ffn_width, builder.shards), self.steps(owner)
        result = "gate and up" if self.is_gated else "up"
        wide = builder.project(up, source, width * (1 + self.is_gated), result, self.ffn_bias, f"{module}.up_proj")
        activated = builder.map(activation, (wide,), builder.tensor("activated", width), *self.costs)
        return builder.project(
            down, activated, builder.stream.width, "FFN update", self.ffn_bias, f"{module}.down_proj"
        )


@dataclass(frozen=True)
class Experts:
    """Every chip sees all tokens and runs the experts dealt to it; the block's all-reduce combines them."""

    expert: FeedForward
    count: int
    chosen: int  # by each token
    shared: FeedForward | None = None
    has_shared_gate: bool = False
    router_bias: bool = False
    latent_width: int | None = None  # where routed experts work in a narrower space than the stream

    def build(self, builder: Builder, source: Tensor) -> Tensor:
        scores = builder.project("Router", source, self.count, "router scores", self.router_bias)
        choices = builder.tensor("routing", self.chosen)
        builder.operators.append(
            Elementwise("Top-k", builder.rows, self.count, (scores,), (choices,), 2 + self.chosen, 1, True)
        )
        if self.latent_width:
            bias, width = self.expert.ffn_bias, builder.stream.width
            narrow = builder.project("Latent down", source, self.latent_width, "narrow", bias, "mlp.fc1_latent_proj")
            routed = self._routed(builder, narrow, choices)
            update = builder.project("Latent up", routed, width, "widened update", bias, "mlp.fc2_latent_proj")
        else:
            update = self._routed(builder, source, choices)
        if not self.shared:
            return update
        gate = (builder.project("Shared expert gate", source, 1, "shared gate"),) if self.has_shared_gate else ()
        shared = self.shared.build(builder, source, "Shared expert", "mlp.shared_expert")
        return builder.map(
            "Add shared expert", (shared, update, *gate), builder.tensor("experts update"), 1 + len(gate)
        )

    def _routed(self, builder: Builder, source: Tensor, choices: Tensor) -> Tensor:
        expert, outer = self.expert, source.elements // builder.rows
        holders = min(builder.shards, self.count)
        held, inner = divide_up(self.count, holders), divide_up(expert.ffn_width, builder.shards // holders)
        wide = inner * (1 + expert.is_gated)
        up, down = (
            builder.weight(name, held * k * n, f"mlp.experts.0.{name}", held * n * expert.ffn_bias)
            for name, k, n in (("up_proj", outer, wide), ("down_proj", inner, outer))
        )
        builder.inactive_elements += (up.elements + down.elements) * (self.count - self.chosen) // self.count

        loads = busiest_loads(self.count, self.chosen, builder.rows, holders, builder.sizes.skew or 0)
        dealt = tuple(Tensor(f"{load.name.lower()}' input", load.rows * outer) for load in loads)
        rows = sum(load.rows for load in loads)
        builder.operators.append(
            Elementwise("Dispatch", rows, outer, (source, choices), dealt, 0, stands_alone=True, is_layout=True)
        )
        results = []
        for load, tokens in zip(loads, dealt, strict=True):
            up_name, activation_name, down_name = expert.steps(load.name)
            widened, activated = Tensor("experts' up", load.rows * wide), Tensor("activated", load.rows * inner)
            results.append(Tensor(f"{load.name.lower()}' output", load.rows * outer))
            # Shaped like the product's rows, so that it can follow the product block by block.
            activation = Elementwise(
                activation_name, load.rows_each, load.touched * inner, (widened,), (activated,), *expert.costs
            )
            builder.operators += [
                _grouped(up_name, load, tokens, up, held, widened),
                activation,
                _grouped(down_name, load, activated, down, held, results[-1]),
            ]
        update = builder.tensor("routed update", outer)
        combine = Elementwise("Combine", builder.rows, outer, (*results, choices), (update,), 2 * rows / builder.rows)
        builder.operators.append(replace(combine, stands_alone=True))
        return update


def _grouped(name: str, load: Load, source: Tensor, stored: Tensor, held: int, result: Tensor) -> MatMul:
    """Only the experts that a token chose are fetched."""
    fetched = stored._replace(name=f"{name} weights", elements=stored.elements // held * load.touched)
    n, k = result.elements // load.rows, source.elements // load.rows
    return MatMul(name, load.rows_each, n, k, (source, fetched), (result,), load.touched, useful_rows=load.rows)
