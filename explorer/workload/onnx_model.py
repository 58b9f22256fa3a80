"""An ONNX graph as a model. The onnx package is slow to import, so that waits until a file is read."""

from collections.abc import Mapping
from pathlib import Path

from explorer.workload.graph import Model


def read_onnx(path: Path, dims: Mapping[str, int]) -> Model:
    """`dims` gives symbolic sizes by name."""
    from explorer.workload.onnx_costing import OnnxModel
    from explorer.workload.onnx_file import read_graph

    return OnnxModel(path.stem, read_graph(path), dims)
