"""What several open models hold, stacked under the one limit."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from arenascope import format_bytes
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.canvas import Painted
from arenascope_app.gui.kit.chart import Chart, pen
from arenascope_app.gui.kit.legend import Hover, LegendEntry
from arenascope_app.gui.workspace import Workspace

_LEAST_MOMENTS_SHOWN = 7
_REACH = 4  # a limit above so many times the total would flatten the chart


class CardChart(Chart):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("All models", workspace.report)
        self._workspace = workspace
        self._layers: list[tuple[str, str]] = []  # each one's name and colour
        self.held = np.zeros((0, 0))  # by layer and moment
        self._limit: int | None = None
        self._canvas = Painted(self, self._draw)
        self.plot.hideAxis("bottom")
        self.plot.layout.setContentsMargins(0, 8, 18, 10)
        self.hover = self._describe

    def refresh(self) -> None:
        models = self._workspace.models
        moments = [dict(moment) for moment in models.moments]
        layers = {each.model: (each.name, theme.series(at)) for at, each in enumerate(models.entries)}
        owners = [*layers, *[None] * any(None in moment for moment in moments)]
        self._layers = [layers[owner] if owner else ("Shared arena", "gaps") for owner in owners]
        self.held = np.array([[moment.get(owner, 0) for moment in moments] for owner in owners], np.float64)
        top, limit = max(self.held.sum(axis=0).max(initial=0), 1024), self._workspace.setup.memory_limit
        self._limit = limit if limit is not None and limit <= _REACH * top else None
        width = max(len(moments), _LEAST_MOMENTS_SHOWN)
        self.plot.setRange(xRange=(0, width), yRange=(0, 1.05 * max(top, self._limit or 0)), padding=0)
        self.origin = self._workspace.setup.target.whose("measured")
        self.title.setText(f"Total of all models: {format_bytes(int(self.held[:, -1:].sum()))}")
        entries = [LegendEntry(name, color, "box", self.origin) for name, color in self._layers]
        self.legend.set_entries([*entries, *[LegendEntry("Limit", "limit", "dash")] * bool(self._limit)])
        self._canvas.redraw()

    def _draw(self, painter: QPainter) -> None:
        x = self._canvas.to_x(np.arange(self.held.shape[1] + 1))
        y = self._canvas.to_y(np.cumsum(np.vstack([np.zeros(len(x) - 1), self.held]), axis=0))
        for (_, color), bottoms, tops in zip(self._layers, y, y[1:], strict=False):
            for left, right, bottom, top in zip(x, x[1:], bottoms, tops, strict=False):
                painter.fillRect(QRectF(left, top, right - left, bottom - top), theme.color(color, 0.85))
        if self._limit is not None:
            height = int(self._canvas.to_y([self._limit])[0])
            painter.setPen(pen("limit", dashed=True))
            painter.drawLine(0, height, int(self._canvas.area.width()), height)

    def _describe(self, x: float, _: float) -> Hover | None:
        if not 0 <= x < self.held.shape[1]:
            return None
        held = self.held[:, int(x)].astype(np.int64).tolist()
        rows = [(name, format_bytes(n), color) for (name, color), n in zip(self._layers, held, strict=True)]
        return Hover(f"Together {format_bytes(sum(held))}", rows[::-1], self.origin)
