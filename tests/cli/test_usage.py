import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from arenascope_app.cli import console
from arenascope_app.cli.commands import build_parser
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.requests import Run, SessionOptions
from arenascope_app.monitor.snapshot import COLUMNS
from arenascope_app.monitor.target import Target
from arenascope_resources import LINEAR
from support.wine import not_under_wine

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def launches(monkeypatch):
    seen = []
    monkeypatch.setattr("arenascope_app.gui.launch", lambda options, _: seen.append(options) or 0)
    return seen


def test_version(cli):
    assert cli("--version").out == f"arenascope {version('arenascope')}\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["pln", LINEAR], "invalid choice"),
        (["run", LINEAR, "--shape", "batch=four"], "whole numbers"),
        (["run", LINEAR, "--repeat", "0"], "from 1 up"),
        (["run", LINEAR, "--repeat", "99999999999"], "at most 10,000,000 runs"),
        (["run", LINEAR, "--value", "x"], "NAME=VALUE"),
        (["run", LINEAR, "--csv", "-", "--json"], "standard output"),
        (["plan", LINEAR, "--budget", "lots"], "512MiB"),
        (["plan", LINEAR, "--step", "99"], "no step 99"),
        (["plan", "absent.onnx"], "absent.onnx"),
        (["fit", LINEAR, "--budget", "1GiB", "--vary", "colour"], "colour"),
        (["scale", LINEAR, "--vary", "colour"], "colour"),
        (["analyze", "absent.csv"], "no such file"),
        (["analyze", LINEAR], "is a model"),
        (["gui", "--shape", "batch=1"], "need a model"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(cli, arguments, words):
    result = cli(*arguments)
    assert result.status == 2
    assert words in result.err


def test_no_command_opens_the_window(cli, launches):
    assert cli().status == cli("模型 é#1.onnx").status == 0
    assert launches == [LaunchOptions(), LaunchOptions(Path("模型 é#1.onnx"))]


def test_gui_keeps_the_remembered_runtime_unless_a_flag_names_one(cli, launches):
    for flags in (
        ["--no-optimize"],
        ["--runtime", "arenascope"],
        ["--provider", "cuda", "--option", "device_id=1"],
    ):
        cli("gui", *flags)
    assert [launch.runtime_given for launch in launches] == [False, True, True]
    assert launches[2].session.target.title == "ONNX Runtime, CUDA, device_id=1"


def test_gui_hands_over_its_runs(cli, launches):
    cli("gui", LINEAR, "--shape", "batch=4", "--adapter", "0", "--memory-limit", "1MiB", "--csv", "out.csv")
    assert launches == [
        LaunchOptions(
            LINEAR,
            SessionOptions(Target(adapter=0), 2**20),
            (Run({"batch": 4}),),
            Path("out.csv"),
            runtime_given=True,
        )
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_window_is_refused_in_words(cli, launches, monkeypatch):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(variable, raising=False)
    result = cli()
    assert (result.status, launches) == (2, [])
    assert "no display" in result.err


@not_under_wine("the variables do not reach the driver's loader")
def test_with_no_driver_planning_works_running_fails_and_qt_is_not_imported(tmp_path):
    script = (
        "import sys; from arenascope_app.cli import main\n"
        "statuses = [main(['plan', sys.argv[1]]), main(['run', sys.argv[1]]), main(['adapters'])]\n"
        "print(statuses, 'PySide6' in sys.modules)"
    )
    nothing = dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), str(tmp_path / "none.json"))
    done = subprocess.run(
        [sys.executable, "-c", script, LINEAR], env=os.environ | nothing, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1] == "[0, 3, 3] False"
    assert "Traceback" not in done.stderr


def test_the_manual_has_every_flag_and_every_column(cli):
    manual = (DOCS / "command-line.md").read_text(encoding="utf-8")
    for command in re.findall(r"^    (\w+) ", build_parser().format_help(), re.MULTILINE):
        for flag in set(re.findall(r"--[a-z-]+", cli(command, "--help").out)):
            assert re.search(rf"{flag}\b", manual), f"{command} {flag}"
    columns = (DOCS / "csv.md").read_text(encoding="utf-8")
    assert [name for name in COLUMNS if f"`{name}`" not in columns] == []


def in_a_process(script, *arguments):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command = [sys.executable, "-c", f"import sys; from arenascope_app.cli import main\n{script}", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", timeout=120)


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_nothing_heavy(flag):
    done = in_a_process("print(main(), {'numpy', 'onnx', 'PySide6', 'tqdm'} & set(sys.modules))", flag)
    assert done.stdout.splitlines()[-1] == "0 set()"


def test_a_window_is_on_show_before_numpy_is_imported_and_only_the_real_one_stays():
    script = """
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QMainWindow
def shown():
    return [each for each in QApplication.topLevelWidgets() if each.isVisible()]
def finish():
    if not any(isinstance(each, QMainWindow) for each in shown()) or len(shown()) > 1:
        return QTimer.singleShot(20, finish)
    shown()[0].close()
class Spy:
    def find_spec(self, name, *_):
        if name == "numpy":
            print([each.windowTitle() for each in shown()])
            QTimer.singleShot(20, finish)
sys.meta_path.insert(0, Spy())
sys.exit(main())"""
    done = in_a_process(script)
    assert (done.returncode, done.stdout.splitlines()[:1]) == (0, ["['Arenascope']"])


@pytest.mark.parametrize(
    "damage",
    ["sys.modules['PySide6'] = None", "os.environ['QT_QPA_PLATFORM'] = 'absent'"],
    ids=["Qt", "plugin"],
)
def test_without_a_console_a_dialog_says_why_the_window_cannot_start(damage):
    if sys.platform == "win32" and "QT_QPA" in damage:
        pytest.skip("Qt first shows a dialog of its own there, which waits for a click")
    script = f"""
import os
from arenascope_app import streams
streams._show_dialog = lambda text: print("Dialog:", text, flush=True)
sys.stderr = None
{damage}
sys.exit(main())"""
    done = in_a_process(script)
    assert done.returncode == 2 and re.match("Dialog: .*cannot.*Qt", done.stdout)


def test_piped_output_keeps_every_script(tmp_path):
    model = shutil.copy(LINEAR, tmp_path / "模型.onnx")
    assert "模型.onnx" in in_a_process("main()", "plan", model).stdout


@pytest.mark.parametrize("command", [("run", LINEAR, "--csv"), ("report", LINEAR, "-o"), ("analyze",)])
def test_a_folder_is_called_a_folder(cli, tmp_path, command):
    result = cli(*command, tmp_path)
    assert result.status == 2 and "it is a folder" in result.err


def test_a_table_keeps_its_columns_under_wide_characters_and_its_numbers_as_written(capsys):
    console.say_table("Title", ("name", "ms"), [("模型", "1.50"), ("007", None)], "<>")
    assert capsys.readouterr().out == "\nTitle\n  name    ms\n  模型  1.50\n  007      -\n"
