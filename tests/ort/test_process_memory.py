"""GPU memory by process, from a stand-in for /proc and for NVML."""

import os
import sys

import pytest

from arenascope_app.monitor import process_memory
from arenascope_app.monitor.process_memory import ProcessMemory, _Card

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's sources")
PID, MIB = os.getpid(), 1 << 20


@pytest.fixture
def hold(tmp_path, monkeypatch):
    monkeypatch.setattr(process_memory, "_PROC", tmp_path)
    monkeypatch.setattr(process_memory, "_nvidia_cards", list)

    def hold(descriptor, device, info="", pid=PID):
        for folder in ("fd", "fdinfo"):
            (tmp_path / str(pid) / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / str(pid) / "fd" / str(descriptor)).symlink_to(device)
        (tmp_path / str(pid) / "fdinfo" / str(descriptor)).write_text(info)

    return hold


def test_each_drm_client_and_region_counts_once(hold):
    amd = (
        "drm-pdev:\t0000:03:00.0\ndrm-client-id:\t7\ndrm-memory-vram:\t2048 KiB\ndrm-resident-vram:\t2 MiB\n"
    )
    amd += "drm-memory-gtt: \t1024 KiB\ndrm-memory-cpu: \t512 KiB\n"
    intel = (
        "drm-pdev:\t0000:00:02.0\ndrm-client-id:\t7\ndrm-total-system0:\t9 MiB\ndrm-resident-system0:\t4096\n"
    )
    assert ProcessMemory(PID).read().gpu_bytes is None
    for descriptor, info in enumerate((amd, amd, intel)):
        hold(descriptor, "/dev/dri/renderD128", info)
    assert ProcessMemory(PID).read().gpu_bytes == 3 * MIB + 4096


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({9: 100}, {9: 500, PID: 70}, (70, "process")),
        ({9: 100}, {9: 500, 4_000_001: 70}, (70, "process")),  # by the host's id
        ({PID: 100}, {PID: 100, 4_000_001: 70}, (70, "process")),  # a host's id that equals ours
        ({}, {4_000_001: 70, 4_000_002: 30}, (900, "card")),
        ({}, {5: 70}, (900, "card")),  # a neighbour that we can see
        ({}, {}, (900, "card")),
    ],
)
def test_a_process_is_found_in_nvml_s_list_or_the_card_stands_in(hold, monkeypatch, before, after, expected):
    monkeypatch.setattr(process_memory, "_nvidia_cards", lambda: [_Card("GPU", 100, before)])
    memory = ProcessMemory(PID)
    monkeypatch.setattr(process_memory, "_nvidia_cards", lambda: [_Card("GPU", 1000, after)])
    assert memory.read().gpu_bytes is None
    hold(3, "/dev/nvidiactl")
    hold(3, "/dev/nvidiactl", pid=5)
    usage = memory.read()
    assert (usage.gpu_bytes, usage.gpu_scope) == expected


def test_a_container_s_limit_bounds_the_free_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(process_memory, "_CGROUP", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 3000\nfile 90000\nshmem 1000\n")
    (tmp_path / "memory.max").write_text("10000\n")
    assert process_memory.free_host_bytes() == 6000
    (tmp_path / "memory.max").write_text("max\n")
    assert process_memory.free_host_bytes() > MIB
