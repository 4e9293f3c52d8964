"""Machines on which something is missing, and the validation that the tests rely on."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import arenascope
from arenascope import AdapterError, Session
from arenascope.vk import instance as instance_module
from support.session_models import affine, affine_bytes, run_affine
from support.wine import not_under_wine

TESTS = Path(__file__).parents[1]
validated = pytest.mark.skipif(
    os.environ["ARENASCOPE_VALIDATION"] != "1", reason="validation is switched off"
)


def python(*arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300
    )


@pytest.fixture
def no_instance_yet(monkeypatch, own_device):
    monkeypatch.setattr(instance_module, "_instance", None)


def test_without_a_loader_planning_works_and_a_session_says_what_to_install(tmp_path):
    (tmp_path / "model.onnx").write_bytes(affine_bytes())
    script = """
        import sys

        class NoLoader:
            def find_spec(self, name, *_):
                if name == "vulkan":
                    raise OSError("Cannot find Vulkan SDK version.")

        sys.meta_path.insert(0, NoLoader())
        import arenascope

        print(arenascope.load(sys.argv[1]).plan({"batch": 4}).arena_bytes)
        try:
            arenascope.Session(sys.argv[1])
        except arenascope.AdapterError as error:
            print(error)
    """
    result = python("-c", textwrap.dedent(script), str(tmp_path / "model.onnx"))
    assert result.stdout.startswith("1048576\nThe Vulkan loader is not installed."), result.stderr
    assert "libvulkan1" in result.stdout


@not_under_wine("the variables do not reach the driver's loader")
def test_no_driver_is_said_and_not_remembered(no_instance_yet, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        for variable in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
            patch.setenv(variable, str(tmp_path / "none.json"))
        with pytest.raises(AdapterError, match=r"No Vulkan driver was found.*mesa-vulkan-drivers"):
            arenascope.adapters()
    assert arenascope.adapters()[0].index == 0


def test_a_driver_without_its_hardware(spy, no_instance_yet):
    spy.fail("VK_ERROR_INITIALIZATION_FAILED", "vkEnumeratePhysicalDevices")
    with pytest.raises(AdapterError, match="driver is installed, but it found no device"):
        Session(affine())
    assert not spy.objects()


def test_a_session_takes_the_adapter_that_is_asked_for():
    wanted = arenascope.choose_adapter(arenascope.adapters())
    for request in (None, wanted.index, wanted.kind, wanted.name[1:].upper()):
        with Session(affine(), request) as session:
            assert (session.info().adapter, session.info().adapter_kind) == (wanted.name, wanted.kind)
    with pytest.raises(AdapterError, match="No adapter matches 'no such card'") as refusal:
        Session(affine(), "no such card")
    assert wanted.name in str(refusal.value)


def test_a_software_adapter_reports_no_budget():
    with Session(affine()) as session:
        run_affine(session, 3)
        info = session.info()
    if info.adapter_kind == "software":
        assert (info.driver_usage_bytes, info.driver_budget_bytes) == (None, None)
    elif info.driver_usage_bytes is not None:
        assert info.arena_bytes <= info.driver_usage_bytes <= info.driver_budget_bytes


def test_the_process_exits_cleanly_with_sessions_open_and_running():
    script = """
        import threading
        from arenascope import Error, Session
        from support.session_models import affine, run_affine

        idle, busy, started = Session(affine()), Session(affine()), threading.Event()
        run_affine(idle, 2)

        def run_forever():
            try:
                while True:
                    run_affine(busy, 50_000)
                    started.set()
            except Error:
                pass

        threading.Thread(target=run_forever, daemon=True).start()
        started.wait()
    """
    result = python("-c", textwrap.dedent(script))
    assert (result.returncode, result.stderr) == (0, "")


@validated
def test_a_missing_barrier_fails_the_test_that_has_it(tmp_path):
    (tmp_path / "conftest.py").write_text((TESTS / "conftest.py").read_text())
    test = """
        from arenascope import Session
        from arenascope.vk.commands import CommandBuffer
        from support.session_models import affine

        def test_unsynchronized(monkeypatch):
            monkeypatch.setattr(CommandBuffer, "barrier", lambda *_: None)
            with Session(affine()) as session:
                session.run(session.model.make_inputs())
    """
    (tmp_path / "test_hazard.py").write_text(textwrap.dedent(test))
    result = python("-m", "pytest", "-p", "no:pytest-qt", "-p", "no:hypothesispytest", str(tmp_path))
    assert result.returncode == 1
    assert "The Vulkan validation layer reported" in result.stdout
    assert "hazard detected" in result.stdout or "SYNC-HAZARD" in result.stdout
