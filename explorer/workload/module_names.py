"""Match our names for a model's matrices against the lists of modules in a checkpoint's settings."""

import re
from collections.abc import Iterable, Mapping

EMBEDDING, HEAD = "embed_tokens", "lm_head"

# What checkpoints put before `layers.N` or `lm_head`.
_PREFIXES = ("model.language_model.", "language_model.model.", "language_model.", "model.", "backbone.", "")
_PREFIX = re.compile("|".join(map(re.escape, _PREFIXES)))

# Other names for the same module, which depend on the tool that saved it as well as on the family.
_OTHER_NAMES = {
    "experts.0.": ("experts.", "switch_mlp."),
    "shared_expert.": ("shared_experts.",),
    ".q_proj": (".qkv_proj",),
    ".k_proj": (".qkv_proj",),
    ".v_proj": (".qkv_proj",),
    ".gate_proj": (".gate_up_proj", ".w1"),
    ".up_proj": (".gate_up_proj",),
    ".w2": (".down_proj",),
    ".w3": (".up_proj",),
    EMBEDDING: ("embeddings", "wte"),
}


class Module:
    """One of our modules, with every way in which a checkpoint may write it."""

    def __init__(self, name: str, spellings: Mapping[str, str]) -> None:
        """`spellings` turns our names into the family's, in order."""
        self.layer_class = "Embedding" if name == EMBEDDING else "Linear"
        for ours, theirs in spellings.items():
            name = name.replace(ours, theirs)
        self.names = [name]
        for usual, others in _OTHER_NAMES.items():
            if usual in name:
                self.names += [known.replace(usual, other) for known in self.names for other in others]


def _compile(entries: list[str]) -> list[re.Pattern[str]]:
    """The `re:` patterns, and one for all the wildcards."""
    patterns = [re.compile(entry.removeprefix("re:")) for entry in entries if entry.startswith("re:")]
    wildcards = [entry for entry in entries if not entry.startswith("re:")]
    if wildcards:
        either = "|".join(".*".join(map(re.escape, re.split(r"\*+", entry))) for entry in wildcards)
        patterns.append(re.compile(rf"(?:{either})(?:\.|$)"))
    return patterns


class Names:
    """Modules picked by class, by whole parts of their names, by wildcards or by `re:` patterns."""

    def __init__(self, entries: Iterable[str]) -> None:
        """Raises `re.error` for a bad pattern."""
        self._plain: set[str] = set()
        patterns = []
        for entry in entries:
            if entry.startswith("re:") or "*" in entry:
                patterns.append(entry)
            else:
                self._plain.add(_PREFIX.sub("", entry, count=1).strip("."))
        self._lengths = {name.count(".") + 1 for name in self._plain}
        self._patterns = _compile(patterns)
        # Only these may pick a part by its fused name, or `*v_proj` would take the queries as `qkv_proj`.
        self._fused_patterns = _compile([entry for entry in patterns if "qkv" in entry or "gate_up" in entry])

    @property
    def takes_every_matrix(self) -> bool:
        return "Linear" in self._plain

    def __contains__(self, module: Module) -> bool:
        return module.layer_class in self._plain or any(map(self._has, module.names))

    def _has(self, name: str) -> bool:
        parts = name.split(".")
        for length in self._lengths:
            for start in range(len(parts) - length + 1):
                if ".".join(parts[start : start + length]) in self._plain:
                    return True
        patterns = self._fused_patterns if name.endswith((".qkv_proj", ".gate_up_proj")) else self._patterns
        return any(pattern.match(prefix + name) for pattern in patterns for prefix in _PREFIXES)
