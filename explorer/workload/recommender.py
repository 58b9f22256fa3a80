"""Recommendation models: pooled lookups in embedding tables, an interaction, and two MLPs.

Over several chips, each holds a share of every table's rows and the dense layers whole. It looks up for
the whole batch, and after an all-to-all works on its share of the samples.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

from explorer.workload.graph import Collective, Elementwise, Layer, MatMul, Operator, Sizes, Tensor, divide_up, weight
from explorer.workload.tables import Tables


def _linear(name: str, source: Tensor, rows: int, k: int, n: int, result: str, bias: bool = True) -> MatMul:
    return MatMul(name, rows, n, k, (source, weight(f"{name} weights", k * n + bias * n)), (Tensor(result, rows * n),))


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
class Recommender:
    name: str
    tables: Tables
    bottom_mlp: tuple[int, ...]
    top_mlp: tuple[int, ...]
    cross_layers: int  # none means pairwise dot products
    cross_rank: int
    notes: tuple[str, ...]
    phases = ("forward",)
    token_limit = None
    takes_tokens = False
    uncosted = ()
    fixed_batch = 1
    most_shards = 4096

    @property
    def vectors(self) -> int:
        return len(self.tables.rows) + 1

    @property
    def interaction_width(self) -> int:
        pairs = self.vectors * (self.vectors - 1) // 2
        return self.vectors * self.tables.width if self.cross_layers else pairs + self.tables.width

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        rows = divide_up(sizes.batch, shards)
        return [
            self._lookups(sizes, shards),
            _mlp("Bottom MLP", self.bottom_mlp, rows, "dense features", "dense vector"),
            *self._interaction(rows),
            _mlp("Top MLP", self.top_mlp, rows, "interactions", "prediction"),
        ]

    def _lookups(self, sizes: Sizes, shards: int) -> Layer:
        tables = self.tables if sizes.skew is None else self.tables._replace(skew=sizes.skew)
        bags, lookups = (divide_up(sizes.batch * count, shards) for count in (len(tables.rows), sum(tables.lookups)))
        read = weight("table rows", lookups * tables.width)._replace(is_gathered=True)
        pooled = Tensor("pooled" if shards == 1 else "pooled here", bags * tables.width)
        indices = Tensor("indices", lookups, dtype="fp32")  # four bytes each
        operators: list[Operator] = [
            Elementwise("Pooled lookups", bags, tables.width, (read, indices), (pooled,), lookups / bags)
        ]
        if shards > 1:
            operators.append(
                Collective("All-to-all", "all_to_all", shards, (pooled,), (pooled._replace(name="pooled"),))
            )
        held = sum(divide_up(rows, shards) for rows in tables.rows) * tables.width
        return Layer("Embedding tables", tuple(operators), held, tables=tables)

    def _interaction(self, rows: int) -> list[Layer]:
        dim, vectors, width = self.tables.width, self.vectors, self.interaction_width
        dense, pooled = Tensor("dense vector", rows * dim), Tensor("pooled", rows * (vectors - 1) * dim)
        stacked, result = Tensor("features", rows * vectors * dim), Tensor("interactions", rows * width)
        outputs = (stacked, result) if self.cross_layers else (stacked,)
        stack = Elementwise(
            "Concatenate", rows, vectors * dim, (pooled, dense), outputs, 0, stands_alone=True, is_layout=True
        )
        if not self.cross_layers:
            pairs = Tensor("pairs", rows * vectors * vectors)
            dots = MatMul("Pairwise dot products", vectors, vectors, dim, (stacked, stacked), (pairs,), groups=rows)
            keep = Elementwise("Triangle", rows, width, (pairs, dense), (result,), 0, stands_alone=True, is_layout=True)
            return [_dense_layer("Interaction", [stack, dots, keep])]
        down = _linear("Down to the rank", result, rows, width, self.cross_rank, "low rank", bias=False)
        up = _linear("Up to the width", down.outputs[0], rows, self.cross_rank, width, "crossed")
        cross = _dense_layer(
            "Cross",
            [down, up, Elementwise("Multiply and add", rows, width, (up.outputs[0], stacked, result), (result,), 2)],
        )
        return [
            _dense_layer("Features", [stack]),
            *(replace(cross, name=f"Cross {at + 1}") for at in range(self.cross_layers)),
        ]
