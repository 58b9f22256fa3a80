"""Paint a chart on any device, from any thread. SVG and PDF get vectors and real text."""

from PySide6.QtCore import QEventLoop, QRectF
from PySide6.QtGui import QPainter, QPicture
from shiboken6 import Shiboken

from explorer.drawing.charts.chart import Chart, Plot
from explorer.drawing.gui_thread import on_gui_thread


def _record(plot: Plot, box: QRectF, pixel_ratio: float) -> QPicture:
    QEventLoop()  # gives a script's own thread the event dispatcher that the scene's timers ask for
    chart = Chart()
    try:
        return chart.record(plot, box.size().toSize(), pixel_ratio)
    finally:
        Shiboken.delete(chart)  # now, or the garbage collector would do it on whichever thread it next runs


def paint_chart(plot: Plot, painter: QPainter, box: QRectF) -> None:
    """The scene lives and dies on the window's thread. Only a record of its painting comes back to this one."""
    device = painter.device()
    pixel_ratio = device.devicePixelRatioF()
    picture = on_gui_thread(lambda: _record(plot, box, pixel_ratio))
    painter.save()
    painter.translate(box.topLeft())
    # Qt plays a picture at its size in inches, and the box is in the device's own pixels.
    painter.scale(picture.logicalDpiX() / device.logicalDpiX(), picture.logicalDpiY() / device.logicalDpiY())
    picture.play(painter)
    painter.restore()
