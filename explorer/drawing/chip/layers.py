"""Keep the still parts of a picture as pixmaps, and stretch them while the camera moves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPixmap, QRegion

from explorer.drawing import theme
from explorer.drawing.chip.geometry import Camera
from explorer.drawing.shapes import is_vector, paint_layer
from explorer.hardware.floorplan.graph import Box

Pass = Callable[[QPainter], None]


class _Shot(NamedTuple):
    camera: Camera
    view: QRectF
    pixel_ratio: float
    pixmaps: list[QPixmap]

    def seen_by(self, camera: Camera) -> QRectF:
        factor = camera.scale / self.camera.scale
        x, y = self.camera.plan_point(0, 0)
        corner = camera.x_px + x * camera.scale, camera.y_px + y * camera.scale
        return QRectF(*corner, self.view.width() * factor, self.view.height() * factor)


class Layers:
    """The first layer is opaque. The view's corner is the painter's origin."""

    def __init__(self, bounds: Box) -> None:
        self._bounds = bounds
        self._latest: _Shot | None = None
        self._whole: _Shot | None = None  # fills in what a moving camera uncovers
        self._shots: list[_Shot] = []

    def prepare(
        self, painter: QPainter, view: QRectF, camera: Camera, passes: Sequence[Pass], is_moving: bool, is_light: bool
    ) -> None:
        """`is_light` says that the passes are quicker to paint than pixmaps are to stretch."""
        self._view = view
        self._camera = camera
        self._passes = passes
        ratio = painter.device().devicePixelRatioF()
        latest = self._latest
        if is_vector(painter):
            self._shots = []
        elif latest and latest[:3] == (camera, view, ratio):
            self._shots = [latest]
        elif is_moving and is_light:
            self._shots = []
        elif is_moving and latest and self._whole:
            is_enough = latest is self._whole or latest.seen_by(camera).contains(view)
            self._shots = [latest] if is_enough else [self._whole, latest]
        else:
            pixmaps = [
                paint_layer(view.size(), ratio, paint, fill=None if at else theme.CANVAS)
                for at, paint in enumerate(passes)
            ]
            self._latest = shot = _Shot(camera, QRectF(view), ratio, pixmaps)
            self._shots = [shot]
            if shot.view.adjusted(-1, -1, 1, 1).contains(QRectF(*camera.box(self._bounds))):
                self._whole = shot

    def draw(self, painter: QPainter, layer: int) -> None:
        shots = self._shots
        view = self._view
        if shots and shots[-1].camera == self._camera and shots[-1].view == view:
            painter.drawPixmap(0, 0, shots[-1].pixmaps[layer])
            return
        if not layer and not any(shot.seen_by(self._camera).contains(view) for shot in shots):
            painter.fillRect(view, theme.CANVAS)
        if not shots:
            self._passes[layer](painter)
        uncovered = QRegion(view.toAlignedRect())
        for shot in reversed(shots):
            target = shot.seen_by(self._camera)
            pixmap = shot.pixmaps[layer]
            painter.save()
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setClipRegion(uncovered)
            painter.drawPixmap(target, pixmap, QRectF(pixmap.rect()))
            painter.restore()
            uncovered -= QRegion(target.toRect())
