"""The parallel plan: where a token's or a step's time goes, the parts that can be pinned, and the plans that lost."""

import re
from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QGridLayout, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from explorer.drawing import theme
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.bars import Bar, Bars
from explorer.gui.widgets.derivation_popup import show_derivation
from explorer.gui.widgets.fields import Field, read_count
from explorer.gui.widgets.style import ScrollingPanel, column, facts_html, label, panel
from explorer.hardware.spec.keys import ALGORITHMS
from explorer.units.display import format_bytes, format_seconds, unbroken
from explorer.wording.derivations.run import derive
from explorer.wording.headline import plan_outcome
from explorer.wording.limits import time_facts

_COUNTS = {"tp": "Tensor", "pp": "Pipeline", "dp": "Replicas", "ep": "Experts", "micro_batches": "Micro-batches"}
_HUES = {
    "critical_path_s.compute": "matrix",
    "critical_path_s.communication": "link",
    "critical_path_s.host": "host",
    "critical_path_s.waiting": "latency",
    "hidden_communication_s": "noc",
}
_PLAN = Qt.ItemDataRole.UserRole


class PlanPanel(QWidget):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self.title = label(role="title", wraps=True)
        self.notes = label(role="muted", wraps=True)
        self.times = Bars(150, "How the time divides", self._explain_time)
        self.times.setToolTip("The path of one token or step. All but what is hidden add up to the latency")
        self.pins = {name: self._field(caption, name, True) for name, caption in _COUNTS.items()}
        self.pins |= {name: self._field(name.capitalize(), name, False) for name in ("sharding", "collective")}
        pins = QWidget()
        grid = QGridLayout(pins)
        grid.setContentsMargins(0, 0, 0, 0)
        for at, field in enumerate(self.pins.values()):
            grid.addWidget(field, at // 3, at % 3, 1, 1 + 2 * (at == len(self.pins) - 1))
        self.plans = QTreeWidget(columnCount=2)
        self.plans.setHeaderHidden(True)
        self.plans.setIndentation(0)
        self.plans.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.plans.setAccessibleName("Plans")
        self.plans.setStyleSheet("font-size: 12px;")
        self.plans.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.plans.header().setStretchLastSection(False)
        self.plans.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.plans.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.plans.itemClicked.connect(self._pin_plan)
        self.plans.itemActivated.connect(self._pin_plan)
        hint = label(
            "Click one to run it. ≈ marks a formula's estimate. Red ones overfill a chip's memory.", "muted", wraps=True
        )
        body = panel()
        parts = (self.title, self.times, self.notes, pins, label("Plans", "heading"), hint, self.plans)
        column(body, *parts, None, margins=(14, 8), spacing=6)
        column(self, ScrollingPanel(body=body))
        state.requests.status_changed.connect(self._refresh)
        state.look.theme_changed.connect(self._refresh)

    def _field(self, caption: str, name: str, is_count: bool) -> Field:
        def read(text: str) -> dict[str, Any]:
            if not text or text.lower().startswith("auto"):
                return {name: None}
            return {name: read_count(text, caption) if is_count else text}

        return Field(
            caption, 80, lambda text: self.state.requests.change(lambda old: replace(old, **read(text))), is_count
        )

    def _explain_time(self, at: int) -> None:
        assert self.state.result
        key = time_facts(self.state.summary)[at].key
        show_derivation(self.times, derive(self.state.result, self.state.summary, key))

    def _pin_plan(self, item: QTreeWidgetItem) -> None:
        plan = item.data(0, _PLAN)
        pins: dict[str, Any] = {name: plan[name] for name in _COUNTS}
        pins["sharding"] = plan["sharding"] if plan["tp"] > 1 else None
        self.state.requests.change(lambda options: replace(options, chips=self.state.summary["chips"], **pins))

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.state.result or self.state.requests.is_simulating or not self.isVisible():
            return
        run = self.state.result.run
        summary = self.state.summary
        self.title.setText(summary["plan"]["text"].replace("one chip", "One chip"))
        self.notes.setText(unbroken(re.sub(r"--set \S+", "The Specs panel", " ".join(summary["notes"]))))
        self.notes.setVisible(bool(summary["notes"]))
        self.times.show_bars(
            [
                Bar(name, time_s / run.latency_s, theme.BOUND[_HUES[key]], format_seconds(time_s))
                for key, name, time_s in time_facts(summary)
            ]
        )
        choices = {
            "sharding": [sharding.value for sharding in run.model.shardings(run.sizes.phase)],
            "collective": ALGORITHMS,
        }
        for name, field in self.pins.items():
            values = choices.get(name) or sorted({plan[name] for plan in summary["plans"]})
            free = f"Auto: {summary['plan'][name]}" if name in summary["plan"] else "Auto: the fastest"
            pinned = str(getattr(run.options, name) or "")
            field.offer([("Auto" if pinned else free, ""), *((str(value), str(value)) for value in values)], pinned)
        self.plans.clear()
        for plan in summary["plans"]:
            is_rejected = plan["status"] == "rejected"
            outcome = f"needs ≥ {format_bytes(plan['needed_bytes'])}" if is_rejected else plan_outcome(plan)
            item = QTreeWidgetItem(self.plans, [plan["text"], outcome])
            item.setData(0, _PLAN, plan)
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            ink = {"chosen": theme.BOUND["matrix"], "simulated": theme.TEXT}.get(plan["status"], theme.MUTED)
            for at in range(2):
                item.setForeground(at, theme.ERROR if is_rejected and at else ink)
                item.setToolTip(at, facts_html(plan["text"], [(plan["status"].capitalize(), plan_outcome(plan))]))
        self.plans.setFixedHeight(self.plans.sizeHintForRow(0) * len(summary["plans"]) + 4)
