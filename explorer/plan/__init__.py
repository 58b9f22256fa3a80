"""Decide how a model runs on chips: the parallel plan, where tensors lie, and each kernel's tiling and program."""
