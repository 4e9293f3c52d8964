"""One plan explained: its charts, and the tensors, weights and times that go with them."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSpinBox, QSplitter, QStackedWidget, QTabBar, QWidget

from arenascope import Plan, format_bytes
from arenascope_app.analysis.folding import as_one, folded_tensors
from arenascope_app.analysis.made_to_fit import slices_text
from arenascope_app.analysis.occupancy import Indices
from arenascope_app.gui.kit.widgets import ElidedLabel, button, column, holder, label, row
from arenascope_app.gui.views import peak_tables
from arenascope_app.gui.views.controls import Notice
from arenascope_app.gui.views.peak_charts import PeakCharts
from arenascope_app.gui.views.peak_subject import Explained
from arenascope_app.gui.views.peak_tables import StepRow, TensorRow
from arenascope_app.gui.views.share_bar import Share, ShareBar
from arenascope_app.gui.views.wording import PARTS
from arenascope_app.gui.wording import counted, duration

TENSORS, WEIGHTS, TIMES = range(3)
MAX_MATCHES_LISTED = 2000


class PeakDetails(QSplitter):
    def __init__(self, report: Callable[[Exception], object], measure: Callable[[], object]) -> None:
        super().__init__(Qt.Orientation.Vertical)
        self.shown: Explained | None = None
        self._query = ""
        self._matches: Indices | None = None
        self.charts = PeakCharts(report)
        self.tensors = peak_tables.tensor_table()
        self.weights = peak_tables.weight_table()
        self.steps = peak_tables.step_table()
        self.breakdown = ShareBar("The arena at this step")
        self.missed = Notice()
        self.summary = ElidedLabel(role="muted", elide_end=True)
        self.summary.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.step = QSpinBox(prefix="Step ")
        self.step.setAccessibleName("Step")
        self.step.setKeyboardTracking(False)
        self.to_peak = button("Peak", self.go_to_peak)
        self.to_peak.setAccessibleName("Go to the peak")
        self.measure = button("Measure GPU time", measure, "primary", icon="run")
        self._invitation = QWidget()
        hint = label("Runs this shape twice on the device, and times each step of the second run.", "muted")
        self._invitation.setLayout(column(None, row(None, self.measure, None), row(None, hint, None), None))

        self.tabs = QTabBar(expanding=False, usesScrollButtons=False)
        self.tabs.setAccessibleName("Details")
        for title in ("Tensors", "Weights", "GPU time"):
            self.tabs.addTab(title)
        self._pages = QStackedWidget()
        for page in (self.tensors, self.weights, self.steps, self._invitation):
            self._pages.addWidget(page)
        self._pages.setMinimumHeight(72)
        heading = row(self.tabs, self.summary, self.step, self.to_peak)
        heading.setStretch(1, 1)
        self.addWidget(self.charts)
        self.addWidget(holder(column(heading, self.breakdown, self.missed, self._pages, spacing=4)))
        self.setChildrenCollapsible(False)
        self.setSizes([640, 360])

        self.tabs.currentChanged.connect(self._show_tab)
        self.step.valueChanged.connect(self._show_step)
        self.charts.step_chosen.connect(self._choose_step)
        self.charts.tensor_chosen.connect(self.choose_tensor)
        self.tensors.row_selected.connect(lambda row: self.choose_tensor(row.place))
        self.tensors.row_activated.connect(lambda row: self.charts.zoom_to(row.place))
        self.steps.row_selected.connect(lambda row: self.step.setValue(row.number))

    def show_plan(self, shown: Explained) -> None:
        self.shown = shown
        plan, times = shown.arena.plan, shown.step_ms or ()
        self.charts.set_plan(shown.arena, shown.step_ms)
        weight_bytes = plan.constant_bytes + plan.streamed_bytes
        self.weights.set_rows([(weight, weight.nbytes / (weight_bytes or 1)) for weight in plan.weights])
        total_ms = sum(times) or 1
        self.steps.set_rows([StepRow(at, plan.steps[at], ms, ms / total_ms) for at, ms in enumerate(times)])
        self.step.blockSignals(True)
        self.step.setRange(0, shown.arena.step_count - 1)
        self.step.setValue(shown.arena.peak_step)
        self.step.blockSignals(False)
        self._find_matches()
        self._show_step()
        self._show_tab()

    def go_to_peak(self) -> None:
        if self.shown is not None:
            self.step.setValue(self.shown.arena.peak_step)

    def search(self, text: str) -> None:
        """Lists the matching tensors of every step, and fades the others on the map."""
        self._query = text.strip()
        if self.shown is not None:
            self.tabs.setCurrentIndex(TENSORS)
            self._find_matches()
            self._list_tensors()
            self._show_tab()

    def next_match(self) -> None:
        if self._matches is not None and self.tensors.rows:
            following = (self.tensors.currentIndex().row() + 1) % len(self.tensors.rows)
            self.choose_tensor(self.tensors.rows[following].place)

    def choose_tensor(self, place: int, step: int | None = None) -> None:
        """Selects a tensor on the map and in the table, at a step of its life."""
        assert self.shown is not None
        tensor = self.shown.arena.tensors[place]
        self.tabs.setCurrentIndex(TENSORS)
        self.charts.select(place)
        if step is not None or not tensor.first_step <= self.step.value() <= tensor.last_step:
            self.step.setValue(tensor.first_step if step is None else step)
        self._select_row()

    def _choose_step(self, step: int) -> None:
        self.step.setValue(step)
        if self.tabs.currentIndex() == TIMES:
            listed = (at for at, one in enumerate(self.steps.rows) if one.number == step)
            self.steps.select_index(next(listed, None))

    def _find_matches(self) -> None:
        assert self.shown is not None
        self._matches = self.shown.arena.search(self._query) if self._query else None
        self.charts.map.set_matches(self._matches)
        if self._matches is not None:
            self._list_tensors()

    def _show_step(self) -> None:
        assert self.shown is not None
        step = self.step.value()
        self.charts.set_step(step)
        self.to_peak.setEnabled(step != self.shown.arena.peak_step)
        parts = self.shown.arena.plan.breakdown(step, self.shown.arena_bytes)
        self.breakdown.set_shares(
            [Share(PARTS[part][0], size, part, PARTS[part][1]) for part, size in parts.items()]
        )
        if self._matches is None:
            self._list_tensors()
        self._summarise()

    def _list_tensors(self) -> None:
        assert self.shown is not None
        arena = self.shown.arena
        places = (
            arena.alive_at(self.step.value()) if self._matches is None else self._matches[:MAX_MATCHES_LISTED]
        )
        listed = {arena.tensors[place]: place for place in places.tolist()}
        if self._matches is None:
            rows = [
                TensorRow(tuple(map(listed.__getitem__, x.items)), as_one(x)) for x in folded_tensors(listed)
            ]
        else:
            rows = [TensorRow((place,), tensor) for tensor, place in listed.items()]
        self.tensors.set_rows(rows)
        self._select_row()

    def _select_row(self) -> None:
        listed = (at for at, one in enumerate(self.tensors.rows) if self.charts.map.selected in one.places)
        self.tensors.select_index(next(listed, None))

    def _show_tab(self) -> None:
        if self.shown is None:
            return
        tab = self.tabs.currentIndex()
        self._pages.setCurrentIndex(tab + (tab == TIMES and self.shown.step_ms is None))
        self.breakdown.setVisible(tab == TENSORS and self._matches is None)
        self.charts.show_times(tab == TIMES)
        self._summarise()

    def _summarise(self) -> None:
        assert self.shown is not None
        plan, tab = self.shown.arena.plan, self.tabs.currentIndex()
        if tab == WEIGHTS:
            weight_bytes = plan.constant_bytes + plan.streamed_bytes
            text = f"{format_bytes(weight_bytes)} in {counted(len(plan.weights), 'weight')}"
            text += f", {format_bytes(plan.streamed_bytes)} streamed" if plan.streamed_bytes else ""
        elif tab == TIMES:
            times = self.shown.step_ms
            text = f"{duration(sum(times))} in {counted(len(times), 'step')}" if times else ""
        elif self._matches is None:
            live = format_bytes(plan.live_bytes[self.step.value()])
            text = f"{live} alive, {format_bytes(self.shown.arena_bytes)} arena"
        else:
            text = f"{counted(len(self._matches), 'tensor')} found"
            if len(self._matches) > MAX_MATCHES_LISTED:
                text += f", the largest {MAX_MATCHES_LISTED:,} listed"
        self.summary.setText(text)
        remarks = f"{slices_text(plan, self.step.value())} {_missed_text(plan, self.step.value())}"
        self.missed.say(remarks.strip() if tab == TENSORS and self._matches is None else "")


def _missed_text(plan: Plan, step: int) -> str:
    """The dearest of the fusions that did not apply and cost memory at this step."""
    if not (costly := plan.missed_at(step)):
        return ""
    dearest, *others = costly
    text = f"{dearest} That takes {format_bytes(dearest.bytes_at(step))} here"
    rest = format_bytes(sum(missed.bytes_at(step) for missed in others))
    return f"{text}, and {len(others):,} more like it {rest}." if others else f"{text}."
