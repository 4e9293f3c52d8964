"""What the editor's run will need, or why the model refuses it."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QFrame, QWidget

from arenascope import Plan, format_bytes
from arenascope_app.analysis.made_to_fit import remedies_text
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.widgets import (
    STRETCH,
    ElidedLabel,
    button,
    column,
    label,
    plain_tooltip,
    row,
    set_tone,
)
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.target import Target
from arenascope_app.prediction import Prediction

_LONGEST_WORD = 34
_UNBROKEN = "\N{NO-BREAK SPACE}"


class _Part(NamedTuple):
    name: str
    nbytes: int
    color: str


class _Bar(QWidget):
    """The parts of a total side by side, against the limit where there is one."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(8)
        self._parts: Sequence[_Part] = ()
        self._limit: int | None = None

    def show_parts(self, parts: Sequence[_Part], limit: int | None) -> None:
        self._parts, self._limit = parts, limit
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        total = sum(part.nbytes for part in self._parts)
        scale = self.width() / max(1, total, self._limit or 0)
        track = QPainterPath()
        track.addRoundedRect(QRectF(0, 1, self.width(), 6), 3, 3)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillPath(track, theme.color("border"))
            painter.setClipPath(track)
            left = 0.0
            for _, count, color in self._parts:
                width = max(3.0, count * scale) if count else 0.0
                painter.fillRect(QRectF(left, 0, width, 8), theme.color(color))
                left += width
            painter.setClipping(False)
            if self._limit is not None and total > self._limit:
                painter.fillRect(QRectF(max(0, self._limit * scale - 1), 0, 2, 8), theme.color("limit"))


class Need(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.setProperty("role", "well")
        self.whose = ElidedLabel(role="origin")
        self.headline = label(role="strong")
        self.parts = label(role="caption", wrap=True)
        self.remark = label(role="caption", wrap=True)
        self._bar = _Bar()
        self.link = button("", self._follow_link, "link")
        self.setLayout(
            column(
                row(self.headline, STRETCH, self.link),
                self.whose,
                self._bar,
                self.parts,
                self.remark,
                spacing=3,
                margins=(9, 5, 9, 7),
            )
        )
        for signal in (
            workspace.next_run.inputs_changed,
            workspace.next_run.plan_changed,
            workspace.setup.changed,
        ):
            signal.connect(self._show)

    def _show(self) -> None:
        run = self._workspace.next_run
        known = run.plan or run.prediction
        for part in (self.whose, self._bar, self.parts):
            part.setVisible(known is not None)
        self.link.setVisible(known is not None or (run.awaits_consent and not run.plan_failure))
        self.setToolTip(plain_tooltip(glossary.tooltip("total_bytes", run.target.runtime)))
        if run.plan is not None:
            self._show_plan(run.plan)
        elif run.prediction is not None:
            self._show_prediction(run.prediction)
        elif run.plan_failure is not None:
            self.headline.setText("Cannot run this")
            self._set_remark(run.plan_failure.message, headline_tone="danger")
        elif run.awaits_consent:
            self.headline.setText("Not predicted yet")
            self.link.setText("Predict")
            self._set_remark("That takes a few small runs.")
        elif run.planning:
            self.headline.setText("Planning…" if run.has_plans else "Predicting…")
            self._set_remark("" if run.has_plans else "The first time takes a few small runs.")
        else:
            self.headline.setText("Run it to measure" if self._workspace.setup.can_run else "No figure")
            self._set_remark(run.why_unpredicted)

    def _show_plan(self, plan: Plan) -> None:
        remark = "Other input values may need more." if plan.data_dependent else ""
        if plan.partial:
            remark = f"Partial plan: it stops at {plan.partial_from}, which needs data. Run it for the total."
        elif plan.upper_bound:
            remark = "An upper bound: sizes depend on the data, and a run may need less."
        elif remedies := remedies_text(plan):
            remark = f"{remedies} {remark}"
        elif self._workspace.setup.target.make_fit and plan.budget_bytes is None:
            remark = f"A run is sliced if the device has less free. {remark}"
        self.whose.setText(Target.of_plan(plan).whose("planned"))
        self.whose.explain("")
        self._show_total(
            plan, "at least " if plan.partial else "at most " if plan.upper_bound else "", 0, remark
        )

    def _show_prediction(self, prediction: Prediction) -> None:
        scope = prediction.scope
        spread = prediction.low_bytes != prediction.high_bytes
        remark = f"{prediction.accuracy[0].upper()}{prediction.accuracy[1:]}." if spread else ""
        self.whose.setText(self._workspace.next_run.target.whose("predicted"))
        self.whose.explain(f"{scope.conditions}; {prediction.accuracy}.")
        self._show_total(
            prediction, "up to " if scope.is_estimate else "about ", prediction.fixed_bytes, remark
        )

    def _show_total(self, need: Plan | Prediction, bound: str, fixed_bytes: int, remark: str) -> None:
        limit, over = self._workspace.setup.memory_limit, self._over_limit()
        parts = [
            _Part("context", fixed_bytes, "driver"),
            _Part("weights", need.constant_bytes, "weights"),
            _Part("arena", need.arena_bytes, "arena"),
        ]
        parts = [part for part in parts if part.nbytes] if fixed_bytes else parts[1:]
        if need.cache_bytes and not fixed_bytes:
            parts[-1:] = (
                _Part("cache", need.cache_bytes, "cache"),
                _Part("rest", need.arena_bytes - need.cache_bytes, "arena"),
            )
        self.headline.setText(f"Total {bound}{format_bytes(need.total_bytes)}")
        terms = (f"{format_bytes(part.nbytes)} {part.name}".replace(" ", _UNBROKEN) for part in parts)
        self.parts.setText(" + ".join(terms))
        self._bar.show_parts(parts, limit)
        self.link.setText("What fits?" if over else "Why?")
        if limit is not None and over:
            remark = (
                f"{format_bytes(need.total_bytes - limit)} over the {format_bytes(limit)} limit. {remark}"
            )
        is_calm = isinstance(need, Plan) and not need.data_dependent
        tone = "danger" if over else "" if is_calm else "warning"
        self._set_remark(remark.strip(), tone, "danger" if over else "")

    def _set_remark(self, text: str, tone: str = "", headline_tone: str = "") -> None:
        self.remark.setText(wording.wrappable(text, _LONGEST_WORD))
        self.remark.setVisible(bool(text))
        set_tone(self.remark, tone)
        set_tone(self.headline, headline_tone)

    def _over_limit(self) -> bool:
        run, limit = self._workspace.next_run, self._workspace.setup.memory_limit
        need = run.plan or run.prediction
        return need is not None and limit is not None and need.total_bytes > limit

    def _follow_link(self) -> None:
        run = self._workspace.next_run
        if run.awaits_consent:
            run.consent_to_predict()
        elif self._over_limit() or run.plan is None:
            self._workspace.show_view("Fit")  # it explains a prediction, beside our own figure
        else:
            self._workspace.see_peak()
