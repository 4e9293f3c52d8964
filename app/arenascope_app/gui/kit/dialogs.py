"""File dialogs. Every one goes through here."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget


def ask_open(parent: QWidget, title: str, filters: str, folder: Path | None = None) -> Path | None:
    """`filters` as Qt spells them: `Models (*.onnx);;All files (*)`."""
    name, _ = QFileDialog.getOpenFileName(parent, title, str(folder or ""), filters)
    return Path(name) if name else None


def ask_folder(parent: QWidget, title: str, start: str) -> str | None:
    return QFileDialog.getExistingDirectory(parent, title, start) or None


def ask_save(parent: QWidget, title: str, suggested: str, filters: str) -> Path | None:
    """A name typed without a suffix gets that of the chosen filter, before any question about replacing."""
    dialog = QFileDialog(parent, title, "", filters)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)

    def use_suffix_of(name_filter: str) -> None:
        dialog.setDefaultSuffix(name_filter.partition("*.")[2].rstrip(")"))

    dialog.filterSelected.connect(use_suffix_of)
    use_suffix_of(filters.split(";;")[0])
    dialog.selectFile(suggested)
    chosen = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return chosen
