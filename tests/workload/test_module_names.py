"""A quantisation's lists name modules as each family's checkpoints do. The names are those of transformers 5.27.1."""

import pytest

from tests.support.quantised_configs import (
    ATTENTION,
    DOWN,
    EXPERTS,
    FP8,
    LLAMA,
    Q,
    compressed,
    expected_bytes,
    held,
    modelopt,
)

SMALL = LLAMA | {"num_key_value_heads": 4, "head_dim": 64, "multi_query": False, "tie_word_embeddings": False}
GATED = {"model_type": "mt5"}
NEO = {"model_type": "gpt_neo", "attention_layers": ["global", "local"]}


def saved_bytes(write, config, settings):
    """By quantising to 8 bits, which is also the count of the quantised weights."""
    model, _, sizes = held(write("model.json", config | {"quantization_config": settings}))
    return expected_bytes(model, []) - sizes.weight_bytes


def only(*targets):
    return compressed(None, config_groups={"group_0": {"targets": list(targets), "weights": FP8}}, ignore=[])


@pytest.mark.parametrize(
    ("family", "module", "weights"),
    [
        ("gpt2", "transformer.h.1.attn.c_attn", 3 * Q),
        ("gpt2", "h.0.attn.c_proj", Q),
        ("gpt_bigcode", "transformer.h.1.mlp.c_proj", DOWN),
        (NEO, "transformer.h.0.attn.attention.v_proj", Q),
        ("gptj", "transformer.h.0.mlp.fc_in", DOWN),
        ("codegen", "transformer.h.0.attn.qkv_proj", 3 * Q),
        ("gpt_neox", "gpt_neox.layers.1.attention.dense", Q),
        ("opt", "model.decoder.layers.1.fc2", DOWN),
        ("biogpt", "biogpt.layers.0.self_attn.out_proj", Q),
        ("falcon", "transformer.h.0.self_attention.query_key_value", 3 * Q),
        ("bloom", "transformer.h.1.mlp.dense_4h_to_h", DOWN),
        ("phi", "model.layers.0.self_attn.dense", Q),
        ("starcoder2", "model.layers.0.mlp.c_fc", DOWN),
        ("persimmon", "model.layers.0.mlp.dense_h_to_4h", DOWN),
        ("nanochat", "model.layers.0.mlp.fc2", DOWN),
        ("qwen3_5_text", "model.layers.0.linear_attn.in_proj_z", 256 * 32 * 128),
        ("bert", "bert.encoder.layer.0.attention.self.key", Q),
        ("bert", "encoder.layer.1.output.dense", DOWN),
        ("xlm-roberta", "roberta.encoder.layer.1.attention.output.dense", Q),
        ("distilbert", "distilbert.transformer.layer.0.ffn.lin1", DOWN),
        ("vit", "vit.encoder.layer.0.attention.attention.value", Q),
        ("vit", "vit.layers.0.mlp.fc1", DOWN),
        ("t5", "encoder.block.0.layer.1.DenseReluDense.wi", DOWN),
        ("t5", "decoder.block.0.layer.0.SelfAttention.o", Q),
        ("t5", "decoder.block.1.layer.1.EncDecAttention.v", Q),
        (GATED, "decoder.block.1.layer.2.DenseReluDense.wi_1", DOWN),
        (EXPERTS, "model.layers.0.mlp.experts.gate_up_proj", 8 * DOWN),
        (EXPERTS | {"model_type": "granitemoe"}, "model.layers.0.block_sparse_moe.input_linear", 8 * DOWN),
    ],
)
def test_one_module_is_found_by_its_familys_name(write, family, module, weights):
    config = SMALL | ({"model_type": family} if isinstance(family, str) else family)
    everything = saved_bytes(write, config, compressed(FP8))
    for entry in (module, f"re:{module}$", f"{module}*"):
        assert saved_bytes(write, config, only(entry)) == weights
        assert saved_bytes(write, config, compressed(FP8, ignore=["lm_head", entry])) == everything - weights


def test_a_head_is_found_by_its_familys_name(write):
    neox = SMALL | {"model_type": "gpt_neox"}
    assert saved_bytes(write, neox, compressed(FP8, ignore=["embed_out"])) == 2 * (4 * Q + 2 * DOWN)


@pytest.mark.parametrize(
    ("pattern", "weights"),
    [(r"re:^(?!.*\.experts\.).*", 24 * DOWN), (r"re:^(?!model\.layers\.0\.).*", ATTENTION + 12 * DOWN)],
)
def test_a_pattern_of_all_but_some_leaves_those(write, pattern, weights):
    assert saved_bytes(write, EXPERTS, compressed(FP8, ignore=[pattern])) == weights


def expert(number):
    return f"model.layers.1.block_sparse_moe.experts.{number}"


@pytest.mark.parametrize(
    "settings",
    [
        compressed(FP8, ignore=[expert(0)]),
        compressed(FP8, ignore=[expert(3) + ".w2"]),
        compressed(FP8, ignore=[r"re:.*layers\.1\..*experts\.[23]\."]),
        modelopt("FP8", exclude_modules=[expert(2) + "*"]),
        modelopt("MIXED_PRECISION", quantized_layers={expert(at): {"quant_algo": "FP8"} for at in range(3)}),
    ],
)
def test_experts_in_different_formats_are_refused(write, command, settings):
    config = write("model.json", EXPERTS | {"quantization_config": settings})
    assert "experts of layers.1 are stored in different formats" in command.refusal("run", "h100", config)
    assert command("run", "h100", config, "--weight-dtype", "fp8", "--tokens", 8) == 0


@pytest.mark.parametrize("entries", [[expert(at) for at in range(4)], [r"re:.*layers\.1\..*experts\.[0-3]\."]])
def test_experts_that_are_all_named_are_alike(write, entries):
    assert saved_bytes(write, EXPERTS, only(*entries)) == 12 * DOWN
