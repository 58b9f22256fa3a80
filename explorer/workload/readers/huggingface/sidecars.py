"""Files beside a config.json, in which some tools state a checkpoint's quantisation."""

from pathlib import Path

# Each with the method that writes it, and in the order in which they are looked for.
SIDECARS = {"hf_quant_config.json": "modelopt", "quantize_config.json": "gptq", "quant_config.json": "awq"}
_CONFIG_NAMES = ("config.json", "config.json.txt")  # a browser may add the ending


def find_sidecar(config_path: Path) -> Path | None:
    """Only the folder's own config has one. Links are not followed, as in the Hub's cache they lead to blobs."""
    if config_path.name.lower() not in _CONFIG_NAMES:
        return None
    beside = (config_path.with_name(name) for name in SIDECARS)
    # A link whose blob is gone counts, so that reading it fails and the model does not run unquantised.
    return next((path for path in beside if path.is_file() or path.is_symlink()), None)
