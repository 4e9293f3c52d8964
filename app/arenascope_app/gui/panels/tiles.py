"""The headline figures of the snapshot on show."""

from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from arenascope import format_bytes
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit.legend import draw_mark
from arenascope_app.gui.kit.widgets import ElidedLabel, column, row
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.snapshot import OUR_RUNTIME, Snapshot


class Tile(QWidget):
    def __init__(self, key: str, color: str, title: str = "") -> None:
        super().__init__()
        self._key, self._color = key, color
        self.title = ElidedLabel(title or glossary.TERMS[key].title, "muted", elide_end=True)
        self.title.setContentsMargins(14, 0, 0, 0)
        self.figure = ElidedLabel(role="figure", elide_end=True)
        self.detail = ElidedLabel(role="caption", elide_end=True)
        self.setLayout(column(self.title, self.figure, self.detail, spacing=1))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def show_bytes(self, count: int | None, detail: str) -> None:
        self.show_figure(wording.bytes_or_dash(count), detail, "" if count is None else f"{count:,} bytes")

    def show_figure(self, figure: str, detail: str, exact: str = "") -> None:
        self.figure.setText(figure)
        self.detail.setText(detail)
        self.setAccessibleName(f"{self.title.text()}: {figure}, {detail}")
        for part in (self.title, self.figure, self.detail):
            part.explain(f"{glossary.tooltip(self._key)}\n\n{exact}")

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            draw_mark(painter, QPointF(4, self.title.geometry().center().y() + 1), "box", self._color)


class Tiles(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.setProperty("role", "card")
        self.weights = Tile("constant_bytes", "weights")
        self.arena = Tile("arena_bytes", "arena")
        self.required = Tile("required_bytes", "required")
        self.retained = Tile("retained_bytes", "retained")
        self.allocations = Tile("device_allocations", "device_allocations", "Allocations")
        self.driver = Tile("driver_and_other", "driver")
        tiles = (self.weights, self.arena, self.required, self.retained, self.allocations, self.driver)
        self.setLayout(row(*tiles, spacing=10, margins=(14, 9, 10, 9)))
        workspace.histories.selection_changed.connect(self._show)
        workspace.histories.appended.connect(self._show)
        self._show()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._show()

    def _show(self) -> None:
        shot = self._workspace.histories.snapshot or Snapshot(event="load")
        roomy = self.width() > 5 * self.fontMetrics().horizontalAdvance("Driver and other  ")
        for tile in (self.weights, self.allocations):
            tile.setVisible(shot.runtime == OUR_RUNTIME)
        self.driver.setVisible(shot.runtime == OUR_RUNTIME and (roomy or shot.driver_usage_bytes is not None))
        self.retained.setVisible(shot.runtime != OUR_RUNTIME)
        self.weights.show_bytes(shot.constant_bytes, _counted(shot.constant_buffers, "in {}", "buffer"))
        self.arena.show_bytes(shot.arena_bytes, _in_use(shot))
        self.required.show_bytes(shot.required_bytes, _required_by(shot))
        self.retained.show_bytes(shot.retained_bytes, "in use before the run")
        count, of_arena = shot.device_allocations, shot.arena_allocations
        self.allocations.show_figure(
            wording.NO_FIGURE if count is None else f"{count:,}",
            "" if of_arena is None else f"{of_arena:,} for the arena",
        )
        if shot.driver_usage_bytes is None or shot.constant_bytes is None or shot.arena_bytes is None:
            self.driver.show_bytes(None, "" if shot.arena_bytes is None else "not reported")
        else:
            other = shot.driver_usage_bytes - shot.constant_bytes - shot.arena_bytes
            self.driver.show_bytes(other, f"of {format_bytes(shot.driver_usage_bytes)} in all")


def _counted(count: int | None, phrase: str, noun: str) -> str:
    return "" if count is None else phrase.format(wording.counted(count, noun))


def _in_use(shot: Snapshot) -> str:
    if shot.arena_bytes == 0:
        return "not allocated"
    if shot.arena_bytes is None or shot.required_bytes is None:
        return ""
    return f"{min(100, 100 * shot.required_bytes // shot.arena_bytes)}% in use"


def _required_by(shot: Snapshot) -> str:
    if shot.required_bytes is None:
        return ""
    if shot.event != "run":
        return "by the last good run" if shot.required_bytes else "nothing yet"
    return f"by run {shot.run:,}" + (", on its data" if shot.data_dependent else "")
