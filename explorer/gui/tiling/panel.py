"""How the operator at the cursor is tiled, what else was considered, and the fields that pin another tiling."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from html import escape

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from explorer.drawing import theme
from explorer.engine.tiling import DATAFLOWS, G, M
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.tiling.dataflow_table import DataflowTable
from explorer.gui.tiling.picture import LEAST_HEIGHT_PX, TilingPicture
from explorer.gui.widgets.bars import Bar, Bars
from explorer.gui.widgets.derivation_popup import make_explainable
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.style import ScrollingPanel, column, label, row
from explorer.gui.widgets.switch import Switch
from explorer.plan.kernels import Kernel
from explorer.plan.options import Options
from explorer.plan.tiling.pins import FREE, ORDERS, Pin, parse_pin, with_pin
from explorer.simulation.kernel_runs import KernelRun, TilingCandidate, fastest
from explorer.units.display import format_share, format_time, unbroken
from explorer.wording.derivations.run import derive
from explorer.wording.derivations.terms import Derivation
from explorer.wording.work import describe_tiling, loop_nest

_CAPTIONS = {"blocks": "Block, M × N × K", "splits": "Tiles, M × N × K", "order": "Loops", "dataflow": "Dataflow"}
_SEARCHED = "searched"
_INDENT_PX = 10
_LEAST_WIDTH_PX = 120  # of a field or a bar, so that two fit across the panel
# The picture is nearly square, and leaves more than half of the panel's height to the fields below it.
_PICTURE_HEIGHT_SHARE = 0.44
_PICTURE_WIDTH_SHARE = 0.9


def _counts(counts: tuple[int, ...], has_groups: bool = False) -> str:
    if not any(counts):
        return ""
    shown = counts if has_groups else counts[M:]
    return "×".join(str(count or "*") for count in shown)


def _splits(splits: tuple[int, ...]) -> str:
    return _counts(splits, splits[G] > 1)


def _nested(lines: list[str]) -> str:
    lines = [f"{line}:" for line in lines[:-1]] + [f"{lines[-1]}."]
    lines[0] = lines[0][0].upper() + lines[0][1:]
    return "".join(
        f'<div style="margin-left: {_INDENT_PX * depth}px">{escape(unbroken(line))}</div>'
        for depth, line in enumerate(lines)
    )


def _time_ps(candidate: TilingCandidate) -> float:
    return candidate.simulated_ps or candidate.estimate_ps


def _describe_cost(own: TilingCandidate, best: TilingCandidate, is_pinned: bool) -> str:
    assert own.simulated_ps and best.simulated_ps
    alone = format_time(own.simulated_ps)
    if not is_pinned:
        return f"The search's best: {alone} in its trial."
    change = own.simulated_ps / best.simulated_ps - 1
    if not change:
        return f"Pinned: {alone}, the same as the search's best."
    direction = "more" if change > 0 else "less"
    return f"Pinned: {alone}, {format_share(abs(change))} {direction} than the search's best."


def _bar(candidate: TilingCandidate, is_shown: bool, longest_ps: float) -> Bar:
    tiling = candidate.tiling
    time = format_time(_time_ps(candidate))
    tried = f"simulated, {time}" if candidate.simulated_ps else "not simulated"
    tooltip = f"Estimated, {format_time(candidate.estimate_ps)}; {tried}."
    if is_shown:
        tooltip += " This one runs."
    return Bar(
        f"{_counts(tiling.blocks)} · {_splits(tiling.splits)} · {ORDERS[tiling.n_outer]}",
        _time_ps(candidate) / longest_ps,
        theme.ACCENT if is_shown else theme.FAINT,
        time if candidate.simulated_ps else f"≈ {time}",
        tooltip,
    )


class TilingPanel(ScrollingPanel):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__("Tiling")
        self.state = state
        self._candidates: list[TilingCandidate] = []
        self._shown: KernelRun | None = None
        self.title = label(role="heading", wraps=True)
        self.nest = label(role="muted", wraps=True)
        self.nest.setTextFormat(Qt.TextFormat.RichText)
        self.picture = TilingPicture(state)
        self.cost = label(wraps=True)
        self.cost.setAccessibleName("What the tiling costs")
        make_explainable(self.cost, self._derive_cost)
        self.unpin = QPushButton("Unpin")
        self.unpin.clicked.connect(self._unpin)
        self.fields = {
            key: Field(text, _LEAST_WIDTH_PX, partial(self._edit, key), key in ("blocks", "splits"))
            for key, text in _CAPTIONS.items()
        }
        self.runners_up = Bars(_LEAST_WIDTH_PX, "Runners-up", self._pin_candidate)
        self.dataflows = DataflowTable(state, partial(self._edit, "dataflow"))
        self.switch = Switch("Page", ("Blocks", "Dataflows"))
        self.switch.currentChanged.connect(self._show_page)

        header = QWidget()
        form = QWidget()
        self._choices = QWidget()
        row(header, self.title, self.unpin, self.switch, spacing=6).setStretchFactor(self.title, 1)
        grid = QGridLayout(form)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(6)
        for at, field in enumerate(self.fields.values()):
            grid.addWidget(field, *divmod(at, 2))
            grid.setColumnStretch(at % 2, 1)
        column(
            self._choices,
            self.cost,
            form,
            label("Runners-up", "heading"),
            label("Block, tiles and loops; ≈ marks an estimate. Click to pin.", "caption", wraps=True),
            self.runners_up,
            spacing=6,
        )
        parts = (header, self.picture, self.dataflows, self.nest, self._choices)
        column(self.body, *parts, None, margins=(14, 8), spacing=6)
        for part in (self.picture, self.dataflows, self.switch, self._choices, self.unpin):
            part.hide()
        state.look.zoom_requested.connect(self._follow_zoom)
        state.cursor.operator_changed.connect(self._show_operator)
        state.requests.status_changed.connect(self._show_again)

    @property
    def _kernel_run(self) -> KernelRun:
        assert self.state.result
        return self.state.result.run.timeline[self.state.cursor.operator_id].kernel_run

    def _derive_cost(self) -> Derivation:
        assert self.state.result
        return derive(self.state.result, self.state.summary, "operator.tiling_s", self.state.cursor.operator_id)

    def _pin(self, make: Callable[[], Pin]) -> None:
        def alter(options: Options) -> Options:
            pin = make()._replace(operator="")
            tilings = with_pin(options.tilings, self._kernel_run.work.name, pin if pin != Pin() else None)
            return replace(options, tilings=tilings)

        self.state.requests.change(alter)

    def _edit(self, key: str, text: str) -> None:
        def edited() -> Pin:
            typed = Pin()
            if text and not text.endswith(_SEARCHED):
                typed = parse_pin(f"{key}={text.replace(',', '')}")
            present = self._kernel_run.pin or Pin()
            return present._replace(**{key: getattr(typed, key)})

        self._pin(edited)

    def _pin_candidate(self, at: int) -> None:
        self._pin(lambda: Pin.of("", self._candidates[at].tiling))

    def _unpin(self) -> None:
        if self._kernel_run.pin:
            self._pin(Pin)
        else:
            self.state.requests.change(lambda options: replace(options, tilings=()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        height_px = min(self.height() * _PICTURE_HEIGHT_SHARE, self.width() * _PICTURE_WIDTH_SHARE)
        self.picture.setFixedHeight(max(int(height_px), LEAST_HEIGHT_PX))
        super().resizeEvent(event)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_operator()

    def _show_page(self) -> None:
        for at, page in enumerate((self.picture, self.dataflows)):
            page.setVisible(not self.switch.isHidden() and at == self.switch.currentIndex())

    def _follow_zoom(self) -> None:
        """The dataflow is what a matrix unit's picture shows."""
        if self.state.look.zoom == "unit":
            self.switch.setCurrentIndex(1)

    def _show_again(self) -> None:
        """After a refusal, the fields go back to what is on screen."""
        if not self.state.requests.is_simulating:
            self._shown = None
            self._show_operator()

    def _show_operator(self) -> None:
        if not self.state.result or not self.isVisible():
            return
        kernel_run = self._kernel_run
        if kernel_run is self._shown:
            return
        run = self.state.result.run
        is_product = bool(kernel_run.work.flops)
        self._shown = kernel_run
        groups = kernel_run.work.sizes[G] if isinstance(kernel_run.work, Kernel) else 1
        name = kernel_run.work.name
        self.title.setText(f"{name}, one of {groups:,} groups" if groups > 1 else name)
        self.unpin.setText("Unpin" if kernel_run.pin else "Unpin the others")
        self.unpin.setVisible(bool(run.options.tilings))
        self.switch.setVisible(is_product)
        self._show_page()
        self._choices.setVisible(is_product)
        if not is_product:
            hint = "Step to a matrix product to see its blocks and pin another tiling."
            self.nest.setText(escape(f"{unbroken(describe_tiling(run.chip, kernel_run))} {hint}".strip()))
            return
        self.nest.setText(_nested(loop_nest(run.chip, kernel_run)))
        self._show_fields(kernel_run)
        self._show_candidates(kernel_run)
        self.dataflows.show_kernel_run(kernel_run)

    def _show_fields(self, kernel_run: KernelRun) -> None:
        assert kernel_run.tiling and self.state.result
        pin = kernel_run.pin or Pin()
        tilings = [candidate.tiling for candidate in kernel_run.candidates]
        tiling = kernel_run.tiling
        self._offer("blocks", _counts(pin.blocks), _counts(tiling.blocks), [_counts(one.blocks) for one in tilings])
        self._offer("splits", _splits(pin.splits), _splits(tiling.splits), [_splits(one.splits) for one in tilings])
        self._offer("order", pin.order, ORDERS[tiling.n_outer], list(ORDERS))
        own_dataflow = self.state.result.run.chip.matrix.dataflow
        others = [dataflow for dataflow in DATAFLOWS if dataflow != own_dataflow]
        self._offer("dataflow", pin.dataflow, own_dataflow, others)

    def _offer(self, key: str, pinned: str, present: str, values: list[str]) -> None:
        """Fill a field. Its first item pins nothing."""
        field = self.fields[key]
        if key == "dataflow":  # which is the chip's own, and never searched
            unpinned = present
        elif pinned:
            unpinned = _SEARCHED
        else:
            unpinned = f"{present}, {_SEARCHED}"
        items = [(unpinned, "")] + [(value, value) for value in dict.fromkeys(values)]
        shown = pinned or present
        can_show_pin = pinned in values or field.box.isEditable()
        field.offer(items, pinned if can_show_pin else "", shown)
        caption = _CAPTIONS[key]
        if key == "splits" and len(shown.split("×")) == len(FREE):
            caption = "Tiles, G × M × N × K"
        field.caption.setText(f"{caption} · pinned" if pinned else caption)

    def _show_candidates(self, kernel_run: KernelRun) -> None:
        own = fastest(kernel_run.candidates, kernel_run.pin is not None)
        best = fastest(kernel_run.candidates, False)
        self.cost.setText(unbroken(_describe_cost(own, best, kernel_run.pin is not None)))
        listed = []
        for candidate in kernel_run.candidates:
            is_runner_up = not candidate.is_pinned and candidate.tiling != own.tiling
            if candidate is own or is_runner_up:
                listed.append(candidate)
        self._candidates = sorted(listed, key=lambda candidate: (candidate.simulated_ps is None, _time_ps(candidate)))
        longest_ps = max(map(_time_ps, self._candidates))
        self.runners_up.show_bars([_bar(candidate, candidate is own, longest_ps) for candidate in self._candidates])
