"""The roofline of the run, sharing the selected operator with every other view."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPixmap, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis.metrics.roofline import Point, Roofline, build_roofline
from explorer.drawing import theme
from explorer.drawing.captions import bound_names
from explorer.drawing.charts.roofline import RooflinePlot
from explorer.drawing.shapes import draw_legend, paint_layer, text_width
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.canvas import Canvas
from explorer.gui.widgets.style import column, facts_html, label
from explorer.gui.widgets.switch import Switch
from explorer.units.display import format_bytes, format_number, format_share, format_si, format_time, unbroken
from explorer.wording.limits import limit_name

_LEGEND_PX = 15
_TALLEST = 1.3  # times its width; in a taller plot the slopes would stand upright
_STEPS: dict[int, int] = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}


class RooflineView(Canvas):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state, "Roofline")
        self.setAccessibleDescription("Left and Right select operators in order of intensity")
        self.setMinimumSize(220, 190)
        self.roofline: Roofline | None = None
        self.roof = 0
        self._cached: tuple[object, RooflinePlot, QPixmap] | None = None
        state.theme_changed.connect(self.forget)

    def forget(self) -> None:
        self._cached = None
        self.update()

    @property
    def selected(self) -> Point:
        assert self.state.result and self.roofline
        kernel_run = self.state.result.run.timeline[self.state.operator_id].kernel_run
        return next(point for point in self.roofline.points if point.kernel_run is kernel_run)

    @property
    def plot(self) -> RooflinePlot:
        return self._picture()[0]

    def _picture(self) -> tuple[RooflinePlot, QPixmap]:
        assert self.state.result and self.roofline
        key = (self.size(), self.devicePixelRatioF(), self.roof, self.selected.kernel_run)
        if not self._cached or self._cached[0] != key:
            names = bound_names(self.state.result.run.chip)
            bounds = {point.bound for point in self.roofline.points}
            entries = [(name, theme.BOUND[bound]) for bound, name in names.items() if bound in bounds]
            lines = 1 + (sum(text_width(name, 10) + 26 for name, _ in entries) - 12 > self.width())
            legend = QRectF(0, self.height() - lines * _LEGEND_PX, self.width(), _LEGEND_PX)
            plot = RooflinePlot(self.roofline, QRectF(0, 0, self.width(), legend.top() - 2), self.roof)

            def paint(painter: QPainter) -> None:
                plot.paint(painter, self.selected.kernel_run)
                draw_legend(painter, legend, entries, 10)

            self._cached = key, plot, paint_layer(QSizeF(self.size()), key[1], paint, fill=theme.PANEL)
        return self._cached[1:]

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.PANEL)
            if self.roofline:
                painter.drawPixmap(0, 0, self._picture()[1])

    def tooltip_at(self, at: QPointF) -> str:
        if not (self.roofline and self.state.result and (point := self.plot.point_at(at))):
            return ""
        share = format_share(point.time_ps / self.state.result.run.duration_ps)
        facts = [
            ("Time", f"{len(point.operator_ids):,} × {format_time(point.kernel_run.duration_ps)}, {share} of the run")
        ]
        facts += [("Work", format_si(point.flops, "FLOP")), ("Rate", format_si(point.flops_per_s, "FLOP/s"))]
        for roof, ((name, _), size_bytes) in enumerate(zip(self.roofline.roofs, point.moved_bytes, strict=True)):
            intensity = f", {format_number(point.intensity(roof))} FLOP/B" if size_bytes else ""
            facts.append((name, format_bytes(size_bytes) + intensity))
        limit = limit_name(self.state.result.run.chip, self.state.result.totals[point.kernel_run].cause)
        return facts_html(point.kernel_run.work.name, [*facts, ("Limited by", limit)])

    def _select(self, point: Point) -> None:
        self.state.go_to_operator(min(point.operator_ids, key=lambda index: abs(index - self.state.operator_id)))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.roofline and (point := self.plot.point_at(event.position())):
            self._select(point)

    def event(self, event: QEvent) -> bool:
        is_key = isinstance(event, QKeyEvent) and event.key() in _STEPS and not event.modifiers()
        if event.type() == QEvent.Type.ShortcutOverride and is_key:
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.roofline and event.key() in _STEPS:
            order = sorted(self.roofline.points, key=lambda point: point.intensity(self.roof) if point.flops else 0)
            at = [point.kernel_run for point in order].index(self.selected.kernel_run)
            self._select(order[(at + _STEPS[event.key()]) % len(order)])
        else:
            super().keyPressEvent(event)


class RooflinePanel(QWidget):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self.view = RooflineView(state)
        self.verdict = label(role="muted", wraps=True)
        self.setAccessibleName("Roofline panel")
        self.memories = Switch("The memory whose traffic is counted", ())
        self.memories.setElideMode(Qt.TextElideMode.ElideRight)
        self.memories.currentChanged.connect(self._choose_roof)
        self.verdict.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.verdict.setMinimumHeight(48)
        layout = column(self, self.memories, self.view, self.verdict, margins=(12, 4), spacing=5)
        layout.setStretchFactor(self.view, 1)
        layout.addStretch(0)
        state.result_changed.connect(self._forget)
        state.operator_changed.connect(self._refresh)

    def _forget(self) -> None:
        self.view.roofline = None
        self.view.forget()

    def _choose_roof(self, roof: int) -> None:
        self.view.roof = max(roof, 0)
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.view.setMaximumHeight(round(_TALLEST * self.width()))

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not (self.state.result and self.isVisible()):
            return
        if not self.view.roofline:
            roofline = build_roofline(self.state.result)
            names = [roof.name.replace("&", "&&") for roof in roofline.roofs]
            if names != [self.memories.tabText(at) for at in range(self.memories.count())]:
                self.memories.blockSignals(True)
                while self.memories.count():
                    self.memories.removeTab(0)
                for name in names:
                    self.memories.addTab(name)
                self.memories.blockSignals(False)
            self.view.roofline = roofline
            self.view.roof = self.memories.currentIndex()
        roofline = self.view.roofline
        roof = self.view.roof
        point = self.view.selected
        moving_ps = point.moved_bytes[roof] / roofline.roofs[roof].bytes_per_s * 1e12
        computing_ps = point.flops / roofline.peak_flops_per_s * 1e12
        self.verdict.setText(
            unbroken(
                f"{point.kernel_run.work.name} takes {format_time(point.kernel_run.duration_ps)}. The roof is only a bound: "
                f"{format_time(moving_ps)} moving {roofline.roofs[roof].name} data, "
                f"{format_time(computing_ps)} computing. Area is time."
            )
        )
        self.view.update()
