"""One node with its shapes known: what the rules that cost it read, and where they put its operators."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from explorer.workload.graph import Elementwise, Kind, Operator, Tensor, weight
from explorer.workload.readers.onnx.constants import largest_of, with_scales
from explorer.workload.readers.onnx.graph import Node, Parameter, Shape, Value

MOST_INPUTS = 8


class UncostedError(Exception):
    """Its text is the reason."""


def cached(elements: int) -> Tensor:
    return Tensor("KV cache", elements, Kind.CACHE, is_stored=True)


def is_weight(tensor: Tensor) -> bool:
    return tensor.kind is Kind.WEIGHT


@dataclass
class Flow:
    """What the nodes of one walk through the graph share."""

    values: dict[str, Value]
    copies: int  # of a graph whose batch size is fixed
    uncounted_pasts: set[str]  # inputs that no node has read yet
    cached: set[str]  # the past keys and values, and the tensors that extend or view them
    aliases: dict[str, str] = field(default_factory=dict)
    writers: dict[str, tuple[int, int]] = field(default_factory=dict)  # the order of writing, and the writer's rows


class Site:
    """Tensors carry the file's names here, and constants the name of their role."""

    def __init__(self, node: Node, flow: Flow) -> None:
        self.node = node
        self.flow = flow
        self.operators: list[Operator] = []
        self.parameters: set[Parameter] = set()
        self._temporaries = 0
        pasts = flow.uncounted_pasts.intersection(node.inputs) if node.kind not in ("Shape", "Size") else set()
        flow.uncounted_pasts -= pasts
        self.cache_elements = flow.copies * sum(math.prod(flow.values[name].shape or ()) for name in pasts)

    def get(self, attribute: str, default: Any) -> Any:
        return self.node.attributes.get(attribute, default)

    def has(self, at: int) -> bool:
        return at < len(self.node.inputs) and bool(self.node.inputs[at])

    def is_cached(self, at: int) -> bool:
        return self.node.inputs[at] in self.flow.cached

    def value(self, at: int) -> Value:
        return self.flow.values[self.node.inputs[at]]

    def shape(self, at: int) -> Shape:
        if (shape := self.value(at).shape) is None:
            raise UncostedError("the shape of an input is unknown")
        return shape

    def result_shape(self, at: int = 0) -> Shape:
        if (shape := self.flow.values[self.node.outputs[at]].shape) is None:
            raise UncostedError("the shape of its result depends on the data, or on values that the file lacks")
        return shape

    def operand(self, at: int, role: str = "weights") -> Tensor:
        value = self.value(at)
        elements = math.prod(self.shape(at))
        if self.is_cached(at):
            return cached(elements * self.flow.copies)
        if not value.is_constant:
            name = self.node.inputs[at]
            return Tensor(self.flow.aliases.get(name, name), elements * self.flow.copies)
        return self._constant(value.weights, elements, role)

    def factor(self, at: int, role: str = "weights", scales_at: tuple[int, ...] = ()) -> Tensor:
        """An operand of a matrix product, where stored numbers of any type are weights."""
        value = self.value(at)
        if not value.is_constant or value.follows_sizes:
            return self.operand(at, role)
        scaled = value._replace(parameters=with_scales(value, [self.value(at) for at in scales_at if self.has(at)]))
        return self._constant(scaled.weights or scaled.parameters, math.prod(self.shape(at)), role)

    def _constant(self, parameters: frozenset[Parameter], elements: int, role: str) -> Tensor:
        self.parameters |= parameters
        if largest := largest_of(parameters):
            return weight(role, elements, largest.quantised_as)
        return weight("constants", elements)

    def operands(self, count: int | None = None) -> list[Tensor]:
        """Of the first `count` inputs, those that are moved: scalars and empty tensors are not."""
        present = [at for at, name in enumerate(self.node.inputs[:count]) if name]
        tensors = [self.operand(at) for at in present]
        return [tensor for tensor in tensors if tensor.elements > (1 if is_weight(tensor) else 0)]

    def result(self, at: int = 0) -> Tensor:
        return Tensor(self.node.outputs[at], math.prod(self.result_shape(at)) * self.flow.copies)

    def temporary(self, elements: int) -> Tensor:
        self._temporaries += 1
        return Tensor(f"{self.node.outputs[0]}\0{self._temporaries}", elements)

    def alias(self, output: str, name: str) -> None:
        self.flow.aliases[output] = self.flow.aliases.get(name, name)

    def emit(self, operator: Operator, rows: int) -> None:
        self.operators.append(operator)
        for tensor in operator.outputs:
            self.flow.writers[tensor.name] = (len(self.flow.writers), rows)

    def vector(
        self,
        inputs: list[Tensor],
        result: Tensor,
        ops: float,
        nonlinear: float = 0,
        *,
        name: str = "",
        width: int = 0,
        **traits: bool,
    ) -> None:
        """Work on each element of the result. Without a `width` it takes its producer's rows, so that they fuse."""
        inputs = [tensor for tensor in inputs if tensor.elements]
        if not (result.elements and inputs):
            return
        activations = list({tensor.name: tensor for tensor in inputs if not tensor.is_stored}.values())
        activations.sort(key=lambda tensor: -self.flow.writers.get(tensor.name, (-1, 0))[0])
        stored = []
        for kind in (Kind.CACHE, Kind.WEIGHT):
            if alike := [tensor for tensor in inputs if tensor.kind is kind]:
                stored.append(alike[0]._replace(elements=sum(tensor.elements for tensor in alike)))
        while len(activations) + len(stored) > MOST_INPUTS:
            some = activations[:MOST_INPUTS]
            activations = activations[MOST_INPUTS:]
            part = self.temporary(min(sum(tensor.elements for tensor in some), result.elements))
            self.vector(some, part, ops, nonlinear, name=name, width=0, **traits)
            activations.append(part)
        first = (activations + stored)[0]
        rows = result.elements // width if width else self.flow.writers.get(first.name, (0, 0))[1]
        if not rows or result.elements % rows or (not width and first.elements != result.elements):
            rows = result.elements // math.gcd(result.elements, (self.result_shape() or (1,))[-1])
        width = result.elements // rows
        weights = [tensor for tensor in stored if is_weight(tensor)]
        gains = next((tensor for tensor in weights if tensor.elements < result.elements and activations), None)
        tensors = (*activations, *stored), (result,)
        operator = Elementwise(name or self.node.kind, rows, width, *tensors, ops, nonlinear, gains=gains)
        if traits.get("is_layout") or first.elements != result.elements:
            traits["stands_alone"] = True
        self.emit(replace(operator, **traits) if traits else operator, rows)  # type: ignore[arg-type]
