"""The operator at the cursor: what limits it, how busy each resource is, and how it is tiled."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from explorer.analysis.wording import describe_tiling, describe_work, resource_names, verdict
from explorer.display import format_share, unbroken
from explorer.drawing import theme
from explorer.drawing.chip_facts import node_facts
from explorer.drawing.shapes import RIGHT, draw_box, draw_text
from explorer.drawing.tiling import paint_tiling
from explorer.gui.state import ExplorerState
from explorer.gui.style import column, facts_html, label, panel

_BAR_ROW_PX = 19


class _BusyBars(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[tuple[str, str, float]] = []
        self.setToolTip("The share of the operator's time that the busiest resource of each kind works")

    def show_rows(self, rows: list[tuple[str, str, float]]) -> None:
        self._rows = rows
        self.setFixedHeight(_BAR_ROW_PX * len(rows))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for at, (bound, name, share) in enumerate(self._rows):
                line = QRectF(0, at * _BAR_ROW_PX, self.width(), _BAR_ROW_PX)
                bar = QRectF(84, line.center().y() - 4, line.width() - 134, 8)
                draw_text(painter, QRectF(0, line.y(), 80, line.height()), name, theme.MUTED)
                draw_box(painter, bar, theme.RAISED, 4)
                if share:
                    bar.setWidth(max(bar.width() * min(share, 1), 3))
                    draw_box(painter, bar, theme.BOUND[bound], min(4, bar.width() / 2))
                draw_text(painter, line, format_share(share), theme.TEXT, 12, RIGHT)


class _TilingPicture(QWidget):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self._shown: object = None
        self.setMinimumHeight(130)
        self.setMaximumHeight(340)
        state.cursor_moved.connect(self._follow_cursor)

    def _follow_cursor(self) -> None:
        if (
            self.isVisible()
            and (now := (self.state.instant.slot.stage, self.state.instant.loop_indices)) != self._shown
        ):
            self._shown = now
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.state.result and self.state.instant.slot.stage.work.flops:
            with QPainter(self) as painter:
                paint_tiling(painter, QRectF(self.rect()).adjusted(8, 0, -8, 0), self.state.instant)


class OperatorPanel(QScrollArea):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self.title, self.work = label(role="title", wraps=True), label(role="muted", wraps=True)
        self.limit, self.reason = label(role="heading"), label(wraps=True)
        self._card = QFrame()
        self._card.setObjectName("card")
        column(self._card, self.limit, self.reason, margins=(11, 8), spacing=3)
        self.selection = label(role="muted", wraps=True)
        self.selection.setTextFormat(Qt.TextFormat.RichText)
        self.selection.hide()
        self._bars, self._picture = _BusyBars(), _TilingPicture(state)
        self._tiling_title, self.tiling = label("Tiling", "heading"), label(role="muted", wraps=True)
        body = panel()
        parts = (
            self.title,
            self.work,
            self._card,
            self.selection,
            self._bars,
            self._tiling_title,
            self.tiling,
            self._picture,
        )
        layout = column(body, *parts, None, margins=(14, 8), spacing=6)
        layout.setStretchFactor(self._picture, 100)
        self.setWidget(body)
        self.setWidgetResizable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        state.operator_changed.connect(self._show_operator)
        state.selection_changed.connect(self._show_selection)
        state.cursor_moved.connect(self._show_selection)

    def _show_operator(self) -> None:
        assert self.state.result
        run = self.state.result.run
        stage = run.slots[self.state.slot_index].stage
        totals = self.state.result.totals[stage]
        limit, reason = verdict(run.chip, stage, totals)
        colour = theme.BOUND[totals.bound].name()
        self.title.setText(stage.work.name)
        self.work.setText(unbroken(describe_work(run, stage)))
        self.limit.setText(limit)
        self.limit.setStyleSheet(f"color: {colour};")
        self._card.setStyleSheet(f"#card {{ border: 0; border-left: 3px solid {colour}; border-radius: 3px; }}")
        self.reason.setText(unbroken(reason))
        self._bars.show_rows([(bound, name, totals.busy[bound]) for bound, name in resource_names(run.chip).items()])
        self.tiling.setText(unbroken(describe_tiling(run.chip, stage)))
        self._tiling_title.setVisible(stage.tiling is not None)
        self._picture.setVisible(bool(stage.work.flops))

    def _show_selection(self) -> None:
        node = self.state.selected_node
        self.selection.setVisible(node is not None)
        if node is not None and self.state.result and self.isVisible():
            self.selection.setText(facts_html(*node_facts(self.state.result.run, self.state.instant, node)))
