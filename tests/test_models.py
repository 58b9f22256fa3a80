import csv

import pytest
from conftest import TINY_MODEL, shared_file

DENSE = (
    "falcon-40b gemma-2-9b gemma-3-1b gemma-3-27b gemma-3-4b gpt2 llama-2-70b llama-2-7b llama-3.1-8b llama-3.2-1b "
    "mistral-7b-v0.3 mistral-nemo-12b opt-350m phi-3.5-mini qwen2.5-7b qwen3-32b"
)


@pytest.mark.parametrize("name", DENSE.split())
def test_real_dense_configs_are_counted_exactly(command, name):
    folder = shared_file("models/huggingface")
    with (folder / "expected.csv").open() as table:
        expected = next(row for row in csv.DictReader(table) if row["file"] == f"{name}.json")
    counts = command.json("model", folder / f"{name}.json", "--phase", "forward", "--tokens", 128)
    assert counts["parameters"] == int(expected["parameters"])
    assert counts["matmul_flops"] == int(expected["matmul_flops_128"])
    if expected["kv_elements_at_32768"]:
        cached = command.json("model", folder / f"{name}.json", "--tokens", 32768)["kv_elements"]
        assert cached == int(expected["kv_elements_at_32768"])


def test_every_other_real_config_is_refused_rather_than_miscounted(command):
    others = [path for path in shared_file("models/huggingface").glob("*.json") if path.stem not in DENSE.split()]
    assert others
    for path in others:
        assert path.name in command.refusal("model", path)


@pytest.mark.parametrize(
    ("preset", "parameters"),
    [
        ("llama-3.1-8b", 8_030_261_248),
        ("llama-3.1-70b", 70_553_706_496),
        ("llama-3.1-405b", 405_853_388_800),
        ("llama-3.2-1b", 1_235_814_400),
        ("llama-2-7b", 6_738_415_616),
        ("llama-2-70b", 68_976_648_192),
        ("mistral-7b", 7_248_023_552),
        ("qwen3-32b", 32_762_123_264),
        ("gemma-3-27b", 27_009_346_304),
        ("gpt-2", 124_439_808),
        ("gpt-3-175b", 174_604_259_328),
    ],
)
def test_presets_have_their_known_sizes(command, preset, parameters):
    assert command.json("model", preset)["parameters"] == parameters


def test_each_phase_counts_its_own_flops(command, tiny_model):
    # A block has QKV 512 × 768, output 512 × 512 and FFN 3 × 512 × 1,536; a position costs 4 × 512.
    block, head, tokens = 2 * 512 * (768 + 512 + 3 * 1536), 2 * 512 * 4000, 100
    for phase, rows, positions, logits in (
        ("prefill", 100, 5050, 1),
        ("decode", 1, 100, 1),
        ("forward", 100, 10000, 100),
    ):
        counts = command.json("model", tiny_model, "--phase", phase, "--tokens", tokens, "--batch", 2)
        assert counts["matmul_flops"] == 2 * (3 * (rows * block + positions * 4 * 512) + logits * head)
        assert counts["kv_elements"] == 2 * 3 * tokens * 2 * 2 * 64


def test_a_window_limits_the_cache_and_the_positions(command, write):
    config = write("windowed.json", TINY_MODEL | {"model_type": "mistral", "sliding_window": 10})
    near, far = (command.json("model", config, "--phase", "decode", "--tokens", tokens) for tokens in (10, 200))
    assert (near["kv_elements"], near["matmul_flops"]) == (far["kv_elements"], far["matmul_flops"])


def test_a_folder_and_a_nested_config_read_like_the_plain_file(command, write, tiny_model, tmp_path):
    nested = write("nested.json", {"model_type": "vlm", "text_config": TINY_MODEL, "vision_config": {"hidden_size": 7}})
    assert len({command.json("model", path)["parameters"] for path in (tiny_model, tmp_path / "tiny", nested)}) == 1
    assert command.json("model", tiny_model)["tokens"] == 256


def test_an_unknown_family_is_read_with_its_assumptions_shown(command, write):
    command.json("model", write("new.json", TINY_MODEL | {"model_type": "novel"}))
    assert "read by its keys as a Llama" in command.err


@pytest.mark.parametrize(
    ("change", "key", "cause"),
    [
        ({"hidden_size": None}, "hidden_size", "missing"),
        ({"hidden_size": 0}, "hidden_size", "not a possible size"),
        ({"vocab_size": -5}, "vocab_size", "not a possible size"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers", "not a possible size"),
        ({"num_hidden_layers": 2.5}, "num_hidden_layers", "not a possible size"),
        ({"intermediate_size": float("nan")}, "intermediate_size", "not a possible size"),
        ({"num_key_value_heads": 3}, "num_key_value_heads", "do not divide"),
        ({"tie_word_embeddings": "false"}, "tie_word_embeddings", "neither true nor false"),
        ({"num_local_experts": 8}, "num_local_experts", "mixture of experts"),
        ({"layer_types": ["linear_attention"] * 3}, "layer_types", "full_attention"),
    ],
)
def test_a_bad_config_names_the_file_the_key_and_the_cause(command, write, change, key, cause):
    message = command.refusal("model", write("bad.json", TINY_MODEL | change))
    assert f"bad.json, {key}: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"hidden_size": 4', "not valid JSON"),
        ("", "empty"),
        ("[1]", "not a model"),
        ('{"a": 1}', "not a model"),
        (b"ab\0\0\1", "not a text"),
    ],
)
def test_the_wrong_kind_of_file_is_refused(command, write, content, cause):
    assert cause in command.refusal("model", write("other.json", content))


@pytest.mark.parametrize(
    "form", ["gemm:1x2", "gemm:0x1x1", "gemm:axbxc", "attention:5x2x64", "all_reduce:64", "all_reduce:64mb"]
)
def test_a_malformed_operator_is_refused(command, form):
    assert form in command.refusal("model", form)


def test_a_collectives_size_keeps_bytes_and_bits_apart(command):
    sent = [
        command.json("run", "maia-100", f"all_gather:{size}", "--chips", 2)["link_traffic_bytes"]
        for size in ("64MB", "64MiB", "64Mbit")
    ]
    assert sent == [64_000_000, 64 * 2**20, 8_000_000]
