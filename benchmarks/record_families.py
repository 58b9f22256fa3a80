"""Record what transformers counts for small configs of every family, in tests/data/family-counts.jsonl.

    python benchmarks/record_families.py [MODEL_TYPE…]

It needs torch and transformers, which nothing else does. A family's config is shrunk, and then varied: each key is
left out, each switch is flipped, and each of its classes is named. tests/workload/test_families.py compares the reader.
"""

import copy
import importlib
import json
import re
import sys
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

ROOT = Path(__file__).parent.parent
RECORD = ROOT / "tests" / "data" / "family-counts.jsonl"
FORWARD_TOKENS = 4
CACHED_TOKENS = 32768
MOST_RUN_PARAMETERS = 11e6  # larger models are only built, on the meta device

Values = dict[str, Any]

# The reader requires these, so they are never left out.
MAIN_SIZES = {
    256: "hidden_size n_embd d_model dim word_embed_proj_dim pooler_output_size",
    96: "intermediate_size n_inner ffn_dim ffn_hidden_size d_ff hidden_dim",
    6: "num_hidden_layers n_layer n_layers num_layers num_decoder_layers",
    32: "num_attention_heads n_head n_heads num_heads",
    100: "vocab_size",
}
OTHER_SIZES = {
    8: "linear_key_head_dim linear_value_head_dim",
    2: "linear_num_key_heads num_key_value_heads num_kv_heads num_experts_per_tok",
    16: "head_dim d_kv kv_lora_rank qk_nope_head_dim qk_rope_head_dim v_head_dim",
    12: "num_experts num_local_experts n_routed_experts sliding_window window_size",
    24: "moe_intermediate_size q_lora_rank",
    40: "shared_expert_intermediate_size intermediate_size_mlp",
    4: "rotary_dim max_window_layers",
    1: "n_group topk_group",
}
# Lists that are made afresh from the depth, and keys that bear on no count.
DROPPED = re.compile(
    r"layer_types|\w*rope_(layers|theta|parameters)|moe_layers|\w*token_id|\w*(drop|dropout|eps|epsilon|range|coef)"
    r"|\w*dropout\w*|output_\w+|return_dict|use_cache|dtype|id2label|label2id|problem_type|chunk_size_feed_forward"
    r"|_name_or_path|transformers_version|summary_\w+|pretraining_tp|(vision|audio)_config|dense_act_fn|is_gated_act"
    r"|is_encoder_decoder|add_cross_attention|_sliding_window_pattern|attention_types"
)
# What else it takes to make a config that runs.
SPECIAL: dict[str, Values] = {
    "gpt_neo": {"attention_types": [[["global", "local"], 3]], "attention_layers": ["global", "local"] * 3},
    "bloom": {"hidden_size": 128},
    "helium": {"head_dim": 8},
    "bitnet": {"num_attention_heads": 20, "hidden_size": 160},
    "deepseek_v2": {"num_key_value_heads": 32, "head_dim": 16},
    "deepseek_v3": {"num_key_value_heads": 32, "head_dim": 16},
}
TASKS = "CausalLM|ConditionalGeneration|MaskedLM|PreTraining|NextSentencePrediction|MultipleChoice|QuestionAnswering"
CLASS_ENDING = re.compile(rf"(LMHead|Encoder)?Model$|For({TASKS}|(Sequence|Token)Classification)$")
# The library runs every expert of Llama 4, and its scans do work that depends on the kernel.
NO_FLOPS = ("llama4_text", "qwen3_5_text", "qwen3_5_moe_text", "qwen3_next")
# Their sizes do not shrink by name, or their classes hold towers. The tests have full-sized configs of most.
LEFT_OUT = ("mamba2", "nemotron_h", "vit", "phi4_multimodal", "chameleon")


def small_config(model_type: str) -> Values:
    values = json.loads(transformers.CONFIG_MAPPING[model_type]().to_json_string(use_diff=False))
    values = {key: value for key, value in values.items() if not DROPPED.fullmatch(key)}
    for sizes in (MAIN_SIZES, OTHER_SIZES):
        values |= {key: size for size, keys in sizes.items() for key in keys.split() if key in values}
    return values | SPECIAL.get(model_type, {}) | {"model_type": model_type}


def classes_of(model_type: str) -> dict[str, Any]:
    """Those that take its config, the generating one first."""
    config_class = transformers.CONFIG_MAPPING[model_type]
    if model_type in ("exaone", "internlm3", "iquestcoder"):  # the library builds these with Llama's classes
        return {"LlamaForCausalLM": transformers.LlamaForCausalLM}
    module = importlib.import_module(config_class.__module__.replace("configuration_", "modeling_"))
    found = {
        name: value
        for name, value in vars(module).items()
        if CLASS_ENDING.search(name)
        and not re.search("PreTrainedModel|DoubleHeads", name)
        and getattr(value, "config_class", None) is config_class
    }
    return dict(sorted(found.items(), key=lambda item: not re.search("CausalLM|LMHead|Generation", item[0])))


def variations(values: Values, classes: list[str]) -> Iterator[tuple[Values, list[str]]]:
    """Keys to set, and keys to leave out."""
    yield {}, []
    required = {"model_type", "architectures", "attention_types", "attention_layers"}
    required |= {key for keys in MAIN_SIZES.values() for key in keys.split()}
    for key, value in values.items():
        if key not in required:
            yield {}, [key]
        if isinstance(value, bool) or key == "use_bidirectional_attention":
            yield {key: not value}, []
    for name in classes[1:]:
        yield {"architectures": [name], "num_labels": 2 if "Question" in name else 3}, []


def count(config: Any, model_class: Any, must_run: bool) -> Values:
    config._attn_implementation = "eager"
    config._experts_implementation = "batched_mm"
    with torch.device("meta"):
        model = model_class(config).eval()
    counts = {"parameters": sum(weights.numel() for weights in model.parameters())}
    if counts["parameters"] > MOST_RUN_PARAMETERS:
        return counts
    model.to_empty(device="cpu")
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data.zero_()
    inputs = {"input_ids": torch.full((1, FORWARD_TOKENS), 2)}
    if "MultipleChoice" in model_class.__name__:
        inputs["input_ids"] = inputs["input_ids"][None]
    if any(name.endswith("decoder") for name, _ in model.named_modules()) and config.is_encoder_decoder:
        inputs["input_ids"][0, -1] = config.eos_token_id
        inputs["decoder_input_ids"] = inputs["input_ids"]
    try:
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            result = model(**inputs)
    except Exception:  # such as rotary sections that do not fit so small a head
        if must_run:
            raise
        return counts
    if config.model_type not in NO_FLOPS:
        # Less the outer product that makes the rotary angles, which is a table in any real kernel.
        by_module = counter.get_flop_counts()
        angles = sum(sum(flops.values()) for name, flops in by_module.items() if name.endswith("rotary_emb"))
        counts["matmul_flops"] = counter.get_total_flops() - angles
    layers = getattr(getattr(result, "past_key_values", None), "layers", None)
    generates = model.can_generate() and not getattr(config, "use_bidirectional_attention", False)
    # GPT-Neo's local blocks are masked, but the library keeps all their keys.
    if layers and generates and config.model_type != "gpt_neo":
        counts["kv_elements"] = sum(map(cached_elements, layers))
    return counts


def cached_elements(layer: Any) -> int:
    if getattr(layer, "keys", None) is None or layer.keys.ndim < 4:
        return 0
    width = sum(part.shape[1] * part.shape[3] for part in (layer.keys, layer.values))
    return int(width * min(getattr(layer, "sliding_window", CACHED_TOKENS), CACHED_TOKENS))


def record(model_type: str) -> Values:
    classes = classes_of(model_type)
    values = small_config(model_type) | {"architectures": list(classes)[:1]}
    cases: list[list[Any]] = []
    known: dict[str, Values] = {}  # leaving out a key that is at its default changes nothing
    for changes, left_out in variations(values, list(classes)):
        varied = {key: value for key, value in (values | changes).items() if key not in left_out}
        must_run = bool(cases) and len(cases[0][2]) > 1  # if the unvaried config did
        try:
            config = transformers.CONFIG_MAPPING[model_type].from_dict(copy.deepcopy(varied) | {"pad_token_id": 1})
            whole = config.to_json_string(use_diff=False)
            if whole not in known:
                known[whole] = count(config, classes[varied["architectures"][0]], must_run)
        except Exception as error:  # the library rejects this config
            print(model_type, changes, left_out, repr(error)[:100], file=sys.stderr)
            continue
        cases.append([changes, left_out, known[whole]])
    return {"transformers": transformers.__version__, "config": values, "cases": cases}


def main() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    table = tomllib.loads((ROOT / "explorer" / "workload" / "families.toml").read_text("utf-8"))
    names = sys.argv[1:] or [name for first, family in table.items() for name in (first, *family.get("also", ()))]
    lines = RECORD.read_text("utf-8").splitlines() if sys.argv[1:] else []
    by_type = {json.loads(line)["config"]["model_type"]: line for line in lines}
    for name in names:
        if name not in transformers.CONFIG_MAPPING or name in LEFT_OUT:
            continue
        config_class = transformers.CONFIG_MAPPING[name]
        if config_class.model_type == name and "text_config" not in config_class.sub_configs and classes_of(name):
            by_type[name] = json.dumps(record(name), separators=(",", ":"))
            RECORD.write_text("".join(f"{line}\n" for line in by_type.values()), "utf-8")


if __name__ == "__main__":
    main()
