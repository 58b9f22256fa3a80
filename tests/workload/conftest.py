import pytest

from explorer.workload.models import load_model


@pytest.fixture
def read(write):
    """Load an ONNX graph through its file, with sizes for its named dimensions."""

    def read_graph(model, **dims):
        path = write("model.onnx", model.SerializeToString())
        return load_model(path, [f"{name}={size}" for name, size in dims.items()])

    return read_graph
