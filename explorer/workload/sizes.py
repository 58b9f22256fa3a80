"""What a model is asked to do. `--help` imports this, so it imports nothing heavy."""

from enum import StrEnum


class Phase(StrEnum):
    PREFILL = "prefill"  # a whole prompt, which fills the KV cache
    DECODE = "decode"  # one new token for each sequence
    SERVE = "serve"  # a prefill for each request, then all their decode steps
    FORWARD = "forward"  # one pass, with nothing kept
    TRAIN = "train"  # forward, backward and the optimiser's update
