"""Group costed nodes into layers, and rename their tensors so that equal blocks are equal graphs."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count

from explorer.units.formats import Scheme
from explorer.workload.graph import Elementwise, Layer, Operator, Tensor
from explorer.workload.readers.onnx.graph import Parameter
from explorer.workload.readers.onnx.site import Site

# A scope that ends in an index, as /encoder/layer.0/ does; failing that, in any number, as /layer1/ does.
_BLOCKS = (re.compile(r"/?((?:.*?[/._])??[0-9]+)/"), re.compile(r"/?(.*?[0-9])/[^/]*/"))


@dataclass
class _Group:
    name: str
    block: str | None
    operators: list[Operator] = field(default_factory=list)
    parameters: set[Parameter] = field(default_factory=set)
    cache_elements: int = 0
    has_product: bool = False


def _block(name: str) -> str | None:
    return next((match[1] for pattern in _BLOCKS if (match := pattern.match(name))), None)


def _group(sites: list[Site]) -> list[_Group]:
    groups: list[_Group] = []
    counted: set[str] = set()
    cache_elements = 0  # of nodes that do no work, which goes to the next that does
    for site in sites:
        cache_elements += site.cache_elements
        if not site.operators:
            continue
        name = site.node.name
        block = _block(site.node.name)
        scope = name.strip("/").rpartition("/")[0]
        title = scope if scope and name.startswith("/") else name
        is_product = not all(isinstance(operator, Elementwise) for operator in site.operators)
        if not groups:
            starts = True
        elif block or groups[-1].block:
            starts = block != groups[-1].block and bool(scope or is_product)
        else:
            starts = is_product and groups[-1].has_product
        if starts:
            groups.append(_Group(block or title, block))
        group = groups[-1]
        if not (group.block or group.has_product) and (is_product or (scope and group.name.startswith("/"))):
            group.name = title
        group.has_product |= is_product
        group.operators += site.operators
        for parameter in sorted(site.parameters, key=str):  # one weight may be read in two formats
            if parameter.name not in counted:
                counted.add(parameter.name)
                group.parameters.add(parameter)
        group.cache_elements += cache_elements
        cache_elements = 0
    groups[-1].cache_elements += cache_elements
    return groups


class _Names:
    """Tensors that pass between layers and those within one draw on separate pools, lowest number first."""

    def __init__(self, groups: list[_Group], results: set[str]) -> None:
        self._reads: Counter[str] = Counter()
        self._current: dict[str, str] = {}
        self._taken: set[str] = set()
        self._inputs: dict[str, str] = {}
        self._results = results
        self._leaving = set(results)
        written: dict[str, int] = {}
        for number, group in enumerate(groups):
            for operator in group.operators:
                read = [tensor.name for tensor in operator.inputs if not tensor.is_stored]
                self._reads.update(read)
                self._leaving.update(name for name in read if written.get(name, number) != number)
                written.update((tensor.name, number) for tensor in operator.outputs)

    def rename(self, operator: Operator) -> Operator:
        inputs = tuple(tensor if tensor.is_stored else self._read(tensor) for tensor in operator.inputs)
        outputs = tuple(tensor if tensor.is_stored else self._write(tensor, inputs) for tensor in operator.outputs)
        return replace(operator, inputs=inputs, outputs=outputs)  # type: ignore[arg-type]

    def _read(self, tensor: Tensor) -> Tensor:
        if (name := self._current.get(tensor.name)) is None:
            name = self._inputs.setdefault(tensor.name, f"input {tensor.name}")
        self._reads[tensor.name] -= 1
        if not self._reads[tensor.name] and tensor.name not in self._results:
            self._taken.discard(name)
        return Tensor(name, tensor.elements)

    def _write(self, tensor: Tensor, inputs: tuple[Tensor, ...]) -> Tensor:
        is_leaving = tensor.name in self._leaving
        pool = "hidden" if is_leaving else "activation"
        # Only a layer's result may take the name of an input, which lets the next layer begin as this one did.
        busy = () if is_leaving else [source.name for source in inputs]
        names = (f"{pool} {number}" for number in count(1))
        name = self._current[tensor.name] = next(n for n in names if n not in self._taken and n not in busy)
        if self._reads[tensor.name] or is_leaving:
            self._taken.add(name)
        return Tensor(name, tensor.elements)


def build_layers(sites: list[Site], results: set[str]) -> list[Layer]:
    groups = _group(sites)
    names = _Names(groups, results)
    layers = []
    distinct: dict[tuple[Operator, ...], tuple[Operator, ...]] = {}
    for group in groups:
        operators = tuple(map(names.rename, group.operators))
        operators = distinct.setdefault(operators, operators)  # the planner knows a repeat by its identity
        quantised: Counter[Scheme] = Counter()
        for parameter in group.parameters:
            if parameter.quantised_as:
                quantised[parameter.quantised_as] += parameter.elements
        stored = sum(parameter.elements for parameter in group.parameters)
        layers.append(
            Layer(group.name, operators, stored, group.cache_elements, quantised=tuple(sorted(quantised.items())))
        )
    return layers
