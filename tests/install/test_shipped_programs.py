"""Each way of shipping gives a program that works outside the checkout."""

import csv
import io
import os
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from arenascope_resources import LINEAR
from support.histories import MIB, REFERENCE

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
RUNS = [flag for batch in REFERENCE for flag in ("--shape", f"batch={batch}")]
ARENA = [0, *[MIB] * 3, *[4 * MIB] * 3]
PATIENCE_SECONDS = 180


def release(what, folder):
    command = [sys.executable, ROOT / "packaging" / "release.py", what, "--output", folder / "dist"]
    return Path(subprocess.check_output(command, text=True).splitlines()[-1])


def pip_install(requirement, folder):
    venv.create(folder / "venv", with_pip=True, symlinks=os.name != "nt")
    scripts = folder / "venv" / SCRIPTS
    subprocess.run(
        [scripts / "python", "-m", "pip", "install", "-q", "--no-compile", requirement], check=True
    )
    assert shutil.which("arenascope-gui", path=scripts)
    return scripts / "arenascope"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    return pip_install(release("wheel", folder), folder)


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is not a Git checkout")
    return pip_install(f"git+{ROOT.as_uri()}", tmp_path_factory.mktemp("git"))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    shutil.unpack_archive(release("bundle", folder), folder / "moved here")
    shutil.rmtree(folder / "dist")
    return folder / "moved here" / "arenascope" / "arenascope"


@pytest.fixture(params=["wheel", "git", "bundle"])
def program(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def elsewhere(tmp_path):
    """A folder with the model, and an environment with neither Python nor a shader compiler on its path."""
    shutil.copy(LINEAR, tmp_path)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return {"cwd": tmp_path, "env": variables | {"PATH": str(tmp_path), "QT_QPA_PLATFORM": "offscreen"}}


def arena_sizes(text):
    return [int(row["arena_bytes"]) for row in csv.DictReader(io.StringIO(text))]


def test_the_command_line_plays_the_reference_case(program, elsewhere):
    done = subprocess.run(
        [program, "run", LINEAR.name, *RUNS, "--csv", "-"], capture_output=True, text=True, **elsewhere
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert arena_sizes(done.stdout) == ARENA


def test_a_history_is_read_back_into_a_report(program, elsewhere):
    profile = ROOT / "tests" / "data" / "ort" / "ort-settles.json"
    (elsewhere["cwd"] / "old.csv").write_text("event,run,arena_bytes,model\nrun,1,1024,Jürgen\n", "cp1252")
    subprocess.run([program, "report", "old.csv", profile, "-o", "out.html"], check=True, **elsewhere)
    assert "No leak" in (elsewhere["cwd"] / "out.html").read_text(encoding="utf-8")


def test_onnx_runtime_is_found_in_another_environment_and_its_absence_is_explained(program, elsewhere):
    command = [program, "run", LINEAR.name, "--runtime", "onnxruntime", "--csv", "-"]
    done = subprocess.run([*command, "--python", sys.executable], capture_output=True, text=True, **elsewhere)
    assert (done.returncode, done.stderr) == (0, "")
    assert arena_sizes(done.stdout)[-1] >= 1 << 20
    done = subprocess.run(command, capture_output=True, text=True, **elsewhere)
    assert done.returncode == 2
    assert "pip install onnxruntime" in done.stderr


def test_the_window_plays_the_reference_case(program, elsewhere):
    log = elsewhere["cwd"] / "window.csv"
    if os.name == "nt":
        program = program.with_name("arenascope-gui")  # the launcher without a console
    command = [program, "gui", LINEAR.name, *RUNS, "--csv", log]
    deadline = time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **elsewhere) as process:
        while process.poll() is None and time.monotonic() < deadline:
            if log.exists() and log.read_bytes().count(b"\n") > len(ARENA):
                break
            time.sleep(0.2)
        process.kill()
        assert "Traceback" not in process.stderr.read()
    assert arena_sizes(log.read_text(encoding="utf-8")) == ARENA


def test_the_bundle_has_its_notices_and_leaves_the_driver_s_libraries_to_the_system(bundle):
    notices = (bundle.parent / "THIRD-PARTY-NOTICES.txt").read_text(encoding="utf-8")
    listed = {
        line.split()[0].lower().rstrip(",")
        for line in notices.partition("=")[0].splitlines()
        if line[:2] == "  "
    }
    assert {
        "python",
        "qt",
        "icu",
        "numpy",
        "onnx",
        "protobuf",
        "pyqtgraph",
        "vulkan",
        "cffi",
        "tqdm",
        "chardet",
        "ijson",
        "jinja2",
    } <= listed
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
    for name in ("libstdc++", "libvulkan.so", "libreadline", "onnxruntime"):
        assert list(bundle.parent.rglob(f"{name}*")) == []
