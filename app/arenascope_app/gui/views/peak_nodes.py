"""Memory by node, for a runtime that places no tensors where we can see them."""

from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter

from arenascope import format_bytes
from arenascope_app.gui.kit.canvas import StepBars
from arenascope_app.gui.kit.chart import Chart
from arenascope_app.gui.kit.legend import Hover, LegendEntry
from arenascope_app.gui.kit.table import Table
from arenascope_app.gui.kit.widgets import ElidedLabel, column, holder
from arenascope_app.gui.timeline.rows import NODE_COLUMNS
from arenascope_app.gui.views.peak_charts import StepCursor
from arenascope_app.gui.wording import bytes_or_dash, duration
from arenascope_app.monitor.history_file import NodeUse

_LEGEND = (
    LegendEntry("Throughout", "gaps", "box", "In use at every node: weights, and a memory pattern's block."),
    LegendEntry("Other tensors", "intermediate", "box", "Those of earlier nodes that are still needed."),
    LegendEntry("Node's output", "output", "box", "What the node wrote, where that took more of the arena."),
)


class PeakNodes(QSplitter):
    def __init__(self, report: Callable[[Exception], object]) -> None:
        super().__init__(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._given: Sequence[NodeUse] = ()
        self._in_order: list[NodeUse] = []
        self._query = ""
        self.chart = Chart("Arena in use", report)
        self.chart.legend.set_entries(_LEGEND)
        self.chart.set_axis_title("bottom", "nodes in running order")
        self.chart.plot.setMouseEnabled(x=True, y=False)
        self._bars, self._cursor = StepBars(self.chart), StepCursor(self.chart)
        self.summary = ElidedLabel(role="muted", elide_end=True)
        self.table = Table("Memory by node", NODE_COLUMNS)
        self.addWidget(self.chart)
        self.addWidget(holder(column(self.summary, self.table, spacing=4, margins=(0, 6, 0, 0))))
        self.setSizes([500, 500])
        self.chart.hover = self._describe
        self.chart.clicked.connect(self._click)
        self.chart.reset_requested.connect(self._show_everything)
        self.table.row_selected.connect(self._mark)

    def show_nodes(self, nodes: Sequence[NodeUse], scope: str) -> None:
        """`scope` says which runs they are of."""
        if nodes is self._given:
            return
        self._given, self._in_order = nodes, sorted(nodes, key=lambda node: node.place)
        in_use = np.array([node.in_use_bytes or 0 for node in self._in_order], np.float64)
        floor = np.full_like(in_use, in_use.min())
        own = np.minimum(in_use - floor, [node.output_bytes or 0 for node in self._in_order])
        self.chart.setVisible(bool(in_use.any()))
        if in_use.any():
            peak = int(in_use.argmax())
            self._bars.set_data(
                np.array([floor, in_use - floor - own, own]), [entry.color for entry in _LEGEND]
            )
            self._cursor.step, self._cursor.peak = peak, (peak, int(in_use[peak]))
            self.chart.plot.setLimits(xMin=0, xMax=len(nodes), minXRange=min(4, len(nodes)))
            self.chart.plot.setYRange(0, in_use[peak] * 1.2, padding=0)
            self._show_everything()
            node = self._in_order[peak]
            self.summary.setText(f"The peak {scope} is {format_bytes(in_use[peak])}, at {node.name}.")
        else:
            self.summary.setText(f"The largest outputs {scope}. There are no figures of the arena by node.")
        titles = [each.title for each in NODE_COLUMNS]
        self.search(self._query)
        self.table.sort_by(titles.index("In use" if in_use.any() else "Output"), descending=True)

    def search(self, text: str) -> None:
        self._query = text.strip().casefold()
        self.table.set_rows([n for n in self._given if self._query in f"{n.name} {n.operator}".casefold()])

    def _node_at(self, x: float) -> NodeUse | None:
        return self._in_order[int(x)] if 0 <= x < len(self._in_order) else None

    def _describe(self, x: float, _: float) -> Hover | None:
        if (node := self._node_at(x)) is None:
            return None
        figures = [
            ("In use", bytes_or_dash(node.in_use_bytes), None),
            ("Output", bytes_or_dash(node.output_bytes), "output"),
            ("Arena grew", bytes_or_dash(node.grew_bytes), None),
            ("Time", duration(node.ms), None),
        ]
        return Hover(node.operator, figures, node.name)

    def _click(self, x: float, _: float) -> None:
        if (node := self._node_at(x)) is not None:
            self._mark(node)
            self.table.select_index(self.table.rows.index(node) if node in self.table.rows else None)

    def _mark(self, node: NodeUse) -> None:
        self._cursor.step = self._in_order.index(node)
        self._cursor.update()

    def _show_everything(self) -> None:
        self.chart.plot.setXRange(0, len(self._in_order), padding=0)
