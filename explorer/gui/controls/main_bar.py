"""The bar of live controls and headline figures."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPushButton, QWidget

from explorer.gui.state.choices import with_chip, with_chips, with_model
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.changed_bar import ChangedBar, Tag, without
from explorer.gui.widgets.chip_list import ChipList
from explorer.gui.widgets.derivation_popup import make_explainable
from explorer.gui.widgets.fields import Field, count_items, read_chips, read_count
from explorer.gui.widgets.format_items import arithmetic_items
from explorer.gui.widgets.style import button, column, facts_html, label, row
from explorer.plan.options import Options
from explorer.wording.conditions import changed_options
from explorer.wording.derivations.run import derive
from explorer.wording.derivations.terms import Derivation
from explorer.wording.headline import brief_trust, describe_plan, headline, headline_keys
from explorer.workload.phases import phases_of
from explorer.workload.presets import presets

_OPERATORS = ("gemm:2048x2048x2048", "attention:32x8x128", "all_reduce:64MiB")
_NARROWEST_PX = 1000
_SPACING_PX = 7


class Controls(QWidget):
    def __init__(self, state: ExplorerState, chips: ChipList, export: Callable[[], None]) -> None:
        super().__init__()
        self.state = state
        self._chips = chips
        self._models: dict[str, str] = {name: name for name in (*presets(), *_OPERATORS)}

        def field(
            caption: str, width_px: int, alter: Callable[[Options, str], Options], editable: bool = False
        ) -> Field:
            return Field(
                caption, width_px, lambda text: state.requests.change(lambda options: alter(options, text)), editable
            )

        self.chip = field("Chip", 110, with_chip)
        self.chips = field("Chips", 122, lambda options, text: with_chips(options, read_chips(text)), editable=True)
        self.model = field("Model", 130, with_model, editable=True)
        self.phase = field("Phase", 82, lambda options, text: replace(options, phase=text))
        self.batch = field("Batch", 62, lambda options, text: replace(options, batch=read_count(text, "Batch")), True)
        self.tokens = field(
            "Tokens", 78, lambda options, text: replace(options, tokens=read_count(text, "Tokens")), True
        )
        self.dtype = field("Format", 72, lambda options, text: replace(options, dtype=text or None))
        self.figures = [(label(role="caption"), label(role="figure")) for _ in range(4)]
        self.trust = (label(role="caption"), label(role="muted"))
        self._cards = [QWidget() for _ in range(len(self.figures) + 1)]
        for card, labels in zip(self._cards, (self.figures[0], self.trust, *self.figures[1:]), strict=True):
            column(card, *labels, margins=(3, 0))
        make_explainable(self.trust[1], lambda: derive(state.result, state.summary, "trust") if state.result else None)
        for at, (_, figure) in enumerate(self.figures):
            make_explainable(figure, partial(self._derive, at))
        self.export = button("Export", export, "primary")
        self.more = QPushButton("More")
        self.more.setProperty("role", "quiet")
        self.more.setToolTip("Storage formats, skew, serving and training")
        self.more.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        fields = (self.chip, self.chips, self.model, self.phase, self.batch, self.tokens, self.dtype)
        bar = QWidget()
        self.changed = ChangedBar()
        row(bar, *fields, self.more, None, *self._cards, None, self.export, margins=(12, 6), spacing=_SPACING_PX)
        column(self, bar, self.changed)
        self._fixed = (*fields, self.more, self.export)
        self.setMinimumWidth(_NARROWEST_PX)
        state.requests.status_changed.connect(self._refresh)
        self._refresh()

    def _derive(self, at: int) -> Derivation | None:
        result = self.state.result
        summary = self.state.summary
        return derive(result, summary, headline_keys(summary)[at]) if result else None

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_figures()

    def _fit_figures(self) -> None:
        """The controls come first. Then, as far as there is room: the time, the rate, the trust and the others."""
        room_px = self.width() - 24 + _SPACING_PX - sum(part.sizeHint().width() + _SPACING_PX for part in self._fixed)
        first, *others, rate = self._cards
        for card in (first, rate, *others):
            room_px -= card.sizeHint().width() + _SPACING_PX
            card.setVisible(room_px >= 0 or card is first)

    def _refresh(self) -> None:
        state = self.state
        options = self.state.requests.options
        for card in self._cards:
            card.setEnabled(not state.requests.is_simulating)
        self.export.setEnabled(state.result is not None)
        if state.result and not state.requests.is_simulating:
            self._models.setdefault(options.model, state.result.run.model.name)
            self._show_run()
        self.chip.offer(self._chips.entries(options.chip), options.chip)
        models = [(name, reference) for reference, name in self._models.items()]
        self.model.offer(models, options.model, self._models.get(options.model, Path(options.model).name))
        self._show_changed()
        self._fit_figures()

    def _show_changed(self) -> None:
        """Every option that has no field in this bar, so that none acts out of sight."""
        state = self.state
        in_fields = {"chips", "phase", "batch", "dtype"}
        if self.tokens.isEnabled():
            in_fields.add("tokens")
        changed = changed_options(state.requests.options, in_fields)
        self.changed.show_tags(
            [Tag(one.text, partial(state.requests.change, partial(without, changed=one))) for one in changed]
        )

    def _show_run(self) -> None:
        assert self.state.result
        run = self.state.result.run
        summary = self.state.summary
        counts = [
            count for count in sorted({1, 2, 4, 8, 16, 32, 64, *run.system.spans}) if count <= run.chip.most_chips
        ]
        items = [("Fewest that fit", "auto"), *count_items(*counts)]
        self.chips.offer(items, str(run.options.chips or "auto"), describe_plan(summary))
        self.chips.caption.setText("Chips" if run.options.chips else "Chips: fewest that fit")
        self.phase.offer([(phase.capitalize(), phase) for phase in phases_of(run.model)], run.sizes.phase)
        self.batch.offer(
            count_items(1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096), str(run.sizes.batch), f"{run.sizes.batch:,}"
        )
        self.tokens.offer(
            count_items(128, 512, 1024, 2048, 4096, 8192, 32768),
            str(run.sizes.tokens),
            f"{run.sizes.tokens:,}" if run.model.takes_tokens else "–",
        )
        self.tokens.setEnabled(run.model.takes_tokens)
        self.dtype.offer(*arithmetic_items(run))
        for (caption, figure), (name, text) in zip(self.figures, headline(summary), strict=True):
            caption.setText(name)
            figure.setText(text)
            figure.setAccessibleName(f"{name}: {text}")
        for part, text in zip(self.trust, brief_trust(summary), strict=True):
            part.setText(text)
            part.setToolTip(facts_html("How far to trust it", [("", summary["trust"]["text"])]))
        self.trust[1].setAccessibleName(summary["trust"]["text"])
        self.trust[1].setFixedHeight(self.figures[0][1].sizeHint().height())
