"""The window. This package is the only importer of Qt."""

from arenascope_app.monitor.launch import LaunchOptions


def launch(options: LaunchOptions) -> int:
    """Shows the window until it is closed, and returns the exit status."""
    from arenascope_app.gui.application import run  # here, so that importing one panel does not import all

    return run(options)
