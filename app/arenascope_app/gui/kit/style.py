"""Dresses the application in a theme: palette, font and style sheet."""

from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QFontInfo, QPalette
from PySide6.QtWidgets import QApplication

from arenascope_app.gui.kit.theme import DARK, LIGHT, Theme
from arenascope_resources import ICONS, STYLE_SHEET

_Role = QPalette.ColorRole
_ROLES = {
    "window": (_Role.Window, _Role.AlternateBase),
    "surface": (_Role.Base, _Role.Button, _Role.ToolTipBase, _Role.Light),
    "border": (_Role.Mid, _Role.Midlight, _Role.Dark),
    "text": (_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.ToolTipText, _Role.HighlightedText),
    "muted": (_Role.PlaceholderText,),
    "selection": (_Role.Highlight,),
    "link": (_Role.Link, _Role.LinkVisited),
    "accent": (_Role.Accent,),
}


def theme_named(name: str) -> Theme:
    """`light`, `dark`, or else the desktop's."""
    if name in ("light", "dark"):
        return DARK if name == "dark" else LIGHT
    return DARK if QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark else LIGHT


def apply_theme(theme: Theme) -> None:
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    if not application.styleSheet():
        application.setStyle("Fusion")
        _choose_font()
    palette = QPalette()
    for name, roles in _ROLES.items():
        for role in roles:
            palette.setColor(role, theme.color(name))
    for role in _ROLES["text"]:
        palette.setColor(QPalette.ColorGroup.Disabled, role, theme.color("disabled"))
    sheet = _style_sheet(theme)
    if sheet != application.styleSheet():  # setting it restyles every widget
        application.setPalette(palette)
        application.setStyleSheet(sheet)


def _choose_font() -> None:
    """Keeps the desktop's font. DejaVu is what Qt falls back to with no desktop, and it is very wide."""
    font = QApplication.font()
    if QFontInfo(font).family().startswith("DejaVu"):
        narrower = [family for family in ("Inter", "Noto Sans") if QFontDatabase.hasFamily(family)]
        font.setFamilies([*narrower, font.family()])
        QApplication.setFont(font)


def _style_sheet(theme: Theme) -> str:
    points = QFontInfo(QApplication.font()).pointSizeF()
    sizes = {"small": points * 0.92, "large": points * 1.15, "figure": points * 1.6, "hero": points * 2}
    return Template(STYLE_SHEET.read_text(encoding="utf-8")).substitute(
        theme.colors,
        icons=ICONS.as_posix(),
        **{name: f"{size:.1f}pt" for name, size in sizes.items()},
    )
