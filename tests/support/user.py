"""Drive the real window by keys, clicks and drops."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QCursor, QDragEnterEvent, QDropEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from explorer.gui.jobs import background
from explorer.gui.shell.application import build_window
from explorer.gui.shell.question_dialog import QuestionDialog
from explorer.gui.state.explorer_state import ExplorerState
from tests.support.shared_runs import simulated

Key, LEFT, PLAIN = Qt.Key, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
CONTROL = Qt.KeyboardModifier.ControlModifier


class User:
    def __init__(self, qtbot, options=None, window=None):
        self.qtbot, self.window = qtbot, window or build_window(ExplorerState(options))
        self.state = self.window.state
        qtbot.addWidget(self.window)
        self.window.resize(1400, 900)
        self.state.look.show_panel("Operator")  # Why would simulate its what-ifs in every test
        # Some keys act on the view under the pointer. Off screen the pointer stays where the last test left it,
        # and a view that opens under it is told that it has entered, but never that it has left.
        QCursor.setPos(-100, -100)
        with qtbot.waitActive(self.window):
            self.window.show()
            self.window.activateWindow()
        with (
            mock.patch.object(background, "simulate", lambda options, _: simulated(options))
            if options
            else nullcontext()
        ):
            if options:
                self.state.requests.submit(options)
            self.wait()

    @property
    def run(self):
        return self.state.result.run

    @property
    def operator(self):
        return self.state.result.operator_name(self.state.cursor.operator_id)

    def wait(self):
        self.qtbot.waitUntil(lambda: not self.state.requests.is_simulating, timeout=60_000)

    def press(self, key, modifier=PLAIN):
        self.qtbot.keyClick(QApplication.focusWidget() or self.window, key, modifier)

    def type_into(self, field, text):
        field.box.setFocus()
        field.box.lineEdit().selectAll()
        self.qtbot.keyClicks(field.box, text)
        self.qtbot.keyClick(field.box, Key.Key_Return)

    def choose(self, field, text):
        box = field.box
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(box.findText(text), 0))
        self.qtbot.keyClick(box.view(), Key.Key_Return)
        self.wait()

    def drop(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        details = (Qt.DropAction.CopyAction, data, LEFT, PLAIN)
        QApplication.sendEvent(self.window, entering := QDragEnterEvent(QPoint(600, 300), *details))
        assert entering.isAccepted()
        QApplication.sendEvent(self.window, QDropEvent(QPointF(600, 300), *details))
        self.wait()

    def turn_wheel(self, widget, at, notches):
        control, none = Qt.KeyboardModifier.ControlModifier, Qt.MouseButton.NoButton
        event = QWheelEvent(
            at, at, QPoint(), QPoint(0, 120 * notches), none, control, Qt.ScrollPhase.NoScrollPhase, False
        )
        QApplication.sendEvent(widget, event)

    def answer_dialog(self, path):
        dialog = self.window.findChild(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    @property
    def question(self):
        return next((dialog for dialog in self.window.findChildren(QuestionDialog) if dialog.isVisible()), None)

    def answer(self, words):
        self.qtbot.mouseClick(self.question.buttons[words], LEFT)
        if self.window.isVisible() and not QApplication.activeModalWidget():
            self.activate()
        self.wait()

    def activate(self):
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow)

    def type_over(self, box, text):
        box.selectAll()
        self.qtbot.keyClicks(box, text)
        self.qtbot.keyClick(box, Key.Key_Return)

    def picture(self):
        return self.window.chip_view.grab().toImage()

    def place_of(self, node):
        view = self.window.chip_view
        return QPointF(*view.camera.points(np.array([self.run.machine.floorplan.centre(node)]))[0])
