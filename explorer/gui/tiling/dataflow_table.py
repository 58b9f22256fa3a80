"""An operator's cycles and SRAM traffic in each of the three dataflows, side by side."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QPushButton, QWidget

from explorer.analysis.trace.tiling_blocks import compare_dataflows
from explorer.engine.tiling import DATAFLOWS
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.derivation_popup import make_explainable
from explorer.gui.widgets.style import label
from explorer.simulation.kernel_runs import KernelRun
from explorer.units.display import format_si
from explorer.wording.derivations.run import derive
from explorer.wording.derivations.terms import Derivation
from explorer.wording.derivations.tiling import DATAFLOW_FIGURES

_NOTE = "With these blocks. Reads and writes count elements, in all tiles."
_LONGEST_EXACT = 9_999_999  # a student checks small counts by hand


class DataflowTable(QWidget):
    def __init__(self, state: ExplorerState, pin: Callable[[str], None]) -> None:
        super().__init__()
        self.state = state
        self.setAccessibleName("The three dataflows")
        self.buttons: dict[str, QPushButton] = {}
        self.cells: dict[tuple[str, str], QLabel] = {}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        grid.addWidget(label("Stationary", "muted"), 0, 0)
        for line, title in enumerate(DATAFLOW_FIGURES.values(), start=1):
            grid.addWidget(label(title, "muted"), line, 0)
        for at, dataflow in enumerate(DATAFLOWS, start=1):
            button = QPushButton(dataflow.removesuffix("-stationary").capitalize())
            self.buttons[dataflow] = button
            button.setAccessibleName(f"Pin {dataflow}")
            button.setToolTip(f"Pin {dataflow}")
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setStyleSheet("QPushButton { padding: 3px 4px; }")
            button.clicked.connect(lambda _=False, dataflow=dataflow: pin(dataflow))
            grid.addWidget(button, 0, at)
            grid.setColumnStretch(at, 1)
            for line, (key, title) in enumerate(DATAFLOW_FIGURES.items(), start=1):
                cell = label()
                self.cells[dataflow, key] = cell
                cell.setAlignment(Qt.AlignmentFlag.AlignCenter)
                cell.setAccessibleName(f"{title}, {dataflow}")
                make_explainable(cell, partial(self._derive, dataflow, key))
                grid.addWidget(cell, line, at)
        grid.addWidget(label(_NOTE, "caption", wraps=True), grid.rowCount(), 0, 1, grid.columnCount())

    def _derive(self, dataflow: str, key: str) -> Derivation:
        assert self.state.result
        return derive(
            self.state.result, self.state.summary, f"operator.{dataflow}.{key}", self.state.cursor.operator_id
        )

    def show_kernel_run(self, kernel_run: KernelRun) -> None:
        assert self.state.result and kernel_run.tiling
        run = self.state.result.run
        in_use = kernel_run.tiling.dataflow or run.chip.matrix.dataflow
        for cost in compare_dataflows(run.machine, kernel_run):
            for key in DATAFLOW_FIGURES:
                count = getattr(cost, key)
                self.cells[cost.dataflow, key].setText(
                    f"{count:,}" if count <= _LONGEST_EXACT else format_si(count, "")
                )
            button = self.buttons[cost.dataflow]
            role = "primary" if cost.dataflow == in_use else ""
            if button.property("role") != role:
                button.setProperty("role", role)
                button.style().unpolish(button)
                button.style().polish(button)
