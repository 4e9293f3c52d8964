"""The Help page, and the text that goes into a bug report."""

import os
import platform
from collections.abc import Mapping
from importlib import metadata
from itertools import product

from PySide6.QtCore import Qt, qVersion
from PySide6.QtGui import (
    QAction,
    QGuiApplication,
    QKeySequence,
    QTextCursor,
    QTextFrameFormat,
    QTextLength,
    QTextTable,
)
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from arenascope_app.gui import glossary
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.widgets import STRETCH, button, column, frame, row
from arenascope_app.gui.panels.adapter_panel import adapter_facts
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import Failure
from arenascope_app.monitor.spec import format_spec
from arenascope_app.state.devices import Providers

_OTHER_KEYS = (
    ("Run from a size field", "Enter"),
    ("Step a size", "Up, Down"),
    ("Double or halve a size", "Page Up, Page Down"),
    ("Open the selected run in Peak", "Enter, or a double click"),
    ("Follow the newest run again", "Esc"),
    ("Copy from a table", "Ctrl+C"),
)


def version(package: str = "arenascope") -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # a bundle need not carry metadata
        return "unknown"


def shortcuts_markdown(commands: Mapping[str, QAction]) -> str:
    keys = [
        (name, action.shortcut().toString(QKeySequence.SequenceFormat.NativeText))
        for name, action in commands.items()
        if not action.shortcut().isEmpty()
    ]
    rows = "".join(f"| {name} | {key} |\n" for name, key in (*keys, *_OTHER_KEYS))
    return f"# Keyboard\n\n| action | keys |\n| --- | --- |\n{rows}"


class HelpPage(QDialog):
    def __init__(self, parent: QWidget, title: str, markdown: str, width: int) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.page = QTextBrowser()
        self.page.setAccessibleName(title)
        self.page.document().setDocumentMargin(18)
        self.page.setMarkdown(markdown)
        self._dress()
        close = row(STRETCH, button("Close", self.reject))
        self.setLayout(column(frame(column(self.page, margins=4)), close, spacing=10, margins=12))
        self.resize(width, min(680, parent.height() - 40))

    def _dress(self) -> None:
        """Qt's Markdown tables come cramped, with heavy borders."""
        document = self.page.document()
        for table in document.rootFrame().childFrames():
            if isinstance(table, QTextTable):
                look = table.format()
                look.setBorder(0)
                look.setBorderCollapse(True)
                look.setCellPadding(6)
                shares = (24, 42, 34) if table.columns() == 3 else (45, 55)
                look.setColumnWidthConstraints(
                    [QTextLength(QTextLength.Type.PercentageLength, s) for s in shares]
                )
                table.setFormat(look)
                _rule_rows(table)
        block = document.begin()
        while block.isValid():
            if (spacing := block.blockFormat()).headingLevel():
                spacing.setTopMargin(0 if spacing.headingLevel() == 1 else 20)
                spacing.setBottomMargin(8)
                QTextCursor(block).setBlockFormat(spacing)
            block = block.next()


def _rule_rows(table: QTextTable) -> None:
    for place in product(range(table.rows()), range(table.columns())):
        cell = table.cellAt(*place)
        look = cell.format().toTableCellFormat()
        look.setBottomBorder(1)
        look.setBottomBorderStyle(QTextFrameFormat.BorderStyle.BorderStyle_Solid)
        look.setBottomBorderBrush(theme.color("border"))
        cell.setFormat(look)


def show_numbers(parent: QWidget) -> None:
    HelpPage(parent, "What each number means", glossary.markdown(), 860).show()


def diagnostics(workspace: Workspace, failure: Failure | None) -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "onnx", "vulkan", "pyqtgraph"))
    lines = [
        f"Arenascope {version()}",
        f"{platform.platform()}, Python {platform.python_version()}",
        f"Qt {qVersion()} on {QGuiApplication.platformName()}, {packages}",
        *(f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith("VK_")),
    ]
    for adapter in workspace.setup.adapters:
        chosen = (
            ", in use" if workspace.setup.adapter and adapter.index == workspace.setup.adapter.index else ""
        )
        lines.append(f"Adapter {adapter.index}: {adapter.name} ({adapter.kind}{chosen})")
        lines += [f"  {name}: {value}" for name, value, _ in adapter_facts(adapter, None)]
        lines += [f"  Lacks: {feature}" for feature in adapter.missing_features]
    for runtime, devices in workspace.setup.devices.items():
        if isinstance(devices, Providers) and devices.found:
            lines.append(f"{runtime} {devices.version} in {devices.python}: {', '.join(devices.found)}")
        if problem := workspace.setup.readiness(runtime).failure:
            lines.append(problem.text)
    if model := workspace.next_run.plannable:
        lines.append(f"Model: {model.name}, by {model.producer or 'unknown'}, opsets {dict(model.opsets)}")
        lines.append(f"Operators: {dict(model.operators)}")
        lines.append(f"Next run: {format_spec(workspace.next_run.shapes)}; {workspace.setup.options}")
    if snapshot := workspace.histories.snapshot:
        lines.append(f"On show: {snapshot}")
    if failure:
        lines += [f"Last failure: {failure.text}", failure.details]
    return "\n".join(lines).strip() + "\n"
