"""What the user must decide before work goes on. Knows no Qt."""

from collections.abc import Callable
from dataclasses import dataclass

from explorer.analysis.bottleneck.changed_chip import setting_key
from explorer.plan.options import Options

# So that a dialog's buttons stay on a laptop's screen.
_MOST_LISTED = 8
_MOST_CHARACTERS = 200


@dataclass(frozen=True)
class Question:
    title: str
    text: str
    answers: dict[str, Callable[[], object]]  # by the words on their buttons; Cancel is always offered too
    cancelled: Callable[[], object] = lambda: None
    default: str = ""  # the answer that Enter gives, if one of them can do no harm


def edits_of(options: Options) -> tuple[str, ...]:
    """What was typed for one chip or one model, as opposed to chosen from a list."""
    return (*options.settings, *options.tilings)


def dropped_edits(old: Options, new: Options) -> list[str]:
    """Those that go as a side effect of changing the chip or the model."""
    if (old.chip, old.model) == (new.chip, new.model):
        return []
    return missing_edits(old, new)


def missing_edits(old: Options, new: Options) -> list[str]:
    """Those of figures and operators for which the new run has none."""
    kept = {setting_key(edit) for edit in edits_of(new)}
    return [edit for edit in edits_of(old) if setting_key(edit) not in kept]


def listed(items: list[str]) -> str:
    lines = [f"•  {item[:_MOST_CHARACTERS]}" for item in items[:_MOST_LISTED]]
    if len(items) > _MOST_LISTED:
        lines.append(f"and {len(items) - _MOST_LISTED:,} more")
    return "\n".join(lines)


def about_dropping(edits: list[str], go_on: Callable[[], object], cancelled: Callable[[], object]) -> Question:
    text = (
        f"These were made for the chip and the model on screen, and do not carry over:\n\n{listed(edits)}\n\n"
        "To keep them, cancel and save the study, or save the variant from the Specs panel."
    )
    return Question("Drop your edits?", text, {"Drop the edits": go_on}, cancelled)
