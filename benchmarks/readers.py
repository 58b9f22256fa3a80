"""Time the model readers against their targets: `.venv/bin/python benchmarks/readers.py`.

Each file is read in a new process, so no cache is warm. Exits 1 if a target is missed.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

REPEATS = 5
NODES = 5000
HEADS = 8
_LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}
_READ = """
import json, sys, time
from explorer.workload.sizes import Sizes
from explorer.workload.models import load_model
started = time.perf_counter()
if sys.argv[1].endswith(".onnx"):
    import onnx
imported = time.perf_counter()
model = load_model(sys.argv[1])
model.layers(Sizes("forward", 2, 512))
print(json.dumps([imported - started, time.perf_counter() - imported]))
"""


def write_transformer(path: Path) -> None:
    """Blocks of attention and an FFN, with symbolic sizes and computed shapes, until there are enough nodes."""
    nodes: list = []
    stored = [numpy_helper.from_array(np.array([HEADS, -1]), "heads"), numpy_helper.from_array(np.array([-1]), "rest")]
    block = 0
    width = 512
    hidden = "embedded"

    def add(kind: str, *inputs: str, **attributes: object) -> str:
        name = f"/layers.{block}/{kind}_{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [name], name, None, None, None, **attributes))
        return name

    def weight(*shape: int) -> str:
        name = f"weight {len(stored)}"
        stored.append(TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT, data_location="EXTERNAL"))
        return name

    def linear(source: str, k: int, n: int) -> str:
        return add("Add", add("MatMul", source, weight(k, n)), weight(n))

    while len(nodes) < NODES:
        leading = add("Shape", hidden, end=2)
        normed = add("LayerNormalization", hidden, weight(width))
        split, joined = (add("Concat", leading, tail, axis=0) for tail in ("heads", "rest"))
        q, k, v = (
            add("Transpose", add("Reshape", linear(normed, width, width), split), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        mixed = add("Transpose", add("MatMul", add("Softmax", add("MatMul", q, k)), v), perm=[0, 2, 1, 3])
        hidden = add("Add", hidden, linear(add("Reshape", mixed, joined), width, width))
        ffn_width = 4 * width + block  # no two blocks are alike, so the reader cannot reuse all its work
        hidden = add("Add", hidden, linear(add("Relu", linear(hidden, width, ffn_width)), ffn_width, width))
        block += 1
    source = helper.make_tensor_value_info("embedded", TensorProto.FLOAT, ["batch", "sequence", width])
    graph = helper.make_graph(nodes, "transformer", [source], [helper.make_empty_tensor_value_info(hidden)], stored)
    path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())


def time_reading(path: Path) -> tuple[float, float]:
    """The median seconds to import the onnx package if it is needed, and from opening the file to having layers."""
    samples = [json.loads(subprocess.check_output([sys.executable, "-c", _READ, str(path)])) for _ in range(REPEATS)]
    return statistics.median(first for first, _ in samples), statistics.median(second for _, second in samples)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        graph = Path(folder, "transformer.onnx")
        config.write_text(json.dumps(_LLAMA))
        write_transformer(graph)
        import_s, graph_s = time_reading(graph)
        rows = [
            ("Read Llama-3.1-8B's config.json", 1000 * time_reading(config)[1], 50, "ms"),
            (f"Read an ONNX transformer of {NODES:,} nodes", graph_s, 2, "s"),
        ]
    for name, measured, target, unit in rows:
        print(f"{name:56} {measured:8.3g} {unit:2}  target {target} {unit}{'' if measured <= target else '  MISSED'}")
    print(f"{'Import the onnx package, once in a process':56} {import_s:8.3g} s")
    return int(any(measured > target for _, measured, target, _ in rows))


if __name__ == "__main__":
    raise SystemExit(main())
