"""Undo and redo of the options. Only runs that came on screen are remembered. Knows no Qt."""

from typing import NamedTuple

from explorer.gui.state.explorer_state import ExplorerState
from explorer.plan.options import Options


class Steps(NamedTuple):
    runs: tuple[Options, ...]
    shown: int


class History:
    def __init__(self, state: ExplorerState) -> None:
        self.state = state
        self._runs: list[Options] = []
        self._wanted = self._shown = -1  # they differ while a step back or forth is being simulated
        state.status_changed.connect(self._follow)

    def _follow(self) -> None:
        if self.state.is_simulating or not self.state.result:
            return
        options = self.state.result.run.options
        if self._runs and options == self._runs[self._wanted]:
            self._shown = self._wanted
        elif not self._runs or options != self._runs[self._shown]:
            self._runs[self._wanted + 1 :] = [options]
            self._shown = len(self._runs) - 1
        self._wanted = self._shown

    @property
    def steps(self) -> Steps:
        return Steps(tuple(self._runs), self._shown)

    def resume(self, steps: Steps) -> None:
        self._runs = list(steps.runs)
        self._wanted = self._shown = steps.shown

    def restart(self) -> None:
        """From the run on screen."""
        self.resume(Steps((), -1))
        self._follow()

    def undo(self) -> None:
        if self._runs and self.state.is_simulating and self.state.options != self._runs[self._wanted]:
            self.state.cancel()
        else:
            self._step(-1)

    def redo(self) -> None:
        self._step(1)

    def _step(self, steps: int) -> None:
        if 0 <= self._wanted + steps < len(self._runs):
            self._wanted += steps
            self.state.request(self._runs[self._wanted])
