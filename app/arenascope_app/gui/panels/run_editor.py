"""The next run: a field for each dimension, what it will need, and the buttons that enqueue it."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from arenascope_app.gui import wording
from arenascope_app.gui.kit.cards import Card, Scroller
from arenascope_app.gui.kit.fields import SizeField
from arenascope_app.gui.kit.widgets import (
    STRETCH,
    ElidedLabel,
    button,
    clear_layout,
    column,
    label,
    plain_tooltip,
    row,
)
from arenascope_app.gui.panels.need import Need
from arenascope_app.gui.panels.sweep_dialog import SweepDialog
from arenascope_app.gui.panels.values_dialog import ValuesDialog
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.runtime import stages_of
from arenascope_app.monitor.snapshot import OUR_RUNTIME

_FIELDS_SHOWN = 5.5  # the half says that there are more
_NEED_LINES = 6
_AS_WRITTEN_HINT = (
    "Run the graph node by node with no fusion, to see what fusion saves. This starts a new session and a "
    "new history, so that Compare can overlay the two."
)
_MAKE_FIT_HINT = (
    "Slice a run and stream its weights from the host, as far as the memory limit or the device demands. "
    "The outputs stay the same. This starts a new session and a new history."
)


_GENERATION = {"batch": "Conversations", "prompt": "Prompt", "new": "New tokens"}
_CONVERSATIONS = {
    True: ("Generate", "Plan and run a whole generation: the prompt, and then one token after another."),
    False: ("Keep state", "Leave the state on the device, so that repeated runs go on from one another."),
}


class RunEditor(Card):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Next run")
        self._workspace = workspace
        self.fields: dict[str, SizeField] = {}
        self._grid = QGridLayout()
        self._grid.setVerticalSpacing(4)
        self._grid.setColumnStretch(0, 1)
        self.values_button = button("Input values…", self.edit_values, "link")
        self.need = Need(workspace)
        self.conversation = QCheckBox()
        self.conversation.clicked.connect(self._ask_for_conversation)
        self.as_written = QCheckBox("As written")
        self.as_written.setToolTip(plain_tooltip(_AS_WRITTEN_HINT))
        self.as_written.setChecked(not workspace.setup.target.optimize)
        self.as_written.toggled.connect(lambda checked: workspace.setup.set_optimize(not checked))
        self.make_fit = QCheckBox("Make it fit")
        self.make_fit.setToolTip(plain_tooltip(_MAKE_FIT_HINT))
        self.make_fit.clicked.connect(workspace.setup.set_make_fit)
        self.repeats = SizeField("Repeats", 1, least=1)
        self.repeats.setFixedWidth(self.fontMetrics().horizontalAdvance("000000") + 14)
        self.repeats.returnPressed.connect(self.run)
        self.run_button = button("Run", self.run, "primary", icon="run")
        self.sweep_button = button("Sweep…", self.sweep, icon="sweep")
        self.header.addWidget(self.values_button)
        self.body.addWidget(self.conversation, 0, Qt.AlignmentFlag.AlignLeft)
        line = self.repeats.sizeHint().height() + self._grid.verticalSpacing()
        for part, least, most in (
            (self._grid, 2 * line, _FIELDS_SHOWN),
            (self.need, 3 * line // 2, _NEED_LINES),
        ):
            scroller = Scroller(column(part), least)
            scroller.setMaximumHeight(int(most * line))
            self.body.addWidget(scroller)
        self.body.addWidget(self.make_fit, 0, Qt.AlignmentFlag.AlignLeft)
        self.body.addLayout(row(self.as_written, STRETCH, label("Repeat", "muted"), self.repeats))
        self.body.addLayout(row(self.run_button, self.sweep_button))
        workspace.next_run.model_changed.connect(self._build_fields)
        workspace.next_run.inputs_changed.connect(self._show_inputs)
        workspace.next_run.plan_changed.connect(self._show_fixed_sizes)
        workspace.setup.changed.connect(self._offer_make_fit)
        self._offer_make_fit()

    def run(self) -> None:
        self._workspace.histories.select(None)
        self._workspace.run(repeats=self.repeats.value)

    def sweep(self) -> None:
        if self._workspace.next_run.shapes:
            focused = next((name for name, field in self.fields.items() if field.hasFocus()), None)
            SweepDialog(self._workspace, self, focused, self.repeats.value).open()

    def edit_values(self) -> None:
        ValuesDialog(self._workspace, self).open()

    def focus_first_field(self) -> None:
        first = next((field for field in self.fields.values() if field.isEnabled()), None)
        (first or self.run_button).setFocus()
        if first:
            first.selectAll()

    def _build_fields(self) -> None:
        model = self._workspace.next_run.model
        assert model is not None
        clear_layout(self._grid)
        self.fields = {}
        previous: QWidget = self.values_button
        self._offer_conversation()
        titles = _GENERATION if stages_of(model) else {}
        for index, dimension in enumerate(model.dimensions):
            field = self.fields[dimension.name] = SizeField(dimension.name, dimension.default)
            field.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 10) + 14)
            field.size_changed.connect(self._take_fields)
            field.returnPressed.connect(self.run)
            self._grid.addWidget(ElidedLabel(titles.get(dimension.name, dimension.name)), index, 0)
            self._grid.addWidget(field, index, 1)
            self.setTabOrder(previous, field)
            previous = field
        if batch := self._workspace.next_run.fixed_batch:
            free = button("Change", self._workspace.batch_requested.emit, "link")
            free.setAccessibleName("Change the batch")
            self._grid.addWidget(ElidedLabel(f"batch is fixed at {batch:,}", "muted"), len(self.fields), 0)
            self._grid.addWidget(free, len(self.fields), 1, Qt.AlignmentFlag.AlignRight)
            self.setTabOrder(previous, free)
        elif not model.dimensions:
            self._grid.addWidget(label("This model's shapes are fixed.", "muted", wrap=True), 0, 0, 1, 2)

    def _offer_conversation(self) -> None:
        model = self._workspace.next_run.plannable
        self.conversation.setVisible(model is not None and (model.can_generate or bool(model.state)))
        self.conversation.setChecked(model is not None and model.base is not model)
        text, hint = _CONVERSATIONS[model is not None and model.can_generate and not model.keeps_state]
        self.conversation.setText(text)
        self.conversation.setToolTip(plain_tooltip(hint))

    def _ask_for_conversation(self, wanted: bool) -> None:
        self._offer_conversation()  # it is ticked once the model has been opened that way
        self._workspace.conversation_requested.emit(wanted)

    def _take_fields(self) -> None:
        self._workspace.next_run.set_shapes({name: field.value for name, field in self.fields.items()})

    def _show_inputs(self) -> None:
        workspace = self._workspace
        for name, field in self.fields.items():
            free = name in workspace.next_run.shapes
            field.setEnabled(free)
            hint = "Up and Down step the size, Page Up and Page Down double and halve it, and Enter runs."
            field.setToolTip(plain_tooltip(hint if free else "An input's value decides this size."))
            if free:
                field.set_value(workspace.next_run.shapes[name])
        self.as_written.setChecked(not workspace.setup.target.optimize)
        self.sweep_button.setEnabled(bool(workspace.next_run.shapes))
        count = len(workspace.next_run.values)
        self.values_button.setText(f"{wording.counted(count, 'value')} set…" if count else "Input values…")

    def _offer_make_fit(self) -> None:
        setup = self._workspace.setup
        has_use = setup.runtime == OUR_RUNTIME and setup.memory_limit is not None
        self.make_fit.setVisible(has_use or setup.target.make_fit)
        self.make_fit.setChecked(setup.target.make_fit)

    def _show_fixed_sizes(self) -> None:
        plan = self._workspace.next_run.plan or self._workspace.next_run.prediction
        for name, field in self.fields.items():
            if plan is not None and not field.isEnabled() and name in plan.dimensions:
                field.set_value(plan.dimensions[name])
