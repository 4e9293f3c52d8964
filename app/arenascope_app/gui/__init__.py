"""The window. This package is the only importer of Qt."""

from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.watching.record import Record


def launch(options: LaunchOptions, watched: Record | None = None) -> int:
    """Shows the window until it is closed, and returns the exit status."""
    from arenascope_app.gui.application import run  # here, so that importing one panel does not import all

    return run(options, watched)
