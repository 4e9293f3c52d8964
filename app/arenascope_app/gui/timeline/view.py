"""The Timeline tab. Its charts and its table share one selection."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QSplitter, QStackedLayout, QTabWidget, QWidget

from arenascope_app.gui import wording
from arenascope_app.gui.kit.legend import Hover
from arenascope_app.gui.kit.table import Table
from arenascope_app.gui.kit.widgets import EmptyState, button, column
from arenascope_app.gui.timeline import rows, series
from arenascope_app.gui.timeline.card_chart import CardChart
from arenascope_app.gui.timeline.history_chart import HistoryChart
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.requests import NewSession, OpenModel
from arenascope_app.state.named_history import NamedHistory

_LEAST_ROWS_SHOWN = 7
_COUNTS = ("device_allocations", "arena_allocations", "live_sessions")
_OPTIONAL = (*_COUNTS, "driver_usage_bytes", "tokens")


class TimelineView(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._source: NamedHistory | None = None
        self._rows = rows.HistoryRows(NamedHistory(""))
        self._zoomed = False
        self._kind: tuple[bool, ...] | None = None

        self.memory = HistoryChart("Memory", workspace.report, "bytes")
        self.allocations = HistoryChart("Allocations", workspace.report, "count")
        self._charts = (self.memory, self.allocations)
        for chart in self._charts:
            chart.hover = self._hover
            chart.clicked.connect(self._select_near)
            chart.double_clicked.connect(self._open_peak)
            chart.reset_requested.connect(self._show_everything)
            chart.box.sigRangeChangedManually.connect(lambda _, chart=chart: self._zoom_like(chart))
        self.follow_button = button("Back to the latest", self._follow, "link")
        self.follow_button.setToolTip("Clear the selection and follow new runs again (Esc).")
        self.memory.header.insertWidget(2, self.follow_button)
        self.table = Table("Snapshots", rows.snapshot_columns(NamedHistory("")), sortable=False)
        self.table.row_selected.connect(lambda row: workspace.histories.select(row.index))
        self.table.row_activated.connect(self._open_peak)
        self._last_scroll_end = 0
        self.table.verticalScrollBar().rangeChanged.connect(self._keep_newest_in_sight)
        follow = QShortcut(QKeySequence(Qt.Key.Key_Escape), self, self._follow)
        follow.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        self.nodes = Table("Largest nodes", rows.NODE_COLUMNS)
        self._tables = QTabWidget(tabBarAutoHide=True)
        self._tables.setProperty("role", "bare")
        # It would pass the focus to its tab bar even while that is hidden, and Tab would stop there.
        self._tables.setFocusProxy(None)  # type: ignore[arg-type]
        self._tables.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._tables.tabBar().setAccessibleName("Tables")
        self._tables.addTab(self.table, "Snapshots")

        self.splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self.splitter.setObjectName("timeline")
        for part, share in ((self.memory, 220), (self.allocations, 130), (self._tables, 200)):
            self.splitter.addWidget(part)
            self.splitter.setStretchFactor(self.splitter.count() - 1, share // 10)
        self.splitter.setSizes([220, 130, 200])
        self._content = QWidget()
        self.card = CardChart(workspace)
        self.card.view.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self._content.setLayout(layout := column(self.card, self.splitter, margins=(12, 8, 12, 6)))
        layout.setStretch(0, 2)
        layout.setStretch(1, 3)
        self.empty = EmptyState()
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self.empty)
        self._pages.addWidget(self._content)

        workspace.histories.changed.connect(self.refresh)
        workspace.histories.appended.connect(self.refresh)
        workspace.queue.changed.connect(self._choose_page)
        workspace.setup.changed.connect(self.refresh)
        workspace.models.changed.connect(self.refresh)
        workspace.histories.selection_changed.connect(self._show_selection)
        self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        self._choose_page()
        if not self.isVisible():
            return
        shown = self._workspace.histories.shown
        # What a history has is known only with its first row.
        kind = (shown.process_only, *map(shown.has, _OPTIONAL)) if shown else None
        if self._source is not shown or kind != self._kind:
            self._kind = kind
            self._take_source(shown)
        has_card = self._has_card()
        self.card.setVisible(has_card)
        self.allocations.setVisible(shown is not None and any(map(shown.has, _COUNTS)) and not has_card)
        if has_card:
            self.card.refresh()
        self.table.rows_appended()
        last = max(len(self._rows), _LEAST_ROWS_SHOWN) - 0.5
        for chart in self._charts:
            chart.box.setLimits(xMin=-0.5, xMax=last, minXRange=4)
            if not self._zoomed:
                chart.box.setXRange(-0.5, last, padding=0)
            chart.redraw()

    def _has_card(self) -> bool:
        models, histories = self._workspace.models, self._workspace.histories
        return models.are_several and bool(models.moments) and histories.shown is histories.live

    def _take_source(self, source: NamedHistory | None) -> None:
        self._source = source
        shown = source or NamedHistory("")
        self._rows = rows.HistoryRows(shown)
        self._set_zoomed(False)
        of_a_process = shown.process_only or shown.is_watched
        self.memory.set_history(shown, series.BYTES_OF_A_PROCESS if of_a_process else series.BYTES)
        self.allocations.set_history(shown, series.COUNTS)
        self.memory.title.setText("Process memory" if of_a_process else "Memory")
        self.allocations.title.setText("Held by the program" if shown.is_watched else "Allocations")
        self.table.set_rows(self._rows, rows.snapshot_columns(shown))
        self.nodes.set_rows(shown.nodes)
        if shown.nodes and self._tables.count() == 1:
            self._tables.addTab(self.nodes, "Largest nodes")
        elif not shown.nodes:
            self._tables.removeTab(1)
        self._show_selection()

    def _choose_page(self) -> None:
        workspace = self._workspace
        shown = workspace.histories.shown
        if shown is not None and (record := workspace.watches.of(shown)) and not len(shown.history):
            self._pages.setCurrentWidget(self.empty)
            if record.is_over:
                self.empty.show_message("Nothing was seen", "The program ended at once.", icon="warning")
            else:
                self.empty.show_message(f"Watching {shown.name}", "Waiting for its first figures.", busy=True)
            return
        if shown is not None and (
            shown is not workspace.histories.live or shown.has_runs or self._has_card()
        ):
            self._pages.setCurrentWidget(self._content)
            return
        self._pages.setCurrentWidget(self.empty)
        job = next(iter(workspace.queue.state.jobs), None)
        if job is not None and not workspace.queue.state.paused:
            loading = isinstance(job.request, OpenModel | NewSession)
            kernels = workspace.next_run.has_plans and not loading
            detail = "The first run also builds the kernels for this adapter." if kernels else ""
            title = "Loading the weights" if loading else "Running"
            self.empty.show_message(title, detail, busy=True, action=("Cancel", workspace.queue.cancel))
        elif (failure := workspace.setup.failure) and failure.kind == "adapter":
            self.empty.show_message(
                "Runs need a Vulkan adapter",
                "Peak, Scaling and Fit are planned, and work without one. ONNX Runtime needs none.",
                action=("Show Peak", lambda: workspace.show_view("Peak")),
            )
        elif workspace.setup.estimates:
            self.empty.show_message(
                "Runs need a GPU",
                "There is no CUDA provider here. Next run, Scaling and Fit give estimates for it.",
                action=("Show Fit", lambda: workspace.show_view("Fit")),
            )
        elif failure:
            self.empty.show_message(
                "Nothing can run here", wording.for_window(failure.message), icon="warning"
            )
        else:
            self.empty.show_message(
                "No runs yet",
                "Each run adds a point here. Sweep a dimension to watch the arena grow, or drop a CSV of "
                "shapes to replay them. Peak, Scaling and Fit need no run.",
                action=("Run", workspace.run),
            )

    def _keep_newest_in_sight(self, _start: int, end: int) -> None:
        bar = self.table.verticalScrollBar()
        if bar.value() >= self._last_scroll_end and self._workspace.histories.selected_row is None:
            bar.setValue(end)
        self._last_scroll_end = end

    def _row_at(self, x: float) -> int | None:
        return round(x) if 0 <= round(x) < len(self._rows) else None

    def _hover(self, x: float, y: float) -> Hover | None:
        row = self._row_at(x)
        if row is None or self._source is None:
            return None
        return rows.hover(self._rows[row], self._source.whose(row))

    def _select_near(self, x: float) -> None:
        self._workspace.histories.select(self._row_at(x))

    def _open_peak(self) -> None:
        source, snapshot = self._workspace.histories.shown, self._workspace.histories.snapshot
        if source and source.model and snapshot and snapshot.run and snapshot.event != "trim":
            self._workspace.show_view("Peak")

    def _follow(self) -> None:
        self._workspace.histories.select(None)
        self._show_everything()
        self.table.scrollToBottom()

    def _show_selection(self) -> None:
        if self._source is not self._workspace.histories.shown:
            return  # shown once the tab is
        row = self._workspace.histories.selected_row
        self.table.rows_appended()
        self.table.select_index(row)
        self.follow_button.setVisible(row is not None)
        for chart in self._charts:
            chart.mark_row(row)
        low, high = self.memory.box.viewRange()[0]
        if self._zoomed and row is not None and not low <= row <= high:
            self.memory.box.translateBy(x=row - (low + high) / 2)
            self._zoom_like(self.memory)

    def _zoom_like(self, leader: HistoryChart) -> None:
        low, high = leader.box.viewRange()[0]
        self._set_zoomed(high - low < max(len(self._rows), _LEAST_ROWS_SHOWN) - 0.01)
        for chart in self._charts:
            chart.box.setXRange(low, high, padding=0)
            chart.redraw()

    def _show_everything(self) -> None:
        self._set_zoomed(False)
        self.refresh()

    def _set_zoomed(self, zoomed: bool) -> None:
        self._zoomed = zoomed
        self.memory.reset_button.setVisible(zoomed)
