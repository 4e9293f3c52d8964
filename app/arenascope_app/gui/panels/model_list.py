"""Chooses among several open models, and says what they need together."""

from PySide6.QtWidgets import QCheckBox, QWidget

from arenascope import format_bytes
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.widgets import (
    ElidedLabel,
    column,
    icon_button,
    label,
    plain_tooltip,
    row,
    set_tone,
)
from arenascope_app.gui.workspace import Workspace

_SHARE_HINT = (
    "The models take turns in one arena, which is as large as the largest of them needs. On ONNX Runtime "
    "they use its shared allocator, in one process. This starts new sessions."
)


class ModelList(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.choice = Choice("Model")
        self.close_button = icon_button("close", "Close this model", lambda: workspace.close_model())
        self.total, self.whose = label(role="strong", wrap=True), ElidedLabel(role="origin")
        self.share = QCheckBox("Share one arena")
        self.share.setToolTip(plain_tooltip(_SHARE_HINT))
        top = row(self.choice, self.close_button, spacing=4)
        top.setStretch(0, 1)
        self.setLayout(column(top, self.total, self.whose, self.share, spacing=3, margins=(8, 0, 8, 4)))
        self.choice.chosen.connect(workspace.choose_model)
        self.share.clicked.connect(workspace.setup.set_share_arena)
        for signal in (workspace.models.changed, workspace.models.plan_changed, workspace.setup.changed):
            signal.connect(self._show)
        self._show()

    def _show(self) -> None:
        models, setup = self._workspace.models, self._workspace.setup
        self.setVisible(models.are_several)
        self.choice.offer({each.model: each.name for each in models.entries}, self._workspace.next_run.model)
        self.share.setChecked(setup.share_arena)
        found, count = models.together, len(models.entries)
        total = (
            None if found is None else found.shared_total_bytes if setup.share_arena else found.total_bytes
        )
        if found is None or total is None:
            self.total.setText(f"{count} models")
            self.whose.setText((found.why_unshared if found else models.why_unplanned) or "")
            self.share.setText("Share one arena")
        else:
            self.total.setText(f"Total of {count} models: {found.bound}{format_bytes(total)}")
            self.whose.setText(found.origin.text)
            saved = found.total_bytes - (found.shared_total_bytes or found.total_bytes)
            self.share.setText("Share one arena" + f", saving {format_bytes(saved)}" * (saved > 0))
        self.total.setToolTip(plain_tooltip(f"Their next runs need {found.text}.") if found else "")
        limit = setup.memory_limit
        set_tone(self.total, "danger" if total and limit is not None and total > limit else "")
