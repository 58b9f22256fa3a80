"""The shipped models, by name. They are apart from their readers so that `list` need not load those."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from explorer.workload.vision.convnets import CONVNETS


@cache
def _tables(name: str) -> dict[str, dict[str, Any]]:
    return tomllib.loads((files("explorer.workload") / name).read_text("utf-8"))


def config_presets() -> dict[str, dict[str, Any]]:
    return _tables("presets.toml")


def recommender_presets() -> dict[str, dict[str, Any]]:
    return _tables("recommenders.toml")


def presets() -> list[str]:
    return [*config_presets(), *CONVNETS, *recommender_presets()]
