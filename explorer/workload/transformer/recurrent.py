"""Mamba-2 and gated linear attention, which keep a state of fixed size instead of a growing cache.

A decoding step updates the state once. Longer inputs are scanned in chunks, with matrix products inside each.
"""

from dataclasses import dataclass

from explorer.workload.builder import Builder
from explorer.workload.graph import Elementwise, Kind, MatMul, Tensor, divide_up
from explorer.workload.sizes import Phase


class _Scan:
    """One chip's heads of a recurrence, each with a state of key_dim × value_dim."""

    def __init__(self, builder: Builder, heads: int, key_heads: int, key_dim: int, value_dim: int, chunk: int) -> None:
        self.builder = builder
        self.key_dim = key_dim
        self.value_dim = value_dim
        self.heads = divide_up(heads, builder.shards)
        self.key_heads = divide_up(key_heads, builder.shards)
        self.chunk = min(chunk, builder.sizes.new_tokens)
        self.chunks = builder.sizes.batch * divide_up(builder.sizes.new_tokens, self.chunk)
        self.queries = builder.tensor("queries", self.key_heads * key_dim)
        self.keys = self.queries._replace(name="keys")
        self.values = self.by_head("values", value_dim)
        self.state = self._keep("recurrent state", self.heads * key_dim * value_dim)

    def _keep(self, name: str, elements: int) -> Tensor:
        self.builder.state_elements += self.builder.sizes.batch * elements
        return Tensor(name, self.builder.sizes.batch * elements, Kind.CACHE, is_stored=True, is_state=True)

    def by_head(self, name: str, width: int) -> Tensor:
        return self.builder.tensor(name, self.heads * width)

    def enter(
        self, source: Tensor, rates: int, taps: int, bias: bool, conv_bias: bool, modules: tuple[str, str]
    ) -> None:
        """Project, then convolve queries, keys and values along the sequence. A head has `rates` scalars a token.

        `modules` name the projection, and its part that makes the output gate.
        """
        builder = self.builder
        phase = builder.sizes.phase
        channels = 2 * self.key_heads * self.key_dim + self.heads * self.value_dim
        width = channels + self.heads * (self.value_dim + rates)
        main, gate = modules
        gate_width = self.heads * self.value_dim
        parts = main if main == gate else {main: width - gate_width, gate: gate_width}
        builder.project("Input projection", source, width, "projected", bias, parts)
        mixed = builder.tensor("mixed", channels)
        raw_rates = self.by_head("raw rates", rates)
        builder.redirect(mixed, self.by_head("output gate", self.value_dim), raw_rates)

        filters = builder.weight("convolution weights", channels * taps, biases=channels if conv_bias else 0)
        inputs = [mixed, filters]
        outputs = [self.queries, self.keys, self.values]
        if taps > 1:
            recent = self._keep("convolution state", channels * (taps - 1))
            if phase == Phase.DECODE:
                inputs.append(recent)
            if phase != Phase.FORWARD:
                outputs.append(recent)
        convolution = Elementwise(
            "Convolution + SiLU",
            builder.rows,
            channels,
            tuple(inputs),
            tuple(outputs),
            ops=2 * taps + 2,  # a multiply and an add for each tap, and SiLU's two
            nonlinear=1,
            gains=filters,
            stands_alone=True,
        )
        builder.operators.append(convolution)
        constants = builder.weight("decay constants", 2 * self.heads)
        builder.map("Decay rates", (raw_rates, constants), self.by_head("rates", rates), ops=3, nonlinear=2)

    def product(self, name: str, left: Tensor, right: Tensor, k: int, n: int, result: str, heads: int = 0) -> Tensor:
        """Each token's k elements by a k × n matrix of its chunk and head."""
        builder = self.builder
        heads = heads or self.heads
        output = builder.tensor(result, heads * n)
        groups = self.chunks * heads
        rows = builder.rows * heads
        builder.operators.append(MatMul(name, self.chunk, n, k, (left, right), (output,), groups, useful_rows=rows))
        return output

    def step(self, ops: int) -> Tensor:
        """Products with one row and no reuse are vector work, done while the state passes through once."""
        output = self.by_head("scanned", self.value_dim)
        rows = self.builder.rows * self.heads * self.value_dim
        inputs = (self.state, self.queries, self.keys, self.values, self.by_head("rates", 1))
        self.builder.operators.append(
            Elementwise(
                "State update",
                rows,
                self.key_dim,
                inputs,
                (self.state, output),
                ops,
                needs_whole_rows=True,
                stands_alone=True,
            )
        )
        return output

    def decayed_scores(self, name: str, left: Tensor, heads: int) -> Tensor:
        scores = self.product(name, left, self.keys, self.key_dim, self.chunk, "chunk scores", heads)
        decayed = self.by_head(f"decayed {name.lower()}", self.chunk)
        return self.builder.map("Decay mask", (scores, self.by_head("rates", 1)), decayed, ops=2, nonlinear=1)

    def carry(self, values: Tensor) -> Tensor:
        """The state at the start of every chunk."""
        builder = self.builder
        groups = self.chunks * self.heads
        added = Tensor("chunk states", groups * self.key_dim * self.value_dim)
        carried = added._replace(name="carried states")
        outputs = (carried, self.state) if builder.sizes.phase == Phase.PREFILL else (carried,)
        inputs = (added, self.by_head("rates", 1))
        builder.operators += [
            MatMul("Chunk states", self.key_dim, self.value_dim, self.chunk, (self.keys, values), (added,), groups),
            Elementwise("Carry states", groups * self.key_dim, self.value_dim, inputs, outputs, 2, stands_alone=True),
        ]
        return carried

    def read(self, values: Tensor, states: Tensor, score_heads: int) -> Tensor:
        scores = self.decayed_scores("Chunk scores", self.queries, score_heads)
        near = self.product("Within chunks", scores, values, self.chunk, self.value_dim, "from this chunk")
        far = self.product("Across chunks", self.queries, states, self.key_dim, self.value_dim, "from earlier chunks")
        return self.builder.map("Join chunks", (far, near), self.by_head("scanned", self.value_dim), 2)

    def leave(self, scanned: Tensor, gain_elements: int, bias: bool, module: str) -> Tensor:
        builder = self.builder
        gated = scanned._replace(name="gated")
        gains = builder.weight("norm gains", gain_elements)
        inputs = (scanned, self.by_head("output gate", self.value_dim), gains)
        width = self.heads * self.value_dim
        builder.operators.append(
            Elementwise(
                "Gated norm",
                builder.rows,
                width,
                inputs,
                (gated,),
                ops=7,
                nonlinear=1,
                needs_whole_rows=True,
                gains=gains,
            )
        )
        return builder.project("Output projection", gated, builder.stream.width, "recurrent update", bias, module)


@dataclass(frozen=True)
class Mamba2:
    """Its C, B and x are the scan's queries, keys and values."""

    heads: int
    groups: int
    state_dim: int
    head_dim: int
    taps: int
    chunk: int
    bias: bool
    conv_bias: bool

    def build(self, builder: Builder, source: Tensor) -> Tensor:
        scan = _Scan(builder, self.heads, self.groups, self.state_dim, self.head_dim, self.chunk)
        scan.enter(
            source,
            rates=1,
            taps=self.taps,
            bias=self.bias,
            conv_bias=self.conv_bias,
            modules=("mixer.in_proj", "mixer.in_proj"),
        )
        if builder.sizes.phase == Phase.DECODE:
            scanned = scan.step(ops=5)  # decay, write and read
        else:
            # A group's heads have the same scores. Serving kernels make them once; an eager framework repeats them.
            score_heads = scan.heads if builder.sizes.phase == Phase.FORWARD else scan.key_heads
            scanned = scan.read(scan.values, scan.carry(scan.values), score_heads)
        inputs = (scanned, scan.values, builder.weight("skip gains", scan.heads))
        scanned = builder.map("Skip", inputs, scanned._replace(name="scanned and skipped"), 2)
        return scan.leave(scanned, scan.heads * self.head_dim, self.bias, "mixer.out_proj")


@dataclass(frozen=True)
class GatedDeltaNet:
    """Before it writes a value, it subtracts what the state already holds for that key."""

    heads: int
    key_heads: int
    key_dim: int
    value_dim: int
    taps: int
    chunk: int = 64

    def build(self, builder: Builder, source: Tensor) -> Tensor:
        scan = _Scan(builder, self.heads, self.key_heads, self.key_dim, self.value_dim, self.chunk)
        scan.enter(
            source,
            rates=2,
            taps=self.taps,
            bias=False,
            conv_bias=False,
            modules=("linear_attn.in_proj_qkv", "linear_attn.in_proj_z"),
        )
        if builder.sizes.phase == Phase.DECODE:
            scanned = scan.step(ops=7)  # decay, recall, write and read
        else:
            overlaps = scan.decayed_scores("Key overlaps", scan.keys, scan.heads)
            solved = scan.by_head("solved", self.key_dim + self.value_dim)
            builder.map("Triangular solve", (overlaps, scan.keys, scan.values), solved, scan.chunk)
            keys = scan.by_head("solved keys", self.key_dim)
            values = scan.by_head("solved values", self.value_dim)
            builder.redirect(keys, values)
            # Carrying and recalling alternate chunk by chunk. Here each is one operator over all chunks.
            states = scan.carry(values)
            recalled = scan.product("Recall", keys, states, self.key_dim, self.value_dim, "recalled")
            corrected = builder.map("Correct values", (recalled, values), values._replace(name="corrected values"), 1)
            scanned = scan.read(corrected, states, scan.heads)
        return scan.leave(scanned, self.value_dim, bias=False, module="linear_attn.out_proj")
