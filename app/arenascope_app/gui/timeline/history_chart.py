"""One chart of a history's series against its rows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from arenascope_app.gui.kit.chart import Chart
from arenascope_app.gui.timeline.envelope import Envelope, Floats, bucket_edges
from arenascope_app.gui.timeline.series import HOST, LIMIT, SESSION_STARTS, Series
from arenascope_app.gui.timeline.steps import BAND_PIXELS, Steps, Trace
from arenascope_app.monitor.snapshot import EVENTS
from arenascope_app.state.named_history import NamedHistory

_MARK_PIXELS = 16
_REACH = 4  # what is more than so many times the arena would flatten the chart, and is kept off its scale


class HistoryChart(Chart):
    def __init__(self, title: str, report: Callable[[Exception], object], y: str) -> None:
        super().__init__(title, report, y=y)
        self._least_top = 4.0 if y == "count" else 1024.0
        self._headroom = 3 if y == "count" else _MARK_PIXELS
        self._shown = NamedHistory("")
        self._history = self._shown.history
        self._envelopes: dict[Series, Envelope] = {}
        self.box = self.plot.getViewBox()
        self.box.setMouseEnabled(x=True, y=False)
        self.steps = Steps(self.box)
        self.view.setMinimumHeight(72)
        self.plot.getAxis("bottom").rename = self._row_name
        self.plot.getAxis("bottom").move_ticks = self._onto_round_runs
        self.legend.toggled.connect(self.redraw)
        self.box.sigResized.connect(self.redraw)

    def set_history(self, shown: NamedHistory, series: Sequence[Series]) -> None:
        history = self._history = shown.history
        self._shown = shown
        self.legend.switched_off.add(HOST.title)  # beside an arena it dwarfs the rest, and seldom matters
        self._envelopes = {one: Envelope(partial(one.read, history)) for one in (*series, SESSION_STARTS)}

    def mark_row(self, row: int | None) -> None:
        self.steps.selected_row = row
        self.steps.update()

    def redraw(self) -> None:
        self.origin = self._shown.whose()
        low, high = self.box.viewRange()[0]
        length = len(self._history)
        start, stop = max(0, int(low + 0.5)), min(length, int(high + 1.5))
        if start >= stop:
            self.steps.show_traces(np.empty(0, np.intp), [])
            return
        edges = bucket_edges(start, stop, length, int(self.box.width()))
        traces = [Trace(series, *envelope.over(edges)) for series, envelope in self._envelopes.items()]
        present = [trace for trace in traces if not np.isnan(trace.peak)]
        shown = [trace for trace in present if trace.series.title not in self.legend.switched_off]
        lines = [trace for trace in shown if trace.series.look == "line"]
        reach = _REACH * max((trace.peak for trace in lines if not trace.series.towers), default=0.0)
        above = [trace for trace in lines if trace.series.towers and 0 < reach < trace.least]
        shown = [trace for trace in shown if trace not in above]
        reach = max([reach, *(trace.peak for trace in lines if trace not in above)])
        if any(trace.series is LIMIT and trace.peak > reach for trace in present):
            present, shown = ([t for t in some if t.series is not LIMIT] for some in (present, shown))
        self._scale_to(max([self._least_top, *(trace.peak for trace in shown)]), BAND_PIXELS * len(above))
        self.legend.set_entries(
            [t.series.legend_entry(self._shown.runtime) for t in present if t.series is not SESSION_STARTS]
        )
        self.steps.show_traces(edges, shown, above)
        self.plot.getAxis("bottom").picture = None  # the same range may have other names now
        self.plot.getAxis("bottom").update()

    def _scale_to(self, top: float, bands: int) -> None:
        """Leaves `bands` pixels free at the top, with no ticks beside them."""
        headroom = self._headroom + bands
        per_pixel = top / max(10.0, self.box.height() - headroom)
        self.plot.getAxis("left").ceiling = top + self._headroom * per_pixel
        self.box.setYRange(-2 * per_pixel, top + headroom * per_pixel, padding=0)

    def _onto_round_runs(self, rows: list[float], step: float) -> list[float]:
        """Trims and later sessions put run numbers out of step with rows."""
        runs, moved = self._run_numbers(), [-step]
        for row in (row for row in rows if 0 <= row < len(runs)):
            nearest = row - (runs[int(row)] + step // 2) % step + step // 2
            if nearest - moved[-1] >= 0.7 * step and 0 <= nearest < len(runs):
                moved.append(nearest)
        return moved[1:]

    def _row_name(self, value: float) -> str:
        row = round(value)
        if not 0 <= row < len(self._history):
            return ""
        snapshot = self._history[row]
        return {"load": "start", "trim": "trim"}.get(snapshot.event, f"{self._run_numbers()[row]:,.0f}")

    def _run_numbers(self) -> Floats:
        """A watched program's sessions take turns, so their runs are counted together."""
        if self._shown.is_watched:
            return np.cumsum(self._history.codes("event") == EVENTS.index("run"), dtype=np.float64)
        return self._history.column("run")
