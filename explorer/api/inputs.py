"""Chips and models, checked and described as by `chip-explorer spec` and `chip-explorer model`."""

from dataclasses import replace
from typing import Any, Unpack

from explorer.analysis.metrics.counts import describe_model
from explorer.analysis.metrics.specs import describe_chip
from explorer.api.keywords import Location, Pairs, SizeKeywords, read_location, with_keywords
from explorer.hardware.spec import loading
from explorer.plan.options import Options
from explorer.workload import models


class Chip:
    """Made by `load_chip`. `spec` is what `chip-explorer spec --json` prints."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.spec: dict[str, Any] = describe_chip(loading.load_chip(options.chip, options.settings))
        self.name: str = self.spec["name"]

    def __repr__(self) -> str:
        return f"<Chip {', '.join([self.name, *self._options.settings])}>"


class Model:
    """Made by `load_model`."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.name: str = models.load_model(options.model, options.dims, options.family).name

    def counts(self, **options: Unpack[SizeKeywords]) -> dict[str, Any]:
        """What `chip-explorer model --json` prints."""
        return describe_model(with_keywords(self._options, options, SizeKeywords.__annotations__))

    def __repr__(self) -> str:
        return f"<Model {', '.join([self.name, *self._options.dims])}>"


def load_chip(chip: Location, *, set: Pairs | None = None) -> Chip:
    """A shipped chip by name, or a chip file. `set` changes its figures, as `--set` does."""
    return Chip(with_keywords(Options(read_location("chip", chip), ""), {"set": set}, ["set"]))


def load_model(model: Location, *, dim: Pairs | None = None, family: str | None = None) -> Model:
    """A preset, a file, `hf:OWNER/NAME` or a single operator. `dim` gives an ONNX graph's symbolic sizes.

    `family` names the known family that a Hugging Face config follows, as `--family` does.
    """
    keywords = {"dim": dim, "family": family}
    return Model(with_keywords(Options("", read_location("model", model)), keywords, keywords))


def options_of(chip: Chip | Location, model: Model | Location) -> Options:
    wanted = "a name, a path or the result of load_{}"
    if isinstance(chip, Chip):
        chip_name = chip._options.chip
        settings = chip._options.settings
    else:
        chip_name = read_location("chip", chip, wanted.format("chip"))
        settings = ()
    if isinstance(model, Model):
        return replace(model._options, chip=chip_name, settings=settings)
    return Options(chip_name, read_location("model", model, wanted.format("model")), settings=settings)
