"""Which matrices a config's `quantization_config` stores in which format."""

import re
from collections.abc import Mapping
from typing import Any

from explorer.workload.config import Config

_KEY = "quantization_config"
_IGNORE_KEYS = ("ignore", "modules_to_not_convert", "ignored_layers", "exclude_modules", "llm_int8_skip_modules")
# What checkpoints put before `layers.N` or `lm_head`.
_PREFIXES = ("model.language_model.", "language_model.model.", "language_model.", "model.", "backbone.", "")
_PREFIX = re.compile("|".join(map(re.escape, _PREFIXES)))


class _Names:
    """Modules picked by whole parts of their names, by wildcards or by `re:` patterns."""

    def __init__(self, config: Config, entries: Any) -> None:
        if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
            raise config.error(_KEY, "its modules are not a list of names", "Check its targets and ignore lists.")
        self.takes_all = "Linear" in entries
        self.plain: set[str] = set()
        patterns = []
        for entry in entries:
            if entry.startswith("re:"):
                patterns.append(entry.removeprefix("re:"))
            elif "*" in entry:
                patterns.append(".*".join(map(re.escape, re.split(r"\*+", entry))) + r"(\.|$)")
            else:
                self.plain.add(_PREFIX.sub("", entry, count=1).strip("."))
        try:
            self.patterns = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise config.error(_KEY, f"{error.pattern!r} is not a valid pattern", "Correct or remove it.") from None

    def __contains__(self, module: str) -> bool:
        parts = module.split(".")
        runs = (".".join(parts[start:end]) for end in range(1, len(parts) + 1) for start in range(end))
        return (
            self.takes_all
            or not self.plain.isdisjoint(runs)
            or any(pattern.match(prefix + module) for pattern in self.patterns for prefix in _PREFIXES)
        )


class Quantisation:
    def __init__(self, targets: list[tuple[_Names, str]], ignored: _Names, spellings: Mapping[str, str]) -> None:
        """`spellings` turns the blocks' names for modules into the family's, in order."""
        self._targets, self._ignored, self._spellings = targets, ignored, spellings
        self._blocks: dict[tuple[int, tuple[str, ...]], tuple[tuple[str, str], ...]] = {}

    def _format(self, module: str) -> str | None:
        for ours, theirs in self._spellings.items():
            module = module.replace(ours, theirs)
        return None if module in self._ignored else next((to for names, to in self._targets if module in names), None)

    def block_formats(self, at: int, modules: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
        if (at, modules) not in self._blocks:
            found = ((module, self._format(f"layers.{at}.{module}")) for module in modules)
            self._blocks[at, modules] = tuple((module, stored_as) for module, stored_as in found if stored_as)
        return self._blocks[at, modules]

    def head_formats(self) -> dict[str, str]:
        return {"lm_head": stored_as} if (stored_as := self._format("lm_head")) else {}


def read_quantisation(config: Config, spellings: Mapping[str, str]) -> tuple[Quantisation | None, list[str]]:
    """Returns it with a note on what was understood."""
    settings = config.get(_KEY)
    if not settings:
        return None, []
    if not isinstance(settings, dict):
        raise config.error(_KEY, "this is not a table of settings", "Correct or remove it.")
    is_bitsandbytes = settings.get("load_in_4bit") or settings.get("load_in_8bit")
    method = str(settings.get("quant_method") or ("bitsandbytes" if is_bitsandbytes else "unnamed")).lower()
    targets = _targets(method, settings)
    if not targets or not all(stored_as for _, stored_as in targets):
        note = (
            f'its "{method[:40]}" quantisation is not known, so it is left out. Choose the weights\' format yourself.'
        )
        return None, [f"{config.origin}: {note}"]
    ignored = [entry for key in _IGNORE_KEYS for entry in _as_list(settings.get(key))]
    skips = ", except those that it lists" if ignored else ""
    if method != "compressed-tensors" and not settings.get("lm_head"):
        ignored.append("lm_head")
    note = (
        f"{config.origin}: its {method} quantisation stores the "
        f"{'routed experts' if method == 'mxfp4' else 'matrices of the blocks'} as "
        f"{' and '.join(sorted({stored_as for _, stored_as in targets}))}{skips}. "
        "Embeddings, norms and routers are not quantised, and the arithmetic's format is unchanged."
    )
    picked = [(_Names(config, names), stored_as) for names, stored_as in targets]
    return Quantisation(picked, _Names(config, ignored), spellings), [note]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _targets(method: str, settings: dict[str, Any]) -> list[tuple[Any, str]]:
    """The modules of each group with its format, which is empty if it is not one of ours."""
    if isinstance(groups := settings.get("config_groups"), dict):
        return [
            (group.get("targets") or ["Linear"], _group_format(group["weights"]))
            for group in groups.values()
            if isinstance(group, dict) and isinstance(group.get("weights"), dict)
        ]
    if method == "mxfp4":
        return [(["experts"], "mxfp4")]
    integer = {"4": "int4", "8": "int8"}.get(str(settings.get("bits", settings.get("w_bit", 4))), "")
    algorithms = {"FP8": "fp8", "NVFP4": "mxfp4", "W4A16_AWQ": "int4"}
    formats = {
        "fp8": "fp8",
        "fbgemm_fp8": "fp8",
        "awq": integer,
        "gptq": integer,
        "bitsandbytes": "int4" if settings.get("load_in_4bit") else "int8",
        "modelopt": algorithms.get(str(settings.get("quant_algo")), ""),
    }
    return [(["Linear"], formats.get(method, ""))]


def _group_format(weights: dict[str, Any]) -> str:
    formats = {"float8": "fp8", "float4": "mxfp4", "int8": "int8", "int4": "int4"}
    return formats.get(f"{weights.get('type', 'int')}{weights.get('num_bits', 8)}", "")
