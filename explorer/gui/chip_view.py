"""The chip on screen: zoom, pan, hover and click."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QContextMenuEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QMenu

from explorer.display import format_si
from explorer.drawing import theme
from explorer.drawing.chip import ChipPainter
from explorer.drawing.chip_facts import node_facts, part_about, wire_facts
from explorer.drawing.chip_geometry import Camera
from explorer.drawing.shapes import CENTRE, RIGHT, draw_box, draw_legend, draw_text, text_width
from explorer.gui.canvas import Canvas
from explorer.gui.choices import with_faults
from explorer.gui.state import ExplorerState
from explorer.gui.style import facts_html
from explorer.hardware.floorplan import Box

_STRIP_PX, _SLACK_PX, _DRAG_FROM_PX = 28, 3, 4
_LARGEST_SCALE = 12


class ChipView(Canvas):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state, "Chip")
        self.chip_painter: ChipPainter | None = None
        self._framed: Box | None = None  # a part that is kept in view; by default the whole package
        self._moved: Camera | None = None
        self._press: tuple[QPointF, Camera] | None = None
        self._has_dragged = False
        self.setMinimumSize(360, 240)
        state.result_changed.connect(self._show_run)
        for event in (state.cursor_moved, state.selection_changed, state.status_changed):
            event.connect(self.update)

    def _show_run(self) -> None:
        assert self.state.result
        run = self.state.result.run
        if not self.chip_painter or self.chip_painter.machine.floorplan.package != run.machine.floorplan.package:
            self.fit()
        self.chip_painter = ChipPainter(run)

    def _framing(self, box: Box | None = None) -> Camera:
        assert self.chip_painter
        view = Box(10, _STRIP_PX, self.width() - 20, self.height() - 2 * _STRIP_PX)
        return Camera.framing(box or self.chip_painter.machine.floorplan.package, view)

    @property
    def camera(self) -> Camera:
        return self._moved or self._framing(self._framed)

    def fit(self) -> None:
        self._framed = self._moved = None
        self.update()

    def frame_node(self, node: int) -> None:
        assert self.chip_painter
        box = self.chip_painter.machine.floorplan.nodes[node].box
        self._framed, self._moved = box.grown(44), None
        self.update()

    def zoom(self, factor: float, at: QPointF) -> None:
        if self.chip_painter:
            camera, fitted = self.camera, self._framing()
            self._moved = camera.zoomed(min(factor, _LARGEST_SCALE / camera.scale), at.x(), at.y())
            if self._moved.scale <= fitted.scale:
                self.fit()
            self.update()

    def pan(self, x_px: float, y_px: float, start: Camera | None = None) -> None:
        if self.chip_painter:
            camera = start or self.camera
            self._moved = camera._replace(x_px=camera.x_px + x_px, y_px=camera.y_px + y_px)
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        state, view = self.state, QRectF(self.rect())
        with QPainter(self) as painter:
            if not self.chip_painter:
                painter.fillRect(view, theme.CANVAS)
                text = "Simulating…" if state.is_simulating else "Drop a chip file or a Hugging Face config.json here"
                draw_text(painter, view, text, theme.MUTED, 15, CENTRE)
                return
            self.chip_painter.paint(painter, view, self.camera, state.instant, state.selected_node)
            self._paint_strips(painter)

    def _paint_strips(self, painter: QPainter) -> None:
        assert self.state.result
        run, width = self.state.result.run, self.width()
        top, bottom = QRectF(0, 0, width, _STRIP_PX - 3), QRectF(0, self.height() - _STRIP_PX + 3, width, _STRIP_PX - 3)
        for strip in (top, bottom):
            draw_box(painter, strip, theme.CANVAS)
        changes = f" with {', '.join(run.options.settings)}" * bool(run.options.settings)
        crumbs, partition = [run.chip.name + changes], run.partition
        if partition.pp > 1:
            stage = partition.stages[self.state.instant.slot.layer] + 1
            crumbs.append(f"pipeline stage {stage} of {partition.pp}, the others idle")
        if partition.tp > 1:
            crumbs.append(f"one of {partition.tp} chips that do the same")
        if (share := self.state.instant.slot.stage.clock_share) < 1:
            crumbs.append(f"held to {format_si(run.chip['clock'] * share, 'Hz')} by the power cap")
        title, box = "  ›  ".join(crumbs), top.adjusted(14, 2, -14, 0)
        draw_text(painter, box.adjusted(0, 0, -90 * self.state.is_simulating, 0), title, theme.MUTED)
        if self.state.is_simulating:
            draw_text(painter, box, "Simulating…", theme.WARNING, 12, RIGHT)
        elif text_width(title, 12) + text_width(hint := "Ctrl+wheel zooms · drag pans · F fits", 11) < box.width() - 20:
            draw_text(painter, box, hint, theme.FAINT, 11, RIGHT)
        box = bottom.adjusted(14, 0, -14, -2)
        legend = [(theme.TENSOR_NAMES[kind], colour) for kind, colour in theme.TENSOR.items()]
        end = draw_legend(painter, box, [*legend, ("waiting", theme.WAITING)], 12)
        if end + text_width(note := "Link brightness shows load", 12) < box.right():
            draw_text(painter, box, note, theme.MUTED, 12, RIGHT)

    def _node_at(self, at: QPointF) -> int | None:
        assert self.chip_painter
        return self.chip_painter.geometry.node_at(*self.camera.plan_point(at.x(), at.y()), 1 / self.camera.scale)

    def tooltip_at(self, at: QPointF) -> str:
        if not self.chip_painter:
            return ""
        painter, instant, (x, y) = self.chip_painter, self.state.instant, self.camera.plan_point(at.x(), at.y())
        if (node := self._node_at(at)) is not None:
            title, facts = node_facts(painter.run, instant, node)
            return facts_html(
                title, [*facts, ("Here", about)] if (about := part_about(painter.run, node, x, y)) else facts
            )
        wire = painter.geometry.wire_at(x, y, _SLACK_PX / self.camera.scale)
        return "" if wire is None else facts_html(*wire_facts(painter.run, instant, wire))

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not self.chip_painter or not self.chip_painter.machine.chip.get("tiles.spare_rows"):
            return
        machine, node = self.chip_painter.machine, self._node_at(QPointF(event.pos()))
        if node is not None and (site := machine.floorplan.sites.get(node)):
            faulty, menu = set(machine.chip.get("tiles.faulty", ())), QMenu(self)
            action = menu.addAction("Mark as working" if site in faulty else "Mark as faulty")
            action.triggered.connect(lambda: self.state.change(lambda options: with_faults(options, faulty ^ {site})))
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.popup(event.globalPos())

    def wheelEvent(self, event: QWheelEvent) -> None:
        turned = event.angleDelta()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom(1.25 ** (turned.y() / 120), event.position())
        elif self._moved or self._framed:
            self.pan(turned.x() / 2, turned.y() / 2)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.chip_painter and event.button() == Qt.MouseButton.LeftButton:
            self._press, self._has_dragged = (event.position(), self.camera), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._press:
            moved = event.position() - self._press[0]
            self._has_dragged |= moved.manhattanLength() > _DRAG_FROM_PX
            if self._has_dragged:
                self.pan(moved.x(), moved.y(), self._press[1])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._press and not self._has_dragged:
            self.state.select_node(self._node_at(event.position()))
        self._press = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.chip_painter and (node := self._node_at(event.position())) is not None:
            self.frame_node(node)
        else:
            self.fit()
