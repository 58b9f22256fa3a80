"""Single operators, written like `gemm:512x2048x1024`."""

import re
from dataclasses import dataclass, replace

from explorer.errors import InputError
from explorer.quantities import Dimension, parse_quantity
from explorer.workload.attention import attend, shard_heads
from explorer.workload.graph import Collective, Layer, MatMul, Operator, Sizes, Tensor, divide_up, weight

COLLECTIVES = {
    "all_reduce": "All-reduce",
    "all_gather": "All-gather",
    "reduce_scatter": "Reduce-scatter",
    "all_to_all": "All-to-all",
}
_SHAPES = {"gemm": "MxNxK", "attention": "HEADSxKV_HEADSxHEAD_DIM"}
FORMS = (*_SHAPES, *COLLECTIVES)
_LARGEST_SIZE, _LARGEST_BYTES = 2**24, 2**42


@dataclass(frozen=True)
class SingleOperator:
    name: str
    form: str
    shape: tuple[int, ...]
    token_limit = None
    notes = ()
    uncosted = ()
    fixed_batch = 1

    @property
    def takes_tokens(self) -> bool:
        return self.form == "attention"

    @property
    def phases(self) -> tuple[str, ...]:
        return ("prefill", "decode", "forward") if self.form == "attention" else ("forward",)

    @property
    def most_shards(self) -> int:
        return 2**20 if self.form in COLLECTIVES else self.shape[self.form == "gemm"]

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        operator: Operator
        if self.form == "gemm":
            m, n, k = sizes.batch * self.shape[0], divide_up(self.shape[1], shards), self.shape[2]
            operator = MatMul("GEMM", m, n, k, (Tensor("A", m * k), weight("B", k * n)), (Tensor("C", m * n),))
            return [Layer("GEMM", (operator,), weight_elements=k * n)]
        if self.form == "attention":
            operator = attend(sizes, *shard_heads(self.shape[0], self.shape[1], shards), self.shape[2], None)
            memory = operator.inputs[1]._replace(is_stored=True)
            operator = replace(operator, inputs=(operator.inputs[0], memory))
            return [Layer("Attention", (operator,), cache_elements=memory.elements)]
        whole = divide_up(8 * self.shape[0], element_bits)
        part = divide_up(whole, shards)
        source = Tensor("input", part if self.form == "all_gather" else whole)
        result = Tensor("output", part if self.form == "reduce_scatter" else whole)
        operator = Collective(COLLECTIVES[self.form], self.form, shards, (source,), (result,))
        return [Layer(operator.name, (operator,))]


def read_single_operator(text: str) -> SingleOperator:
    form, _, rest = (part.strip() for part in text.partition(":"))
    form = form.lower().replace("-", "_")
    if form in COLLECTIVES:
        try:
            size_bytes = round(parse_quantity(rest, Dimension.BYTES))
        except ValueError as error:
            raise InputError(str(error), source=text) from None
        if not 0 < size_bytes <= _LARGEST_BYTES:
            raise InputError("the size is out of range", "Give one from 1 B to 4 TiB.", source=text)
        return SingleOperator(text, form, (size_bytes,))
    parts = re.split(r"\s*[xX×]\s*", rest)
    if len(parts) != 3 or not all(
        re.fullmatch(r"[0-9]{1,9}", part) and 0 < int(part) <= _LARGEST_SIZE for part in parts
    ):
        remedy = f"Write {form}:{_SHAPES[form]}, each a whole number from 1 to {_LARGEST_SIZE:,}."
        raise InputError("this is not three sizes", remedy, source=text)
    shape = tuple(int(part) for part in parts)
    if form == "attention" and shape[0] % shape[1]:
        raise InputError("the query heads do not divide among the KV heads", "Check both counts.", source=text)
    return SingleOperator(text, form, shape)
