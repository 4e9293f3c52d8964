"""A comparison on show: the answer, a row for each side, and one figure run by run."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QTabWidget, QWidget

from arenascope_app.analysis import lineup_text
from arenascope_app.analysis.comparison import letter
from arenascope_app.analysis.lineup import Lineup
from arenascope_app.analysis.lineup_text import Cell, Measure
from arenascope_app.analysis.wording import TITLES, match_title
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.cards import Scroller
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.table import Column, Table
from arenascope_app.gui.kit.widgets import button, column, holder, label, row
from arenascope_app.gui.views.compare_chart import CompareChart
from arenascope_app.monitor.target import recorded_title

MAX_SORTED_MATCHES = 5000  # sorting more would stall the window
_NO_ROOM_FOR = ("constant_bytes", "required_bytes")  # beside a fit; they can still be charted


class CompareResult(QWidget):
    def __init__(self, report: Callable[[Exception], object], compare_outputs: Callable[[], object]) -> None:
        super().__init__()
        self.lineup: Lineup | None = None
        self._figure: str | None = None  # the user's choice
        self.headline, self.detail = label(role="heading", wrap=True), label(role="muted", wrap=True)
        self.sides = Table("Sides", [Column("Side", str, detail=str)], sortable=False)
        self.sides.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.caption = label(role="caption", wrap=True)
        self.outputs_button = button("Compare outputs", compare_outputs, "link")
        self.outputs_button.setToolTip("Runs each model once more, on the same inputs.")
        self._by_unit = {"bytes": CompareChart(report, "bytes"), "ms": CompareChart(report, "number")}
        self._charts = QStackedWidget()
        for chart in self._by_unit.values():
            self._charts.addWidget(chart)
            chart.view.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
            chart.clicked.connect(lambda x, _: self._select(self.chart.match_at(x)))
        self.table = Table("Runs", [])
        self.table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.table.row_selected.connect(lambda match: self.chart.select(match))
        self.notes = label(role="muted", wrap=True)
        self.figure = Choice("The figure to show by run", 9)
        self.figure.chosen.connect(self._choose)
        self.pages = QTabWidget()
        self.pages.setProperty("role", "bare")
        self.pages.tabBar().setAccessibleName("Run by run")
        self.pages.setMinimumHeight(170)
        self.pages.addTab(self._charts, "Chart")
        self.pages.addTab(self.table, "Runs")
        self.pages.addTab(Scroller(column(self.notes, None, margins=(0, 8, 0, 0))), "Details")
        self.pages.setCornerWidget(holder(row(self.outputs_button, self.figure, margins=(0, 0, 0, 2))))
        content = column(column(self.headline, self.detail, spacing=2), self.sides, self.caption, self.pages)
        content.setStretchFactor(self.pages, 1)
        self.setLayout(column(Scroller(content)))

    @property
    def chart(self) -> CompareChart:
        chart = self._charts.currentWidget()
        assert isinstance(chart, CompareChart)
        return chart

    def show_lineup(self, lineup: Lineup) -> None:
        if self.lineup is not None and lineup.comparison.histories != self.lineup.comparison.histories:
            self.chart.select(None)
        self.lineup = lineup
        headline, *rest = lineup_text.answer(lineup)
        self.headline.setText(headline)
        self.detail.setText(" ".join(rest[:1]))
        measures = lineup_text.measures(lineup)
        shown = [each for each in measures if not (lineup.fits and each.key in _NO_ROOM_FOR)]
        self.sides.set_rows(range(len(lineup.sides)), _side_columns(lineup, shown))
        rows = self.sides.verticalHeader().length() + self.sides.horizontalHeader().sizeHint().height()
        self.sides.setFixedHeight(rows + 4)
        caveats = [lineup_text.matching(lineup), *lineup_text.caveats(lineup)]
        self.caption.setText(wording.for_window(" ".join(caveats)))
        origins = (f"{lineup.label(index)}: {side.whose}." for index, side in enumerate(lineup.sides))
        self.notes.setText("\n".join([*rest[1:], *origins, *lineup_text.conditions(lineup)]))
        lacks_outputs = len(lineup.outputs) < len(lineup.question.sides_with_outputs)
        self.outputs_button.setVisible(lacks_outputs and not lineup.question.outputs)
        self.figure.offer({each.key: each.title for each in measures if each.key in TITLES}, self._figure)
        self._show_figure(self.figure.key or lineup.memory)

    def _choose(self, figure: str) -> None:
        self._figure = figure
        self._show_figure(figure)

    def _show_figure(self, figure: str) -> None:
        assert self.lineup is not None
        count, selected = len(self.lineup.comparison), self.chart.selected
        self._charts.setCurrentWidget(self._by_unit[figure.rpartition("_")[2]])
        self.chart.show_figure(self.lineup, figure)
        self.table.horizontalHeader().setSectionsClickable(count <= MAX_SORTED_MATCHES)
        if count > MAX_SORTED_MATCHES:
            self.table.sort_by(-1)
        self.table.set_rows(range(count), _run_columns(self.lineup, figure))
        self._select(selected)

    def _select(self, match: int | None) -> None:
        self.chart.select(match)
        rows = self.table.rows
        self.table.select_index(rows.index(match) if match is not None and match in rows else None)


def _cell_column(title: str, cell: Callable[[int], Cell], tooltip: str = "") -> Column:
    """It shows a figure with its change, and sorts and copies the figure alone."""
    return Column(
        title,
        lambda index: cell(index).value,
        numeric=True,
        tooltip=tooltip,
        tint=lambda index: cell(index).tone,
        row_text=lambda index: str(cell(index)),
    )


def _side_columns(lineup: Lineup, measures: list[Measure]) -> list[Column]:
    names = Column(
        "Side",
        lambda side: f"{letter(side)}  {lineup.sides[side].name}",
        stretch=True,
        swatch=theme.series,
        detail=lambda side: f"{recorded_title(lineup.sides[side].last)}, measured",
    )
    return [
        names,
        *(_cell_column(_title(each), each.cells.__getitem__, _meaning(lineup, each)) for each in measures),
    ]


def _title(measure: Measure) -> str:
    """The controls name the dimension, and each side's second line covers what was measured."""
    return f"Largest, {measure.basis}".rstrip(", ") if measure.key == "largest" else measure.title


def _meaning(lineup: Lineup, measure: Measure) -> str:
    if measure.key not in TITLES:
        return lineup_text.MEANINGS[measure.key]
    runtimes = {glossary.tooltip(measure.key, side.last.runtime): side.last.runtime for side in lineup.sides}
    texts = (f"{runtime}: {text}" if len(runtimes) > 1 else text for text, runtime in runtimes.items())
    over = "median" if measure.key.endswith("_ms") else "largest"
    return "\n\n".join([*texts, f"This is the {over} of the runs that all sides have."])


def _run_columns(lineup: Lineup, figure: str) -> list[Column]:
    comparison = lineup.comparison

    def cell(side: int, match: int) -> Cell:
        return lineup_text.cell_of(lineup, figure, side, comparison.at(figure, match))

    return [
        Column("Run", lambda match: match + 1, numeric=True),
        Column(
            "Shapes",
            partial(match_title, comparison, leave_out=set(lineup.shared)),
            stretch=True,
            full=partial(match_title, comparison),
        ),
        *(_cell_column(letter(side), partial(cell, side)) for side in range(len(lineup.sides))),
    ]
