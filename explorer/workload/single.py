"""Single operators, written like `gemm:512x2048x1024`, `all_reduce:1MB` or `gemm:64x64x64+all_reduce:1MB`."""

import re
from dataclasses import dataclass, replace

from explorer.errors import InputError
from explorer.units.quantities import Dimension, parse_quantity
from explorer.workload.graph import LARGEST_SIZE, Collective, Layer, MatMul, Model, Sizes, Tensor, divide_up, weight
from explorer.workload.transformer.attention import attend, shard_heads

COLLECTIVES = {
    "all_reduce": "All-reduce",
    "all_gather": "All-gather",
    "reduce_scatter": "Reduce-scatter",
    "all_to_all": "All-to-all",
    "send": "Send",
}
_SHAPES = {"gemm": "MxNxK", "attention": "HEADSxKV_HEADSxHEAD_DIM"}
FORMS = (*_SHAPES, *COLLECTIVES)
LARGEST_COLLECTIVE_BYTES = 2**42


@dataclass(frozen=True)
class SingleOperator:
    name: str
    form: str
    shape: tuple[int, ...]
    beside: "SingleOperator | None" = None  # a collective that has nothing to do with the GEMM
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
        if self.form == "gemm":
            return self.shape[1 if self.beside else 2]
        return 2**20 if self.form in COLLECTIVES else self.shape[0]

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        if self.form == "gemm":
            return [self._gemm(sizes.batch * self.shape[0], shards, element_bits)]
        if self.form == "attention":
            operator = attend(sizes, *shard_heads(self.shape[0], self.shape[1], shards), self.shape[2], None)
            memory = operator.inputs[1]._replace(is_stored=True)
            operator = replace(operator, inputs=(operator.inputs[0], memory))
            return [Layer("Attention", (operator,), cache_elements=memory.elements)]
        return [Layer(COLLECTIVES[self.form], (self._collective(shards, element_bits, sizes.skew or 0),))]

    def _gemm(self, m: int, shards: int, element_bits: int) -> Layer:
        """A starts divided along K, as a layer before would leave it. Beside a collective, every chip has it all."""
        _, n, k = self.shape
        n, k = (divide_up(n, shards), k) if self.beside else (n, divide_up(k, shards))
        is_partial = shards > 1 and not self.beside
        result = Tensor("C", m * n)
        made = result._replace(name="partial C") if is_partial else result
        product = MatMul("GEMM", m, n, k, (Tensor("A", m * k), weight("B", k * n)), (made,))
        before = [self.beside._collective(shards, element_bits)] if self.beside else []
        after = [Collective("All-reduce", "all_reduce", shards, (made,), (result,))] * is_partial
        return Layer("GEMM", (*before, product, *after), weight_elements=k * n)

    def _collective(self, shards: int, element_bits: int, skew: float = 0) -> Collective:
        """With a skew, the chips receive an all-to-all's data by Zipf's law."""
        whole = divide_up(8 * self.shape[0], element_bits)
        part = divide_up(whole, shards)
        source = Tensor("input", part if self.form == "all_gather" else whole)
        result = Tensor("output", part if self.form == "reduce_scatter" else whole)
        if self.form == "all_to_all" and skew:
            result = Tensor("output", round(whole * shards / sum(rank**-skew for rank in range(1, shards + 1))))
        return Collective(COLLECTIVES[self.form], self.form, shards, (source,), (result,))


def needs_group(model: Model) -> bool:
    """Whether it is a collective, alone or beside a GEMM, and so needs two chips or more."""
    return isinstance(model, SingleOperator) and (model.form in COLLECTIVES or model.beside is not None)


def is_collective(reference: str) -> bool:
    """As `needs_group`, of a model that is not yet read."""
    form, rest = _split(reference)
    return (form in COLLECTIVES and ":" in reference) or (form == "gemm" and "+" in rest)


def _split(text: str) -> tuple[str, str]:
    form, _, rest = text.partition(":")
    return form.strip().lower().replace("-", "_"), rest.strip()


def read_single_operator(text: str) -> SingleOperator:
    form, rest = _split(text)
    if form != "gemm" or "+" not in rest:
        return _read(form, rest, text)
    shape, _, other = rest.partition("+")
    if _split(other)[0] not in COLLECTIVES:
        remedy = f"After the + write one of {', '.join(COLLECTIVES)} with a size, such as all_reduce:256MB."
        raise InputError("only a collective can run beside a GEMM", remedy, source=text)
    return replace(_read(form, shape.strip(), text), beside=_read(*_split(other), text))


def _read(form: str, rest: str, text: str) -> SingleOperator:
    if form in COLLECTIVES:
        try:
            size_bytes = round(parse_quantity(rest, Dimension.BYTES))
        except ValueError as error:
            raise InputError(str(error), source=text) from None
        if not 0 < size_bytes <= LARGEST_COLLECTIVE_BYTES:
            raise InputError("the size is out of range", "Give one from 1 B to 4 TiB.", source=text)
        return SingleOperator(text, form, (size_bytes,))
    parts = re.split(r"\s*[xX×]\s*", rest)
    if len(parts) != 3 or not all(
        re.fullmatch(r"[0-9]{1,9}", part) and 0 < int(part) <= LARGEST_SIZE for part in parts
    ):
        remedy = f"Write {form}:{_SHAPES[form]}, each a whole number from 1 to {LARGEST_SIZE:,}."
        raise InputError("this is not three sizes within range", remedy, source=text)
    shape = tuple(int(part) for part in parts)
    if form == "attention" and shape[0] % shape[1]:
        raise InputError("the query heads do not divide among the KV heads", "Check both counts.", source=text)
    return SingleOperator(text, form, shape)
