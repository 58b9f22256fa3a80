"""Rewrite a sharded model's layers so that, between products, each chip has one slice of the residual stream.

In the gather-based GEMM (Maia 100, Hot Chips 2024), every product is split along N and gathers its input while
it runs, so that no sums cross the links. Otherwise each all-reduce becomes a reduce-scatter and a later
all-gather, which is training's sequence parallelism (Korthikanti et al., 2022).
"""

from dataclasses import replace
from functools import lru_cache

from explorer.workload.graph import Collective, Elementwise, Layer, MatMul, Operator, Tensor, divide_up


def slice_stream(layers: list[Layer], shards: int, is_gather_based: bool) -> list[Layer]:
    """Equal layers still share one tuple of operators."""
    sliced: set[str] = set()
    inputs: dict[int, frozenset[str]] = {}
    known: dict[tuple[int, frozenset[str]], _Rewrite] = {}
    rewritten = []
    for layer in layers:
        graph = id(layer.operators)
        if graph not in inputs:
            inputs[graph] = _input_names(layer.operators)
        sliced_inputs = inputs[graph] & sliced
        key = (graph, sliced_inputs)
        if key not in known:
            known[key] = _rewrite(layer.operators, sliced_inputs, shards, is_gather_based)
        rewrite = known[key]
        sliced = (sliced - rewrite.written) | rewrite.sliced
        rewritten.append(layer.but(operators=rewrite.operators))
    return rewritten


def _input_names(operators: tuple[Operator, ...]) -> frozenset[str]:
    names: set[str] = set()
    for operator in reversed(operators):
        names -= {tensor.name for tensor in operator.outputs}
        names |= {tensor.name for tensor in operator.inputs}
    return frozenset(names)


def _is_all_reduce(operator: Operator) -> bool:
    return isinstance(operator, Collective) and operator.pattern == "all_reduce"


class _Rewrite:
    """Of one layer, given which of its inputs are sliced."""

    def __init__(
        self, operators: tuple[Operator, ...], sliced: frozenset[str], shards: int, is_gather_based: bool
    ) -> None:
        self.shards = shards
        self.sliced = set(sliced)
        self.operators: tuple[Operator, ...] = ()
        self.written: set[str] = set()
        self._gathered: set[str] = set()
        self._routed: set[str] = set()  # what experts made: partial sums, not slices
        waiting = list(reversed(operators))
        while waiting:
            operator = waiting.pop()
            gathers_as_it_runs = is_gather_based and isinstance(operator, MatMul)
            if gathers_as_it_runs and waiting and self._sums_slices(operator, waiting[-1]):
                all_reduce = waiting.pop()
                self._split_along_n(operator, all_reduce.outputs[0])
            elif _is_all_reduce(operator):
                part = self._slice(operator.outputs[0])
                scatter = Collective("Reduce-scatter", "reduce_scatter", shards, (operator.inputs[0],), (part,))
                self._add(scatter, makes_slices=True)
            elif not any(tensor.name in self.sliced for tensor in operator.inputs):
                self._add(operator)
            elif isinstance(operator, Elementwise) and not operator.stands_alone:
                self._work_on_slice(operator)
            else:
                inputs = tuple(self._whole(tensor, feeds_next=gathers_as_it_runs) for tensor in operator.inputs)
                self._add(replace(operator, inputs=inputs))  # type: ignore[arg-type]

    def _sums_slices(self, product: Operator, following: Operator) -> bool:
        is_summed = _is_all_reduce(following) and following.inputs == product.outputs
        return is_summed and product.inputs[0].name not in self._routed

    def _slice(self, tensor: Tensor) -> Tensor:
        return tensor._replace(elements=divide_up(tensor.elements, self.shards))

    def _add(self, operator: Operator, makes_slices: bool = False) -> None:
        names = {tensor.name for tensor in operator.outputs}
        if isinstance(operator, MatMul):
            is_routed = operator.is_routed
        else:
            is_routed = any(tensor.name in self._routed for tensor in operator.inputs)
        self.operators += (operator,)
        self.written |= names
        self._gathered -= names
        self._routed = self._routed | names if is_routed else self._routed - names
        self.sliced = self.sliced | names if makes_slices else self.sliced - names

    def _gather(self, part: Tensor, elements: int, feeds_next: bool) -> Tensor:
        whole = part._replace(name=f"{part.name}, gathered", elements=elements)
        if part.name not in self._gathered:
            self._add(
                Collective(
                    "All-gather",
                    "all_gather",
                    self.shards,
                    (part,),
                    (whole,),
                    feeds_next=feeds_next,
                    is_repeatable=True,
                )
            )
            self._gathered.add(part.name)
        return whole

    def _whole(self, tensor: Tensor, feeds_next: bool) -> Tensor:
        if tensor.name not in self.sliced:
            return tensor
        return self._gather(self._slice(tensor), tensor.elements, feeds_next)

    def _split_along_n(self, product: Operator, total: Tensor) -> None:
        assert isinstance(product, MatMul)
        part, weights = product.inputs
        inputs = self._gather(part, part.elements * self.shards, feeds_next=True), weights
        n = divide_up(product.n, self.shards)
        k = product.k * self.shards
        self._add(replace(product, n=n, k=k, inputs=inputs, outputs=(self._slice(total),)), makes_slices=True)

    def _work_on_slice(self, operator: Elementwise) -> None:
        """A norm's sums, one or two a row, are taken to travel with the slices."""
        inputs = tuple(map(self._slice, operator.inputs))
        outputs = tuple(map(self._slice, operator.outputs))
        width = divide_up(operator.width, self.shards)
        gains = operator.gains and self._slice(operator.gains)
        self._add(replace(operator, width=width, inputs=inputs, outputs=outputs, gains=gains), makes_slices=True)


_rewrite = lru_cache(maxsize=256)(_Rewrite)  # the plans of a search have many layers in common
