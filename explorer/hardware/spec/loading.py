"""Load a chip: lay its files and settings over each other, fill in the defaults, and check the whole."""

from collections.abc import Sequence

from explorer.hardware.chip import Chip
from explorer.hardware.spec.assembly import fields_from
from explorer.hardware.spec.checks import check
from explorer.hardware.spec.defaults import assume_the_rest, reference_dtype
from explorer.hardware.spec.description import replace_description
from explorer.hardware.spec.entries import ChipLayer
from explorer.hardware.spec.figures import Figures
from explorer.hardware.spec.fingerprint import fingerprint
from explorer.hardware.spec.layers import locate_chip, override_layer, read_layers

# A what-if that adds tiles must not make each MAC cheaper, so these are estimated for the first file alone.
_KEPT_FROM_THE_ORIGINAL = ("energy.mac",)


def load_chip(reference: str, settings: Sequence[str] = ()) -> Chip:
    """Load a shipped chip by name, or a chip file; `settings` are `--set` overrides."""
    layers = read_layers(locate_chip(reference))
    if settings:
        layers.append(override_layer(settings))
    figures = Figures()
    figures.apply(layers[0])
    original = figures.copy()
    # The chip as it stood when `about` was last written, and the layers since, whose changes that text cannot know.
    described = figures.copy()
    undescribed = list[ChipLayer]()
    for layer in layers[1:]:
        figures.apply(layer)
        if "about" in layer.entries or "about" in layer.removed:
            described = figures.copy()
            undescribed = []
        else:
            undescribed.append(layer)
    replace_description(described, figures, undescribed)
    assume_the_rest(original)
    for key in _KEPT_FROM_THE_ORIGINAL:
        figures.by_key.setdefault(key, original.by_key[key])
    assume_the_rest(figures)
    check(figures)
    return Chip(
        **fields_from(figures.by_key, figures.tiles),
        default_dtype=reference_dtype(figures),
        figures=figures.by_key,
        warnings=tuple(figures.warnings),
        files=tuple(layer.path for layer in layers if layer.path),
        fingerprint=fingerprint(figures),
    )
