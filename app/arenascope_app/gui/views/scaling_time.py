"""Memory against time, for the next run made to fit ever smaller budgets."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, Qt
from PySide6.QtGui import QPainter, QPolygonF
from PySide6.QtWidgets import QSplitter

from arenascope import format_bytes
from arenascope_app.analysis.trade_off import Deal, TradeOff, timed, trade_off
from arenascope_app.analysis.trials import Bench
from arenascope_app.gui.kit.canvas import Painted, points_at
from arenascope_app.gui.kit.chart import Chart, pen
from arenascope_app.gui.kit.legend import Hover, LegendEntry, draw_mark
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.widgets import ElidedLabel, button, column, holder, row
from arenascope_app.gui.views.fit_page import Page
from arenascope_app.gui.views.fit_trials import Trials
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.views.scaling_curve import draw_runs
from arenascope_app.gui.views.wording import dimensions_text
from arenascope_app.gui.wording import duration
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.snapshot import OUR_RUNTIME

_HIGHEST_RATIO = 5  # the floor can take hundreds of times as long, which would flatten the rest
_PREDICTED = LegendEntry("Predicted for a large GPU", "required", "dash", "Roughly, on PCIe 4.")
_MEASURED = LegendEntry("Measured", "total", "dot", "The median of three runs on the adapter in use.")


class _Row(NamedTuple):
    deal: Deal
    measured_ratio: float | None


def _times(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 10 else f"{ratio:,.0f}×"


class TimeChart(Chart):
    def __init__(self, report: Callable[[Exception], object]) -> None:
        super().__init__("Memory against time", report, x="bytes", y="number")
        self._rows: list[_Row] = []
        self._budget = 0
        self._canvas = Painted(self, self._draw)
        self.plot.getAxis("left").rename = lambda at: f"{at:g}×"
        self.hover = self._describe

    def show_rows(self, rows: list[_Row], budget: int) -> None:
        self._rows, self._budget = rows, budget
        widest = rows[0].deal.total_bytes
        ratios = [ratio for each in rows for ratio in (each.deal.predicted_ratio, each.measured_ratio or 1)]
        top = min(max(*ratios, 1.4), _HIGHEST_RATIO)
        self.plot.setRange(xRange=(0, 1.04 * widest), yRange=(0, 1.1 * top), padding=0)
        limit = [LegendEntry(f"Budget {format_bytes(budget)}", "limit", "dash")] * (budget <= widest)
        self.legend.set_entries([_PREDICTED, *[_MEASURED] * any(each[1] for each in rows), *limit])
        self._canvas.redraw()

    def _draw(self, painter: QPainter) -> None:
        canvas, rows = self._canvas, self._rows
        edge = canvas.to_x([self._budget])[0]
        painter.setPen(pen("limit", 1, dashed=True))
        painter.drawLine(QLineF(edge, 0, edge, canvas.area.height()))
        x = canvas.to_x([each.deal.total_bytes for each in rows], exact=True)
        y = canvas.to_y([each.deal.predicted_ratio for each in rows], exact=True)
        points = points_at(x, y)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(pen("required", 2, dashed=True))
        painter.drawPolyline(QPolygonF(points))
        for point in points:
            draw_mark(painter, point, "dot", "required")
        ran = np.array([each.measured_ratio or 0 for each in rows])
        draw_runs(painter, x[ran > 0], canvas.to_y(ran[ran > 0], exact=True), 4.5)

    def _describe(self, x: float, _: float) -> Hover | None:
        if not self._rows:
            return None
        deal, ratio = min(self._rows, key=lambda each: abs(each.deal.total_bytes - x))
        lines: list[tuple[str, str, str | None]] = [("Predicted", _times(deal.predicted_ratio), "required")]
        lines += [("Measured", _times(ratio), "total")] if ratio else []
        return Hover(format_bytes(deal.total_bytes), lines)


class TimePage(Page):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.curve: TradeOff | None = None
        self.trials = Trials(workspace)
        self.chart = TimeChart(workspace.report)
        columns = [
            bytes_column("Total", lambda row: row.deal.total_bytes),
            Column("Predicted", lambda row: row.deal.predicted_ratio, _times, numeric=True),
            Column("Measured", lambda row: row.measured_ratio, _times, numeric=True),
            Column("A run", lambda row: row.deal.ms, duration, numeric=True),
            Column("Slices", lambda row: row.deal.most_slices or None, "{:,}".format, numeric=True),
            bytes_column("Weights streamed", lambda row: row.deal.streamed_bytes or None),
            bytes_column("Tensors on the host", lambda row: row.deal.waiting_bytes or None),
        ]
        self.table = Table("Memory against time", columns, sortable=False)
        self.caption = ElidedLabel(role="muted", elide_end=True)
        self.measure = button("Measure", self._measure, icon="run")
        self.use = button("Use this limit", self._use)
        self._chosen: Deal | None = None
        heading = row(self.caption, self.use, self.measure)
        heading.setStretch(0, 1)
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self.chart)
        splitter.addWidget(holder(column(heading, self.table, spacing=4, margins=(0, 4, 0, 0))))
        splitter.setSizes([560, 440])
        self.arrange(row(), column(splitter))
        self.controls.hide()
        self.table.row_selected.connect(lambda row: self._choose(row.deal))
        self.table.row_activated.connect(self._use)

    def work(self, question: Question) -> None:
        ours = replace(self.workspace.setup.target_on(OUR_RUNTIME), make_fit=True)
        if self.is_new(question.model, question.held, question.values_id, ours):
            self.trials.cancel()
            self.show_busy("Planning")
            asked = replace(question, target=ours)
            self.task.stream(lambda cancel: trade_off(asked.space(cancel)), self._show, self.show_error)
        elif self.curve is not None:
            self._show(self.curve)

    def _show(self, curve: TradeOff) -> None:
        if self._question is None:
            return
        self.curve = curve
        rows = [_Row(deal, curve.measured_ratio(deal)) for deal in curve.deals]
        self.chart.show_rows(rows, self._question.budget.room)
        self.chart.origin = curve.whose
        self.chart.title.setText(curve.target.title)
        at = f" at {dimensions_text(curve.dimensions)}" if curve.dimensions else ""
        self.chart.set_axis_title("bottom", f"planned memory{at}, and time against the whole run")
        self.table.set_rows(rows)
        self.caption.setText(curve.floor or "Planning…")
        self._choose(None)
        self.measure.setText("Measuring…" if self.trials.busy else "Measure")
        can_run = self.workspace.setup.adapter is not None
        self.measure.setEnabled(bool(curve.floor) and can_run and not self.trials.busy)
        self.show_content()

    def _choose(self, deal: Deal | None) -> None:
        self._chosen = deal
        self.use.setEnabled(deal is not None)

    def _use(self) -> None:
        if self._chosen is not None and self.curve is not None:
            setup, limit = self.workspace.setup, self._chosen.budget_bytes
            setup.set_make_fit(True, choose=True)
            setup.set_memory_limit(limit)

    def _measure(self) -> None:
        assert self.curve is not None and self._question is not None
        curve, values = self.curve, self._question.values
        self.trials.start(
            lambda carry_out, _: timed(curve, Bench(carry_out, curve.target, values, is_guest=True)),
            self._show,
            self._show_failure,
        )
        self._show(curve)

    def _show_failure(self, error: Exception) -> None:
        assert self.curve is not None
        self._show(self.curve)
        self.caption.setText(describe(error).text)
