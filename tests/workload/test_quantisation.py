"""A checkpoint runs as it is published. Right values are worked out by hand from each tool's layout."""

import csv
import random
from pathlib import Path

import pytest

from explorer.analysis.metrics.formats_used import describe_formats
from explorer.hardware.spec.loading import load_chip
from explorer.plan.options import Options
from explorer.simulation.run import simulate
from explorer.workload.models import model_files
from explorer.workload.sizes import Sizes
from tests.conftest import shared_file
from tests.support.quantised_configs import (
    ATTENTION,
    DOWN,
    EXPERTS,
    FP8,
    LLAMA,
    NORMS,
    TABLE,
    Q,
    V,
    compressed,
    expected_bytes,
    held,
    modelopt,
)
from tests.support.user import User

BLOCKS = 2 * (ATTENTION + 3 * DOWN)
CACHED = 2 * 128 * 256

NVFP4 = {"num_bits": 4, "type": "float", "group_size": 16}
W8A8_KV8 = {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head"]}
QUARK_FP8 = {"weight": {"dtype": "fp8_e4m3"}, "input_tensors": {"dtype": "fp8_e4m3"}}
QUARK_MX = {"dtype": "fp4", "group_size": 32}


def quark(usual, **more):
    return {"quant_method": "quark", "global_quant_config": usual, "exclude": ["lm_head"]} | more


@pytest.fixture
def checkpoint(write):
    def write_checkpoint(settings, base=LLAMA):
        return write("checkpoint/config.json", base | {"quantization_config": settings})

    return write_checkpoint


@pytest.mark.parametrize(
    ("settings", "bits", "arithmetic", "cache_bits"),
    [
        ({"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}, 8, "fp8", 16),
        ({"quant_method": "fp8", "activation_scheme": "static", "kv_cache_scheme": FP8}, 8, "fp8", 8),
        ({"quant_method": "fbgemm_fp8", "modules_to_not_convert": None}, 8, "fp8", 16),
        ({"quant_method": "gptq", "bits": 2, "group_size": 64}, 2 + 18 / 64, "bf16", 16),
        ({"quant_method": "gptq", "bits": 3, "group_size": 128}, 3 + 19 / 128, "bf16", 16),
        ({"quant_method": "gptq", "bits": 4, "group_size": 32}, 4 + 20 / 32, "bf16", 16),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, 8, "bf16", 16),
        ({"quant_method": "awq", "w_bit": 4, "q_group_size": 64, "zero_point": True}, 4 + 20 / 64, "bf16", 16),
        ({"quant_method": "awq", "bits": 4, "zero_point": False}, 4 + 16 / 128, "bf16", 16),
        ({"quant_method": "auto-round", "bits": 4, "group_size": 128, "data_type": "int"}, 4 + 20 / 128, "bf16", 16),
        ({"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}, 4.5, "bf16", 16),
        ({"load_in_4bit": True, "bnb_4bit_use_double_quant": True}, 4 + 8 / 64 + 32 / 64 / 256, "bf16", 16),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, 8, "int8", 16),
        (compressed({"num_bits": 4, "group_size": 128, "symmetric": True}), 4 + 16 / 128, "bf16", 16),
        (compressed({"num_bits": 4, "group_size": 32, "symmetric": False}), 4 + 20 / 32, "bf16", 16),
        (compressed({"num_bits": 8, "type": "int"}, {"num_bits": 8, "type": "int"}), 8, "int8", 16),
        (compressed(FP8), 8, "bf16", 16),
        (compressed(FP8 | {"block_structure": [128, 128]}, FP8 | {"group_size": 128}), 8, "fp8", 16),
        (compressed(NVFP4, NVFP4, kv_cache_scheme=FP8), 4.5, "fp4", 8),
        (compressed(NVFP4 | {"group_size": 32}), 4.25, "bf16", 16),
        (compressed(None, config_groups={}, kv_cache_scheme=FP8), 16, "bf16", 8),
        (modelopt("FP8", kv_cache_quant_algo="FP8"), 8, "fp8", 8),
        (modelopt("NVFP4", group_size=16, kv_cache_quant_algo="NVFP4"), 4.5, "fp4", 4.5),
        (modelopt("W4A16_AWQ", group_size=128, has_zero_point=False), 4.125, "bf16", 16),
        (modelopt("W4A8_AWQ", group_size=128, kv_cache_quant_algo="INT8"), 4.125, "fp8", 8),
        (modelopt("W8A8_SQ_PER_CHANNEL"), 8, "int8", 16),
        (modelopt(None, kv_cache_quant_algo="FP8"), 16, "bf16", 8),
        (quark({"weight": QUARK_MX, "input_tensors": QUARK_MX}), 4.25, "fp4", 16),
        (
            quark(QUARK_FP8, layer_quant_config={"*k_proj": QUARK_FP8 | {"output_tensors": {"dtype": "fp8_e4m3"}}}),
            *(8, "fp8", 8),
        ),
    ],
)
def test_each_method_gives_its_bits_arithmetic_and_cache(checkpoint, settings, bits, arithmetic, cache_bits):
    _, formats, sizes = held(checkpoint(settings))
    assert sizes.weight_bytes == BLOCKS * bits / 8 + 2 * (2 * TABLE + NORMS)
    assert (formats.arithmetic, sizes.cache_bytes) == (arithmetic, CACHED * cache_bits / 8)


MLX = {"group_size": 64, "bits": 4}
SIX_BITS = {"group_size": 32, "bits": 6}
MIXED_LAYERS = {
    **{f"model.layers.0.self_attn.{name}_proj": {"quant_algo": "MXFP8"} for name in "qkvo"},
    **{
        f"model.layers.1.block_sparse_moe.experts.{expert}.w{matrix}": {"quant_algo": "NVFP4", "group_size": 16}
        for expert in range(4)
        for matrix in (1, 2, 3)
    },
}
NAME_AFTER_CLASS = {
    "all": {"targets": ["Linear"], "weights": FP8},
    "down": {"targets": ["re:.*down_proj"], "weights": NVFP4},
}


@pytest.mark.parametrize(
    ("config", "quantised"),
    [
        (LLAMA | {"quantization": MLX}, [(BLOCKS + 2 * TABLE, 4.5)]),
        (LLAMA | {"quantization": MLX, "tie_word_embeddings": True}, [(BLOCKS + TABLE, 4.5)]),
        (LLAMA | {"quantization": MLX, "quantization_config": {"quant_method": "fp8"}}, [(BLOCKS + 2 * TABLE, 4.5)]),
        ({"model_type": "llama", "text_config": LLAMA, "quantization": MLX}, [(BLOCKS + 2 * TABLE, 4.5)]),
        (LLAMA | {"quantization": {"group_size": 32, "bits": 4, "mode": "mxfp4"}}, [(BLOCKS + 2 * TABLE, 4.25)]),
        (
            LLAMA | {"quantization": MLX | {"model.layers.1.self_attn.v_proj": SIX_BITS, "model.embed_tokens": False}},
            [(V, 7), (BLOCKS - V + TABLE, 4.5)],
        ),
        (
            EXPERTS | {"quantization": MLX | {"model.layers.0.block_sparse_moe.switch_mlp.down_proj": SIX_BITS}},
            [(4 * DOWN, 7), (2 * ATTENTION + 20 * DOWN + 2 * TABLE, 4.5)],
        ),
        (
            LLAMA | {"quantization_config": {"quant_method": "gptq", "bits": 8, "group_size": -1, "lm_head": True}},
            [(BLOCKS + TABLE, 8)],
        ),
        (
            LLAMA
            | {
                "quantization_config": {
                    "quant_method": "gptq",
                    "group_size": -1,
                    "dynamic": {r"-:.*\.0\..*": {}, r"+:.*down_proj": {"bits": 8}},
                }
            },
            [(DOWN, 8), (ATTENTION + 2 * DOWN, 4)],
        ),
        (
            LLAMA | {"quantization_config": modelopt("FP8", exclude_modules=["model.layers.0*"])},
            [(BLOCKS // 2 + TABLE, 8)],
        ),
        (LLAMA | {"compression_config": compressed(FP8, ignore=["re:.*[kv]_proj"])}, [(BLOCKS - 4 * V + TABLE, 8)]),
        (
            LLAMA | {"quantization_config": compressed(None, config_groups=NAME_AFTER_CLASS)},
            [(2 * DOWN, 4.5), (BLOCKS - 2 * DOWN, 8)],
        ),
        (
            EXPERTS | {"quantization_config": modelopt("MIXED_PRECISION", quantized_layers=MIXED_LAYERS)},
            [(ATTENTION, 8.25), (12 * DOWN, 4.5)],
        ),
        (
            EXPERTS | {"quantization_config": {"quant_method": "fp8"}, "expert_dtype": "fp4"},
            [(2 * ATTENTION, 8), (24 * DOWN, 4.25)],
        ),
    ],
)
def test_each_module_takes_its_own_scheme(write, config, quantised):
    model, _, sizes = held(write("model.json", config))
    assert sizes.weight_bytes == expected_bytes(model, quantised)


def test_any_choice_of_ignored_matrices_is_counted_and_fetched(checkpoint):
    matrices = {"self_attn.q_proj": Q, "self_attn.k_proj": V, "self_attn.v_proj": V, "self_attn.o_proj": Q}
    matrices |= {f"mlp.{name}_proj": DOWN for name in ("gate", "up", "down")}
    sizes = {f"model.layers.{at}.{name}": size for at in range(2) for name, size in matrices.items()}
    draw = random.Random(1)
    for _ in range(20):
        ignored = draw.sample(sorted(sizes), draw.randrange(len(sizes)))
        model, formats, memory = held(checkpoint(compressed(FP8, FP8, ignore=["lm_head", *ignored])))
        assert memory.weight_bytes == expected_bytes(model, [(BLOCKS - sum(sizes[name] for name in ignored), 8)])
        blocks = model.layers(Sizes("decode", 1, 128))[1:-1]
        fetched = [operator.inputs[1] for layer in blocks for operator in layer.operators if hasattr(operator, "k")]
        fetched_bytes = sum(map(formats.size_bytes, fetched))
        assert fetched_bytes == pytest.approx(memory.weight_bytes - 2 * (2 * TABLE + NORMS), abs=len(fetched))


def test_a_sidecar_belongs_to_its_folders_config_alone(write, command):
    config, other = write("fp8/config.json", LLAMA), write("fp8/other.json", LLAMA)
    sidecar = write("fp8/hf_quant_config.json", {"producer": {"name": "modelopt"}, "quantization": W8A8_KV8})
    folder = str(Path(config).parent)
    assert model_files(folder) == model_files(config) == [Path(config), Path(sidecar)]
    assert model_files(other) == [Path(other)]
    assert held(other)[2].weight_bytes - held(folder)[2].weight_bytes == BLOCKS
    assert Path(sidecar) in simulate(Options("h100", folder, tokens=8)).input_files
    assert "config.json beside it" in command.refusal("run", "h100", sidecar)
    write("fp8/hf_quant_config.json", '{"quantization": {')
    assert "hf_quant_config.json" in command.refusal("run", "h100", folder)


def test_a_sidecar_is_found_beside_a_link(write, tmp_path):
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/config.json").symlink_to(write("blobs/a1", LLAMA))
    (tmp_path / "snapshot/hf_quant_config.json").symlink_to(write("blobs/b2", {"quantization": W8A8_KV8}))
    assert held(str(tmp_path / "snapshot"))[1].cache == "fp8"


def test_a_sidecar_completes_modelopts_config_and_yields_to_another_tools(write, checkpoint):
    write("checkpoint/hf_quant_config.json", {"quantization": W8A8_KV8})
    assert held(checkpoint(modelopt("FP8")))[1].cache == "fp8"
    assert held(checkpoint({"quant_method": "awq"}))[1].cache == "bf16"


def test_an_old_gptq_folder_is_read_from_its_sidecar(write):
    write("old/quantize_config.json", {"bits": 4, "group_size": 32, "desc_act": False})
    model, _, sizes = held(write("old/config.json", LLAMA))
    assert sizes.weight_bytes == expected_bytes(model, [(BLOCKS, 4.625)])


def test_a_sweep_follows_a_changed_sidecar(write, command):
    config = write("swept/config.json", LLAMA)
    latencies = []
    for algorithm in ("FP8", "W4A16_AWQ"):
        write("swept/hf_quant_config.json", {"quantization": {"quant_algo": algorithm}})
        swept = command.json("sweep", "h100", config, "--vary", "batch=1", "--workers", 1)
        latencies.append(command.json("run", "h100", config)["latency_s"])
        assert swept["runs"][0]["latency_s"] == latencies[-1]
    assert latencies[0] != latencies[1]


def test_only_quantised_matrices_are_multiplied_narrow(checkpoint):
    settings = compressed(FP8, FP8, ignore=["lm_head", "re:.*o_proj"])
    run = simulate(Options("h100", checkpoint(settings)))
    products = {
        scheduled.kernel_run.work.name: scheduled.kernel_run.work
        for scheduled in run.timeline
        if scheduled.kernel_run.work.flops
    }
    assert {name: work.formats.arithmetic for name, work in products.items()} == {
        **dict.fromkeys(("QKV projection", "Gate + up", "Down projection"), "fp8"),
        **dict.fromkeys(("Attention", "Output projection", "LM head"), "bf16"),
    }
    assert not any(access.converted_elements for work in products.values() for access in work.inputs)
    assert describe_formats(run).all_arithmetic == ["fp8", "bf16"]


@pytest.mark.parametrize(
    ("chip", "options", "arithmetic", "stored", "note"),
    [
        ("h100", [], ["fp8", "bf16"], ("fp8", "bf16", "fp8"), "run in FP8, and all others in BF16"),
        ("a100", [], ["bf16"], ("fp8", "bf16", "fp8"), "has no FP8 arithmetic"),
        ("h100", ["--dtype", "bf16"], ["bf16"], ("fp8", "bf16", "bf16"), "converted to BF16"),
        ("h100", ["--weight-dtype", "bf16"], ["bf16"], ("bf16", "bf16", "fp8"), "in place of the checkpoint's"),
        ("h100", ["--kv-dtype", "fp16"], ["fp8", "bf16"], ("fp8", "bf16", "fp16"), "run in FP8"),
        ("h100", ["--activation-dtype", "fp8"], ["fp8", "bf16"], ("fp8", "fp8", "fp8"), "run in FP8"),
        ("h100", ["--phase", "train"], ["bf16"], ("bf16", "bf16", "bf16"), "training keeps all its weights in BF16"),
    ],
)
def test_the_users_choice_wins_and_the_result_says_what_ran(
    command, checkpoint, chip, options, arithmetic, stored, note
):
    run = command.json("run", chip, checkpoint(W8A8_KV8), *options)
    formats = run["formats"]
    assert (run["dtype"], formats["all_arithmetic"]) == (arithmetic[0], arithmetic)
    assert (formats["weight"], formats["activation"], formats["kv"]) == stored
    assert note in run["notes"][0]


def test_a_comparison_names_the_quantised_weights_however_few_they_are(command, checkpoint):
    compared = command.json("compare", checkpoint(W8A8_KV8, LLAMA | {"vocab_size": 8192}), "h100", "a100")
    assert [run["formats"]["all_weights"] for run in compared["runs"]] == [["fp8", "bf16"]] * 2
    assert compared["notes"] == ["A100 SXM has no FP8, and runs BF16."]


def test_matrix_use_is_against_the_peak_of_each_product(command, checkpoint):
    run, chip = command.json("run", "h100", checkpoint(W8A8_KV8)), load_chip("h100")
    narrow_flops = 2 * 128 * BLOCKS
    at_peak_s = (
        narrow_flops / chip.peak_flops_per_s["fp8"]
        + (run["matmul_flops"] - narrow_flops) / chip.peak_flops_per_s["bf16"]
    )
    assert run["matrix_utilisation"] == pytest.approx(at_peak_s / run["latency_s"])


def test_recurrent_state_is_not_quantised_with_the_cache(write):
    mamba = {"model_type": "mamba2", "hidden_size": 256, "num_hidden_layers": 2, "vocab_size": 1024}
    mamba |= {"num_heads": 8, "head_dim": 64, "state_size": 16, "n_groups": 1}
    plain = held(write("plain.json", mamba))[2]
    quantised = held(write("fp8.json", mamba | {"quantization_config": W8A8_KV8}))[2]
    assert quantised.cache_bytes == plain.cache_bytes > 0
    assert quantised.weight_bytes < plain.weight_bytes


@pytest.mark.parametrize(
    ("settings", "named", "option"),
    [
        ({"quant_method": "aqlm"}, '"aqlm"', "--weight-dtype"),
        ({"quant_method": "gptq", "bits": "four"}, 'bits "four"', "--weight-dtype"),
        (modelopt("W2A2_NEW"), "W2A2_NEW", "--weight-dtype"),
        (modelopt("MIXED_PRECISION"), "MIXED_PRECISION", "--weight-dtype"),
        (
            modelopt("MIXED_PRECISION", quantized_layers={"h.0.c_fc": {"quant_algo": "FP8"}}),
            "none of",
            "--weight-dtype",
        ),
        (compressed(FP8, sparsity_config={"format": "sparse-24-bitmask"}), "sparse-24-bitmask", "--weight-dtype"),
        (modelopt("FP8", kv_cache_quant_algo="INT2"), "INT2", "--kv-dtype"),
    ],
)
def test_what_is_not_understood_is_refused_until_the_user_chooses(command, checkpoint, settings, named, option):
    config = checkpoint(settings)
    message = command.refusal("run", "h100", config)
    assert named in message
    assert option in message
    assert command("run", "h100", config, option, "int8", "--tokens", 8) == 0
    assert command.json("model", config)["parameters"] == BLOCKS + 2 * TABLE + NORMS


def test_presets_take_the_room_of_their_checkpoints():
    experts = 24 * 32 * 3 * 2880 * 2880
    assert held("gpt-oss-20b")[2].weight_bytes == experts * 4.25 / 8 + 2 * (20_914_757_184 - experts)
    _, formats, sizes = held("deepseek-v3")
    assert formats.arithmetic == "fp8"
    assert sizes.weight_bytes == pytest.approx(671.03e9 + 2 * 129_280 * 7168, rel=1e-3)
    assert held("deepseek-v3", weight_dtype="bf16")[2].weight_bytes == 2 * 671_026_404_352


@pytest.mark.parametrize("name", ["deepseek-v3", "gpt-oss-20b"])
def test_a_preset_is_quantised_as_its_published_config_is(name):
    assert held(name)[1:] == held(str(shared_file(f"models/huggingface/{name}.json")))[1:]


def test_published_checkpoints_give_their_known_sizes(command):
    table = shared_file("models/misread/expected.csv")
    rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row["command"].startswith("run ")]
    assert rows
    for row in rows:
        value = command.json(
            *(table.parent / row["file"] if word == "FILE" else word for word in row["command"].split())
        )
        for key in row["key"].split("."):
            value = value[key]
        assert value == int(row["right"]), row["file"]


def test_the_toolbar_says_what_ran_and_leads_back_to_it(qtbot, checkpoint):
    user = User(qtbot, Options("h100", checkpoint(W8A8_KV8)))
    controls, more = user.window.controls, user.window.more

    def shown():
        return [field.box.currentText() for field in (controls.dtype, more.weights, more.activations, more.cache)]

    published = ["FP8 + BF16", "Its own FP8", "The usual BF16", "Its own FP8"]
    assert shown() == published
    user.choose(controls.dtype, "BF16")
    assert shown() == ["BF16", "Its own FP8", "The format", "The format"]
    user.choose(controls.dtype, "As published")
    assert shown() == published


def test_the_window_takes_a_format_for_a_checkpoint_that_it_refused(qtbot, checkpoint):
    user = User(qtbot, Options("h100", "gemm:64x64x64"))
    user.drop(checkpoint({"quant_method": "aqlm"}))
    assert "aqlm" in user.state.messages.text
    user.choose(user.window.more.weights, "INT4")
    assert (user.run.model.name, user.run.formats.weight) == ("checkpoint", "int4")
