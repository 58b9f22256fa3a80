"""Serving, as a few sampled steps that each stand for many.

`batch` clients each send a request as soon as their last has ended, and `running` of them fit at once.
A request's prefill runs alone, and holds up the others' decoding.
"""

from fractions import Fraction
from typing import NamedTuple

from explorer.workload.graph import Layer
from explorer.workload.passes.chunks import step_layers
from explorer.workload.protocol import Model
from explorer.workload.sizes import Phase, Sizes


class SampledStep(NamedTuple):
    name: str
    sizes: Sizes
    repeats: Fraction  # while `batch` requests are served


def sample_steps(sizes: Sizes) -> list[SampledStep]:
    running = sizes.running or sizes.batch
    prefill = sizes._replace(phase=Phase.PREFILL, batch=1)
    if sizes.output_tokens == 1:
        return [SampledStep("Prefill", prefill, Fraction(sizes.batch))]
    decode_steps = Fraction((sizes.output_tokens - 1) * sizes.batch, running)  # the prefill gives the first token
    steps = []
    for tokens, share in _sample_lengths(sizes.tokens + 1, sizes.tokens + sizes.output_tokens - 1).items():
        decode = sizes._replace(phase=Phase.DECODE, batch=running, tokens=tokens)
        steps.append(SampledStep(f"Decode at {tokens:,}", decode, share * decode_steps))
    if running == 1:
        return [SampledStep("Prefill", prefill, Fraction(sizes.batch)), *steps]
    half = Fraction(sizes.batch, 2)
    return [SampledStep("Prefill", prefill, half), *steps[:-1], SampledStep("New prefill", prefill, half), steps[-1]]


def _sample_lengths(first: int, last: int) -> dict[int, Fraction]:
    """Each with the share of all lengths that it stands for: Simpson's rule, tilted if the middle is not whole."""
    middle = (first + last) // 2
    if last - first <= 2:
        return dict.fromkeys((first, middle, last), Fraction(1, last - first + 1))
    tilt = Fraction(first + last - 2 * middle, 3 * (last - first))
    return {first: Fraction(1, 6) - tilt, middle: Fraction(2, 3), last: Fraction(1, 6) + tilt}


def serving_layers(model: Model, sizes: Sizes, shards: int, element_bits: int) -> list[Layer]:
    """The first step carries the weights and the last the cache, so that sums over layers count each once."""
    steps = sample_steps(sizes)
    layers = []
    built = {step.sizes: step_layers(model, step.sizes, shards, element_bits) for step in steps}
    for step in steps:
        for home, layer in enumerate(built[step.sizes]):
            kept = layer if step is steps[0] else Layer(layer.name, layer.operators)
            cached = layer if step is steps[-1] else Layer(layer.name, ())
            layers.append(
                kept.but(
                    name=f"{step.name} · {layer.name}",
                    cache_elements=cached.cache_elements,
                    state_elements=cached.state_elements,
                    repeats=step.repeats,
                    home=home,
                    step=step.sizes.phase,
                )
            )
    return layers
