"""Turn a Hugging Face config into a model. Families are data, in families.toml; no named code is run."""

import math
from dataclasses import replace

from explorer.workload.attention import CrossAttention
from explorer.workload.block import Block
from explorer.workload.builder import Stream
from explorer.workload.config import Config
from explorer.workload.decoder import EncoderDecoder, Transformer
from explorer.workload.ends import Head, PatchEmbedding, TokenEmbedding
from explorer.workload.families import Family, chosen, find_family
from explorer.workload.layout import read_blocks
from explorer.workload.parts import read_activation, read_attention, read_ffn
from explorer.workload.quantisation import read_quantisation


def read_decoder(config: Config, name: str, follows: str | None = None) -> Transformer:
    """Reads every kind of config: decoders, encoders of text or images, and encoder-decoders."""
    family, notes = find_family(config, follows)
    readers = {"decoder": _decoder, "encoder": _text_encoder, "vision": _image_encoder}
    reader = _encoder_decoder if "is_encoder_decoder" in family else readers[family.get("kind", "decoder")]
    model = reader(config, family, name)
    quantisation = read_quantisation(config, family.get("modules", {}))
    if config.is_nested:
        notes.append(f"{config.origin}: only the language model, in text_config, is counted.")
    if config.get("num_nextn_predict_layers") or config.get("mtp_num_hidden_layers"):
        notes.append(f"{config.origin}: its multi-token-prediction layers are left out.")
    if config.assumed and config.origin != name:  # a preset is its own origin
        assumed = ", ".join(f"{key} = {value:,}" for key, value in config.assumed.items())
        notes.append(f"{config.origin}: left out of the file, and so assumed: {assumed}.")
    return replace(model, quantisation=quantisation, notes=(*notes, *model.notes))


def _stream(config: Config, family: Family) -> Stream:
    stream = Stream(config.size("hidden_size"), **chosen(config, family, Stream))
    if "new_decoder_architecture" in config.defaults and stream.is_parallel:
        has_two_norms = config.flag("new_decoder_architecture") and config.get("num_ln_in_parallel_attn") != 1
        return stream if has_two_norms else replace(stream, norm_places="shared")
    return stream if config.flag("do_layer_norm_before", otherwise=True) else replace(stream, norm_places="after")


def _embedding(config: Config, family: Family) -> TokenEmbedding:
    choices = chosen(config, family, TokenEmbedding)
    if "extra_positions" in family:
        choices["position_rows"] = config.size("max_position_embeddings") + family["extra_positions"]
    if "type_vocab_size" in config.defaults:
        choices["type_rows"] = config.optional_size("type_vocab_size", lowest=0) or 0
    if (width := config.optional_size("word_embed_proj_dim")) not in (None, config.size("hidden_size")):
        choices["embedding_width"] = width
    return TokenEmbedding(config.size("vocab_size"), **choices)


def _language_head(config: Config, family: Family, embedding: TokenEmbedding) -> Head:
    return Head(embedding, is_tied=config.flag("tie_word_embeddings"), **chosen(config, family, Head))


def _decoder(config: Config, family: Family, name: str) -> Transformer:
    stream, blocks, embedding = _stream(config, family), read_blocks(config, family), _embedding(config, family)
    heads = config.size("mamba_num_heads" if family.get("blocks") == "scan" else "num_attention_heads")
    token_limit = config.optional_size("max_position_embeddings")
    return Transformer(name, stream, embedding, blocks, _language_head(config, family, embedding), heads, token_limit)


def _encoder_blocks(config: Config, family: Family) -> tuple[Block, ...]:
    block = (replace(read_attention(config, family), is_causal=False), read_ffn(config, family))
    return (block,) * config.size("num_hidden_layers")


def _task(config: Config, known: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """What follows "For" in the model's class, which sets its head; nothing for a bare model. With any note."""
    classes = config.get("architectures")
    given = str(classes[0]) if isinstance(classes, list) and classes else ""
    task = given.partition("For")[2]
    if task in known or (given.endswith("Model") and "Head" not in given and not task):
        return task, ()
    cause = f'the head of "{given[:60]}" is not known' if given else "it names no architecture"
    return known[0], (f"{config.origin}: {cause}, so it is counted with a head for {known[0]}.",)


def _labels(config: Config) -> int:
    names = config.get("id2label")
    return len(names) if isinstance(names, dict) and names else config.optional_size("num_labels") or 2


def _text_encoder(config: Config, family: Family, name: str) -> Transformer:
    if config.flag("is_decoder"):
        raise config.error("is_decoder", "this encoder family cannot be read as a decoder", "Set it to false.")
    if config.get("position_embedding_type") not in (None, "absolute"):
        raise config.error("position_embedding_type", "only absolute positions can be counted", 'Use "absolute".')
    stream, embedding = _stream(config, family), _embedding(config, family)
    masked = replace(_language_head(config, family, embedding), transform=read_activation(config))
    bare = Head(has_final_norm=False)
    heads = {
        "MaskedLM": masked,
        "PreTraining": replace(masked, pooled_width=stream.width, labels=2),
        "SequenceClassification": replace(bare, pooled_width=stream.width, labels=_labels(config)),
        "TokenClassification": replace(bare, labels=_labels(config), labels_each_token=True),
        "QuestionAnswering": replace(bare, labels=_labels(config), labels_each_token=True),
    }
    task, notes = _task(config, tuple(heads))
    head = heads[task] if task else replace(bare, pooled_width=stream.width * family.get("has_pooler", True))
    token_limit = max(embedding.position_rows - family.get("reserved_positions", 0), 1)
    blocks, most_shards = _encoder_blocks(config, family), config.size("num_attention_heads")
    return Transformer(name, stream, embedding, blocks, head, most_shards, token_limit, ("forward",), notes=notes)


def _image_encoder(config: Config, family: Family, name: str) -> Transformer:
    stream, image, patch = _stream(config, family), config.sides("image_size"), config.sides("patch_size")
    patches = (image[0] // patch[0]) * (image[1] // patch[1])
    if not patches:
        raise config.error("patch_size", "a patch is larger than the image", "Check it and image_size.")
    embedding = PatchEmbedding(patches, math.prod(patch) * config.size("num_channels"))
    task, notes = _task(config, ("ImageClassification",))
    pooled_width = config.optional_size("pooler_output_size") or stream.width
    head = Head(labels=_labels(config)) if task else Head(pooled_width=pooled_width)
    blocks, most_shards = _encoder_blocks(config, family), config.size("num_attention_heads")
    return Transformer(name, stream, embedding, blocks, head, most_shards, None, ("forward",), notes=notes)


def _encoder_decoder(config: Config, family: Family, name: str) -> Transformer:
    attention, embedding = read_attention(config, family), _embedding(config, family)
    depth = config.optional_size("num_decoder_layers") or config.size("num_hidden_layers")
    return EncoderDecoder(
        name,
        _stream(config, family),
        embedding=embedding,
        blocks=((attention, read_ffn(config, family)),) * depth,
        head=_language_head(config, family, embedding),
        most_shards=attention.heads,
        token_limit=config.optional_size("max_position_embeddings"),
        phases=("forward", "prefill", "decode"),
        encoder_blocks=_encoder_blocks(config, family),
        cross_attention=CrossAttention(attention.heads, attention.head_dim, source_tokens=0),
        position_buckets=config.size("relative_attention_num_buckets"),
    )
