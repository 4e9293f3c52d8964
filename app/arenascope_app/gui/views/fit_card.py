"""One runtime's answer: the figure, whose it is, how the budget is used, and what to know about it."""

from dataclasses import asdict

from PySide6.QtWidgets import QFrame, QSizePolicy

from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.needs import PARTS, Need
from arenascope_app.gui.kit.widgets import ElidedLabel, column, label, row, set_tone
from arenascope_app.gui.views.share_bar import Share, ShareBar
from arenascope_app.gui.views.wording import dimensions_text

_COLORS = {
    "context": "driver",
    "weights": "weights",
    "tensors": "required",
    "pattern_block": "time",
    "rounding": "arena",
}


_SPLIT = {
    "weights": ("weights", "No size changes them."),
    "cache": ("cache", "The keys and values of every token so far, and any other state."),
    "logits": ("output", "The scores from which the next token is chosen."),
    "rest": ("arena", "The other tensors of the phase that needs most, and gaps."),
}


class AnswerCard(QFrame):
    """Its owner adds buttons to `actions_row`."""

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.answer: FitAnswer | None = None
        self.whose = ElidedLabel(role="strong", elide_end=True)
        self.binds = label(role="badge")
        self.headline = ElidedLabel(role="hero")
        self.conditions = label(role="muted", wrap=True)
        self.usage = ShareBar("How the budget is used", thickness=12)
        self.reason = label(wrap=True)
        self.notes = label(role="muted", wrap=True)
        self.actions_row = row()
        title = column(self.whose, self.headline, row(self.conditions, self.binds), spacing=0)
        self.binds.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        words = column(self.reason, self.notes, spacing=4)
        self.setLayout(
            column(title, self.usage, words, None, self.actions_row, spacing=8, margins=(14, 10, 14, 12))
        )

    def show_waiting(self, whose: str) -> None:
        self.answer = None
        self.whose.setText(whose)
        self.headline.setText("…")
        set_tone(self.headline, "")
        self.conditions.setText("Searching")
        for widget in (self.binds, self.usage, self.reason, self.notes):
            widget.hide()

    def show_answer(self, answer: FitAnswer) -> None:
        self.binds.show()
        self.reason.show()
        self.answer, need = answer, answer.leading
        self.whose.setText(answer.origin.text + (", upper bound" if need and need.upper_bound else ""))
        self.binds.setText(f"Limited by the {answer.limited_by if answer.is_steady else 'budget'}")
        self.headline.setText(_headline(answer))
        set_tone(self.headline, "" if answer.safe else "warning" if need else "danger")
        held = f" at {dimensions_text(answer.held)}" if answer.held else ""
        names = f"{' × '.join(answer.varied)} " if need and _is_long(answer) else ""
        self.conditions.setText(f"{names}in {answer.budget.text}{held}")
        self.reason.setText(answer.reason)
        self.notes.setText(" ".join(answer.remarks))
        self.notes.setVisible(bool(answer.remarks))
        self.usage.setVisible(need is not None)
        if need is not None:
            self.usage.set_shares(_shares(answer, need))


def _is_long(answer: FitAnswer) -> bool:
    """Then the names go under the figure, which must never be cut."""
    return len(" × ".join(answer.varied)) > 16 or len(answer.varied) > 1


def _headline(answer: FitAnswer) -> str:
    if (need := answer.leading) is None:
        return "Nothing fits"
    sizes = " × ".join(f"{need.dimensions[name]:,}" for name in answer.varied)
    is_up_to = not answer.is_steady and answer.safe is not None
    if _is_long(answer):
        return f"Up to {sizes}" if is_up_to else sizes
    return f"{answer.dimension} {'≤' if is_up_to else '='} {sizes}"


def _shares(answer: FitAnswer, need: Need) -> list[Share]:
    rest = [
        Share("Free", answer.budget.room - need.total_bytes, "border", "What is left of the budget."),
        Share("Other models", answer.budget.reserved, "host", "What the other open models keep."),
        Share("Headroom", answer.budget.headroom_bytes, "idle", "Kept free for the driver and others."),
    ]
    if split := need.split:
        return [*(Share(part.capitalize(), size, *_SPLIT[part]) for part, size in split.items()), *rest]
    if need.prediction:
        parts = asdict(need.prediction.parts).items()
        return [*(Share(PARTS[key][0], size, _COLORS[key], PARTS[key][1]) for key, size in parts), *rest]
    alive = [x for x in need.plan.alive_at(need.plan.peak_step) if x.kind != "cache"] if need.plan else ()
    largest = alive[0].nbytes if alive else 0
    return [
        Share(PARTS["context"][0], need.fixed_bytes, _COLORS["context"], PARTS["context"][1]),
        Share("Weights", need.constant_bytes, "weights", "No shape changes them."),
        Share("Cache", need.cache_bytes, *_SPLIT["cache"]),
        Share("Largest tensor", largest, "required", "The largest that is alive at the peak."),
        Share(
            "Rest of the arena" if largest else "Arena",
            need.arena_bytes - largest - need.cache_bytes,
            "arena",
            "Other tensors, and gaps.",
        ),
        *rest,
    ]
