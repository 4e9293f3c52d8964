import pytest
from PySide6.QtCore import QPointF, Qt

from arenascope_app.gui.kit.tasks import close_tasks
from support import growing_models


class Bench:
    """One view on show over a real workspace."""

    def __init__(self, qtbot, workspace, folder):
        self.qtbot, self.workspace, self.folder = qtbot, workspace, folder
        self.views = []
        self.failures = []
        workspace.queue.failed.connect(lambda failure, _: self.failures.append(failure))

    def write(self, model_bytes, name="model.onnx"):
        (self.folder / name).write_bytes(model_bytes)
        return self.folder / name

    def open(self, model_bytes=None, name="model.onnx", **shapes):
        self.workspace.open_model(self.write(model_bytes or growing_models.encoder(), name))
        self.settle()
        self.workspace.next_run.set_shapes(shapes)
        self.settle()

    def show(self, view_class):
        view = view_class(self.workspace)
        self.views.append(view)
        self.qtbot.addWidget(view)
        view.resize(740, 560)
        view.show()
        self.settle()
        return view

    def run(self, **shapes):
        self.workspace.run(shapes)
        self.settle()

    def settle(self):
        self.qtbot.waitUntil(
            lambda: self.workspace.idle and not any(view.busy for view in self.views), timeout=60_000
        )

    def pixel(self, chart, x, y):
        return chart.view.mapFromScene(chart.plot.getViewBox().mapViewToScene(QPointF(x, y)))

    def click(self, chart, x, y):
        self.qtbot.mouseClick(chart.view.viewport(), Qt.MouseButton.LeftButton, pos=self.pixel(chart, x, y))
        self.settle()

    def color_at(self, chart, x, y):
        return chart.view.viewport().grab().toImage().pixelColor(self.pixel(chart, x, y)).name()


@pytest.fixture
def bench(qtbot, workspace, tmp_path):
    bench = Bench(qtbot, workspace, tmp_path)
    yield bench
    for owner in (workspace, *bench.views):
        close_tasks(owner)
    assert not [failure.details for failure in bench.failures if failure.kind == "internal"]
