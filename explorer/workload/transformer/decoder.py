"""Whole models: an embedding, one or two stacks of blocks, and a head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from explorer.units.formats import Scheme
from explorer.workload.builder import Builder, Stream
from explorer.workload.graph import Layer, Sizes, divide_up
from explorer.workload.transformer.attention import CrossAttention
from explorer.workload.transformer.block import Block, stack
from explorer.workload.transformer.ends import Head, PatchEmbedding, TokenEmbedding
from explorer.workload.transformer.quantisation import Quantisation

GENERATING, ONE_PASS = ("prefill", "decode", "forward"), ("forward",)  # phases, the default first


@dataclass(frozen=True)
class Transformer:
    """A decoder, or with the forward phase alone an encoder, a classifier or an embedding model."""

    name: str
    stream: Stream
    embedding: TokenEmbedding | PatchEmbedding
    blocks: tuple[Block, ...]
    head: Head
    most_shards: int
    token_limit: int | None
    phases: tuple[str, ...] = GENERATING
    quantisation: Quantisation | None = None
    notes: tuple[str, ...] = ()
    position_buckets: int = 0  # of a relative bias that all blocks of a stack share, for each head
    uncosted = ()
    fixed_batch = 1

    @property
    def takes_tokens(self) -> bool:
        return isinstance(self.embedding, TokenEmbedding)

    @property
    def _end_formats(self) -> dict[str, Scheme]:
        return self.quantisation.end_formats if self.quantisation else {}

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        if isinstance(self.embedding, PatchEmbedding):
            sizes = sizes._replace(tokens=self.embedding.patches + 1)  # with the class token
        blocks = self._stack(self.blocks, sizes, shards, "Block")
        return [self._embed(sizes, shards).layer("Embedding"), *blocks, *self._head_layers(sizes, shards)]

    def _embed(self, sizes: Sizes, shards: int) -> Builder:
        builder = Builder(self.stream, sizes, shards, self._end_formats)
        self.embedding.build(builder)
        builder.weight_elements += self.position_buckets * divide_up(self.most_shards, shards)
        return builder

    def _stack(self, blocks: Sequence[Block], sizes: Sizes, shards: int, title: str) -> list[Layer]:
        layers = stack(blocks, self.stream, sizes, shards, self.quantisation, title)
        if "decode" in self.phases:
            return layers
        # A cache and a recurrent state are kept only for later tokens.
        return [layer.but(cache_elements=0, state_elements=0) for layer in layers]

    def _head_layers(self, sizes: Sizes, shards: int) -> list[Layer]:
        last = Builder(self.stream, sizes, shards, self._end_formats)
        self.head.build(last)
        return [last.layer(self.head.name)] if last.operators else []


@dataclass(frozen=True, kw_only=True)
class EncoderDecoder(Transformer):
    """`blocks` are the decoder's, without their cross-attention. The source has `tokens` in every phase."""

    embedding: TokenEmbedding
    encoder_blocks: tuple[Block, ...]
    cross_attention: CrossAttention

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        encoder = self._encoder_layers(sizes._replace(phase="forward"), shards)
        cross_attention = replace(self.cross_attention, source_tokens=sizes.tokens)
        if sizes.phase == "prefill":
            sizes = sizes._replace(tokens=1)  # the prompt is the source; the decoder has only its start token
        start = self._embed(sizes, shards)
        if sizes.phase == "decode":
            # The encoder is idle, but its weights still take room.
            idle_elements = sum(layer.weight_elements for layer in encoder)
            start.weight_elements += idle_elements - self.embedding.table_elements(start)
            for layer in encoder[1:]:  # its embedding is the decoder's
                start.quantised.update(dict(layer.quantised))
            layers = [start.layer("Embedding")]
        else:
            start.shared_elements = self.embedding.table_elements(start)
            layers = [*encoder, start.layer("Decoder embedding")]
        blocks = [(attention, cross_attention, ffn) for attention, ffn in self.blocks]
        layers += self._stack(blocks, sizes, shards, "Decoder block")
        return layers + self._head_layers(sizes, shards)

    def _encoder_layers(self, sizes: Sizes, shards: int) -> list[Layer]:
        last = Builder(self.stream, sizes, shards)
        last.norm(last.tensor("hidden"), "encoded")
        blocks = self._stack(self.encoder_blocks, sizes, shards, "Encoder block")
        return [self._embed(sizes, shards).layer("Embedding"), *blocks, last.layer("Encoder norm")]
