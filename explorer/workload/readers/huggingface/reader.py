"""Turn a Hugging Face config into a model. Families are data, in families.toml; no named code is run."""

import math
from dataclasses import replace

from explorer.errors import InputError
from explorer.workload.builder import Stream
from explorer.workload.readers.huggingface.config import Config
from explorer.workload.readers.huggingface.families import UnknownFamilyError, chosen, find_family
from explorer.workload.readers.huggingface.family import Family
from explorer.workload.readers.huggingface.heads import (
    ENCODER_ALONE,
    GENERATION,
    decoder_heads,
    encoder_decoder_heads,
    image_encoder_heads,
    read_task,
    text_encoder_heads,
)
from explorer.workload.readers.huggingface.layout import read_blocks
from explorer.workload.readers.huggingface.parts import read_attention, read_ffn
from explorer.workload.sizes import Phase
from explorer.workload.transformer.attention import CrossAttention
from explorer.workload.transformer.block import Block
from explorer.workload.transformer.decoder import GENERATING, ONE_PASS, EncoderDecoder, Transformer
from explorer.workload.transformer.ends import PatchEmbedding, TokenEmbedding
from explorer.workload.transformer.quantisation import read_quantisation

_TOWER_KEYS = ("vision_config", "audio_config", "mm_vision_tower", "img_processor")


def read_decoder(config: Config, name: str, follows: str | None = None) -> Transformer:
    """Reads every kind of config: decoders, encoders of text or images, and encoder-decoders."""
    family, notes = find_family(config, follows)
    readers = {"decoder": _decoder, "encoder": _text_encoder, "vision": _image_encoder}
    reader = _encoder_decoder if family.is_encoder_decoder else readers[family.kind]
    try:
        model = reader(config, family, name, bool(follows))
    except InputError as error:
        if not follows:
            raise
        # The file may be sound, and have other keys than that family's.
        raise UnknownFamilyError(f"the file cannot be read as {follows}", str(error), key="--family") from None
    quantisation = read_quantisation(config, family)
    if config.is_nested:
        notes.append(f"{config.origin}: only the language model, in text_config, is counted.")
    elif any(config.get(key) for key in _TOWER_KEYS):
        notes.append(f"{config.origin}: only the language model is counted.")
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
    if family.extra_positions is not None:
        choices["position_rows"] = config.size("max_position_embeddings") + family.extra_positions
    if "type_vocab_size" in config.defaults:
        choices["type_rows"] = config.optional_size("type_vocab_size", lowest=0) or 0
    if "additional_vocab_size" in config.defaults:
        choices["input_only_rows"] = config.optional_size("additional_vocab_size", lowest=0) or 0
    width = config.optional_size("word_embed_proj_dim")
    if width not in (None, config.size("hidden_size")):
        choices["embedding_width"] = width
    return TokenEmbedding(config.size("vocab_size"), **choices)


def _decoder(config: Config, family: Family, name: str, is_followed: bool) -> Transformer:
    stream = _stream(config, family)
    blocks = read_blocks(config, family)
    embedding = _embedding(config, family)
    heads = decoder_heads(config, family, embedding)
    task, notes = read_task(config, heads, is_followed)
    phases = GENERATING if task == GENERATION and not _is_bidirectional(config) else ONE_PASS
    most_shards = config.size("mamba_num_heads" if family.blocks == "scan" else "num_attention_heads")
    token_limit = config.optional_size("max_position_embeddings")
    return Transformer(name, stream, embedding, blocks, heads[task], most_shards, token_limit, phases, notes=notes)


def _is_bidirectional(config: Config) -> bool:
    """Then no token can be made from those before it alone, and so there is no decoding."""
    if config.is_nested and config.class_name.endswith("ForConditionalGeneration"):
        return False  # as in PaliGemma, where only the prompt sees ahead
    return config.flag("use_bidirectional_attention") or not config.flag("is_causal", otherwise=True)


def _encoder_blocks(config: Config, family: Family, is_causal: bool = False) -> tuple[Block, ...]:
    block = (replace(read_attention(config, family), is_causal=is_causal), read_ffn(config, family))
    return (block,) * config.size("num_hidden_layers")


def _text_encoder(config: Config, family: Family, name: str, is_followed: bool) -> Transformer:
    positions = config.get("position_embedding_type")
    if positions not in (None, "absolute"):
        cause = f'encoders with "{str(positions)[:40]}" positions are not known yet'
        raise config.error("position_embedding_type", cause, "Only those with absolute positions can be counted.")
    stream = _stream(config, family)
    embedding = _embedding(config, family)
    heads = text_encoder_heads(config, family, embedding)
    task, notes = read_task(config, heads, is_followed)
    generates = config.flag("is_decoder") and (task == GENERATION or not config.class_name)
    token_limit = max(embedding.position_rows - family.reserved_positions, 1)
    blocks = _encoder_blocks(config, family, is_causal=generates)
    most_shards = config.size("num_attention_heads")
    phases = GENERATING if generates else ONE_PASS
    return Transformer(name, stream, embedding, blocks, heads[task], most_shards, token_limit, phases, notes=notes)


def _image_encoder(config: Config, family: Family, name: str, is_followed: bool) -> Transformer:
    stream = _stream(config, family)
    image = config.sides("image_size")
    patch = config.sides("patch_size")
    patches = (image[0] // patch[0]) * (image[1] // patch[1])
    if not patches:
        raise config.error("patch_size", "a patch is larger than the image", "Check it and image_size.")
    embedding = PatchEmbedding(patches, math.prod(patch) * config.size("num_channels"))
    heads = image_encoder_heads(config)
    task, notes = read_task(config, heads, is_followed)
    blocks = _encoder_blocks(config, family)
    most_shards = config.size("num_attention_heads")
    return Transformer(name, stream, embedding, blocks, heads[task], most_shards, None, ONE_PASS, notes=notes)


def _encoder_decoder(config: Config, family: Family, name: str, is_followed: bool) -> Transformer:
    attention = read_attention(config, family)
    embedding = _embedding(config, family)
    heads = encoder_decoder_heads(config, family, embedding)
    task, notes = read_task(config, heads, is_followed)
    if not config.class_name and not config.flag("is_encoder_decoder", otherwise=True):
        task = ENCODER_ALONE
    encoder = Transformer(
        name,
        _stream(config, family),
        embedding,
        _encoder_blocks(config, family),
        heads[task],
        attention.heads,
        config.optional_size("max_position_embeddings"),
        ONE_PASS,
        notes=notes,
        position_buckets=config.size("relative_attention_num_buckets"),
    )
    if task in (ENCODER_ALONE, "TokenClassification"):
        return encoder
    depth = config.optional_size("num_decoder_layers") or config.size("num_hidden_layers")
    decoder = replace(
        encoder,
        blocks=((attention, read_ffn(config, family)),) * depth,
        phases=(Phase.FORWARD, Phase.PREFILL, Phase.DECODE) if task == GENERATION else ONE_PASS,
    )
    cross_attention = CrossAttention(attention.heads, attention.head_dim, source_tokens=0)
    return EncoderDecoder(**vars(decoder), encoder_blocks=encoder.blocks, cross_attention=cross_attention)
