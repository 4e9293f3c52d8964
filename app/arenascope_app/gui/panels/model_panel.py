"""What the open model takes, gives and is made of."""

from dataclasses import replace

from PySide6.QtWidgets import QSizePolicy, QTabWidget

from arenascope import Model, PlanWeight, format_bytes
from arenascope_app.analysis.folding import folded
from arenascope_app.gui import wording
from arenascope_app.gui.kit.cards import Card
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import ElidedLabel
from arenascope_app.gui.panels.model_list import ModelList
from arenascope_app.gui.workspace import Workspace

_WEIGHTS_HINT = "As Arenascope's runtime stores them. ONNX Runtime may repack or copy some."
_TENSOR_COLUMNS = (
    Column(
        "Input or output",
        lambda row: row[1].name,
        stretch=True,
        swatch=lambda row: row[0],
        detail=lambda row: f"{row[0].removesuffix('put')}: {wording.type_and_shape(row[1])}",
    ),
)
_OPERATOR_COLUMNS = (
    Column("Operator", lambda item: item[0], stretch=True),
    Column("Nodes", lambda item: item[1], "{:,}".format, numeric=True),
)
_WEIGHT_COLUMNS = (
    Column("Name", lambda weight: weight.name, stretch=True, detail=wording.type_and_shape),
    bytes_column("Size", lambda weight: weight.nbytes, _WEIGHTS_HINT),
)


class ModelPanel(Card):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Model")
        self._workspace = workspace
        self._weights_task = LatestTask(self)
        self._weights_of: tuple[object, bool] | None = None
        self.name = ElidedLabel(role="title")
        self.summary = ElidedLabel(role="muted", elide_end=True)
        self.tensors = Table("Inputs and outputs", _TENSOR_COLUMNS, sortable=False)
        self.tensors.horizontalHeader().hide()
        self.tensors.setStyleSheet("QTableView { padding-top: 4px; }")
        self.operators = Table("Operators", _OPERATOR_COLUMNS)
        self.weights = Table("Weights", _WEIGHT_COLUMNS)
        self.operators.sort_by(1, descending=True)
        self.weights.sort_by(1, descending=True)
        self.tabs = QTabWidget()
        self.tabs.setProperty("role", "bare")
        self.tabs.tabBar().setAccessibleName("Parts of the model")
        self.tabs.addTab(self.tensors, "In and out")
        self.tabs.addTab(self.operators, "Operators")
        self.tabs.addTab(self.weights, "Weights")
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)  # first to give way
        self.tabs.setMinimumHeight(
            self.tabs.tabBar().sizeHint().height() + 2 * self.fontMetrics().height() + 12
        )
        self.title.hide()
        self.header.insertWidget(0, self.name)
        self.body.setSpacing(2)
        self.body.setContentsMargins(4, 10, 4, 6)
        self.header.setContentsMargins(8, 0, 8, 0)
        self.summary.setContentsMargins(8, 0, 8, 0)
        self.list = ModelList(workspace)
        self.body.addWidget(self.list)
        self.body.addWidget(self.summary)
        self.body.addWidget(self.tabs, 1)
        workspace.next_run.model_changed.connect(self._show_model)
        workspace.models.changed.connect(lambda: self.name.setVisible(not workspace.models.are_several))
        workspace.next_run.inputs_changed.connect(self._find_weights)

    def _show_model(self) -> None:
        model, graph = self._workspace.next_run.model, self._workspace.next_run.plannable
        assert model is not None
        self._weights_task.cancel()
        self.name.setText(model.name)
        self.name.explain(str(model.path) if graph is None else _origin(graph))
        file = graph.base if graph else model
        sides = {"input": file.inputs, "output": file.outputs}
        self.tensors.set_rows(
            [
                (side, replace(x.first, name=x.title))
                for side, tensors in sides.items()
                for x in folded(tensors)
            ]
        )
        self.operators.set_rows(list(graph.operators.items()) if graph else [])
        for table in (self.operators, self.weights):
            self.tabs.setTabVisible(self.tabs.indexOf(table), graph is not None)
        self._show_weights(())

    def _find_weights(self) -> None:
        """They differ between the fused graph and the one as written, and take a while to work out."""
        model, optimize = self._workspace.next_run.plannable, self._workspace.setup.target.optimize
        if model is not None and self._weights_of != (model, optimize):
            self._weights_of = model, optimize
            # Planning meets the same errors, and reports them.
            self._weights_task.start(
                lambda cancel: model.weights(optimize=optimize, cancel=cancel),
                self._show_weights,
                lambda _: None,
            )

    def _show_weights(self, weights: tuple[PlanWeight, ...]) -> None:
        model, graph = self._workspace.next_run.model, self._workspace.next_run.plannable
        assert model is not None
        self.weights.set_rows(weights)
        parts = [
            wording.counted(sum(graph.operators.values()), "node") if graph else "ONNX Runtime only",
            wording.counted(len((graph.base if graph else model).inputs), "input"),
        ]
        if weights:
            parts.append(format_bytes(sum(weight.nbytes for weight in weights)))
        self.summary.setText(" · ".join(parts))
        self.summary.explain(f"The size is that of the weights. {_WEIGHTS_HINT}" if weights else "")


def _origin(model: Model) -> str:
    opsets = ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in model.opsets.items())
    return f"{model.path}\nWritten by {model.producer or 'an unnamed program'}\nOpsets: {opsets}"
