"""Recommendation models: pooled lookups in embedding tables, an interaction, and two MLPs.

Over several chips, each holds a share of the tables, by table or by row, and the dense layers whole. It looks up
for the whole batch, and after an all-to-all works on its share of the samples.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

from explorer.workload.graph import (
    Collective,
    Elementwise,
    Layer,
    MatMul,
    Operator,
    Tensor,
    divide_up,
    integers,
    weight,
)
from explorer.workload.protocol import Model
from explorer.workload.recommender.tables import Tables, shard_by_row, shard_by_table
from explorer.workload.sizes import Phase, Sharding, Sizes


def _linear(name: str, source: Tensor, rows: int, k: int, n: int, result: str, bias: bool = True) -> MatMul:
    biases = n if bias else 0
    weights = weight(f"{name} weights", k * n + biases)
    return MatMul(name, rows, n, k, (source, weights), (Tensor(result, rows * n),))


def _dense_layer(name: str, operators: list[Operator]) -> Layer:
    weights = sum(tensor.elements for operator in operators for tensor in operator.inputs if tensor.is_stored)
    return Layer(name, tuple(operators), weights, is_replicated=True)


def _mlp(name: str, widths: tuple[int, ...], rows: int, source: str, result: str) -> Layer:
    operators: list[Operator] = []
    for at, (k, n) in enumerate(pairwise(widths), start=1):
        linear = _linear(f"Linear {at}", Tensor(source, rows * k), rows, k, n, "summed")
        source = result if at == len(widths) - 1 else f"{name} {at}"
        activation, nonlinear = ("Sigmoid", 1) if n == 1 else ("ReLU", 0)
        operators += [
            linear,
            Elementwise(activation, rows, n, linear.outputs, (Tensor(source, rows * n),), 1, nonlinear),
        ]
    return _dense_layer(name, operators)


@dataclass(frozen=True)
class Recommender(Model):
    name: str
    tables: Tables
    bottom_mlp: tuple[int, ...]
    top_mlp: tuple[int, ...]
    cross_layers: int  # none means pairwise dot products
    cross_rank: int
    notes: tuple[str, ...]
    most_shards = 4096  # rows could be divided further, but each larger group lengthens the plan search

    @property
    def vectors(self) -> int:
        """One from each table, and one from the bottom MLP."""
        return len(self.tables.rows) + 1

    @property
    def interaction_width(self) -> int:
        if self.cross_layers:
            return self.vectors * self.tables.width
        pairs = self.vectors * (self.vectors - 1) // 2
        return pairs + self.tables.width

    def shardings(self, phase: Phase) -> tuple[Sharding, ...]:
        return (Sharding.BY_TABLE, Sharding.BY_ROW)

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        rows = divide_up(sizes.batch, shards)
        lookups, additions = self._lookups(sizes, shards)
        return [
            lookups,
            _mlp("Bottom MLP", self.bottom_mlp, rows, "dense features", "dense vector"),
            *self._interaction(rows, additions),
            _mlp("Top MLP", self.top_mlp, rows, "interactions", "prediction"),
        ]

    def _lookups(self, sizes: Sizes, shards: int) -> tuple[Layer, list[Operator]]:
        """With the adding of partial pools, which waits so that the bottom MLP can run during the exchange."""
        tables = self.tables if sizes.skew is None else self.tables._replace(skew=sizes.skew)
        is_by_table = sizes.sharing.sharding == Sharding.BY_TABLE
        width = tables.width
        share = shard_by_table(tables, shards) if is_by_table else shard_by_row(tables, shards)
        bags = math.ceil(sizes.batch * share.bags)
        lookups = math.ceil(sizes.batch * share.lookups)
        read = weight("table rows", lookups * width)._replace(is_gathered=True)
        here = Tensor("pooled" if shards == 1 else "pooled here", bags * width)
        indices = integers("indices", lookups)
        operators: list[Operator] = [
            Elementwise("Pooled lookups", bags, width, (read, indices), (here,), lookups / bags)
        ]
        additions: list[Operator] = []
        if shards > 1:
            samples = divide_up(sizes.batch, shards)
            own_bags = samples * len(tables.rows)
            pooled = Tensor("pooled", own_bags * width)
            received = pooled
            if not is_by_table:
                received = Tensor("partial pools", round(samples * shards * share.bags) * width)
                ops = received.elements / pooled.elements
                additions.append(
                    Elementwise("Add partial pools", own_bags, width, (received,), (pooled,), ops, stands_alone=True)
                )
            operators.append(Collective("All-to-all", "all_to_all", shards, (here,), (received,)))
        return Layer("Embedding tables", tuple(operators), share.rows * width, tables=tables), additions

    def _interaction(self, rows: int, additions: list[Operator]) -> list[Layer]:
        dim = self.tables.width
        vectors = self.vectors
        width = self.interaction_width
        dense = Tensor("dense vector", rows * dim)
        pooled = Tensor("pooled", rows * (vectors - 1) * dim)
        stacked = Tensor("features", rows * vectors * dim)
        result = Tensor("interactions", rows * width)
        outputs = (stacked, result) if self.cross_layers else (stacked,)
        stack = Elementwise(
            "Concatenate", rows, vectors * dim, (pooled, dense), outputs, 0, stands_alone=True, is_layout=True
        )
        if not self.cross_layers:
            pairs = Tensor("pairs", rows * vectors * vectors)
            dots = MatMul("Pairwise dot products", vectors, vectors, dim, (stacked, stacked), (pairs,), groups=rows)
            keep = Elementwise("Triangle", rows, width, (pairs, dense), (result,), 0, stands_alone=True, is_layout=True)
            return [_dense_layer("Interaction", [*additions, stack, dots, keep])]
        down = _linear("Down to the rank", result, rows, width, self.cross_rank, "low rank", bias=False)
        up = _linear("Up to the width", down.outputs[0], rows, self.cross_rank, width, "crossed")
        mix = Elementwise("Multiply and add", rows, width, (up.outputs[0], stacked, result), (result,), 2)
        cross = _dense_layer("Cross", [down, up, mix])
        return [
            _dense_layer("Features", [*additions, stack]),
            *(cross.but(name=f"Cross {at + 1}") for at in range(self.cross_layers)),
        ]
