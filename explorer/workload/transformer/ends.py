"""A model's first and last layers: embeddings and heads."""

from dataclasses import dataclass

from explorer.workload.builder import ACTIVATION_COSTS, Builder
from explorer.workload.graph import Elementwise, MatMul, Tensor, divide_up, weight
from explorer.workload.sizes import Phase
from explorer.workload.transformer.module_names import EMBEDDING, HEAD


@dataclass(frozen=True)
class TokenEmbedding:
    vocabulary: int
    embedding_width: int = 0  # if it differs from the stream's
    position_rows: int = 0
    type_rows: int = 0
    has_embedding_norm: bool = False
    input_only_rows: int = 0  # for tokens that are read but never predicted, such as an image's markers

    def table_elements(self, builder: Builder) -> int:
        return divide_up(self.vocabulary, builder.shards) * (self.embedding_width or builder.stream.width)

    def build(self, builder: Builder) -> None:
        width = builder.stream.width
        row_width = self.embedding_width or width
        builder.weight_elements += (self.position_rows + self.type_rows + self.input_only_rows) * width
        table = builder.weight("embedding rows", self.table_elements(builder), EMBEDDING)
        rows_read = table._replace(elements=divide_up(builder.rows, builder.shards) * row_width)
        own_rows = builder.map("Embedding", (rows_read,), builder.tensor("embedded", row_width), 1)
        hidden = builder.all_reduce(own_rows)
        if self.embedding_width:
            hidden = builder.project("Input projection", hidden, width, "projected")
        if self.position_rows:
            positions = weight("position rows", builder.sizes.new_tokens * width)
            hidden = builder.map("Positions", (hidden, positions), builder.tensor("positioned"), 1)
        if self.type_rows:
            types = weight("token type rows", self.type_rows * width)
            hidden = builder.map("Token types", (hidden, types), builder.tensor("typed"), 1)
        if self.has_embedding_norm:
            builder.norm(hidden, "hidden")
        builder.redirect(builder.tensor("hidden"))


@dataclass(frozen=True)
class PatchEmbedding:
    patches: int
    patch_elements: int

    def build(self, builder: Builder) -> None:
        width = builder.stream.width
        rows = builder.sizes.batch * self.patches
        image = Tensor("image", rows * self.patch_elements)
        embedded = Tensor("embedded", rows * width)
        filters = builder.weight("Patch embedding weights", self.patch_elements * width, biases=width)
        positions = builder.weight("positions and class token", (self.patches + 2) * width)
        hidden = builder.tensor("hidden")
        builder.operators += [
            MatMul(
                "Patch embedding", rows, width, self.patch_elements, (image, filters), (embedded,), form="Convolution"
            ),
            Elementwise("Positions", builder.rows, width, (embedded, positions), (hidden,), 1, stands_alone=True),
        ]


@dataclass(frozen=True)
class Head:
    """Any of: a language model's logits, a pooler over the first token, and a classifier."""

    embedding: TokenEmbedding | None = None  # whose vocabulary it predicts
    has_final_norm: bool = True
    is_tied: bool = False
    head_bias: bool = False
    transform: str = ""  # the activation of a dense layer before the logits
    output_width: int = 0  # to which the stream is projected first, if it has no logits
    pooled_width: int = 0
    pooler_activation: str = "Tanh"
    labels: int = 0
    label_bias: bool = True
    labels_each_token: bool = False
    scores_each_token: bool = False  # though only one token's labels are kept

    @property
    def name(self) -> str:
        if self.embedding:
            return "LM head"
        if self.labels:
            return "Classifier"
        return "Pooler" if self.pooled_width else "Output"

    def build(self, builder: Builder) -> None:
        if builder.sizes.phase == Phase.PREFILL:
            builder.rows = builder.sizes.batch  # only the last token's logits are needed
        hidden = builder.tensor("hidden")
        if self.has_final_norm:
            hidden = builder.norm(hidden, "normed")
        if self.embedding:
            self._predict(builder, hidden, self.embedding)
        if self.output_width:
            hidden = builder.project("Output projection", hidden, self.output_width, "projected")
        if not (self.labels_each_token or self.scores_each_token):
            builder.rows = builder.sizes.batch
            hidden = builder.tensor(hidden.name, self.output_width)
        if self.pooled_width:
            dense = builder.project("Pooler", hidden, self.pooled_width, "dense", bias=True)
            costs = ACTIVATION_COSTS[self.pooler_activation]
            hidden = builder.map(self.pooler_activation, (dense,), dense._replace(name="pooled"), *costs)
        if self.labels:
            builder.project("Classifier", hidden, self.labels, "class logits", self.label_bias)

    def _predict(self, builder: Builder, hidden: Tensor, embedding: TokenEmbedding) -> None:
        if self.transform:
            dense = builder.project("Transform", hidden, builder.stream.width, "dense", bias=True)
            costs = ACTIVATION_COSTS[self.transform]
            dense = builder.map(self.transform, (dense,), builder.tensor("activated"), *costs)
            hidden = builder.norm(dense, "transformed")
        if embedding.embedding_width:
            hidden = builder.project("Output projection", hidden, embedding.embedding_width, "projected")
        vocabulary = divide_up(embedding.vocabulary, builder.shards)
        builder.project("LM head", hidden, vocabulary, "logits", self.head_bias, EMBEDDING if self.is_tied else HEAD)
        if self.is_tied:
            builder.shared_elements = embedding.table_elements(builder)
