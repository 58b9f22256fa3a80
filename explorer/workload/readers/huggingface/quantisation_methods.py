"""Read each quantising tool's settings as rules: which modules it stores in which scheme."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from explorer.units.formats import STORED_BITS, Scheme, element_of
from explorer.workload.transformer.module_names import HEAD

Settings = dict[str, Any]

_MATRICES = ["Linear"]
_SCALE_BITS = 16
_LARGEST_GROUP = 1024  # a scale for more weights than this, as for a row or a tensor, is too small to count
_IGNORE_KEYS = (
    *("ignore", "modules_to_not_convert", "ignored_layers"),
    *("exclude", "exclude_modules", "llm_int8_skip_modules"),
)

_FP8 = Scheme("fp8", 8)
_INT8 = Scheme("int8", 8)
_MXFP8 = Scheme("mxfp8", 8 + 8 / 32)
_MXFP4 = Scheme("mxfp4", STORED_BITS["mxfp4"])
_NVFP4 = Scheme("nvfp4", STORED_BITS["nvfp4"])


class NotUnderstood(Exception):
    """Its text names the setting."""

    def __init__(self, key: str, value: object) -> None:
        super().__init__(f"{key} {json.dumps(value)[:60]}")


class Rule(NamedTuple):
    """The first rule that names a module holds."""

    modules: list[str]
    scheme: Scheme | None  # None leaves them unquantised


def weight_rules(method: str, settings: Settings) -> list[Rule]:
    if method not in _METHODS:
        raise NotUnderstood("quant_method", method)
    ignored = [name for key in _IGNORE_KEYS for name in _names(settings, key)]
    return [Rule(ignored, None), *_METHODS[method](settings)]


def cache_format(settings: Settings) -> str | None:
    for key in ("kv_cache_quant_algo", "kv_cache_scheme"):
        given = settings.get(key)
        if isinstance(given, dict) and given:
            name = _tensor_scheme(given).name
        elif given:
            name = str(given).lower()
        else:
            continue
        if name in ("none", "no_quant"):
            return None
        if name not in STORED_BITS:
            raise NotUnderstood(key, given)
        return name
    return _quark_cache(settings)


def _names(settings: Settings, key: str) -> list[str]:
    given = settings.get(key) or []
    names = given if isinstance(given, list) else [given]
    if not all(isinstance(name, str) for name in names):
        raise NotUnderstood(key, given)
    return names


def _tables(settings: Settings, key: str) -> dict[str, Settings]:
    tables = settings.get(key) or {}
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise NotUnderstood(key, tables)
    return tables


def _whole(settings: Settings, keys: str, usual: int) -> int:
    """The first of some keys that is given."""
    key = next((key for key in keys.split() if settings.get(key) is not None), None)
    if key is None:
        return usual
    try:
        return int(str(settings[key]).removesuffix(".0"))
    except ValueError:
        raise NotUnderstood(key, settings[key]) from None


def _share(extra_bits: float, group_size: int) -> float:
    """Each weight's part of what its group shares. A size of -1 or 0 stands for a whole row."""
    return extra_bits / group_size if 0 < group_size <= _LARGEST_GROUP else 0


def _integers(bits: int, group_size: int, zero_bits: int) -> Scheme:
    if not 1 <= bits <= 8:
        raise NotUnderstood("bits", bits)
    return Scheme(f"int{bits}", bits + _share(_SCALE_BITS + zero_bits, group_size))


def _floats(bits: int, group_size: int) -> Scheme:
    if bits == 4:
        name = "nvfp4" if group_size == 16 else "mxfp4"
        return Scheme(name, 4 + _share(8, group_size or 32))
    if bits == 6:
        return Scheme("mxfp6", 6 + _share(8, group_size or 32))
    if bits == 8:
        return _MXFP8 if group_size == 32 else Scheme("fp8", 8 + _share(_SCALE_BITS, group_size))
    raise NotUnderstood("bits", bits)


def _by_scheme(schemes: dict[str, Scheme | None]) -> list[Rule]:
    """A file may list tens of thousands of modules, but in few schemes."""
    modules: dict[Scheme | None, list[str]] = {}
    for module, scheme in schemes.items():
        modules.setdefault(scheme, []).append(module)
    return [Rule(names, scheme) for scheme, names in modules.items()]


def _head_rules(settings: Settings) -> list[Rule]:
    """Most tools leave the head alone unless they are asked."""
    return [] if settings.get("lm_head") else [Rule([HEAD], None)]


def _fp8(settings: Settings) -> list[Rule]:
    is_weight_only = str(settings.get("activation_scheme", "dynamic")).lower() == "none"
    stored = _MXFP8 if settings.get("weight_block_size") == [1, 32] else _FP8
    inputs = None if is_weight_only else "fp8"
    rules = _head_rules(settings)
    if settings.get("expert_dtype") == "fp4":
        rules.append(Rule(["experts"], _MXFP4._replace(inputs=inputs)))
    elif settings.get("expert_dtype") not in (None, "fp8"):
        raise NotUnderstood("expert_dtype", settings["expert_dtype"])
    return [*rules, Rule(_MATRICES, stored._replace(inputs=inputs))]


def _mxfp8(settings: Settings) -> list[Rule]:
    return [*_head_rules(settings), Rule(_MATRICES, _MXFP8._replace(inputs="fp8"))]


def _mxfp4(settings: Settings) -> list[Rule]:
    return [Rule(["experts"], _MXFP4)]


def _eetq(settings: Settings) -> list[Rule]:
    return [*_head_rules(settings), Rule(_MATRICES, _INT8)]


def _packed_integers(settings: Settings) -> Scheme | None:
    """GPTQ keeps zero points even where it is symmetric; AWQ can go without."""
    bits = _whole(settings, "bits w_bit", 4)
    if bits == 16:
        return None
    zero_bits = 0 if settings.get("zero_point") is False else bits
    return _integers(bits, _whole(settings, "group_size q_group_size", 128), zero_bits)


def _gptq(settings: Settings) -> list[Rule]:
    rules = []
    for pattern, changes in _tables(settings, "dynamic").items():
        scheme = None if pattern.startswith("-:") else _packed_integers(settings | changes)
        rules.append(Rule(["re:" + pattern.removeprefix("-:").removeprefix("+:")], scheme))
    head = Rule([HEAD], _packed_integers(settings) if settings.get("lm_head") else None)
    key = "modules_in_block_to_quantize"
    steps = settings.get(key) or [_MATRICES]
    if not isinstance(steps, list):
        raise NotUnderstood(key, steps)
    modules = [name for step in steps for name in _names({key: step}, key)]
    return [*rules, head, Rule(modules, _packed_integers(settings))]


def _auto_round(settings: Settings) -> list[Rule]:
    if settings.get("data_type", "int") != "int":
        raise NotUnderstood("data_type", settings["data_type"])
    own = {module: _packed_integers(settings | one) for module, one in _tables(settings, "extra_config").items()}
    return [*_by_scheme(own), *_gptq(settings)]


def _bitsandbytes(settings: Settings) -> list[Rule]:
    if settings.get("load_in_4bit") or settings.get("_load_in_4bit"):
        # Blocks of 64 share a 32-bit scale. Quantised in turn, it has 8 bits, and 256 of them share one of 32.
        scale_bits = 8 + 32 / 256 if settings.get("bnb_4bit_use_double_quant") else 32
        name = "nf4" if settings.get("bnb_4bit_quant_type") == "nf4" else "bnb-fp4"
        scheme = Scheme(name, 4 + scale_bits / 64)
    else:
        scheme = _INT8._replace(inputs="int8")
    return [*_head_rules(settings), Rule(_MATRICES, scheme)]


def _mlx_scheme(settings: Settings) -> Scheme:
    mode = str(settings.get("mode") or "affine")
    floats = {"mxfp4": _MXFP4, "nvfp4": _NVFP4, "mxfp8": _MXFP8}
    if mode in floats:
        return floats[mode]
    if mode != "affine":
        raise NotUnderstood("mode", mode)
    return _integers(_whole(settings, "bits", 4), _whole(settings, "group_size", 64), zero_bits=_SCALE_BITS)


def _mlx(settings: Settings) -> list[Rule]:
    """A module's own table inherits nothing from the model's."""
    own: dict[str, Scheme | None] = {}
    for module, value in settings.items():
        if isinstance(value, dict):
            own[module] = _mlx_scheme(value)
        elif value is False:
            own[module] = None
    return [*_by_scheme(own), Rule([*_MATRICES, "Embedding"], _mlx_scheme(settings))]


def _tensor_scheme(tensor: object) -> Scheme:
    """From the arguments that compressed-tensors gives a weight, an input or a cache."""
    if not isinstance(tensor, dict):
        raise NotUnderstood("config_groups", tensor)
    bits = _whole(tensor, "num_bits", 8)
    group_size = _whole(tensor, "group_size", 0)
    kind = str(tensor.get("type", "int")).lower()
    if kind == "float":
        return _floats(bits, group_size)
    if kind != "int":
        raise NotUnderstood("type", kind)
    return _integers(bits, group_size, 0 if tensor.get("symmetric", True) else bits)


def _with_inputs(weights: Scheme, inputs: Scheme | None) -> Scheme:
    return weights._replace(inputs=element_of(inputs.name)) if inputs else weights


def _group_scheme(group: Settings) -> Scheme | None:
    if not group.get("weights"):
        return None
    inputs = group.get("input_activations")
    is_narrow = inputs and not (isinstance(inputs, dict) and _whole(inputs, "num_bits", 8) >= 16)
    return _with_inputs(_tensor_scheme(group["weights"]), _tensor_scheme(inputs) if is_narrow else None)


def _compressed_tensors(settings: Settings) -> list[Rule]:
    sparsity = settings.get("sparsity_config")
    if isinstance(sparsity, dict) and sparsity.get("format", "dense") != "dense":
        raise NotUnderstood("sparsity_config", sparsity["format"])
    groups = _tables(settings, "config_groups")
    if not groups and not sparsity and not settings.get("kv_cache_scheme"):
        raise NotUnderstood("config_groups", settings.get("config_groups"))
    rules = [
        Rule(_names(group, "targets") or _MATRICES, _group_scheme(group))
        for group in groups.values()
        if group.get("weights")
    ]
    return sorted(rules, key=lambda rule: "Linear" in rule.modules)  # a name comes before a class


def _modelopt_scheme(settings: Settings) -> Scheme | None:
    algorithm = str(settings.get("quant_algo") or "NO_QUANT").upper()
    group_size = _whole(settings, "group_size", 0)
    zero_bits = _SCALE_BITS if settings.get("has_zero_point") else 0
    grouped_int4 = _integers(4, group_size or 128, zero_bits)
    nvfp4 = _NVFP4._replace(bits=4 + _share(8, group_size or 16))
    schemes = {
        "NO_QUANT": None,
        "FP8": _FP8._replace(inputs="fp8"),
        "FP8_PER_CHANNEL_PER_TOKEN": _FP8._replace(inputs="fp8"),
        "FP8_BLOCK_SCALES": _FP8._replace(inputs="fp8"),
        "FP8_PB_WO": _FP8,
        "MXFP8": _MXFP8._replace(inputs="fp8"),
        "NVFP4": nvfp4._replace(inputs="fp4"),
        "NVFP4_AWQ": nvfp4._replace(inputs="fp4"),
        "W4A16_NVFP4": nvfp4,
        "W4A8_NVFP4_FP8": nvfp4._replace(inputs="fp8"),
        "MXFP4": _MXFP4._replace(inputs="fp4"),
        "W4A16_MXFP4": _MXFP4,
        "W4A8_MXFP4_FP8": _MXFP4._replace(inputs="fp8"),
        "W4A8_MXFP4_MXFP8": _MXFP4._replace(inputs="fp8"),
        "W4A16": _integers(4, 0, 0),
        "W4A16_AWQ": grouped_int4,
        "W4A16_GPTQ": grouped_int4,
        "W4A8_AWQ": grouped_int4._replace(inputs="fp8"),
        "W8A16": _INT8,
        "W8A16_GPTQ": _integers(8, group_size or 128, zero_bits),
        "INT8": _INT8._replace(inputs="int8"),
    }
    if algorithm.startswith("W8A8_SQ_"):  # SmoothQuant, with any reach of its scales
        return schemes["INT8"]
    if algorithm not in schemes:
        raise NotUnderstood("quant_algo", algorithm)
    return schemes[algorithm]


def _modelopt(settings: Settings) -> list[Rule]:
    if layers := _tables(settings, "quantized_layers"):
        # Tens of thousands of modules share a few tables, each of which is read once.
        tables = {str(own): own for own in layers.values()}
        schemes = {text: _modelopt_scheme(own) for text, own in tables.items()}
        return _by_scheme({module: schemes[str(own)] for module, own in layers.items()})
    # It lists all that it leaves alone. Its first versions listed nothing, and left the head.
    has_list = settings.get("exclude_modules") or settings.get("ignore")
    head = [] if has_list else _head_rules(settings)
    if settings.get("config_groups"):
        return [*head, *_compressed_tensors(settings)]
    if "quant_algo" not in settings and not cache_format(settings):
        raise NotUnderstood("quant_algo", None)
    return [*head, Rule(_MATRICES, _modelopt_scheme(settings))]


def _quark_tensor(tensor: object) -> Scheme | None:
    if not tensor:
        return None
    if not isinstance(tensor, dict):
        raise NotUnderstood("a tensor quantised in stages", tensor)
    dtype = str(tensor.get("dtype")).lower()
    group_size = _whole(tensor, "group_size", 0)
    if dtype in ("float16", "bfloat16"):
        return None
    if found := re.fullmatch(r"fp([468])(_e\dm\d)?", dtype):
        return _floats(int(found[1]), group_size)
    if found := re.fullmatch(r"u?int([2-8])", dtype):
        return _integers(int(found[1]), group_size, zero_bits=int(found[1]))
    raise NotUnderstood("dtype", dtype)


def _quark_scheme(layer: Settings) -> Scheme | None:
    weights = _quark_tensor(layer.get("weight"))
    return weights and _with_inputs(weights, _quark_tensor(layer.get("input_tensors")))


def _quark(settings: Settings) -> list[Rule]:
    usual = settings.get("global_quant_config")
    if not isinstance(usual, dict):
        raise NotUnderstood("global_quant_config", usual)
    own = _tables(settings, "layer_quant_config") | _tables(settings, "layer_type_quant_config")
    rules = _by_scheme({module: _quark_scheme(layer) for module, layer in own.items()})
    return [*rules, Rule(_MATRICES, _quark_scheme(usual))]


def _quark_cache(settings: Settings) -> str | None:
    """Quark states it as the output of the keys' projection."""
    layers = _tables(settings, "layer_quant_config") | _tables(settings, "kv_cache_quant_config")
    outputs = (layer.get("output_tensors") for module, layer in layers.items() if module.endswith(("k_proj", "v_proj")))
    scheme = _quark_tensor(next(filter(None, outputs), None))
    if scheme and scheme.name not in STORED_BITS:
        raise NotUnderstood("kv_cache_quant_config", scheme.name)
    return scheme.name if scheme else None


_METHODS: dict[str, Callable[[Settings], list[Rule]]] = {
    "fp8": _fp8,
    "fbgemm_fp8": _fp8,
    "mxfp8": _mxfp8,
    "mxfp4": _mxfp4,
    "eetq": _eetq,
    "gptq": _gptq,
    "awq": _gptq,
    "auto-round": _auto_round,
    "bitsandbytes": _bitsandbytes,
    "mlx": _mlx,
    "compressed-tensors": _compressed_tensors,
    "compressed_tensors": _compressed_tensors,
    "modelopt": _modelopt,
    "modelopt_fp4": _modelopt,
    "quark": _quark,
}
