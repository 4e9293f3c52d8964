"""Writes docs/numbers.md and the screenshots from the program itself.

python docs/regenerate.py [numbers] [images]
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from PySide6.QtWidgets import QApplication

from arenascope_app.gui import glossary
from arenascope_app.gui.views.scaling import AGAINST_TIME
from support.window import (
    button_named,
    click,
    click_tab,
    drop,
    open_window,
    pause,
    run_shapes,
    settle,
    type_into,
)

DOCS = Path(__file__).parent


def write_numbers():
    (DOCS / "numbers.md").write_text(glossary.markdown(), encoding="utf-8", newline="\n")


def write_images():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ.setdefault("QT_SCALE_FACTOR", "1.5")
    application = QApplication([])
    with tempfile.TemporaryDirectory() as home, open_window(Path(home), size=(1320, 780)) as window:

        def capture(name):
            settle(window)
            window.statusBar().clearMessage()
            if focused := application.focusWidget():
                focused.clearFocus()
            pause(100)
            assert window.grab().save(str(DOCS / "images" / f"{name}.png"))

        click(window.welcome.example_button)
        settle(window)
        type_into(window.editor.fields["batch"], 16)
        type_into(window.editor.fields["length"], 512)
        capture("window")
        for title in ("Peak", "Scaling", "Fit"):
            click_tab(window, title)
            capture(title.lower())

        click_tab(window, "Timeline")
        type_into(window.limit_picker.lineEdit(), "8 MiB", enter=True)
        run_shapes(window, batch=64)
        capture("failure")

        click_tab(window, "Scaling")
        window.notices.withdraw("run")
        window.tabs.view("Scaling").first.choose(AGAINST_TIME)
        capture("make-fit")

        window.workspace.setup.set_memory_limit(None)
        type_into(window.editor.fields["batch"], 16)
        click_tab(window, "Compare")
        click(button_named(window.tabs.view("Compare"), "Fused against as written"))
        capture("compare")

        click_tab(window, "Timeline")
        window.workspace.setup.set_runtime("ONNX Runtime")
        for length in (128, 128, 256, 256, 512, 512, 128):
            run_shapes(window, length=length)
        capture("onnxruntime")

        window.workspace.setup.set_runtime("Arenascope")
        settle(window)
        window.preferences.set_theme("dark")
        drop(window, DOCS.parent / "tests" / "data" / "ort" / "ort-leaks.json")
        capture("leak")


if __name__ == "__main__":
    writers = {"numbers": write_numbers, "images": write_images}
    for part in sys.argv[1:] or writers:
        writers[part]()
