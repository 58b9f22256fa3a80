"""The fields that say what a sweep varies."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from explorer.decisions.sweep.axes import read_axis
from explorer.decisions.sweep.definition import Sweep, read_latency_limit
from explorer.decisions.sweep.starters import offered_keys, usual_values
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.style import button, column, row
from explorer.plan.options import Options

_LIMITS = [(text, text) for text in ("none", "10 ms", "20 ms", "30 ms", "50 ms", "100 ms")]


class AxisRow(QWidget):
    def __init__(self, form: "SweepForm", key: str, values: str) -> None:
        super().__init__()
        self.state = form.state
        self._key = key
        self.key = Field("Vary", 130, self._choose, editable=True)
        self.values = Field("Values", 130, lambda _: None, editable=True)
        self.remove = button("×", lambda: form.remove(self), "quiet", "Remove")
        self.remove.setAccessibleName("Remove")
        self.remove.setAutoDefault(False)
        fields = row(self, self.key, self.values, self.remove, spacing=4)
        fields.setStretchFactor(self.key, 1)
        fields.setStretchFactor(self.values, 1)
        keys = offered_keys(self.state.result.run) if self.state.result else []
        self.key.offer([(one, one) for one in keys], key)
        self._offer(values)

    def _choose(self, key: str) -> None:
        if key != self._key:
            self._key = key
            self._offer()

    def _offer(self, values: str = "") -> None:
        usual = usual_values(self.state.result.run, self._key) if self.state.result else ""
        self.values.offer([(usual, usual)] if usual else [], values or usual)
        self.values.setToolTip(
            "A list such as 1, 8, 64; a range such as 1..256:x2 or 8..64:8; or one value, to hold it"
        )


class SweepForm(QWidget):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self.rows = list[AxisRow]()
        self.limit = Field("Latency limit", 130, lambda _: None, editable=True)
        self.limit.offer(_LIMITS, "none")
        self.add = button("Vary another", self._add_another, "link")
        self.add.setAutoDefault(False)
        foot = QWidget()
        row(foot, self.limit, None, self.add, spacing=4)
        self._rows = column(self, foot, spacing=4)

    def _add(self, key: str, values: str = "") -> None:
        self.rows.append(AxisRow(self, key, values))
        self._rows.insertWidget(len(self.rows) - 1, self.rows[-1])

    def _add_another(self) -> None:
        used = {one.key.box.currentText() for one in self.rows}
        keys = offered_keys(self.state.result.run) if self.state.result else []
        self._add(next((key for key in keys if key not in used), ""))

    def remove(self, one: AxisRow) -> None:
        self.rows.remove(one)
        one.hide()
        one.deleteLater()

    def fill(self, axes: Sequence[tuple[str, str]], limit: str) -> None:
        for one in list(self.rows):
            self.remove(one)
        for key, values in axes:
            self._add(key, values)
        self.limit.offer(_LIMITS, limit)

    @property
    def axes(self) -> list[tuple[str, str]]:
        return [(one.key.box.currentText(), one.values.box.currentText()) for one in self.rows]

    @property
    def limit_text(self) -> str:
        return self.limit.box.currentText().strip()

    def read(self, options: Options) -> Sweep:
        limit = self.limit_text
        limit_s = None if limit.lower() in ("", "none") else read_latency_limit(limit)
        return Sweep(options, tuple(read_axis(f"{key}={values}") for key, values in self.axes), limit_s)
