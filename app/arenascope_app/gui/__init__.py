"""The window. This package is the only importer of Qt."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arenascope_app.monitor.launch import LaunchOptions
    from arenascope_app.watching.record import Record

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def has_display() -> bool:
    """Without one Qt does not raise: it aborts the process."""
    return sys.platform != "linux" or any(map(os.environ.get, _DISPLAY_VARIABLES))


def launch(options: "LaunchOptions", watched: "Record | None" = None) -> int:
    """Shows the window until it is closed, and returns the exit status."""
    from arenascope_app.gui.application import run  # here, so that importing one panel does not import all

    return run(options, watched)
