"""Edit a chip in the Specs panel, and read what that changed."""

from PySide6.QtWidgets import QApplication, QLineEdit

from tests.support.user import LEFT, Key


def type_figure(user, key, text):
    figures = user.window.specs.figures
    figures.tree.scrollToItem(figures.rows[key])
    user.qtbot.mouseClick(figures.tree.viewport(), LEFT, pos=figures.tree.visualItemRect(figures.rows[key]).center())
    editor = QApplication.focusWidget()
    assert isinstance(editor, QLineEdit)
    user.press(Key.Key_Backspace)
    user.qtbot.keyClicks(editor, text)
    user.press(Key.Key_Return)
    QApplication.processEvents()
    user.wait()


def difference_rows(user):
    tree = user.window.specs.difference
    sections = [tree.topLevelItem(at) for at in range(tree.topLevelItemCount())]
    items = [section.child(at) for section in sections for at in range(section.childCount())]
    return {item.text(0): [item.text(at) for at in (1, 2, 3)] for item in items}
