"""The field that says which known family a config follows."""

from dataclasses import replace

from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.fields import Field
from explorer.workload.readers.huggingface.families import families

CAPTION = "Read as family"


class FamilyField(Field):
    """It shows only for a config that needs it, as its bar has little room."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(CAPTION, 135, self._choose, editable=True)
        self._state = state
        self.hide()

    def _choose(self, text: str) -> None:
        """A config that was refused for want of a family gets it, rather than the run on screen."""
        self._state.requests.retry(lambda options: replace(options, family=text.lower() or None))

    def _offer_families(self, family: str | None) -> None:
        self.offer([("The file's own", ""), *((name, name) for name in sorted(families()))], family or "")

    @property
    def is_wanted(self) -> bool:
        return bool(self._state.requests.refused) and "--family" in self._state.messages.text

    def refresh(self) -> None:
        state = self._state
        if state.requests.refused and self.is_wanted:
            self.show()
            self._offer_families(state.requests.refused.family)
            self.box.setFocus()
            if editor := self.box.lineEdit():
                editor.selectAll()
            if CAPTION not in state.messages.text:
                state.messages.tell(f"{state.messages.text} Here, choose it under {CAPTION}.", is_error=True)
        elif not state.requests.is_simulating:
            family = state.requests.options.family
            self.setVisible(bool(family))
            if family:
                self._offer_families(family)
