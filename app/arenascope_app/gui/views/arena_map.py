"""The arena by step and offset: one rectangle for each tensor."""

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter

from arenascope import format_bytes
from arenascope_app.analysis.grouping import By, Groups, group
from arenascope_app.analysis.occupancy import Indices, Occupancy
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.canvas import Canvas, Numbers, Rectangles, blend, ink_on
from arenascope_app.gui.kit.chart import Chart, pen
from arenascope_app.gui.kit.legend import LegendEntry
from arenascope_app.gui.views.wording import PARTS, short_name

_MAX_LABELS = 150
_MIN_LABEL_WIDTH = 56
_REACH_PIXELS = 3
_CROWDED = 10_000
_OTHER = "gaps"  # the colour of what has no group, or one too small for a colour of its own
_OPERATOR_SERIES = (0, 2, 3, 4, 6, 7)  # without the hues of inputs and intermediates, which stand above it


class ArenaMap(Canvas):
    def __init__(self, chart: Chart) -> None:
        super().__init__(chart)
        self.occupancy: Occupancy | None = None
        self.selected: int | None = None
        self.by: By = "operator"
        self._groups = Groups([], np.zeros(0, np.intp))
        self._colors = np.array([_OTHER])  # of each group, and last of what has none
        self._matches: Indices | None = None
        self._line_height = chart.fontMetrics().height()
        self._layers: list[Rectangles] = []
        self._labels: list[tuple[QRectF, int]] = []

    def set_occupancy(self, occupancy: Occupancy) -> None:
        self.occupancy, self.selected, self._matches = occupancy, None, None
        # Kept as a picture, a crowded map need not be drawn again when only the cursor moves over it.
        crowded = len(occupancy.tensors) > _CROWDED
        self.setCacheMode(self.CacheMode.DeviceCoordinateCache if crowded else self.CacheMode.NoCache)
        self.color_by(self.by)

    def color_by(self, by: By) -> None:
        self.by = by
        if self.occupancy is not None:
            self._groups = group(self.occupancy, by)
            colors = [_color(by, place, name) for place, name in enumerate(self._groups.names)]
            self._colors = np.array([*colors, _OTHER])
        self.redraw()

    def group_of(self, index: int) -> tuple[str, str]:
        """The name of a tensor's group, if it has one, and its colour."""
        place = self._groups.of_tensor[index]
        return "" if place < 0 else self._groups.names[place], str(self._colors[place])

    def legend(self) -> list[LegendEntry]:
        """Empty where there are so many layers that colours repeat."""
        if self.by == "layer" and not 0 < len(self._groups.names) <= theme.SERIES_COUNT:
            return []
        entries = [
            LegendEntry(PARTS[name][0] if self.by == "kind" else name.rpartition("/")[2], color, "box", name)
            for at, (name, color) in enumerate(zip(self._groups.names, self._colors.tolist(), strict=False))
            if color != _OTHER and (name != "cache" or at in self._groups.of_tensor)
        ]
        if _OTHER in self._colors[self._groups.of_tensor]:
            entries.append(LegendEntry("other", _OTHER, "box"))
        return entries

    @property
    def has_groups(self) -> bool:
        return bool(self._groups.names)

    def set_matches(self, matches: Indices | None) -> None:
        """Fades every other tensor. None shows all alike."""
        self._matches = matches
        self.redraw()

    def select(self, index: int | None) -> None:
        self.selected = index
        self.update()

    def tensor_at(self, step: float, offset: float) -> int | None:
        """A tensor thinner than a pixel is found from a few pixels away."""
        steps, nbytes = self.box.viewPixelSize()
        reach = (steps * _REACH_PIXELS, nbytes * _REACH_PIXELS)
        return None if self.occupancy is None else self.occupancy.find(step, offset, reach=reach)

    def prepare(self) -> None:
        self._layers, self._labels = [], []
        if (arena := self.occupancy) is None:
            return
        (first, last), (low, high) = self.box.viewRange()
        seen = (arena.stop > first) & (arena.start < last) & (arena.high > low) & (arena.low < high)
        seen &= arena.high > arena.low
        if self._matches is not None:
            matching = np.zeros_like(seen)
            matching[self._matches] = True
            self._add_layers(arena, np.flatnonzero(seen & ~matching), alpha=0.16)
            seen &= matching
        shown = np.flatnonzero(seen)
        self._add_layers(arena, shown, alpha=1.0)
        left, top, right, bottom = self._corners(arena, shown)
        roomy = np.flatnonzero((right - left >= _MIN_LABEL_WIDTH) & (bottom - top >= self._line_height))
        for at in roomy[:_MAX_LABELS]:
            place = QRectF(left[at], top[at], right[at] - left[at], bottom[at] - top[at])
            self._labels.append((place.intersected(self.area).adjusted(4, 0, -4, 0), int(shown[at])))

    def draw(self, painter: QPainter) -> None:
        if (arena := self.occupancy) is None:
            return
        for layer in self._layers:
            layer.draw(painter)
        metrics = painter.fontMetrics()
        for place, index in self._labels:
            tensor = arena.tensors[index]
            text = metrics.elidedText(short_name(tensor.name), Qt.TextElideMode.ElideLeft, int(place.width()))
            if place.height() >= 2 * self._line_height + 4:
                text += f"\n{format_bytes(tensor.nbytes)}"
            painter.setPen(ink_on(theme.color(self.group_of(index)[1])))
            painter.drawText(place, Qt.AlignmentFlag.AlignCenter, text)
        if self.selected is not None:
            left, top, right, bottom = (edge[0] for edge in self._corners(arena, np.array([self.selected])))
            painter.setPen(pen("text", 2))
            painter.setBrush(theme.color("text", 0.15))
            painter.drawRect(QRectF(left, top, right - left, bottom - top))

    def _corners(self, arena: Occupancy, indices: Indices) -> tuple[Numbers, Numbers, Numbers, Numbers]:
        """At least a pixel each way, and a pixel apart from the neighbours where there is room."""
        left, right = self.to_x(arena.start[indices]), self.to_x(arena.stop[indices])
        top, bottom = self.to_y(arena.high[indices]), self.to_y(arena.low[indices])
        right = np.maximum(left + 1, right - (right - left >= 3))
        top = np.minimum(bottom - 1, top + (bottom - top >= 3))
        return left, top, right, bottom

    def _add_layers(self, arena: Occupancy, indices: Indices, alpha: float) -> None:
        colors = self._colors[self._groups.of_tensor[indices]]
        names, counts = np.unique(colors, return_counts=True)
        # The commonest go first, so that rarer ones stay visible where they share pixels.
        for name in names[np.argsort(-counts)].tolist():
            corners = self._corners(arena, indices[colors == name])
            # Zoomed out, most tensors cover the very pixels of another. One of each is enough.
            packed = np.column_stack(corners).astype(np.int16).view(np.int64)
            _, distinct = np.unique(packed, return_index=True)
            color = blend(theme.color("surface"), theme.color(name), alpha)
            self._layers.append(Rectangles(color, *(corner[distinct] for corner in corners)))


def _color(by: By, place: int, name: str) -> str:
    if by == "kind":
        return name
    if by == "layer":
        return theme.series(place)
    return theme.series(_OPERATOR_SERIES[place]) if place < len(_OPERATOR_SERIES) else _OTHER
