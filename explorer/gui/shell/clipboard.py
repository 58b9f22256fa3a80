"""Copy a picture of a panel: as it looks, and as SVG too where there is one."""

import atexit

from PySide6.QtCore import QMimeData
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QDockWidget, QWidget

from explorer.gui.jobs.background import Background
from explorer.gui.jobs.worker import Job
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.state.views import current_framing, current_view
from explorer.gui.widgets.chart_canvas import ChartCanvas
from explorer.report.export import FORMATS, render
from explorer.report.framing import Subject
from explorer.report.panels import PICTURED
from explorer.study.study_file import Study


def _leave_plain_image(data: QMimeData) -> None:
    """Qt frees the clipboard's data after Python has ended, which crashes if Python made it."""
    if QApplication.instance() and QApplication.clipboard().mimeData() is data:
        QApplication.clipboard().setImage(data.imageData())


def _grab(view: QWidget) -> QImage:
    """Without the values that a chart writes for the pointer, which is over the panel that is copied."""
    for canvas in view.findChildren(ChartCanvas):
        if canvas.isVisible():
            canvas.chart.forget_pointer()
    return view.grab().toImage()


def copy_picture(state: ExplorerState, background: Background, centre: QWidget, is_comparison: bool) -> None:
    """Of the panel under the pointer, or else of `centre`."""
    result = state.result
    if not result:
        return
    docks = centre.window().findChildren(QDockWidget)
    dock = next((dock for dock in docks if dock.isVisible() and dock.underMouse()), None)
    panel = dock.objectName() if dock else None
    page = dock.widget() if dock else None
    image = _grab(page or centre)
    study = Study(result.run.options, current_view(state))
    framing = current_framing(state, panel)
    lacks_tiling = panel == "Tiling" and not result.run.timeline[state.cursor.operator_id].kernel_run.work.flops
    has_vectors = panel in (None, *PICTURED) and not (is_comparison or lacks_tiling)
    centre_name = "comparison" if is_comparison else "chip view"
    name = f"{panel} panel" if panel else centre_name

    def draw_vectors(job: Job) -> bytes:
        if not has_vectors:
            return b""
        return render(FORMATS[".svg"], Subject(result, study, framing, job.report))

    def done(svg: bytes) -> None:
        data = QMimeData()
        data.setImageData(image)
        if svg:
            data.setData("image/svg+xml", svg)
        QApplication.clipboard().setMimeData(data)
        atexit.unregister(_leave_plain_image)
        atexit.register(_leave_plain_image, data)
        state.messages.tell(f"Copied a picture of the {name}")

    background.start("Copying", draw_vectors, done)
