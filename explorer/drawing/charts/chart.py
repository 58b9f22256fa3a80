"""The base of every chart: themed axes, a legend that toggles, zoom and pan, and the values under the pointer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QHideEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPicture, QWheelEvent
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPathItem, QWidget
from shiboken6 import Shiboken

from explorer.drawing import theme
from explorer.drawing.charts.axes import ChartAxis, Scale
from explorer.drawing.charts.labels import LabelLayer, Lettering
from explorer.drawing.charts.legend import LINE_PX, Caption, flow
from explorer.drawing.charts.navigation import PlotBox
from explorer.drawing.graphing import pg
from explorer.drawing.shapes import font, text_width

_NARROW_PX = 440  # a narrower chart, as in a side panel, has smaller text and no margins
_MARGIN_PX = 12
_LEGEND_GAP_PX = 6  # under the ticks, where no title keeps them from the legend
_REACH_PX = 5  # how far beside a dot the pointer still finds it
_TICK_DENSITY = 1.6  # pyqtgraph's own, 1, leaves as few as two ticks on a short axis


class Plot(Protocol):
    def draw(self, chart: "Chart") -> None:
        """Add the legend, then the axes, then the data. Called again after a resize, a toggle or a change of theme."""


class Chart(pg.GraphicsView):
    """Positions are in its pixels. Data is added in coordinates, as `Scale.place` gives them."""

    about_to_paint = Signal()
    clicked = Signal(QPointF)  # in the plot
    pressed = Signal(QPointF)  # in the plot, and again for each move of a plain drag
    double_clicked = Signal()

    def __init__(self, parent: QWidget | None = None) -> None:
        self._is_stale = False
        super().__init__(parent, useOpenGL=False, background=None)
        self.plot: Plot | None = None
        self.hidden: set[str] = set()  # the series that the legend has switched off
        self.legend: list[Caption] = []
        self.pixel_ratio = 1.0
        self._parts: list[QGraphicsItem] = []  # all that the plot has added
        self._dots: list[tuple[pg.ScatterPlotItem, Sequence[Any]]] = []
        self._is_dragging = False
        self._pointer: QPointF | None = None  # while it is over the chart
        self.is_zoomed = False
        self.box = PlotBox()
        self.across = ChartAxis("bottom", self.box)
        self.up = ChartAxis("left", self.box)
        self.whole_button = Caption("Show all", theme.ACCENT, 11, backing=theme.RAISED, action=self.show_whole)
        self.readings = [Caption("", theme.TEXT, 10, backing=theme.SELECTED) for _ in "xy"]
        for item in (self.box, self.across, self.up):
            self.addItem(item)
        for caption in (self.whole_button, *self.readings):
            self.addItem(caption)
            caption.setZValue(10)
            caption.hide()
        self.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAcceptDrops(False)  # files dropped here are the window's
        self.viewport().setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.viewport().setAcceptDrops(False)
        self.box.sigRangeChangedManually.connect(self._note_zoom)
        self.scene().sigMouseClicked.connect(self._take_click)

    # What is shown

    def show_plot(self, plot: Plot | None) -> None:
        self.plot = plot
        self.redraw()

    def redraw(self) -> None:
        """At the next paint, so that many changes cost one drawing."""
        self._is_stale = True
        self.viewport().update()

    def toggle(self, series: str) -> None:
        self.hidden ^= {series}
        self.redraw()

    def show_whole(self) -> None:
        self.is_zoomed = False
        self.redraw()

    def settle(self) -> None:
        """Bring the scene up to date."""
        if not self._is_stale:
            return
        self._is_stale = False
        self._clear()
        self.setBackground(theme.PANEL)
        if self.plot:
            self.plot.draw(self)
        self.whole_button.setVisible(self.is_zoomed and self.box.isVisible())
        self._read_axes()

    def _clear(self) -> None:
        for part in self._parts:
            if part in self.box.addedItems:
                self.box.removeItem(part)
            else:
                self.removeItem(part)
            Shiboken.delete(part)  # now, or the garbage collector would do it on whichever thread it next runs
        self._parts = []
        self._dots = []
        self.legend = []
        for item in (self.box, self.across, self.up):
            item.hide()

    def record(self, plot: Plot, size: QSize, pixel_ratio: float) -> QPicture:
        self.pixel_ratio = pixel_ratio
        self.resize(size)
        self.show_plot(plot)
        self.settle()
        for dots, _ in self._dots:
            dots.setExportMode(True, {"antialias": True})  # as shapes; on screen they are copies of a pixmap
        picture = QPicture()
        with QPainter(picture) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), theme.PANEL)
            self.scene().prepareForPaint()
            self.scene().render(painter, QRectF(self.rect()), QRectF(self.rect()))
        return picture

    # For a plot to draw with

    @property
    def is_narrow(self) -> bool:
        return self.width() < _NARROW_PX

    @property
    def text_px(self) -> int:
        return 10 if self.is_narrow else 11

    @property
    def area(self) -> QRectF:
        """Where the data is."""
        return self.box.geometry()

    @property
    def _room(self) -> QRectF:
        margin = 0 if self.is_narrow else _MARGIN_PX
        return QRectF(self.rect()).adjusted(margin, margin / 2, -margin, -margin / 2)

    def add_entry(self, series: str, colour: QColor) -> None:
        """To the legend. A click on it puts the series in `hidden`, or takes it out."""
        entry = Caption(series, theme.MUTED, self.text_px, colour, action=partial(self.toggle, series))
        entry.is_off = series in self.hidden
        self.legend.append(self._add_part(entry))

    def add_note(self, text: str, colour: QColor = theme.MUTED, swatch: QColor | None = None) -> None:
        """To the legend, with nothing to toggle."""
        self.legend.append(self._add_part(Caption(text, colour, self.text_px, swatch)))

    def add_message(self, text: str) -> None:
        """In place of a plot."""
        message = self._add_part(Caption(text, theme.MUTED, 13))
        message.setPos(QRectF(self.rect()).center() - message.rect().center())

    def set_axes(self, across: Scale, up: Scale, has_grid: tuple[bool, bool] = (True, True)) -> None:
        """Lay the chart out. A zoom is kept."""
        for axis, scale, is_ruled in zip((self.across, self.up), (across, up), has_grid, strict=True):
            axis.measure = scale
            axis.text_px = self.text_px
            axis.widest_name_px = self.width() / 3
            axis.setTickDensity(_TICK_DENSITY if axis is self.up or not self.is_narrow else 1)
            axis.setStyle(tickFont=font(self.text_px))
            axis.setTextPen(theme.MUTED)
            axis.setTickPen(self.pen(theme.RAISED))
            axis.setGrid(255 if is_ruled else False)
            axis.show()
        self.box.show()
        self._lay_out(across, up)
        if self.box.zooms_to_frame:
            self.box.setLimits(xMin=across.ends[0], xMax=across.ends[1], minXRange=across.narrowest)
            self.box.setLimits(yMin=up.ends[0], yMax=up.ends[1], minYRange=up.narrowest)
        if not self.is_zoomed:
            self.box.setRange(xRange=across.ends, yRange=up.ends, padding=0)
        self.box.updateMatrix()

    def _lay_out(self, across: Scale, up: Scale) -> None:
        room = self._room
        title_px = self.text_px if self.is_narrow else 12
        title_colour = theme.MUTED if self.is_narrow else theme.TEXT
        top = room.top() + 5 + (LINE_PX if up.title else 0)
        bottom = flow(self.legend, room) - LINE_PX - (LINE_PX + 1 if across.title else 0)
        if self.legend and not across.title:
            bottom -= _LEGEND_GAP_PX
        height = max(bottom - top, 1)
        names = self.up.ticks(*up.ends, height).values()
        widest_px = max((text_width(text, self.text_px) for text in names), default=0)
        # Room for two more digits, which a zoom brings.
        left = round(room.left() + widest_px + 7 + (0 if up.named else self.text_px))
        width = max(room.right() - left - 2, 1)
        if across.named:  # the last name is centred on its tick, and must not run off the chart
            at, name = across.named[-1]
            half_px = min(text_width(name, self.text_px), self.across.widest_name_px) / 2
            share = (at - across.ends[0]) / (across.ends[1] - across.ends[0])
            width = max(min(width, (width - half_px) / share), 1)
        area = QRectF(left, round(top), round(width), round(height))
        self.box.setGeometry(area)
        self.up.setWidth(left)
        self.up.setGeometry(QRectF(0, area.top(), left, area.height()))
        self.across.setHeight(LINE_PX)
        self.across.setGeometry(QRectF(left, area.bottom(), area.width(), LINE_PX))
        if up.title:
            self._add_part(Caption(up.title, title_colour, title_px)).setPos(room.topLeft())
        if across.title:
            title = self._add_part(Caption(across.title, title_colour, title_px))
            title.resize(min(title.width(), room.width()), LINE_PX)
            title.setPos(min(area.center().x() - title.width() / 2, room.right() - title.width()), bottom + LINE_PX)
        self.whole_button.setPos(area.right() - self.whole_button.width(), room.top())

    def pen(self, colour: QColor, width_px: float = 1, is_dashed: bool = False) -> QPen:
        """Its width stays as it is under a zoom. Qt counts such widths in the device's pixels."""
        style = Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine
        return pg.mkPen(QColor(colour), width=width_px * self.pixel_ratio, style=style)

    def _add_part(self, part: Any) -> Any:
        self._parts.append(part)
        self.addItem(part)
        return part

    def add_data(self, item: Any) -> Any:
        """Any of pyqtgraph's items. Later ones lie over earlier ones."""
        self._parts.append(item)
        self.box.addItem(item)
        item.setZValue(len(self._parts))
        return item

    def add_line(self, xs: ArrayLike, ys: ArrayLike, pen: QPen) -> None:
        """A NaN leaves a gap."""
        points = np.asarray(xs, np.float64), np.asarray(ys, np.float64)
        self.add_data(pg.PlotCurveItem(*points, pen=pen, connect="finite", antialias=True))

    def add_region(self, xs: ArrayLike, ys: ArrayLike, colour: QColor) -> None:
        """A filled polygon."""
        region = QGraphicsPathItem(pg.arrayToQPath(np.asarray(xs, np.float64), np.asarray(ys, np.float64)))
        region.setPen(Qt.PenStyle.NoPen)
        region.setBrush(colour)
        self.add_data(region)

    def add_box(self, left: float, bottom: float, right: float, top: float, colour: QColor) -> None:
        self.add_region([left, left, right, right], [bottom, top, top, bottom], colour)

    def add_dots(self, xs: ArrayLike, ys: ArrayLike, subjects: Sequence[Any] = (), **style: Any) -> pg.ScatterPlotItem:
        """`subject_at` finds each dot's subject. The style is that of pyqtgraph's `ScatterPlotItem`."""
        style = {"pen": None, "brush": None} | style
        dots = pg.ScatterPlotItem(x=np.asarray(xs, np.float64), y=np.asarray(ys, np.float64), antialias=True, **style)
        self._dots.append((dots, subjects))
        return self.add_data(dots)

    def add_labels(self, write: Callable[[Lettering], None]) -> LabelLayer:
        layer = self._add_part(LabelLayer(self.box, write))
        layer.setGeometry(QRectF(self.rect()))
        return layer

    # Between pixels and data

    def position(self, x: float, y: float) -> QPointF:
        self.settle()
        return self.box.mapViewToScene(QPointF(x, y))

    def coordinates(self, at: QPointF) -> QPointF:
        self.settle()
        return self.box.mapSceneToView(at)

    def is_in_plot(self, at: QPointF) -> bool:
        self.settle()
        return self.box.isVisible() and self.area.contains(at)

    def subject_at(self, at: QPointF) -> Any:
        """That of the nearest dot under the pointer, or None."""
        if not self.is_in_plot(at):
            return None
        reach = QPointF(_REACH_PX, _REACH_PX)
        around = QRectF(self.coordinates(at - reach), self.coordinates(at + reach)).normalized()
        found = [
            (QLineF(at, self.box.mapViewToScene(spot.pos())).length(), subjects[spot.index()])
            for dots, subjects in self._dots
            if subjects
            for spot in dots.pointsAt(around)
        ]
        return min(found, key=lambda hit: hit[0])[1] if found else None

    # Events

    def _note_zoom(self) -> None:
        if not self.box.zooms_to_frame:
            return
        whole = self.across.measure.ends, self.up.measure.ends
        self.is_zoomed = not np.allclose(self.box.viewRange(), whole)
        self.whole_button.setVisible(self.is_zoomed)
        self._read_axes()
        self.viewport().update()  # the labels move too

    def _take_click(self, event: Any) -> None:
        if event.button() != Qt.MouseButton.LeftButton or not self.is_in_plot(event.scenePos()):
            return
        if event.double():
            self.double_clicked.emit()
        else:
            self.clicked.emit(QPointF(event.scenePos()))

    def _read_axes(self) -> None:
        """Write the pointer's two values on the axes. They change when it moves, and when the data moves under it."""
        at = self._pointer
        across, up = self.readings
        if at is None or not self.is_in_plot(at):
            across.hide()
            up.hide()
            return
        point = self.coordinates(at)
        across.set_text(self.across.measure.read(point.x()))
        up.set_text(self.up.measure.read(point.y()))
        # A name lies over its own tick, or at the edge beyond which that is.
        area = self.area
        tick = self.position(self.across.measure.snap(point.x()), self.up.measure.snap(point.y()))
        x = min(max(tick.x(), area.left()), area.right())
        y = min(max(tick.y(), area.top()), area.bottom())
        left = min(x - across.width() / 2, self.width() - across.width())
        across.setPos(max(left, 0), area.bottom() + 1)
        up.setPos(max(area.left() - up.width(), 0), y - LINE_PX / 2)
        for reading in self.readings:
            reading.setVisible(bool(reading.text))

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.pixel_ratio != self.devicePixelRatioF():
            self.pixel_ratio = self.devicePixelRatioF()
            self._is_stale = True
        self.about_to_paint.emit()
        self.settle()
        super().paintEvent(event)

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._is_stale = True

    def wheelEvent(self, event: QWheelEvent) -> None:
        """The bare wheel is left to scroll the panel."""
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.settle()
            super().wheelEvent(event)
        else:
            event.ignore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_plain = event.button() == Qt.MouseButton.LeftButton and not event.modifiers()
        self._is_dragging = self.is_in_plot(event.position()) and is_plain
        super().mousePressEvent(event)
        if self._is_dragging:
            self.pressed.emit(event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._pointer = event.position()
        self._read_axes()
        if self._is_dragging and event.buttons() & Qt.MouseButton.LeftButton:
            self.pressed.emit(event.position())

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.forget_pointer()

    def hideEvent(self, event: QHideEvent) -> None:
        """A window that a key closes is never left by the pointer."""
        super().hideEvent(event)
        self.forget_pointer()

    def forget_pointer(self) -> None:
        self._pointer = None
        self._read_axes()
