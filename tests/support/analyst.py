"""A user of the window's comparison."""

from tests.support.user import CONTROL, Key, User


class Analyst(User):
    def compare(self):
        self.press(Key.Key_K, CONTROL)
        self.view = self.window.comparison
        self.settle()

    def settle(self):
        self.qtbot.waitUntil(lambda: not self.window.background.jobs, timeout=60_000)
        compared = self.window.comparison.sides.compared if self.window.is_comparing else None
        return compared and compared.value

    def price(self, sheet, at, name, text):
        box = sheet.boxes[at, name]
        box.selectAll()
        self.qtbot.keyClicks(box, text)
        self.qtbot.keyClick(box, Key.Key_Return)
        return self.settle()
