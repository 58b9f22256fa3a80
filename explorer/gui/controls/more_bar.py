"""A second bar, for the options that fewer runs need."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from explorer.errors import InputError
from explorer.gui.controls.family_field import FamilyField
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.fields import Field, count_items, read_count
from explorer.gui.widgets.format_items import REMEDIES, format_items, stored_items
from explorer.gui.widgets.style import row
from explorer.workload.uncosted import ASK_FOR_REMAINDER, is_partial

_OPTIMISERS = [("Adam", "adam"), ("Row-wise Adagrad", "adagrad"), ("Shampoo", "shampoo")]
_REMAINDERS = [("Refuse", ""), ("Time the rest", "yes")]


def _read_skew(text: str) -> float | None:
    try:
        return float(text.replace(",", ".")) if text else None
    except ValueError:
        raise InputError(f'"{text}" is not a number', "Type one, such as 0.8.", key="Skew") from None


class MoreControls(QWidget):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state

        def field(
            caption: str, width_px: int, option: str, read: Callable[[str], Any], editable: bool = False
        ) -> Field:
            def chosen(text: str) -> None:
                state.requests.change(lambda options: replace(options, **{option: read(text)}))

            return Field(caption, width_px, chosen, editable)

        self.weights = Field("Weights stored as", 125, partial(self._last_level, "weight_dtype"))
        self.activations = Field("Activations stored as", 135, partial(self._last_level, "activation_dtype"))
        self.cache = Field("KV cache stored as", 125, partial(self._last_level, "kv_dtype"))
        self._stored = {self.weights: "weight_dtype", self.activations: "activation_dtype", self.cache: "kv_dtype"}
        self.skew = field("Skew of experts or rows", 150, "skew", _read_skew, editable=True)
        self.output_tokens = field(
            "Output tokens", 105, "output_tokens", lambda text: read_count(text, "Output tokens"), True
        )
        self.optimiser = field("Optimiser", 150, "optimiser", str)
        self.recompute = field("Activations in training", 140, "recompute", bool)
        self.dims = Field("Other ONNX sizes, as NAME=SIZE", 210, self._give_dims, editable=True)
        self.remainder = Field("If nodes are uncosted", 135, self._ask_for_remainder)
        self.remainder.hide()
        self.family = FamilyField(state)
        fields = (
            self.weights,
            self.activations,
            self.cache,
            self.skew,
            self.output_tokens,
            self.optimiser,
            self.recompute,
        )
        row(self, *fields, self.dims, self.remainder, self.family, None, spacing=7).setContentsMargins(12, 0, 12, 6)
        self.hide()
        state.requests.status_changed.connect(self._refresh)

    def _give_dims(self, text: str) -> None:
        """A graph that was refused for want of sizes gets them, rather than the run on screen."""
        dims = tuple(text.replace(",", " ").split())
        self.state.requests.retry(lambda options: replace(options, dims=dims))

    def _ask_for_remainder(self, text: str) -> None:
        self.state.requests.retry(lambda options: replace(options, remainder=bool(text)))

    def _offer_remainder(self) -> None:
        """The field shows only for a graph that needs it, as the bar has little room."""
        state = self.state
        if state.requests.refused and state.messages.text.endswith(ASK_FOR_REMAINDER):
            self.show()
            self.remainder.show()
            self.remainder.offer(_REMAINDERS, "")
            self.remainder.box.setFocus()
            state.messages.tell(f"{state.messages.text} Here, choose that under If nodes are uncosted.", is_error=True)
        elif state.result and not (state.requests.refused or state.requests.is_simulating):
            run = state.result.run
            self.remainder.setVisible(is_partial(run.model.uncosted))
            self.remainder.offer(_REMAINDERS, "yes" if run.options.remainder else "")

    def _is_wanted(self, option: str) -> bool:
        """Whether the last request was refused for want of this format."""
        return bool(self.state.requests.refused) and option in REMEDIES and REMEDIES[option] in self.state.messages.text

    def _last_level(self, option: str, text: str) -> None:
        changes: dict[str, Any] = {option: text or None}
        request = self.state.requests.retry if self._is_wanted(option) else self.state.requests.change
        request(lambda options: replace(options, **changes))

    def _ask_for_format(self) -> bool:
        for field, option in self._stored.items():
            if self._is_wanted(option):
                self.show()
                field.offer([("Choose one", ""), *format_items(option)], "")
                field.box.setFocus()
                if self.state.messages.text.endswith(REMEDIES[option]):
                    self.state.messages.tell(
                        f"{self.state.messages.text} Here, that is under {field.caption.text()}.", is_error=True
                    )
                return True
        return False

    def _refresh(self) -> None:
        if self.family.is_wanted:
            self.show()
        self.family.refresh()
        if self._ask_for_format():
            return
        self._offer_remainder()
        if self.state.requests.refused and self.state.messages.text.endswith(("=SIZE.", '=SIZE".')):
            self.show()
            self.dims.box.setFocus()
            self.state.messages.tell(
                f"{self.state.messages.text} Here, type them under Other ONNX sizes.", is_error=True
            )
        if not self.state.result or self.state.requests.is_simulating:
            return
        run = self.state.result.run
        options = run.options
        sizes = run.sizes
        layers = run.partition.layers
        for field, option in self._stored.items():
            field.offer(*stored_items(run, option))
        skews = [("The model's own", ""), *((text, text) for text in ("0", "0.5", "0.8", "1", "1.5"))]
        self.skew.offer(skews, "" if options.skew is None else f"{options.skew:g}")
        self.skew.setEnabled(any(layer.tables or layer.inactive_elements for layer in layers))
        self.output_tokens.offer(
            count_items(16, 64, 256, 1024, 4096), str(sizes.output_tokens), f"{sizes.output_tokens:,}"
        )
        self.output_tokens.setEnabled(sizes.phase == "serve")
        self.optimiser.offer(_OPTIMISERS, sizes.optimiser)
        self.recompute.offer([("Saved", ""), ("Recomputed", "yes")], "yes" * sizes.recomputes)
        for field in (self.optimiser, self.recompute):
            field.setEnabled(sizes.phase == "train")
        self.dims.offer([], " ".join(options.dims))
