"""Quantised checkpoints' configs, and the bytes that they should hold."""

from explorer.hardware.spec.loading import load_chip
from explorer.plan.format_choice import choose_formats
from explorer.plan.options import Options
from explorer.plan.parallel.footprint import footprint
from explorer.workload.graph import count_weights
from explorer.workload.models import load_model
from explorer.workload.sizes import Sizes

LLAMA = {
    "model_type": "llama",
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 1024,
    "max_position_embeddings": 128,
}
EXPERTS = LLAMA | {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2}
Q, V, DOWN, TABLE, NORMS = 256 * 256, 256 * 128, 256 * 512, 256 * 1024, 5 * 256
ATTENTION = 2 * Q + 2 * V
FP8 = {"num_bits": 8, "type": "float"}


def compressed(weights, inputs=None, **more):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}, "ignore": ["lm_head"]} | more


def modelopt(algorithm, **more):
    return {"quant_method": "modelopt", "quant_algo": algorithm} | more


def held(reference, chip="b200", **options):
    """The model, its formats, and what it takes while decoding."""
    model = load_model(reference)
    formats = choose_formats(load_chip(chip), model, "decode", Options(chip, reference, **options))
    return model, formats, footprint(model.layers(Sizes("decode", 1, 128)), formats)


def expected_bytes(model, quantised):
    """`quantised` pairs counts of weights with their bits. The rest have 16."""
    rest = count_weights(model.layers(Sizes("decode", 1, 128))) - sum(count for count, _ in quantised)
    return 2 * rest + sum(count * bits / 8 for count, bits in quantised)
