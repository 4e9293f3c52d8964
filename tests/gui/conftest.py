import gc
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


@pytest.fixture(autouse=True)
def collect_between_tests():
    """As in the application, no collection may start on another thread and destroy Qt objects there."""
    gc.disable()
    yield
    gc.enable()
    gc.collect(1)


@pytest.fixture
def workspace(qtbot):
    """A workspace with a real worker and no window."""
    from arenascope_app.gui.workspace import Workspace

    workspace = Workspace()
    yield workspace
    assert workspace.close(timeout=30)


@pytest.fixture
def window(qtbot, tmp_path):
    """The whole window, with nothing open. `qtbot` fails the test on an exception in any slot."""
    from support.window import open_window

    with open_window(tmp_path / "home") as window:
        yield window


@pytest.fixture
def linear(window):
    """The window with linear.onnx open."""
    from arenascope_resources import LINEAR
    from support.window import drop

    drop(window, LINEAR)
    return window


@pytest.fixture
def answer_dialogs(monkeypatch):
    """Call it with the path that the user will choose in the next file dialogs."""
    from arenascope_app.gui.kit import dialogs

    def answer(path):
        for name in ("ask_open", "ask_save"):
            monkeypatch.setattr(dialogs, name, lambda *_, **__: path)
        return path

    return answer


@pytest.fixture
def ours_alone(monkeypatch):
    """Fit waits to be asked for ONNX Runtime's answer, as it does for a large model. That saves seconds."""
    from arenascope_app.gui.views import fit_other

    monkeypatch.setattr(fit_other, "UNASKED_WEIGHT_BYTES", -1)
