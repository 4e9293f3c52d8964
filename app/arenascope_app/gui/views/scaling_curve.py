"""Planned memory against one dimension."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QPainter, QPolygonF

from arenascope import format_bytes
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.measured import Measured
from arenascope_app.analysis.needs import PARTS, Need
from arenascope_app.analysis.scaling import Curve, Point
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.canvas import Numbers, Painted, draw_tag, points_at
from arenascope_app.gui.kit.chart import Chart, pen
from arenascope_app.gui.kit.legend import Hover, LegendEntry, draw_mark
from arenascope_app.gui.views.wording import brief, dimensions_text, short_name

_BUDGET_REACH = 4  # a budget further above the curve than this would flatten it, and is left off the chart
_RUNS_DESCRIBED = 3
_ROUNDING = "It applies to the weights plus the arena, which is what is in use, rounded up to 1 MiB."

MEASURED = LegendEntry("Measured", "total", "dot", "What a run on the device took, with the weights.")


def describe_point(point: Point, varied: Sequence[str], budget: int, runs: Sequence[Measured]) -> Hover:
    at_least = "at least " if point.partial else "at most " if point.upper_bound else ""
    room = budget - point.total_bytes
    rows: list[tuple[str, str, str | None]] = [
        ("In use", at_least + format_bytes(point.required_bytes), "required"),
        ("Weights", format_bytes(point.constant_bytes), "weights"),
    ]
    if point.prediction:
        parts = asdict(point.prediction.parts).items()
        rows = [(PARTS[name][0], format_bytes(size), None) for name, size in parts if size]
    rows.append(("Total", at_least + format_bytes(point.total_bytes), None))
    if room < 0 or not point.partial:
        rows.append(("Under budget by" if room >= 0 else "Over budget by", format_bytes(abs(room)), None))
    for run in runs[:_RUNS_DESCRIBED]:
        where = ", ".join(str(run.dimensions[name]) for name in varied)
        rows.append((f"Measured at {where}", format_bytes(run.needed_bytes), "total"))
    if point.responsible is not None:
        rows.append((point.responsible.name, format_bytes(point.responsible.nbytes), point.responsible.kind))
    title = dimensions_text({name: point.dimensions[name] for name in varied})
    return Hover(title, rows, "Click to make it the next run, double click to see its peak.")


def draw_runs(painter: QPainter, x: Numbers, y: Numbers, radius: float) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(pen("surface", 1.5))
    painter.setBrush(theme.color("total"))
    places = np.column_stack([x, y])
    _, distinct = np.unique(places // 2, axis=0, return_index=True)
    for place in places[distinct].tolist():
        painter.drawEllipse(QPointF(*place), radius, radius)


class CurveChart(Chart):
    shape_chosen = Signal(object)

    def __init__(self, report: Callable[[Exception], object]) -> None:
        super().__init__("Planned memory", report)
        self.curve: Curve | None = None
        self.runs: Sequence[Measured] = ()
        self._fit: FitAnswer | None = None
        self._budget = 0
        self._log = False
        self._next_run: Mapping[str, int] = {}
        self._canvas = Painted(self, self._draw)
        self.hover = self._describe
        self.clicked.connect(self._choose)

    def show_curve(self, curve: Curve, fit: FitAnswer | None, budget: int, *, log: bool) -> None:
        self.curve, self._fit, self._budget, self._log = curve, fit, budget, log
        self._rescale()

    def show_runs(self, runs: Sequence[Measured], next_run: Mapping[str, int]) -> None:
        self.runs, self._next_run = runs, next_run
        self._rescale()

    def _scaled(self, values: Sequence[float]) -> Numbers:
        numbers = np.array(values, np.float64)
        return np.log10(np.maximum(numbers, 1)) if self._log else numbers

    def _runs_in_range(self) -> list[Measured]:
        assert self.curve is not None
        along = self.curve.axis
        return [run for run in self.runs if 0 <= run.dimensions.get(along.dimension, -1) <= along.values[-1]]

    def _rescale(self) -> None:
        if self.curve is None or not self.curve.points:
            return
        points, values, runs = self.curve.points, self.curve.axis.values, self._runs_in_range()
        weights = _floor(points[0])
        highest = max([*map(_needed, points), *(run.needed_bytes for run in runs)])
        in_reach = self._budget <= highest * (_BUDGET_REACH**3 if self._log else _BUDGET_REACH)
        highest = max(highest, self._budget * in_reach, 2)
        # Where the weights dwarf the arena, the axis starts just under their top.
        lowest = max(0, weights - (highest - weights) / 6) if highest < 1.5 * weights else 0
        lowest = min(lowest or (_needed(points[0]) / 2 if self._log else 0), self._budget * 0.9)
        bottom, top = self._scaled([lowest, highest])
        left, right = self._scaled([values[0] if self._log else 0, values[-1]])
        for side in ("left", "bottom"):
            self.plot.getAxis(side).setLogMode(self._log)
        x_range = (left - 0.012 * (right - left), right + 0.012 * max(right - left, 1e-3))
        self.plot.setRange(xRange=x_range, yRange=(bottom, top + 0.16 * (top - bottom)), padding=0)
        self.plot.getAxis("left").setWidth(self.left_axis_need())
        self.plot.getAxis("bottom").rename = lambda at: brief(round(10**at if self._log else at))
        partial = any(point.partial for point in points)
        rising = "Held for runs" if points[0].prediction else "In use"
        budget = f"Budget {format_bytes(self._budget)}{'' if in_reach else ', far above'}"
        entries = [
            LegendEntry("Weights and context" if points[0].fixed_bytes else "Weights", "weights", "box"),
            LegendEntry(
                f"{rising}, partial" if partial else rising, "required", "dash" if partial else "box"
            ),
            LegendEntry(budget, "limit", "dash", _ROUNDING),
            LegendEntry("Next run", "link", "triangle"),
        ]
        self.legend.set_entries(entries + [MEASURED] * bool(runs))
        self._canvas.redraw()

    def _draw(self, painter: QPainter) -> None:
        if self.curve is None or not self.curve.points:
            return
        canvas, points, name = self._canvas, self.curve.points, self.curve.axis.dimension
        x = canvas.to_x(self._scaled([point.dimensions[name] for point in points]), exact=True)
        y = canvas.to_y(self._scaled([_needed(point) for point in points]), exact=True)
        floor, limit = canvas.to_y(self._scaled([_floor(points[0]), self._budget]))
        line = points_at(x, y)
        painter.fillRect(
            QRectF(x[0], floor, x[-1] - x[0], canvas.area.height()), theme.color("weights", 0.22)
        )
        painter.setPen(pen("weights", 1))
        painter.drawLine(QLineF(x[0], floor, x[-1], floor))
        painter.setPen(pen("limit", 1, dashed=True))
        painter.drawLine(QLineF(0, limit, canvas.area.width(), limit))
        self._draw_causes(painter)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.color("required", 0.2))
        painter.drawPolygon(QPolygonF([QPointF(x[0], floor), *line, QPointF(x[-1], floor)]))
        painter.setPen(pen("required", 2, dashed=any(point.partial for point in points)))
        painter.drawPolyline(QPolygonF(line))
        runs = self._runs_in_range()
        run_x = canvas.to_x(self._scaled([run.dimensions[name] for run in runs]), exact=True)
        draw_runs(
            painter, run_x, canvas.to_y(self._scaled([run.needed_bytes for run in runs]), exact=True), 4.5
        )
        if self.curve.axis.values[0] <= self._next_run.get(name, -1) <= self.curve.axis.values[-1]:
            at = canvas.to_x(self._scaled([self._next_run[name]]), exact=True)[0]
            draw_mark(painter, QPointF(at, canvas.area.height() - 4), "triangle", "link")
        self._draw_fit(painter)

    def _draw_fit(self, painter: QPainter) -> None:
        fit, canvas = self._fit, self._canvas
        assert self.curve is not None
        if fit is None or fit.leading is None:
            return
        if (value := fit.leading.dimensions[fit.dimension]) > self.curve.axis.values[-1]:
            return
        x = canvas.to_x(self._scaled([value]))[0]
        y = canvas.to_y(self._scaled([_needed(fit.leading)]))[0]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setPen(pen("limit" if fit.limited_by == "budget" else "muted", 1))
        painter.drawLine(QLineF(x, y, x, canvas.area.height()))
        text = f"{value:,} fits" if fit.limited_by == "budget" else f"The {fit.limited_by} stops at {value:,}"
        text = f"All up to {value:,} fit" if fit.safe and not fit.is_steady else text
        draw_tag(painter, canvas.area, x, (y + canvas.area.height()) / 2, text, "text")

    def _draw_causes(self, painter: QPainter) -> None:
        """A band along the top for each responsible tensor."""
        assert self.curve is not None
        first, changes, canvas = self.curve.points[0].responsible, self.curve.changes, self._canvas
        if first is None or not self.curve.complete:
            return
        edges = [0, *canvas.to_x(self._scaled([change.value for change in changes])), canvas.area.width()]
        causes = [("Largest at the peak: ", first), *((f"from {c.value:,}: ", c.after) for c in changes)]
        metrics = painter.fontMetrics()
        for (left, right), (lead, tensor) in zip(pairwise(edges), causes, strict=True):
            band = QRectF(left + 1, 0, right - left - 1, metrics.height() + 2)
            room = int(band.width()) - 10
            lead = lead if room > metrics.horizontalAdvance(lead) + 60 else ""
            room -= metrics.horizontalAdvance(lead)
            name = metrics.elidedText(short_name(tensor.name), Qt.TextElideMode.ElideLeft, room)
            painter.fillRect(band, theme.color("raised"))
            painter.setPen(theme.color("muted"))
            painter.drawText(band, Qt.AlignmentFlag.AlignCenter, lead + name if room > 30 else "")
            if left:
                painter.setPen(pen("disabled", 1, dashed=True))
                painter.drawLine(QLineF(left, band.bottom(), left, canvas.area.height()))

    def _nearest(self, x: float) -> Point | None:
        if self.curve is None or not self.curve.points:
            return None
        name = self.curve.axis.dimension
        distances = abs(self._scaled([point.dimensions[name] for point in self.curve.points]) - x)
        return self.curve.points[int(distances.argmin())]

    def _describe(self, x: float, _: float) -> Hover | None:
        point = self._nearest(x)
        if point is None or self.curve is None:
            return None
        name, runs = self.curve.axis.dimension, self._runs_in_range()
        distances = abs(self._scaled([run.dimensions[name] for run in runs]) - x)
        near = distances < 8 * self.plot.getViewBox().viewPixelSize()[0]
        return describe_point(point, [name], self._budget, [runs[at] for at in np.flatnonzero(near)])

    def _choose(self, x: float, _: float) -> None:
        if (point := self._nearest(x)) is not None:
            self.shape_chosen.emit(point.dimensions)


def _needed(need: Need) -> int:
    """Without our rounding to 1 MiB, which would make stairs of a small model's curve."""
    return need.total_bytes if need.prediction else need.constant_bytes + need.required_bytes


def _floor(need: Need) -> int:
    """What no shape changes."""
    parts = need.prediction and need.prediction.parts
    return parts.context + parts.weights if parts else need.constant_bytes
