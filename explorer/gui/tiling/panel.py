"""How the operator at the cursor is tiled, what else was considered, and the fields that pin another tiling."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from html import escape

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from explorer.drawing import theme
from explorer.engine.tiling import DATAFLOWS, G
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.tiling.dataflow_table import DataflowTable
from explorer.gui.tiling.picture import TilingPicture
from explorer.gui.widgets.bars import Bar, Bars
from explorer.gui.widgets.derivation_popup import make_explainable
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.style import ScrollingPanel, column, label, row
from explorer.gui.widgets.switch import Switch
from explorer.plan.kernels import Kernel
from explorer.plan.options import Options
from explorer.plan.tiling.pins import ORDERS, Pin, parse_pin, with_pin
from explorer.simulation.kernel_runs import KernelRun, TilingCandidate, fastest
from explorer.units.display import format_share, format_time, unbroken
from explorer.wording.derivations.run import derive
from explorer.wording.derivations.terms import Derivation
from explorer.wording.work import describe_tiling, loop_nest

_CAPTIONS = {"blocks": "Block, M × N × K", "splits": "Tiles, M × N × K", "order": "Loops", "dataflow": "Dataflow"}
_SEARCHED = "searched"
_INDENT_PX = 10


def _counts(counts: tuple[int, ...], has_groups: bool = False) -> str:
    return "×".join(str(count or "*") for count in counts[not has_groups :]) * any(counts)


def _splits(splits: tuple[int, ...]) -> str:
    return _counts(splits, splits[G] > 1)


def _nested(lines: list[str]) -> str:
    lines = [f"{line}:" for line in lines[:-1]] + [f"{lines[-1]}."]
    lines[0] = lines[0][0].upper() + lines[0][1:]
    return "".join(
        f'<div style="margin-left: {_INDENT_PX * depth}px">{escape(unbroken(line))}</div>'
        for depth, line in enumerate(lines)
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
            key: Field(text, 120, partial(self._edit, key), key in ("blocks", "splits"))
            for key, text in _CAPTIONS.items()
        }
        self.runners_up = Bars(120, "Runners-up", self._pin_candidate)
        self.dataflows = DataflowTable(state, partial(self._edit, "dataflow"))
        self.switch = Switch("Page", ("Blocks", "Dataflows"))
        self.switch.currentChanged.connect(self._turn_page)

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
            return replace(
                options, tilings=with_pin(options.tilings, self._kernel_run.work.name, pin if pin != Pin() else None)
            )

        self.state.requests.change(alter)

    def _edit(self, key: str, text: str) -> None:
        def edited() -> Pin:
            typed = parse_pin(f"{key}={text.replace(',', '')}") if text and not text.endswith(_SEARCHED) else Pin()
            return (self._kernel_run.pin or Pin())._replace(**{key: getattr(typed, key)})

        self._pin(edited)

    def _pin_candidate(self, at: int) -> None:
        self._pin(lambda: Pin.of("", self._candidates[at].tiling))

    def _unpin(self) -> None:
        if self._kernel_run.pin:
            self._pin(Pin)
        else:
            self.state.requests.change(lambda options: replace(options, tilings=()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.picture.setFixedHeight(max(min(int(self.height() * 0.44), int(self.width() * 0.9)), 176))
        super().resizeEvent(event)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_operator()

    def _turn_page(self) -> None:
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
        if not (self.state.result and self.isVisible()) or (kernel_run := self._kernel_run) is self._shown:
            return
        run = self.state.result.run
        is_product = bool(kernel_run.work.flops)
        self._shown = kernel_run
        groups = kernel_run.work.sizes[G] if isinstance(kernel_run.work, Kernel) else 1
        self.title.setText(kernel_run.work.name + f", one of {groups:,} groups" * (groups > 1))
        self.unpin.setText("Unpin" if kernel_run.pin else "Unpin the others")
        self.unpin.setVisible(bool(run.options.tilings))
        self.switch.setVisible(is_product)
        self._turn_page()
        self._choices.setVisible(is_product)
        if not is_product:
            hint = "Step to a matrix product to see its blocks and pin another tiling."
            self.nest.setText(escape(f"{unbroken(describe_tiling(run.chip, kernel_run))} {hint}".strip()))
            return
        self.nest.setText(_nested(loop_nest(run.chip, kernel_run)))
        self._show_fields(kernel_run)
        self._show_candidates(kernel_run)
        self.dataflows.show_stage(kernel_run)

    def _show_fields(self, kernel_run: KernelRun) -> None:
        assert kernel_run.tiling and self.state.result
        pin = kernel_run.pin or Pin()
        tilings = [candidate.tiling for candidate in kernel_run.candidates]
        own_dataflow = self.state.result.run.chip.matrix.dataflow
        found = {
            "blocks": (
                _counts(pin.blocks),
                _counts(kernel_run.tiling.blocks),
                [_counts(one.blocks) for one in tilings],
            ),
            "splits": (
                _splits(pin.splits),
                _splits(kernel_run.tiling.splits),
                [_splits(one.splits) for one in tilings],
            ),
            "order": (pin.order, ORDERS[kernel_run.tiling.n_outer], list(ORDERS)),
            "dataflow": (pin.dataflow, own_dataflow, [dataflow for dataflow in DATAFLOWS if dataflow != own_dataflow]),
        }
        for key, (pinned, present, values) in found.items():
            field = self.fields[key]
            free = _SEARCHED if pinned else f"{present}, {_SEARCHED}"
            items = [
                (own_dataflow if key == "dataflow" else free, ""),
                *((value, value) for value in dict.fromkeys(values)),
            ]
            field.offer(items, pinned if pinned in values or field.box.isEditable() else "", pinned or present)
            has_groups = key == "splits" and (pinned or present).count("×") == len(pin.splits) - 1
            field.caption.setText(
                ("Tiles, G × M × N × K" if has_groups else _CAPTIONS[key]) + " · pinned" * bool(pinned)
            )

    def _show_candidates(self, kernel_run: KernelRun) -> None:
        own = fastest(kernel_run.candidates, kernel_run.pin is not None)
        best = fastest(kernel_run.candidates, False)
        assert own.simulated_ps and best.simulated_ps
        change = own.simulated_ps / best.simulated_ps - 1
        alone = format_time(own.simulated_ps)
        cost = f"The search's best: {alone} in its trial."
        if kernel_run.pin:
            against = (
                f"{format_share(abs(change))} {'more' if change > 0 else 'less'} than" if change else "the same as"
            )
            cost = f"Pinned: {alone}, {against} the search's best."
        self.cost.setText(unbroken(cost))
        self._candidates = sorted(
            (
                candidate
                for candidate in kernel_run.candidates
                if candidate is own or not (candidate.is_pinned or candidate.tiling == own.tiling)
            ),
            key=lambda candidate: (candidate.simulated_ps is None, candidate.simulated_ps or candidate.estimate_ps),
        )
        longest_ps = max(candidate.simulated_ps or candidate.estimate_ps for candidate in self._candidates)
        self.runners_up.show_bars(
            [self._bar(candidate, candidate is own, longest_ps) for candidate in self._candidates]
        )

    @staticmethod
    def _bar(candidate: TilingCandidate, is_shown: bool, longest_ps: float) -> Bar:
        tiling = candidate.tiling
        time_ps = candidate.simulated_ps or candidate.estimate_ps
        tried = f"simulated, {format_time(candidate.simulated_ps)}" if candidate.simulated_ps else "not simulated"
        return Bar(
            f"{_counts(tiling.blocks)} · {_splits(tiling.splits)} · {ORDERS[tiling.n_outer]}",
            time_ps / longest_ps,
            theme.ACCENT if is_shown else theme.FAINT,
            "≈ " * (not candidate.simulated_ps) + format_time(time_ps),
            f"Estimated, {format_time(candidate.estimate_ps)}; {tried}." + " This one runs." * is_shown,
        )
