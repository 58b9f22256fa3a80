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
        self._state.retry(lambda options: replace(options, family=text.lower() or None))

    def _offer_families(self, family: str | None) -> None:
        self.offer([("The file's own", ""), *((name, name) for name in sorted(families()))], family or "")

    @property
    def is_wanted(self) -> bool:
        return bool(self._state.refused) and "--family" in self._state.message

    def refresh(self) -> None:
        state = self._state
        if state.refused and self.is_wanted:
            self.show()
            self._offer_families(state.refused.family)
            self.box.setFocus()
            if editor := self.box.lineEdit():
                editor.selectAll()
            if CAPTION not in state.message:
                state.tell(f"{state.message} Here, choose it under {CAPTION}.", is_error=True)
        elif not state.is_simulating:
            family = state.options.family
            self.setVisible(bool(family))
            if family:
                self._offer_families(family)
