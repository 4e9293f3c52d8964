"""The driver's compiled pipelines on disk."""

import pytest

from arenascope import Session
from arenascope.vk import device as device_module
from arenascope.vk import pipeline_file
from support.session_models import affine, run_affine


def launch():
    """As a new process would."""
    device_module._devices.clear()
    with Session(affine()) as session:
        run_affine(session, 2)


@pytest.fixture
def folder(tmp_path, monkeypatch, own_device):
    monkeypatch.setenv("ARENASCOPE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_launch_writes_the_cache_and_mends_a_damaged_one(folder):
    launch()
    (path,) = folder.iterdir()
    assert pipeline_file.read_cache(path)
    launch()
    path.write_bytes(path.read_bytes()[:-1])
    launch()
    assert pipeline_file.read_cache(path)


def test_a_folder_that_cannot_be_written_costs_nothing(folder):
    folder.write_text("a file in the way")
    launch()
    assert folder.read_text() == "a file in the way"


def test_only_a_whole_file_reaches_the_driver(tmp_path):
    path = tmp_path / "cache.bin"
    data = bytes(range(100))
    pipeline_file.write_cache(path, data)
    assert pipeline_file.read_cache(path) == data
    whole = path.read_bytes()
    for damaged in (b"", whole[:20], whole[:-1], whole + b"x", whole[:70] + b"\xff" + whole[71:]):
        path.write_bytes(damaged)
        assert pipeline_file.read_cache(path) == b""
