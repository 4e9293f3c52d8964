"""Offers back the histories of launches that were killed or crashed."""

from functools import partial
from pathlib import Path

from arenascope_app.gui.opener import Opener
from arenascope_app.gui.panels.notices import Notice, Notices
from arenascope_app.monitor import journal
from arenascope_app.monitor.files import HistoryFile


def offer(notices: Notices, opener: Opener, folder: Path | None) -> None:
    """Whatever the answer, each is offered once and then kept with the earlier histories."""
    lost = journal.abandoned(folder)
    if not lost:
        return

    def recover() -> None:
        for entry in reversed(lost):
            opener.open_journal(partial(_read_and_keep, entry))

    def dismiss() -> None:
        for entry in lost:
            entry.keep()

    notice = Notice(
        "link",
        "Arenascope did not close properly",
        f"Its snapshots are safe ({lost[0].model}, last written {lost[0].modified:%Y-%m-%d %H:%M}).",
        "If you dismiss this, they stay under File > Earlier histories.",
        [("Recover the history", recover)],
        dismiss,
    )
    notices.post("recovery", notice)


def _read_and_keep(entry: journal.Abandoned) -> HistoryFile:
    try:
        return entry.read()
    finally:
        entry.keep()
