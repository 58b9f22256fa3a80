"""A dense transformer decoder, built from its dimensions and a few named choices."""

from dataclasses import dataclass, replace

from explorer.workload.attention import attend, new_tokens, shard_heads
from explorer.workload.graph import (
    Collective,
    Elementwise,
    Kind,
    Layer,
    MatMul,
    Operator,
    Sizes,
    Tensor,
    divide_up,
    weight,
)

# Adds and multiplies, then non-linear functions, for each element.
_NORM_COSTS = {"RMS norm": (4, 0), "Layer norm": (7, 0)}
_ACTIVATION_COSTS = {"SiLU": (2, 1), "GELU": (5, 1), "ReLU": (1, 0)}


@dataclass(frozen=True)
class Decoder:
    name: str
    width: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn_width: int
    vocabulary: int
    windows: tuple[int | None, ...]  # one for each block
    token_limit: int | None
    activation: str = "SiLU"
    is_gated: bool = True
    norm: str = "RMS norm"
    norm_vectors: int = 1  # a gain, and perhaps a bias
    norm_places: str = "before"  # before, after, both (round each half of a block) or shared (one a block)
    qk_norm: str = "none"  # none, head or all
    is_parallel: bool = False  # attention and FFN read the same input
    has_final_norm: bool = True
    is_tied: bool = False
    is_rotary: bool = True
    position_rows: int = 0
    embedding_width: int = 0  # if it differs from the width
    qkv_bias: bool = False
    output_bias: bool = False
    ffn_bias: bool = False
    head_bias: bool = False
    notes: tuple[str, ...] = ()
    uncosted = ()
    takes_tokens = True
    phases = ("prefill", "decode", "forward")

    @property
    def most_shards(self) -> int:
        return self.heads

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        blocks = {window: _Builder(self, sizes, shards).block(window) for window in set(self.windows)}
        return [
            _Builder(self, sizes, shards).embedding(),
            *(replace(blocks[window], name=f"Block {at}") for at, window in enumerate(self.windows, start=1)),
            _Builder(self, sizes, shards).head(),
        ]


class _Builder:
    """Collects one layer's operators and counts its weights."""

    def __init__(self, model: Decoder, sizes: Sizes, shards: int) -> None:
        self.model, self.sizes, self.shards = model, sizes, shards
        self.rows = sizes.batch * new_tokens(sizes)
        self.operators: list[Operator] = []
        self.weight_elements = 0

    def _tensor(self, name: str, width: int = 0) -> Tensor:
        return Tensor(name, self.rows * (width or self.model.width))

    def _weight(self, name: str, elements: int) -> Tensor:
        self.weight_elements += elements
        return weight(name, elements)

    def _project(self, name: str, source: Tensor, n: int, result: str, bias: bool = False) -> Tensor:
        k, output = source.elements // self.rows, self._tensor(result, n)
        weights = self._weight(f"{name} weights", k * n + bias * n)
        self.operators.append(MatMul(name, self.rows, n, k, (source, weights), (output,)))
        return output

    def _map(self, name: str, inputs: tuple[Tensor, ...], output: Tensor, ops: float, nonlinear: float = 0) -> Tensor:
        width = output.elements // self.rows
        self.operators.append(Elementwise(name, self.rows, width, inputs, (output,), ops, nonlinear))
        return output

    def _norm(self, source: Tensor, result: str) -> Tensor:
        model, output = self.model, self._tensor(result)
        gains = self._weight("norm gains", model.width * model.norm_vectors) if model.norm_vectors else None
        inputs = (source, gains) if gains else (source,)
        costs = _NORM_COSTS[model.norm]
        self.operators.append(Elementwise(model.norm, self.rows, model.width, inputs, (output,), *costs, True, gains))
        return output

    def _all_reduce(self, partial: Tensor) -> Tensor:
        if self.shards == 1:
            return partial
        total = partial._replace(name=f"{partial.name}, summed")
        self.operators.append(Collective("All-reduce", "all_reduce", self.shards, (partial,), (total,)))
        return total

    def _layer(self, name: str, cache_elements: int = 0, shared_elements: int = 0) -> Layer:
        return Layer(name, tuple(self.operators), self.weight_elements, cache_elements, shared_elements)

    def embedding(self) -> Layer:
        model = self.model
        width = model.embedding_width or model.width
        self.weight_elements += divide_up(model.vocabulary, self.shards) * width + model.position_rows * model.width
        rows_read = weight("embedding rows", divide_up(self.rows, self.shards) * width)
        is_last = not (model.embedding_width or model.position_rows or self.shards > 1)
        hidden = self._map("Embedding", (rows_read,), self._tensor("hidden" if is_last else "embedded", width), 1)
        hidden = self._all_reduce(hidden)
        if model.embedding_width:
            hidden = self._project("Input projection", hidden, model.width, "projected")
        if model.position_rows:
            positions = weight("position rows", new_tokens(self.sizes) * model.width)
            self._map("Positions", (hidden, positions), self._tensor("hidden"), 1)
        elif not is_last:
            self.operators[-1] = replace(self.operators[-1], outputs=(self._tensor("hidden"),))
        return self._layer("Embedding")

    def block(self, window: int | None) -> Layer:
        model, hidden = self.model, self._tensor("hidden")
        source = hidden if model.norm_places == "after" else self._norm(hidden, "normed")
        update, cache_elements = self._attention(source, window)
        if model.is_parallel:
            source = source if model.norm_places == "shared" else self._norm(hidden, "normed")
            both = self._map("Add", (self._ffn(source), update), self._tensor("update"), 1)
            self._add_to_stream(both, hidden, "hidden")
        else:
            hidden = self._add_to_stream(update, hidden, "residual")
            source = hidden if model.norm_places == "after" else self._norm(hidden, "normed")
            self._add_to_stream(self._ffn(source), hidden, "hidden")
        return self._layer("Block", cache_elements)

    def _add_to_stream(self, update: Tensor, stream: Tensor, result: str) -> Tensor:
        update, places = self._all_reduce(update), self.model.norm_places
        if places == "both":
            update = self._norm(update, "normed update")
        total = self._map("Residual", (update, stream), self._tensor("sum" if places == "after" else result), 1)
        return self._norm(total, result) if places == "after" else total

    def _attention(self, source: Tensor, window: int | None) -> tuple[Tensor, int]:
        model, sizes = self.model, self.sizes
        heads, kv_heads = shard_heads(model.heads, model.kv_heads, self.shards)
        attention = attend(sizes, heads, kv_heads, model.head_dim, window)
        width, kv_width = (heads + 2 * kv_heads) * model.head_dim, 2 * kv_heads * model.head_dim
        qkv = self._project("QKV projection", source, width, "QKV", model.qkv_bias)

        cached_tokens = min(window or sizes.tokens, sizes.tokens)
        outputs = tuple(tensor for tensor in attention.inputs if not tensor.is_stored)
        if sizes.phase != "forward":
            appended = sizes.batch * min(new_tokens(sizes), cached_tokens) * kv_width
            outputs += (Tensor("KV cache", appended, Kind.CACHE, is_stored=True),)
        self.weight_elements += {"none": 0, "head": 2, "all": heads + kv_heads}[model.qk_norm] * model.head_dim
        steps = ["QK norm"] * (model.qk_norm != "none") + ["Rotary"] * model.is_rotary
        if steps:
            ops = (3 * model.is_rotary + 4 * (model.qk_norm != "none")) * (heads + kv_heads) / (heads + 2 * kv_heads)
            self.operators.append(Elementwise(" + ".join(steps), self.rows, width, (qkv,), outputs, ops))
        else:
            self.operators[-1] = replace(self.operators[-1], outputs=outputs)  # type: ignore[arg-type]
        self.operators.append(attention)
        update = self._project(
            "Output projection", attention.outputs[0], model.width, "attention update", model.output_bias
        )
        return update, sizes.batch * cached_tokens * kv_width

    def _ffn(self, source: Tensor) -> Tensor:
        model = self.model
        width, (ops, nonlinear) = divide_up(model.ffn_width, self.shards), _ACTIVATION_COSTS[model.activation]
        activated = self._tensor("activated", width)
        if model.is_gated:
            wide = self._project("Gate + up", source, 2 * width, "gate and up", model.ffn_bias)
            self._map(f"{model.activation} × gate", (wide,), activated, ops + 1, nonlinear)
        else:
            wide = self._project("Up projection", source, width, "up", model.ffn_bias)
            self._map(model.activation, (wide,), activated, ops, nonlinear)
        return self._project("Down projection", activated, model.width, "FFN update", model.ffn_bias)

    def head(self) -> Layer:
        model = self.model
        if self.sizes.phase == "prefill":
            self.rows = self.sizes.batch  # only the last token's logits are needed
        hidden = self._tensor("hidden")
        if model.has_final_norm:
            hidden = self._norm(hidden, "normed")
        if model.embedding_width:
            hidden = self._project("Output projection", hidden, model.embedding_width, "projected")
        vocabulary = divide_up(model.vocabulary, self.shards)
        self._project("LM head", hidden, vocabulary, "logits", model.head_bias)
        return self._layer(
            "LM head", shared_elements=model.is_tied * vocabulary * (model.embedding_width or model.width)
        )
