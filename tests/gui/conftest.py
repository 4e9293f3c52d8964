import os
import threading

import pytest

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


@pytest.fixture(scope="session", autouse=True)
def themed(qapp):
    from arenascope_app.gui.kit import style, theme

    style.apply_theme(theme.LIGHT)


@pytest.fixture(autouse=True)
def no_leaked_threads():
    """Set up first and so torn down last: by then every window and workspace has been closed."""
    before = set(threading.enumerate())
    yield
    started = [thread for thread in set(threading.enumerate()) - before if "arenascope" in thread.name]
    for thread in started:
        thread.join(0.5)
    assert not [thread.name for thread in started if thread.is_alive()]


@pytest.fixture
def workspace(qtbot):
    """A workspace with a real worker and no window."""
    from arenascope_app.gui.workspace import Workspace

    workspace = Workspace()
    yield workspace
    assert workspace.close(timeout=30)
