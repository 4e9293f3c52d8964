"""The timeline's charts, and their link to the table."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.legend import HoverCard
from arenascope_app.gui.timeline.envelope import Envelope, bucket_edges
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.state.named_history import NamedHistory
from support.window import cells, click, pause, run_shapes, settle, type_into

MIB = 1 << 20


@pytest.fixture
def played(window):
    window.opener.play_reference()
    settle(window)
    return window


def point(chart, x, y):
    return chart.view.mapFromScene(chart.box.mapViewToScene(QPointF(x, y)))


def has_color(chart, x, y, name):
    """Whether the chart as painted has this colour within a pixel of a data point."""
    image, centre = chart.view.grab().toImage(), point(chart, x, y)
    return any(image.pixelColor(centre + QPoint(0, dy)).rgb() == theme.color(name).rgb() for dy in (-1, 0, 1))


def marked_rows(chart, title):
    (trace,) = (trace for trace in chart.steps.traces if trace.series.title == title)
    return chart.steps.edges[:-1][~np.isnan(trace.highs)].tolist()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 40_000), min_size=1, max_size=3), st.integers(1, 300), st.randoms())
def test_the_envelope_is_the_least_and_greatest_of_each_bucket(lengths, pixels, random):
    values = np.random.default_rng(pixels).normal(size=max(lengths))
    values[::3] = np.nan
    envelope = Envelope(lambda start, stop: values[start:stop])
    for length in sorted(lengths):  # as a history grows
        start = random.randrange(length)
        stop = random.choice([length, random.randrange(start, length) + 1])
        edges = bucket_edges(start, stop, length, pixels)
        assert edges[0] <= start and stop <= edges[-1] <= length and len(edges) <= pixels + 2
        buckets = [[v for v in part.tolist() if v == v] or [np.nan] for part in np.split(values, edges)[1:-1]]
        np.testing.assert_array_equal(
            envelope.over(edges), [list(map(min, buckets)), list(map(max, buckets))]
        )


def test_bytes_and_counters_are_painted_on_charts_of_their_own(played):
    memory, counts = played.tabs.view("Timeline").memory, played.tabs.view("Timeline").allocations
    assert has_color(memory, 2, MIB, "arena") and has_color(memory, 6, 4 * MIB, "arena")
    assert not has_color(memory, 2, 4 * MIB, "arena")
    assert has_color(memory, 4, 16, "weights") and has_color(memory, 6, 0, "required")
    assert has_color(counts, 2, 2, "device_allocations") and has_color(counts, 5, 2, "arena_allocations")
    assert memory.box.viewRange()[1][1] > 4 * MIB and counts.box.viewRange()[1][1] < 10
    assert marked_rows(memory, "Growth") == [4]


def test_selection_is_shared_by_chart_table_and_tiles(played):
    timeline = played.tabs.view("Timeline")
    QTest.mouseClick(
        timeline.memory.view.viewport(), Qt.MouseButton.LeftButton, pos=point(timeline.memory, 2, MIB)
    )
    assert timeline.table.currentIndex().row() == timeline.allocations.steps.selected_row == 2
    assert played.tiles.arena.figure.text() == "1 MiB"
    for _ in range(2):
        QTest.keyClick(timeline.table, Qt.Key.Key_Down)
    assert timeline.memory.steps.selected_row == 4
    assert played.tiles.arena.detail.text() == "100% in use"
    click(timeline.follow_button)
    assert timeline.memory.steps.selected_row is None
    assert played.tiles.required.detail.text() == "by run 6"


def test_hover_shows_the_snapshot_and_enter_opens_its_peak(played):
    timeline = played.tabs.view("Timeline")
    QTest.mouseMove(timeline.memory.view.viewport(), point(timeline.memory, 4, MIB))
    card = played.findChild(HoverCard)
    assert card.isVisible() and card.content.title == "Run 4: grew for a larger need"
    assert ("Arena", "4 MiB", "arena") in card.content.rows
    assert card.content.note.startswith("batch=262144\nArenascope, measured")
    played.workspace.histories.select(4)
    QTest.keyClick(timeline.table, Qt.Key.Key_Return)
    assert played.tabs.current_title == "Peak" and not card.isVisible()


def test_a_failed_run_and_the_limit_are_marked(linear):
    type_into(linear.limit_picker.lineEdit(), "3 MiB", enter=True)
    for batch in (4, 262144, 4):
        run_shapes(linear, batch=batch)
    memory = linear.tabs.view("Timeline").memory
    assert marked_rows(memory, "Failed") == [2]
    assert marked_rows(memory, "Limit less weights") == [1, 2, 3]


def test_a_spike_in_the_newest_of_many_rows_is_painted_and_zoom_is_shared(window):
    level = Snapshot(event="run", run=1, arena_bytes=MIB, arena_allocations=1)
    history = History([level] * 50_002 + [Snapshot(event="run", run=2, arena_bytes=64 * MIB)])
    window.workspace.histories.show(NamedHistory("long", history))
    pause(10)
    timeline = window.tabs.view("Timeline")
    memory = timeline.memory
    assert len(memory.steps.edges) <= memory.box.width() + 2
    assert any(has_color(memory, 50_002 - back, 60 * MIB, "arena") for back in (0, 50, 100))

    place = QPointF(point(memory, 25_000, MIB))
    still = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False)
    wheel = QWheelEvent(place, memory.view.viewport().mapToGlobal(place), QPoint(), QPoint(0, 600), *still)
    QApplication.sendEvent(memory.view.viewport(), wheel)
    assert memory.box.viewRange()[0] == pytest.approx(timeline.allocations.box.viewRange()[0])
    assert memory.box.viewRange()[1][1] < 2 * MIB, "the spike is out of sight, so the axis fits the rest"
    click(memory.reset_button)
    assert memory.box.viewRange()[1][1] > 64 * MIB


def test_the_legend_switches_a_series_by_keyboard(played):
    memory = played.tabs.view("Timeline").memory
    QTest.keyClick(memory.legend, Qt.Key.Key_Space)
    assert not has_color(memory, 2, MIB, "arena")


def test_a_chart_saves_as_png_and_as_real_vectors(played, tmp_path, answer_dialogs):
    memory = played.tabs.view("Timeline").memory
    for name in ("chart.png", "chart.svg"):
        answer_dialogs(tmp_path / name)
        memory.ask_save()
    image = QImage(str(tmp_path / "chart.png"))
    assert image.width() >= 2 * memory.width()
    assert theme.color("arena").rgb() in np.frombuffer(image.constBits(), np.uint32)
    drawing = ElementTree.parse(tmp_path / "chart.svg").getroot()
    assert {"Memory", "Arena", "4 MiB"} <= {text.strip() for text in drawing.itertext()}
    assert not drawing.findall(".//{*}image")


def test_large_weights_do_not_flatten_the_arena(window):
    shapes = ("batch_size=16,sequence_length=512", "image_width=1024,image_height=1024")
    runs = [
        Snapshot(event="run", run=run, shapes=spec, constant_bytes=500 * MIB, arena_bytes=run * MIB)
        for run, spec in enumerate(shapes, 1)
    ]
    window.workspace.histories.show(NamedHistory("heavy", History(runs)))
    pause(10)
    timeline = window.tabs.view("Timeline")
    memory = timeline.memory
    assert memory.box.viewRange()[1][1] < 4 * MIB
    assert [(trace.series.title, trace.peak) for trace in memory.steps.above] == [("Weights", 500 * MIB)]
    memory.legend.toggle(memory.legend.entries[0])
    assert has_color(memory, 1, 500 * MIB, "weights"), "with the arena hidden, the weights set the scale"
    assert cells(timeline.table, "Shapes") == [
        "batch=16, sequence=512",
        "image_width=1024, image_height=1024",
    ]
