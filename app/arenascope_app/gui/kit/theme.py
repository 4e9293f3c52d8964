"""Colours and icons for the light and the dark look. A quantity has one colour everywhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from arenascope_resources import ICONS

_NEUTRAL = "#7d8695"
SERIES_COUNT = 8

# name: (light, dark). The data colours follow Okabe and Ito's hues, which colour-blind people can tell apart.
_COLORS = {
    # Surfaces and text
    "window": ("#f3f4f7", "#16191f"),
    "surface": ("#ffffff", "#1d2129"),
    "raised": ("#e9ebf0", "#2a303b"),
    "border": ("#d9dde4", "#333a47"),
    "grid": ("#eceef2", "#282d37"),
    "text": ("#1c2330", "#e4e8ef"),
    "muted": ("#5f6877", "#98a1b0"),
    "disabled": ("#a3aab5", "#5b6472"),
    "accent": ("#1769c2", "#2f7bd6"),
    "accent_hover": ("#0f559f", "#4a91e6"),
    "link": ("#1769c2", "#72b2f7"),
    "selection": ("#dbe9fa", "#263c59"),
    "good": ("#00785a", "#45cba2"),
    "warning": ("#946000", "#eebb55"),
    "danger": ("#c03d12", "#ff8a66"),
    # Quantities
    "arena": ("#0072b2", "#56b4e9"),
    "required": ("#e08e00", "#f0a830"),
    "weights": ("#009e73", "#2fbf94"),
    "total": ("#39465e", "#ccd5e6"),
    "driver": ("#d982b5", "#d957a8"),
    "retained": ("#d982b5", "#d957a8"),
    "host": ("#7b8494", "#8e98a8"),
    "limit": ("#c03d12", "#ff8a66"),
    "time": ("#6a51b8", "#a794f0"),
    "arena_allocations": ("#0072b2", "#56b4e9"),
    "device_allocations": ("#39465e", "#ccd5e6"),
    "live_allocations": ("#d982b5", "#d957a8"),
    # Things that are only told apart, such as the sides of a comparison
    "series0": ("#0072b2", "#56b4e9"),
    "series1": ("#e08e00", "#f0a830"),
    "series2": ("#009e73", "#2fbf94"),
    "series3": ("#cc79a7", "#d982b5"),
    "series4": ("#6a51b8", "#a794f0"),
    "series5": ("#8fd0f5", "#3d7fb0"),
    "series6": ("#d55e00", "#e8733a"),
    "series7": ("#b5ad2f", "#f0ea9a"),
    # Parts of the arena
    "input": ("#56b4e9", "#8fd0f5"),
    "output": ("#8a3b78", "#a85ac0"),
    "intermediate": ("#e8a02a", "#e8a02a"),
    "scratch": ("#4f5b2a", "#f0ea9a"),
    "cache": ("#6a51b8", "#a794f0"),
    "gaps": ("#aab1bd", "#667081"),
    "idle": ("#dde8f1", "#2b3a4a"),
}


@dataclass(frozen=True, eq=False)
class Theme:
    dark: bool
    colors: Mapping[str, str]

    def color(self, name: str, alpha: float = 1.0) -> QColor:
        color = QColor(self.colors[name])
        color.setAlphaF(alpha)
        return color


LIGHT = Theme(False, {name: pair[0] for name, pair in _COLORS.items()})
DARK = Theme(True, {name: pair[1] for name, pair in _COLORS.items()})


def current() -> Theme:
    """The theme that the application's palette was last set from."""
    return DARK if QGuiApplication.palette().window().color().lightness() < 128 else LIGHT


def color(name: str, alpha: float = 1.0) -> QColor:
    return current().color(name, alpha)


def series(index: int) -> str:
    """The name of a colour that differs from those of the indices near it."""
    return f"series{index % SERIES_COUNT}"


def tint(name: str, strength: float) -> QColor:
    """A colour thinned with the surface. Unlike a translucent one, it hides what is under it."""
    full, surface = color(name), color("surface")
    channels = ((part(full), part(surface)) for part in (QColor.red, QColor.green, QColor.blue))
    return QColor(*(round(strength * own + (1 - strength) * under) for own, under in channels))


def icon(name: str, tint: str | None = None, *, gap: bool = False) -> QIcon:
    """A glyph in a theme colour, or else in a grey that suits both themes.

    `gap` makes it a quarter wider, since a style sheet cannot part a button's icon from its text.
    """
    return _icon(name, _NEUTRAL if tint is None else current().colors.get(tint, tint), gap)


@cache
def _icon(name: str, tint: str, gap: bool) -> QIcon:
    source = (ICONS / f"{name}.svg").read_text(encoding="utf-8")
    result = QIcon()
    for mode, color_name, opacity in ((QIcon.Mode.Normal, tint, 1.0), (QIcon.Mode.Disabled, _NEUTRAL, 0.45)):
        renderer = QSvgRenderer(source.replace("currentColor", color_name).encode())
        for size in (16, 32, 64):
            pixmap = QPixmap(size * 5 // 4 if gap else size, size)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                painter.setOpacity(opacity)
                renderer.render(painter, QRectF(0, 0, size, size))
            result.addPixmap(pixmap, mode)
    return result
