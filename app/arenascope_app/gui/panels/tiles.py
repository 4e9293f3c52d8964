"""The headline figures of the snapshot on show."""

from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from arenascope import format_bytes
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit.legend import draw_mark
from arenascope_app.gui.kit.widgets import ElidedLabel, column, label, row, set_tone
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.snapshot import OUR_RUNTIME, Snapshot
from arenascope_app.state.named_history import NamedHistory

_LEAST_TILES = 4


class Tile(QWidget):
    def __init__(self, key: str, color: str, title: str = "") -> None:
        super().__init__()
        self.key, self._color = key, color
        self.runtime = OUR_RUNTIME
        self.title = ElidedLabel(title or glossary.TERMS[key].title, "muted", elide_end=True)
        self.title.setContentsMargins(14 if color else 0, 0, 0, 0)
        self.figure = ElidedLabel(role="figure", elide_end=True)
        self.detail = ElidedLabel(role="caption", elide_end=True)
        self.setLayout(column(self.title, self.figure, self.detail, spacing=1))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def show_bytes(self, count: int | None, detail: str) -> None:
        if count is None:
            self.show_figure(wording.NO_FIGURE, "")
        else:
            self.show_figure(format_bytes(count), detail, f"{count:,} bytes")

    def show_figure(self, figure: str, detail: str, exact: str = "") -> None:
        self.figure.setText(figure)
        self.detail.setText(detail)
        self.setAccessibleName(f"{self.title.text()}: {figure}, {detail}")
        for part in (self.title, self.figure, self.detail):
            part.explain(f"{glossary.tooltip(self.key, self.runtime)}\n\n{exact}")

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._color:
            with QPainter(self) as painter:
                draw_mark(painter, QPointF(4, self.title.geometry().center().y() + 1), "box", self._color)


class Tiles(QFrame):
    """A tile for each figure that the history has, as many as there is room for."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._histories = workspace.histories
        self.setProperty("role", "card")
        self.whose = ElidedLabel(role="origin")
        self.whose.explain(glossary.SCOPE)
        self.remark = label(role="caption", wrap=True)
        set_tone(self.remark, "warning")
        self.total = Tile("total_bytes", "")
        self.fixed = Tile("fixed_bytes", "driver")
        self.weights = Tile("constant_bytes", "weights")
        self.arena = Tile("arena_bytes", "arena")
        self.required = Tile("required_bytes", "required")
        self.cache = Tile("cache_bytes", "cache")
        self.rate = Tile("tokens_per_second", "", "Tokens/s")
        self.retained = Tile("retained_bytes", "retained")
        self.allocations = Tile("device_allocations", "device_allocations", "Allocations")
        self.driver = Tile("driver_and_other", "driver")
        self.gpu = Tile("driver_usage_bytes", "driver", "GPU memory")
        self.host = Tile("host_bytes", "host")
        self.held = Tile("held_bytes", "required")
        self.predicted = Tile("predicted_arena_bytes", "arena")
        self._tiles = (
            *(self.total, self.fixed, self.weights, self.arena, self.required, self.cache, self.rate),
            *(self.retained, self.allocations, self.driver, self.gpu, self.host, self.held, self.predicted),
        )
        self.setLayout(
            column(self.whose, row(*self._tiles, spacing=10), self.remark, spacing=4, margins=(14, 7, 10, 9))
        )
        self._histories.selection_changed.connect(self._show)
        self._histories.appended.connect(self._show)
        self._show()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._show()

    def _show(self) -> None:
        history = self._histories.shown or NamedHistory("")
        shot = self._histories.snapshot or Snapshot(event="load")
        room = max(_LEAST_TILES, self.width() // self.fontMetrics().horizontalAdvance("Driver and other  "))
        shown = self._wanted(history, shot)[:room]
        for tile in self._tiles:
            tile.setVisible(tile in shown)
            tile.runtime = history.runtime
        self.whose.setText(history.whose(self._histories.shown_row))
        self.remark.setText(_why_process_only(history) if history.process_only else "")
        self.remark.setVisible(history.process_only)
        self._show_figures(shot)

    def _wanted(self, history: NamedHistory, shot: Snapshot) -> list[Tile]:
        """The most telling first."""
        if history.target is None and not len(history.history):  # a watch that has just begun
            return [self.host]
        if history.process_only or history.is_watched:
            return [
                tile for tile in (self.gpu, self.host, self.held, self.predicted) if history.has(tile.key)
            ]
        whole = history.has("constant_bytes") or not history.has("arena_bytes")
        wanted = {
            self.total: whole,
            self.arena: True,
            self.cache: history.has("cache_bytes"),
            self.rate: history.has("tokens"),
            self.required: history.has("required_bytes") or not history.has_runs,
            self.fixed: bool(shot.fixed_bytes),
            self.weights: whole and not (shot.fixed_bytes and not shot.constant_bytes),
            self.driver: history.has("driver_usage_bytes") and whole and not history.has("fixed_bytes"),
            self.retained: history.has("retained_bytes"),
            self.allocations: history.has("device_allocations"),
        }
        return [tile for tile, wants in wanted.items() if wants]

    def _show_figures(self, shot: Snapshot) -> None:
        limit, total = shot.memory_limit, shot.total_bytes
        parts = "context + arena" if shot.fixed_bytes else "weights + arena"
        self.total.show_bytes(total, parts if limit is None else f"limit {format_bytes(limit)}")
        self.fixed.show_bytes(shot.fixed_bytes, "with libraries")
        buffers = _counted(shot.constant_buffers, "in {}", "buffer")
        if shot.streamed_bytes:
            buffers = f"+ {format_bytes(shot.streamed_bytes)} streamed"
        self.weights.show_bytes(shot.constant_bytes, "not in the arena" if shot.provider else buffers)
        self.arena.show_bytes(shot.arena_bytes, _in_use(shot))
        self.required.show_bytes(shot.required_bytes, _required_by(shot))
        self.cache.show_bytes(shot.cache_bytes, "part of the arena" if shot.cache_bytes else "")
        rate = wording.NO_FIGURE if shot.tokens_per_second is None else f"{shot.tokens_per_second:,.1f}"
        self.rate.show_figure(rate, _counted(shot.tokens, "over {}", "token"))
        self.retained.show_bytes(shot.retained_bytes, "at its first node")
        self.gpu.show_bytes(shot.driver_usage_bytes, "as the driver counts it")
        self.host.show_bytes(shot.host_bytes, "resident, in the whole process")
        self.held.show_bytes(shot.held_bytes, _counted(shot.held_runs, "of {}", "run"))
        self.predicted.show_bytes(shot.predicted_arena_bytes, shot.model)
        count, of_arena = shot.device_allocations, shot.arena_allocations
        self.allocations.show_figure(
            wording.NO_FIGURE if count is None else f"{count:,}",
            "" if of_arena is None else f"{of_arena:,} for the arena",
        )
        if shot.driver_usage_bytes is None or total is None:
            self.driver.show_bytes(None, "")
        else:
            usage = shot.driver_usage_bytes
            self.driver.show_bytes(usage - total, f"of {format_bytes(usage)} in all")


def _why_process_only(history: NamedHistory) -> str:
    """A session says so in its first row."""
    starts = history.history.rows("load")
    said = history.history[int(starts[-1])].message if len(starts) else ""
    return said or "There are no arena counters here, so this is the memory of a whole process or card."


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
