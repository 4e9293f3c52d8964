"""Live bytes above the arena map or the GPU times. They share the axis of steps, its zoom and a cursor."""

from collections.abc import Callable, Sequence
from typing import get_args

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter
from PySide6.QtWidgets import QSizePolicy, QWidget

from arenascope import Plan, format_bytes
from arenascope_app.analysis.grouping import By
from arenascope_app.analysis.occupancy import KINDS, Occupancy
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.canvas import Canvas, StepBars, draw_tag
from arenascope_app.gui.kit.chart import Chart, pen
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.legend import Hover, LegendEntry, draw_mark
from arenascope_app.gui.kit.widgets import ElidedLabel, column
from arenascope_app.gui.views.arena_map import ArenaMap
from arenascope_app.gui.views.wording import PARTS
from arenascope_app.gui.wording import duration, shape_text

_KEYS = "Left and Right move by a step, P goes to the peak, plus and minus zoom, and 0 shows everything."
_LEGEND = [LegendEntry(PARTS[kind][0], kind, "box", PARTS[kind][1]) for kind in KINDS]


class StepCursor(Canvas):
    """Marks the chosen step, and on one chart also the peak."""

    def __init__(self, chart: Chart) -> None:
        super().__init__(chart, layer=0)
        self.step = 0
        self.focused = False
        self.peak: tuple[int, int] | None = None

    def draw(self, painter: QPainter) -> None:
        left, middle, right = self.to_x([self.step, self.step + 0.5, self.step + 1])
        if right - left > 5:
            painter.fillRect(QRectF(left, 0, right - left - 1, self.area.height()), theme.color("text", 0.1))
        painter.setPen(pen("link", 2) if self.focused else pen("text", 1))
        painter.drawLine(QLineF(middle, 0, middle, self.area.height()))
        if self.peak is not None and 0 <= (x := float(self.to_x(self.peak[0] + 0.5))) <= self.area.width():
            y = float(self.to_y(float(self.peak[1])))
            draw_mark(painter, QPointF(x + 0.5, y), "dot", "text")
            above = y - painter.fontMetrics().height() / 2 - 1
            draw_tag(painter, self.area, x, above, f"Peak {format_bytes(self.peak[1])}", "text")


class SliceBands(Canvas):
    """A band along the top for each stretch of steps that runs in slices. Inner ones lie below outer ones."""

    def __init__(self, chart: Chart) -> None:
        super().__init__(chart, layer=0)
        self.plan: Plan | None = None

    def draw(self, painter: QPainter) -> None:
        metrics = painter.fontMetrics()
        for each in self.plan.slices if self.plan else ():
            assert self.plan is not None
            left, right = self.to_x([each.first_step, each.last_step + 1])
            left, right = max(left, 0), min(right, self.area.width())
            depth = self.plan.slices_at(each.first_step).index(each)
            band = QRectF(left, depth * (metrics.height() + 1), right - left - 1, metrics.height())
            painter.fillRect(band, theme.color("link", 0.16))
            texts = f"{each.count:,} slices along axis {each.axis}", f"×{each.count:,}", ""
            text = next(text for text in texts if not text or metrics.horizontalAdvance(text) < band.width())
            painter.setPen(theme.color("text"))
            painter.drawText(band, Qt.AlignmentFlag.AlignCenter, text)


class PeakCharts(QWidget):
    step_chosen = Signal(int)
    tensor_chosen = Signal(int, int)  # its index in the occupancy, and a step at which it is alive

    def __init__(self, report: Callable[[Exception], object]) -> None:
        super().__init__()
        self._arena: Occupancy | None = None
        self._times: Sequence[float] | None = None
        self.live_chart = Chart("Live bytes", report)
        self.map_chart = Chart("Arena map", report)
        self.time_chart = Chart("GPU time", report, y="number")
        self._charts = (self.live_chart, self.map_chart, self.time_chart)
        self._live_bars, self._time_bars = StepBars(self.live_chart), StepBars(self.time_chart)
        self.map = ArenaMap(self.map_chart)
        self.slices = SliceBands(self.live_chart)
        self._cursors = [StepCursor(chart) for chart in self._charts]

        self.coloring = Choice("Colour the map", 8)
        self.coloring.offer({by: f"by {by}" for by in get_args(By)}, self.map.by)
        self.coloring.chosen.connect(self._color_map)
        self.map_hint = ElidedLabel(role="muted", elide_end=True)
        self.map_chart.title.setToolTip("Offset by step. Scroll to zoom, and drag to pan.")
        self.map_chart.header.insertWidget(1, self.map_hint)
        self.map_chart.header.insertWidget(3, self.coloring)

        self.time_chart.legend.set_entries([LegendEntry("Milliseconds by step", "time", "box")])
        self.live_chart.plot.getAxis("bottom").setStyle(showValues=False)
        self.live_chart.plot.getAxis("bottom").setHeight(8)  # room for the lower half of the label 0
        self.live_chart.hover = self.time_chart.hover = self._describe_step
        self.map_chart.hover = self._describe_tensor
        for chart in self._charts:
            chart.plot.setMouseEnabled(x=True, y=chart is self.map_chart)
            chart.view.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
            chart.plot.sigRangeChanged.connect(self._follow_range)
            chart.reset_requested.connect(self.show_everything)
            chart.clicked.connect(self._click_map if chart is self.map_chart else self._click_step)
        self.time_chart.hide()
        layout = column(*self._charts, spacing=0)
        for index, stretch in enumerate((3, 5, 5)):
            layout.setStretch(index, stretch)
        self.setLayout(layout)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Live bytes and arena map")
        self.setAccessibleDescription(_KEYS)

    def set_plan(self, arena: Occupancy, times: Sequence[float] | None) -> None:
        self._arena, self._times = arena, times
        peak_bytes = arena.plan.live_bytes[arena.peak_step]
        self.live_chart.legend.set_entries(_LEGEND[not arena.plan.cache_bytes :])
        self._live_bars.set_data(arena.live_by_kind, KINDS)
        self._time_bars.set_data(np.array([times or ()], np.float64), ["time"])
        self.map.set_occupancy(arena)
        self._show_map_legend()
        self._cursors[0].peak = (arena.peak_step, peak_bytes)
        for chart in self._charts:
            chart.plot.setLimits(xMin=0, xMax=arena.step_count, minXRange=min(4, arena.step_count))
        self.map_chart.plot.setLimits(yMin=0, yMax=self._top(), minYRange=min(256.0, self._top()))
        self.slices.plan = arena.plan
        self.slices.update()
        depth = max((len(arena.plan.slices_at(each.first_step)) for each in arena.plan.slices), default=0)
        self.live_chart.plot.setYRange(0, max(1, peak_bytes) * (1.3 + 0.35 * depth), padding=0)
        self.time_chart.plot.setYRange(0, (max(times or [0]) or 1) * 1.08, padding=0)
        self.show_everything()

    def show_times(self, wanted: bool) -> None:
        """Puts the GPU times, where there are any, in the map's place."""
        shown = wanted and self._times is not None
        self.map_chart.setVisible(not shown)
        self.time_chart.setVisible(shown)

    def set_step(self, step: int) -> None:
        for cursor in self._cursors:
            cursor.step = step
            cursor.update()
        low, high = self.map_chart.plot.viewRange()[0]
        if not low <= step + 0.5 <= high:
            self.map_chart.plot.getViewBox().translateBy(x=step + 0.5 - (low + high) / 2)

    def select(self, index: int | None) -> None:
        """Outlines a tensor, and pans to it if it is out of sight."""
        self.map.select(index)
        low, high = self.map_chart.plot.viewRange()[1]
        arena = self._arena
        if arena is not None and index is not None and (arena.high[index] < low or arena.low[index] > high):
            middle = (arena.low[index] + arena.high[index]) / 2
            self.map_chart.plot.getViewBox().translateBy(y=middle - (low + high) / 2)

    def zoom_to(self, index: int) -> None:
        assert self._arena is not None
        arena = self._arena
        steps = max(6, (arena.stop[index] - arena.start[index]) / 2)
        nbytes = 2 * (arena.high[index] - arena.low[index])
        self.map_chart.plot.setRange(
            xRange=(arena.start[index] - steps, arena.stop[index] + steps),
            yRange=(arena.low[index] - nbytes, arena.high[index] + nbytes),
            padding=0,
        )

    def show_everything(self) -> None:
        if self._arena is not None:
            self.map_chart.plot.setRange(
                xRange=(0, self._arena.step_count), yRange=(0, self._top()), padding=0
            )

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            for cursor in self._cursors:
                cursor.focused = event.type() == QEvent.Type.FocusIn
                cursor.update()
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step, key = self._cursors[0].step, Qt.Key(event.key())
        if self._arena is None:
            return
        moves = {
            Qt.Key.Key_Left: step - 1,
            Qt.Key.Key_Right: step + 1,
            Qt.Key.Key_Home: 0,
            Qt.Key.Key_End: self._arena.step_count - 1,
            Qt.Key.Key_P: self._arena.peak_step,
        }
        zooms = {Qt.Key.Key_Plus: 0.5, Qt.Key.Key_Equal: 0.5, Qt.Key.Key_Minus: 2.0}
        if key in moves:
            self.step_chosen.emit(self._step_at(moves[key]))
        elif key in zooms:
            self.map_chart.plot.getViewBox().scaleBy(x=zooms[key], center=(step + 0.5, 0))
        elif key == Qt.Key.Key_0:
            self.show_everything()
        else:
            super().keyPressEvent(event)

    def _color_map(self, by: By) -> None:
        self.map.color_by(by)
        self._show_map_legend()

    def _show_map_legend(self) -> None:
        entries = self.map.legend()
        self.map_chart.legend.set_entries(entries)
        hint = "point at a tensor for its layer" if self.map.has_groups else "the nodes' names show no layers"
        self.map_hint.setText(hint)
        self.map_hint.setVisible(not entries)

    def _top(self) -> float:
        assert self._arena is not None
        return max(1, self._arena.plan.required_bytes) * 1.02

    def _step_at(self, x: float) -> int:
        assert self._arena is not None
        return min(max(0, int(x)), self._arena.step_count - 1)

    def _tallest_step_near(self, x: float) -> int:
        """The step that is drawn at `x`, where several share its pixel."""
        assert self._arena is not None
        reach = self.live_chart.plot.getViewBox().viewPixelSize()[0]
        first, last = (self._step_at(x + sign * reach * (reach > 0.5)) for sign in (-1, 1))
        heights = self._times if self._times and self.time_chart.underMouse() else self._arena.plan.live_bytes
        return max(range(first, last + 1), key=heights.__getitem__)

    def _follow_range(self, box: object, ranges: list[list[float]]) -> None:
        # pyqtgraph's own links go by place on screen, and so drift while a chart is hidden.
        for chart in self._charts:
            if not np.allclose(chart.plot.viewRange()[0], ranges[0], rtol=0):
                chart.plot.setXRange(*ranges[0], padding=0)
        if self._arena is not None:
            width = max(chart.left_axis_need() for chart in self._charts)
            for chart in self._charts:
                chart.plot.getAxis("left").setWidth(width)
            whole = [(0.0, self._arena.step_count), (0.0, self._top())]
            zoomed = not np.allclose(self.map_chart.plot.viewRange(), whole)
            for chart in self._charts[1:]:
                chart.reset_button.setVisible(zoomed)

    def _click_step(self, x: float, _: float) -> None:
        self.setFocus()
        self.step_chosen.emit(self._tallest_step_near(x))

    def _click_map(self, x: float, y: float) -> None:
        self.setFocus()
        index = self.map.tensor_at(x, y)
        if index is None or self._arena is None:
            self.step_chosen.emit(self._step_at(x))
        else:
            tensor = self._arena.tensors[index]
            self.tensor_chosen.emit(index, min(max(int(x), tensor.first_step), tensor.last_step))

    def _describe_step(self, x: float, _: float) -> Hover | None:
        if self._arena is None:
            return None
        index = self._tallest_step_near(x)
        step = self._arena.plan.steps[index]
        rows: list[tuple[str, str, str | None]] = [
            (PARTS[kind][0], format_bytes(nbytes), kind)
            for kind, nbytes in zip(KINDS, self._arena.live_by_kind[:, index], strict=True)
            if nbytes
        ]
        rows.append(("Live", format_bytes(self._arena.plan.live_bytes[index]), None))
        if self._times is not None:
            rows.append(("GPU time", duration(self._times[index]), None))
        more = f" and {len(step.nodes) - 3} more" if len(step.nodes) > 3 else ""
        return Hover(f"Step {index}: {step.primitive}", rows, "\n".join(step.nodes[:3]) + more)

    def _describe_tensor(self, x: float, y: float) -> Hover | None:
        index = self.map.tensor_at(x, y)
        if index is None or self._arena is None:
            return None
        tensor = self._arena.tensors[index]
        rows: list[tuple[str, str, str | None]] = [
            (tensor.kind.capitalize(), format_bytes(tensor.nbytes), tensor.kind),
            ("Shape", f"{shape_text(tensor.shape)} {tensor.dtype}", None),
            ("Steps", f"{tensor.first_step} to {tensor.last_step}", None),
            ("Offset", f"{tensor.offset:,}", None),
            ("Producer", tensor.producer, None),
            ("Last reader", tensor.last_reader, None),
        ]
        name, color = self.map.group_of(index)
        if name and self.map.by != "kind":
            rows[:1] = [(*rows[0][:2], None), (self.map.by.capitalize(), name, color)]
        return Hover(tensor.name, rows)
