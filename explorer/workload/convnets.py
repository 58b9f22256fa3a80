"""Image classifiers for 224 × 224 pictures, built from the dimensions that torchvision gives them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from explorer.workload.convolution import BATCH_NORM_OPS, Convolution, ForwardOnly
from explorer.workload.graph import Elementwise, Layer, MatMul, Model, Operator, Sizes, Tensor, divide_up, weight

_IMAGE_SIDE, _COLOURS, _CLASSES = 224, 3, 1000
_ACTIVATION_OPS = {"ReLU": 1, "ReLU6": 2}
# The expansion, output channels, blocks and first stride of each stage.
_MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class _Features(NamedTuple):
    name: str
    side: int
    channels: int


class _Builder:
    """Every layer reads and writes `features`, so that equal blocks are equal graphs."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.layers: list[Layer] = []
        self._operators: list[Operator] = []

    def _rows(self, features: _Features) -> int:
        return self.batch * features.side**2

    def _tensor(self, features: _Features) -> Tensor:
        return Tensor(features.name, self._rows(features) * features.channels)

    def _map(self, name: str, source: _Features, result: str, ops: float, *others: Tensor) -> _Features:
        made = source._replace(name=result)
        inputs, outputs = (self._tensor(source), *others), (self._tensor(made),)
        gains = next((tensor for tensor in others if tensor.is_stored), None)
        self._operators.append(Elementwise(name, self._rows(made), made.channels, inputs, outputs, ops, gains=gains))
        return made

    def activate(self, source: _Features, activation: str, result: str) -> _Features:
        return self._map(activation, source, result, _ACTIVATION_OPS[activation])

    def add(self, update: _Features, shortcut: _Features, result: str) -> _Features:
        return self._map("Residual", update, result, 1, self._tensor(shortcut))

    def convolve(
        self, source: _Features, filters: int, size: int, stride: int, activation: str, result: str, groups: int = 1
    ) -> _Features:
        """A padded convolution, its batch norm, and perhaps an activation."""
        made = _Features("convolved", divide_up(source.side, stride), filters)
        shape = Convolution(source.channels, filters, size**2, self._rows(made), groups)
        weights = weight("filters", shape.weight_elements)
        self._operators.append(shape.product(self._tensor(source), weights, self._tensor(made)))
        gains = weight("norm gains", 2 * filters)
        normed = self._map("Batch norm", made, "normed" if activation else result, BATCH_NORM_OPS, gains)
        return self.activate(normed, activation, result) if activation else normed

    def pool(self, name: str, source: _Features, size: int, stride: int, result: str) -> _Features:
        made = _Features(result, divide_up(source.side, stride), source.channels)
        tensors = (self._tensor(source),), (self._tensor(made),)
        self._operators.append(Elementwise(name, self._rows(made), made.channels, *tensors, size**2, stands_alone=True))
        return made

    def end_layer(self, name: str) -> None:
        stored = sum(tensor.elements for operator in self._operators for tensor in operator.inputs if tensor.is_stored)
        self.layers.append(Layer(name, tuple(self._operators), stored))
        self._operators = []

    def classify(self, source: _Features) -> None:
        pooled = self.pool("Average pool", source, source.side, source.side, "pooled")
        inputs = self._tensor(pooled), weight("classifier weights", (pooled.channels + 1) * _CLASSES)
        logits = Tensor("logits", self.batch * _CLASSES)
        self._operators.append(MatMul("Classifier", self.batch, _CLASSES, pooled.channels, inputs, (logits,)))
        self.end_layer("Classifier")


def _resnet(depths: tuple[int, ...], has_bottlenecks: bool, net: _Builder) -> None:
    stem = net.convolve(_Features("images", _IMAGE_SIDE, _COLOURS), 64, 7, 2, "ReLU", "activated")
    features = net.pool("Max pool", stem, 3, 2, "features")
    net.end_layer("Stem")
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage and not block else 1
            filters = 4 * width if has_bottlenecks else width
            shortcut = inner = features
            if filters != features.channels:
                shortcut = net.convolve(features, filters, 1, stride, "", "shortcut")
            if has_bottlenecks:
                inner = net.convolve(features, width, 1, 1, "ReLU", "narrowed")
            inner = net.convolve(inner, width, 3, stride, "ReLU", "activated")
            update = net.convolve(inner, filters, 1 if has_bottlenecks else 3, 1, "", "update")
            features = net.activate(net.add(update, shortcut, "sum"), "ReLU", "features")
            net.end_layer(f"Stage {stage + 1}, block {block + 1}")
    net.classify(features)


def _mobilenet_v2(net: _Builder) -> None:
    features = net.convolve(_Features("images", _IMAGE_SIDE, _COLOURS), 32, 3, 2, "ReLU6", "features")
    net.end_layer("Stem")
    for stage, (expansion, filters, depth, stride) in enumerate(_MOBILENET_STAGES):
        for block in range(depth):
            width = expansion * features.channels
            inner = net.convolve(features, width, 1, 1, "ReLU6", "expanded") if expansion > 1 else features
            inner = net.convolve(inner, width, 3, 1 if block else stride, "ReLU6", "filtered", groups=width)
            update = net.convolve(inner, filters, 1, 1, "", "update" if block else "features")
            features = net.add(update, features, "features") if block else update
            net.end_layer(f"Stage {stage + 1}, block {block + 1}")
    net.classify(net.convolve(features, 1280, 1, 1, "ReLU6", "expanded"))


@dataclass(frozen=True)
class _Convnet(ForwardOnly):
    name: str
    build: Callable[[_Builder], None]
    token_limit = None
    notes = ()
    uncosted = ()
    fixed_batch = 1
    takes_tokens = False

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        builder = _Builder(sizes.batch)
        self.build(builder)
        return builder.layers


_BUILDS: dict[str, Callable[[_Builder], None]] = {
    "resnet-50": partial(_resnet, (3, 4, 6, 3), True),
    "resnet-18": partial(_resnet, (2, 2, 2, 2), False),
    "mobilenet-v2": _mobilenet_v2,
}
CONVNETS: dict[str, Callable[[], Model]] = {name: partial(_Convnet, name, build) for name, build in _BUILDS.items()}
