"""A comparison on show: a tile for each figure, and the chosen figure's chart and table."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QButtonGroup, QPushButton, QSizePolicy, QSplitter, QStackedWidget, QWidget

from arenascope_app.analysis.comparison import Comparison, Difference
from arenascope_app.gui.kit.table import Column, Table
from arenascope_app.gui.kit.widgets import ElidedLabel, column, plain_tooltip, row, set_tone
from arenascope_app.gui.views.compare_chart import CompareChart
from arenascope_app.gui.views.compare_figures import FIGURES, Digest, Figure, pair_title, ratio_text, tone
from arenascope_app.gui.wording import counted

MAX_SORTED_PAIRS = 5000  # sorting more would stall the window
_MAX_TILES = 4


class Tile(QPushButton):
    def __init__(self, figure: Figure) -> None:
        super().__init__()
        self.figure = figure
        self.change, self.sides = ElidedLabel(role="figure"), ElidedLabel(role="caption")
        labels = (ElidedLabel(figure.title, "caption", elide_end=True), self.change, self.sides)
        for line in labels:
            line.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        layout = column(*labels, spacing=0, margins=(10, 6, 6, 6))
        self.setLayout(layout)
        self.setCheckable(True)
        self.setProperty("role", "tile")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setAccessibleName(figure.title)

    def show_difference(self, difference: Difference) -> None:
        self.change.setText(ratio_text(difference))
        set_tone(self.change, tone(difference) or "")
        self.sides.setText(f"{self.figure.text(difference.a)} → {self.figure.text(difference.b)}")
        self.setAccessibleDescription(f"{self.sides.text()}, {self.change.text()}")
        self.ensurePolished()
        self.setFixedHeight(self.layout().sizeHint().height())  # type: ignore[union-attr]


class CompareResult(QWidget):
    def __init__(self, report: Callable[[Exception], object]) -> None:
        super().__init__()
        self.digest: Digest | None = None
        self._figure: Figure | None = None  # None leaves it to the figure that differs most
        self.tiles = {figure.key: Tile(figure) for figure in FIGURES}
        group = QButtonGroup(self)
        for tile in self.tiles.values():
            group.addButton(tile)
            tile.clicked.connect(partial(self._choose, tile.figure))
        self._by_unit = {"bytes": CompareChart(report, "bytes"), "ms": CompareChart(report, "number")}
        self._charts = QStackedWidget()
        for chart in self._by_unit.values():
            self._charts.addWidget(chart)
            chart.clicked.connect(self._click)
        self.table = Table("Differences", [])
        self.table.row_selected.connect(lambda pair: self.chart.select(pair))
        self.caption = ElidedLabel(role="caption", elide_end=True)
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self._charts)
        splitter.addWidget(self.table)
        splitter.setSizes([550, 450])
        self.whose = ElidedLabel(role="origin")
        layout = column(
            column(self.whose, row(*self.tiles.values(), spacing=8), spacing=4),
            splitter,
            self.caption,
            spacing=8,
        )
        layout.setStretch(1, 1)
        self.setLayout(layout)

    @property
    def chart(self) -> CompareChart:
        chart = self._charts.currentWidget()
        assert isinstance(chart, CompareChart)
        return chart

    def show_digest(self, digest: Digest) -> None:
        if self.digest is not None and digest.names != self.digest.names:
            self.chart.select(None)
        self.digest, comparison, summaries = digest, digest.comparison, digest.summaries
        shown = _worth_a_tile(digest)
        for key, tile in self.tiles.items():
            tile.setVisible(tile.figure in shown)
            tile.show_difference(summaries[key])
            tile.setToolTip(plain_tooltip(tile.figure.tooltip(digest.runtimes)))
        a, b = digest.origins
        self.whose.setText(f"A and B: {a}" if a == b else f"A: {a}  →  B: {b}")
        matched, alone = int(comparison.matched.sum()), int((~comparison.matched).sum())
        how = "by shapes" if comparison.matched_by == "shapes" else "by order, since no shapes are the same"
        rest = f"; {counted(alone, 'run')} on one side only" if alone else ""
        shared = f" All have {', '.join(digest.shared)}." if digest.shared else ""
        slow = " Times are a software adapter's." if digest.software else ""
        self.caption.setText(f"{counted(matched, 'pair')} of runs matched {how}{rest}.{shared}{slow}")
        self._show_figure(
            self._figure if self._figure in shown and self._figure else _most_telling(shown, digest)
        )

    def _choose(self, figure: Figure) -> None:
        self._figure = figure
        self._show_figure(figure)

    def _show_figure(self, figure: Figure) -> None:
        assert self.digest is not None
        comparison, selected = self.digest.comparison, self.chart.selected
        self.tiles[figure.key].setChecked(True)
        self._charts.setCurrentWidget(self._by_unit[figure.key.rpartition("_")[2]])
        self.chart.origin = self.whose.text()
        self.chart.show_figure(self.digest, figure)
        sortable = len(comparison) <= MAX_SORTED_PAIRS
        self.table.horizontalHeader().setSectionsClickable(sortable)
        if not sortable:
            self.table.sort_by(-1)
        self.table.set_rows(range(len(comparison)), _columns(comparison, figure, set(self.digest.shared)))
        self._select(selected)

    def _click(self, x: float, _: float) -> None:
        self._select(self.chart.pair_at(x))

    def _select(self, pair: int | None) -> None:
        self.chart.select(pair)
        self.table.select_index(
            self.table.rows.index(pair) if pair is not None and pair in self.table.rows else None
        )


def _worth_a_tile(digest: Digest) -> list[Figure]:
    """Those that both sides have come first. Another runtime's history lacks several."""
    summaries = digest.summaries
    both = [figure for figure in FIGURES if summaries[figure.key].change is not None]
    if len(set(digest.runtimes)) > 1:  # weights that lie in one's arena would pass for a saving
        both = [figure for figure in both if figure.key != "constant_bytes"]
    for key, stands_in in (("arena_bytes", "total_bytes"), ("wall_ms", "gpu_ms")):
        if summaries[stands_in].change is not None:
            both = [figure for figure in both if figure.key != key]
    one = [
        f
        for f in FIGURES[1:]
        if summaries[f.key].change is None and summaries[f.key] != Difference(None, None)
    ]
    return (both + one)[:_MAX_TILES] or [FIGURES[0]]


def _most_telling(shown: list[Figure], digest: Digest) -> Figure:
    """Weights are the same at every run, so their chart says no more than their tile."""
    summaries = digest.summaries
    if len(set(digest.runtimes)) > 1 and FIGURES[0] in shown:
        return FIGURES[0]  # the parts of the total are not like for like
    by_run = [figure for figure in shown if figure.key in ("total_bytes", "required_bytes", "arena_bytes")]
    return max(by_run or shown, key=lambda figure: abs((summaries[figure.key].ratio or 1) - 1))


def _columns(comparison: Comparison, figure: Figure, shared: set[str]) -> list[Column]:
    def of(pair: int) -> Difference:
        return comparison.difference(figure.key, pair)

    def signed(change: float) -> str:
        return f"{'+' if change > 0 else '−' if change else ''}{figure.text(abs(change))}"

    return [
        Column("Pair", lambda pair: pair + 1, numeric=True),
        Column(
            "Shapes",
            partial(pair_title, comparison, leave_out=shared),
            stretch=True,
            full=partial(pair_title, comparison),
        ),
        Column("A", lambda pair: of(pair).a, figure.text, numeric=True),
        Column("B", lambda pair: of(pair).b, figure.text, numeric=True),
        Column("B − A", lambda pair: of(pair).change, signed, numeric=True, tint=lambda pair: tone(of(pair))),
        Column(
            "Change",
            lambda pair: of(pair).ratio,
            lambda ratio: ratio_text(Difference(1, ratio)),
            numeric=True,
            tint=lambda pair: tone(of(pair)),
            tooltip="B against A. It is copied as B divided by A.",
        ),
    ]
