"""What the editor's run will need, or why the model refuses it."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QFrame, QWidget

from arenascope import Plan, format_bytes
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.widgets import STRETCH, button, column, label, plain_tooltip, row, set_tone
from arenascope_app.gui.views.question import see_peak
from arenascope_app.gui.workspace import Workspace

_LONGEST_WORD = 34


class _Bar(QWidget):
    """Weights and arena side by side, against the limit where there is one."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(8)
        self._plan: Plan | None = None
        self._limit: int | None = None

    def show_plan(self, plan: Plan, limit: int | None) -> None:
        self._plan, self._limit = plan, limit
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._plan is None:
            return
        scale = self.width() / max(1, self._plan.total_bytes, self._limit or 0)
        track = QPainterPath()
        track.addRoundedRect(QRectF(0, 1, self.width(), 6), 3, 3)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillPath(track, theme.color("border"))
            painter.setClipPath(track)
            left = 0.0
            for count, color in ((self._plan.constant_bytes, "weights"), (self._plan.arena_bytes, "arena")):
                width = max(3.0, count * scale) if count else 0.0
                painter.fillRect(QRectF(left, 0, width, 8), theme.color(color))
                left += width
            painter.setClipping(False)
            if self._limit is not None and self._plan.total_bytes > self._limit:
                painter.fillRect(QRectF(max(0, self._limit * scale - 1), 0, 2, 8), theme.color("limit"))


class Need(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.setProperty("role", "well")
        self.setToolTip(plain_tooltip(glossary.tooltip("total_bytes")))
        self.headline = label(role="strong")
        self.parts = label(role="caption", wrap=True)
        self.remark = label(role="caption", wrap=True)
        self._bar = _Bar()
        self.link = button("", self._follow_link, "link")
        self.setLayout(
            column(
                row(self.headline, STRETCH, self.link),
                self._bar,
                self.parts,
                self.remark,
                spacing=3,
                margins=(9, 5, 9, 7),
            )
        )
        for signal in (
            workspace.next_run.model_changed,
            workspace.next_run.plan_changed,
            workspace.setup.changed,
        ):
            signal.connect(self._show)

    def _show(self) -> None:
        plan, failure, limit = (
            self._workspace.next_run.plan,
            self._workspace.next_run.plan_failure,
            self._workspace.setup.memory_limit,
        )
        for part in (self._bar, self.parts, self.link):
            part.setVisible(plan is not None)
        if plan is None:
            self.headline.setText("Cannot run this" if failure else "Planning…")
            self._set_remark(
                failure.message if failure else "", "", headline_tone="danger" if failure else ""
            )
            return
        self.headline.setText(f"Needs {'at least ' if plan.partial else ''}{format_bytes(plan.total_bytes)}")
        self.parts.setText(
            f"{format_bytes(plan.constant_bytes)} weights + {format_bytes(plan.arena_bytes)} arena"
        )
        self._bar.show_plan(plan, limit)
        self.link.setText("What fits?" if self._over_limit() else "Why?")
        remarks = []
        if limit is not None and self._over_limit():
            remarks.append(f"{format_bytes(plan.total_bytes - limit)} over the {format_bytes(limit)} limit.")
        if plan.partial:
            remarks.append(
                f"Partial plan: it stops at {plan.partial_from}, which needs data. Run it for the total."
            )
        elif plan.data_dependent:
            remarks.append("Other input values may need more.")
        tone = "danger" if self._over_limit() else "warning"
        self._set_remark(" ".join(remarks), tone, headline_tone="danger" if self._over_limit() else "")

    def _set_remark(self, text: str, tone: str, headline_tone: str) -> None:
        self.remark.setText(wording.wrappable(text, _LONGEST_WORD))
        self.remark.setVisible(bool(text))
        set_tone(self.remark, tone)
        set_tone(self.headline, headline_tone)

    def _over_limit(self) -> bool:
        plan, limit = self._workspace.next_run.plan, self._workspace.setup.memory_limit
        return plan is not None and limit is not None and plan.total_bytes > limit

    def _follow_link(self) -> None:
        if self._over_limit():
            self._workspace.show_view("Fit")
        else:
            see_peak(self._workspace, {})
