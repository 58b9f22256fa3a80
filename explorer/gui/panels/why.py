"""What limits the run, the layer or the operator at the cursor; how its time divides; and what would help most."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QPushButton, QWidget

from explorer.analysis.bottleneck.levers import figure_name
from explorer.analysis.bottleneck.what_if import Gain
from explorer.analysis.bottleneck.why import SCOPES, list_uses
from explorer.analysis.metrics.chip_figures import kind_of
from explorer.drawing import theme
from explorer.drawing.captions import cause_colour
from explorer.gui.jobs.findings import MOST_FLIPS, Findings, fill_in
from explorer.gui.jobs.worker import Worker
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.bars import Bar, Bars
from explorer.gui.widgets.derivation_popup import show_derivation
from explorer.gui.widgets.style import ScrollingPanel, column, label, row
from explorer.gui.widgets.switch import Switch
from explorer.gui.widgets.verdict_card import VerdictCard
from explorer.units.display import format_share, format_time, unbroken
from explorer.wording.derivations.findings import derive_gain, derive_part
from explorer.wording.explanation import Explanation, TimePart, scope_title
from explorer.wording.limits import limit_name

_PATIENCE_MS = 250  # stepping through operators starts no simulations
_NO_CHANGE = 0.0005  # of the time; less would be shown as a gain of zero


class WhyPanel(ScrollingPanel):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__("Why")
        self.state = state
        self.findings = Findings()
        self._known: dict[object, Findings] = {}
        self._gains: list[Gain] = []
        self._is_stopped = False
        self.worker = Worker(self, "why")
        self._pause = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._pause.timeout.connect(lambda: self._start(simulates=True))

        self.switch = Switch("What to explain", map(str.capitalize, SCOPES))
        self.switch.setCurrentIndex(SCOPES.index("operator"))
        self.switch.currentChanged.connect(self._follow)
        self.title = label(role="heading", wraps=True)
        self.card = VerdictCard()
        self.estimates = label(role="muted", wraps=True)
        self.parts = Bars(110, "How the time divides", self._open_part)
        self.gains = Bars(110, "What would help most", self._open_gain)
        self.status = label(role="muted", wraps=True)
        self.stop = QPushButton()
        self.stop.setProperty("role", "quiet")
        self.stop.setStyleSheet("QPushButton { padding: 0 4px; font-size: 12px; }")
        self.stop.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.stop.clicked.connect(self._stop_or_resume)
        helps = QWidget()
        self._details = QWidget()
        row(helps, label("What would help most", "heading"), None, self.stop)
        divides = label("How the time divides", "heading")
        self.trust = label(role="muted", wraps=True)
        parts = (self.card, divides, self.parts, helps, self.gains, self.status)
        column(
            self._details, *parts, label("How far to trust the run", "heading"), self.trust, self.estimates, spacing=5
        )
        column(self.body, self.switch, self.title, self._details, None, margins=(14, 6), spacing=5)
        self._details.hide()
        state.result_changed.connect(self._known.clear)
        for event in (state.cursor.operator_changed, state.clock.changed, state.requests.status_changed):
            event.connect(self._follow)
        for event in (state.look.camera_moved, state.cursor.view_changed, state.cursor.moved):
            event.connect(self._give_way)
        state.look.theme_changed.connect(self._show_findings)

    @property
    def scope(self) -> str:
        return SCOPES[self.switch.currentIndex()]

    def showEvent(self, event: QShowEvent) -> None:
        self._follow()

    def hideEvent(self, event: QHideEvent) -> None:
        self._pause.stop()
        self.worker.cancel_all()
        if not self.window().isVisible():
            self.worker.shut_down()

    @property
    def _may_simulate(self) -> bool:
        """Never beside a run that the user waits for, nor beside playback, which needs every frame."""
        return not (self.state.requests.is_simulating or self.state.clock.is_playing or self._is_stopped)

    def _follow(self) -> None:
        state = self.state
        if not (state.result and self.isVisible()):
            return
        # Layers that repeat have the same kernel runs, and so share what was found.
        uses = () if self.scope == "run" else tuple(list_uses(state.result, self.scope, state.cursor.operator_id))
        findings = self._known.setdefault((self.scope, uses), Findings())
        if findings is not self.findings or not self._may_simulate:
            self.findings = findings
            self._pause.stop()
            self.worker.cancel_all()
        if not (findings.explanation or findings.failure or self.worker.is_busy):
            self._start(simulates=False)
        is_simulating = self.worker.is_busy and findings.explanation
        if self._may_simulate and not findings.is_complete and not is_simulating:
            self._pause.start()
        # During playback, a panel that is still waiting for its findings would flicker at each operator.
        if findings.explanation or findings.failure or not state.clock.is_playing:
            self._show_findings()

    def _give_way(self) -> None:
        """A zoom, a pan or a scrub needs every frame, so the simulations go on after it."""
        if self._may_simulate and self.isVisible() and not self.findings.is_complete:
            if self.findings.explanation:
                self.worker.cancel_all()
            self._pause.start()

    def _start(self, simulates: bool) -> None:
        assert self.state.result
        fill_in(
            self.findings,
            self.worker,
            self._show_findings,
            result=self.state.result,
            scope=self.scope,
            operator_id=self.state.cursor.operator_id,
            simulates=simulates,
        )

    def _stop_or_resume(self) -> None:
        self._is_stopped = not self._is_stopped
        self._follow()

    def _open_part(self, at: int) -> None:
        found = self.findings.explanation
        if self.state.result and found:
            show_derivation(self.parts, derive_part(self.state.result, found, found.largest_parts[at]))

    def _open_gain(self, at: int) -> None:
        found = self.findings.explanation
        if self.state.result and found:
            gain = self._gains[at]
            derivation = derive_gain(self.state.result, found, gain, self.scope)
            action = ("Make this change", lambda: self.state.requests.submit(gain.options))
            show_derivation(self.gains, derivation, action)

    def _show_findings(self) -> None:
        if not self.state.result:
            return
        findings = self.findings
        found = findings.explanation
        operator_id = self.state.cursor.operator_id
        if self.scope == "operator":
            self.title.setText(self.state.result.operator_name(operator_id))
        else:
            self.title.setText(scope_title(self.state.result.run, self.scope, operator_id))
        self.trust.setText(unbroken(self.state.summary.trust.text))
        self._details.show()
        self._gains = sorted(findings.gains.values(), key=lambda gain: -gain.saved)
        self.gains.show_bars([self._gain_bar(gain) for gain in self._gains])
        self.stop.setText("Resume" if self._is_stopped else "Stop")
        self.stop.setVisible(not findings.is_complete)
        self.status.setText(self._status())
        self.estimates.setText(unbroken(self._describe_estimates(found)) if found else "")
        for part in (self.status, self.estimates):
            part.setVisible(bool(part.text()))
        if not found:
            self.card.show_verdict("latency", "Following the critical path…", "")
            self.parts.show_bars([])
            return
        self.card.show_verdict(found.cause, found.heading, found.sentence)
        self.parts.show_bars([self._part_bar(part, found.total_ps) for part in found.largest_parts])

    @staticmethod
    def _part_bar(part: TimePart, total_ps: float) -> Bar:
        share = part.time_ps / total_ps
        return Bar(part.name, share, cause_colour(part.cause), format_time(part.time_ps), format_share(share))

    @staticmethod
    def _gain_bar(gain: Gain) -> Bar:
        verb = "saves" if gain.saved > 0 else "costs"
        size = abs(gain.saved)
        text = f"{verb} {format_share(size)}" if size >= _NO_CHANGE else "no change"
        # Making one thing twice as fast saves half at the most.
        return Bar(gain.name, 2 * gain.saved, theme.ACCENT, text)

    def _status(self) -> str:
        findings = self.findings
        if findings.failure:
            return findings.failure
        if findings.has_all_gains:
            return "" if findings.gains else "No change to the chip's figures applies here."
        if self._may_simulate:
            return f"Simulating change {len(findings.gains) + 1}…"
        return "Stopped." if self._is_stopped else "Changes are simulated once the run stands still."

    def _describe_estimates(self, found: Explanation) -> str:
        assert self.state.result
        lines = []
        for figure in found.estimates[:MOST_FLIPS]:
            line = f"Rests on an estimate of {figure.text} for “{figure_name(figure.key)}”."
            if flip := self.findings.flips.get(figure.key):
                value = kind_of(figure.key).show(flip.value)
                if flip.limit:
                    line += f" At {value} the limit would be {limit_name(self.state.result.run.chip, flip.limit)}."
                elif flip.value != figure.value:
                    line += f" The verdict holds even at {value}."
            lines.append(line)
        others = [figure_name(figure.key) for figure in found.estimates[MOST_FLIPS:]]
        if others:
            lines.append(f"Also estimated: {'; '.join(others)}.")
        return "\n".join(lines)
