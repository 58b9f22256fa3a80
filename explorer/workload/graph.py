"""The operator graph. Sizes are elements; formats and placement are the planner's business."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol


class Kind(IntEnum):
    WEIGHT = 0
    ACTIVATION = 1
    OUTPUT = 2  # an activation, as seen from the operator that makes it
    CACHE = 3


class Tensor(NamedTuple):
    """A name refers to its latest writer, so identical layers are equal graphs."""

    name: str
    elements: int  # that the operator touches, which may be few of a table's or a cache's
    kind: Kind = Kind.ACTIVATION
    is_stored: bool = False  # it outlives the run: weights and the KV cache


def weight(name: str, elements: int) -> Tensor:
    return Tensor(name, elements, Kind.WEIGHT, is_stored=True)


@dataclass(frozen=True)
class MatMul:
    name: str
    m: int
    n: int
    k: int
    inputs: tuple[Tensor, Tensor]
    outputs: tuple[Tensor, ...]
    groups: int = 1

    @property
    def flops(self) -> int:
        return 2 * self.groups * self.m * self.n * self.k


@dataclass(frozen=True)
class Attention:
    name: str
    batch: int
    heads: int
    kv_heads: int
    head_dim: int
    queries: int  # of a sequence
    keys: int
    positions: int  # the pairs of a query and a key that the mask leaves, for one head
    inputs: tuple[Tensor, Tensor]  # queries; keys with values
    outputs: tuple[Tensor, ...]

    @property
    def flops(self) -> int:
        return 4 * self.batch * self.heads * self.positions * self.head_dim


@dataclass(frozen=True)
class Elementwise:
    name: str
    rows: int
    width: int
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    ops: float  # adds and multiplies for each element
    nonlinear: float = 0
    needs_whole_rows: bool = False  # so it cannot follow a matrix product block by block
    gains: Tensor | None = None  # one of the inputs, read by every row
    flops = 0


@dataclass(frozen=True)
class Collective:
    name: str
    pattern: str  # all_reduce, all_gather, reduce_scatter, all_to_all or send
    chips: int
    inputs: tuple[Tensor]
    outputs: tuple[Tensor]
    flops = 0


Operator = MatMul | Attention | Elementwise | Collective


@dataclass(frozen=True)
class Layer:
    name: str
    operators: tuple[Operator, ...]
    weight_elements: int = 0
    cache_elements: int = 0
    shared_elements: int = 0  # those of its weights that are an earlier layer's too


class Sizes(NamedTuple):
    phase: str
    batch: int
    tokens: int


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def phases(self) -> tuple[str, ...]:
        """The first is the default."""

    @property
    def token_limit(self) -> int | None: ...

    @property
    def most_shards(self) -> int:
        """How many chips can share each of its operators."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed in reading it."""

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        """The work of the busiest of `shards` tensor-parallel chips, collectives included."""


def divide_up(total: int, parts: int) -> int:
    return -(-total // parts)


def count_flops(layers: list[Layer]) -> int:
    return sum(operator.flops for layer in layers for operator in layer.operators)


def count_weights(layers: list[Layer]) -> int:
    """Tied weights count once where the embedding is among the layers."""
    return sum(layer.weight_elements for layer in layers) - (
        layers[-1].shared_elements if len(layers) > 1 and layers[0].name == "Embedding" else 0
    )
