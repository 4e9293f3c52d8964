"""A failure at each Vulkan call in turn: the error is typed, the ledger stays true and nothing leaks."""

import gc
from contextlib import closing
from itertools import count

import pytest

from arenascope import DeviceLostError, OutOfMemoryError, Session, SessionError
from arenascope.execution.arena import CacheArena
from arenascope.units import MIB
from arenascope.vk import device as device_module
from arenascope.vk import instance as instance_module
from arenascope.vk import pipelines
from arenascope.vk.memory import Ledger, Purpose
from support.session_models import affine, run_affine

WIDTH = 1024


def assert_ledger_is_true(session, spy):
    info = session.info()
    assert info.live_allocations == len(spy.memory)
    assert 0 <= sum(spy.memory.values()) - info.constant_bytes - info.arena_bytes - info.staging_bytes < 4096


def test_each_call_of_a_session(spy):
    model = affine(WIDTH)
    # A first run, growth with streamed transfers, and a new recording.
    runs = [{"batch": 1}, {"batch": 520}, {"batch": 1, "profile": True}]
    failed = set()
    for turn in count():
        spy.fail("VK_ERROR_OUT_OF_DEVICE_MEMORY", after=turn)
        errors = 0
        try:
            session = Session(model)
        except OutOfMemoryError:
            errors += 1
        else:
            with session:
                for run in runs:
                    try:
                        run_affine(session, **run)
                    except OutOfMemoryError:
                        errors += 1
                        assert_ledger_is_true(session, spy)
                        run_affine(session, **run, seed=1)
                        break
                spy.disarm()
                assert_ledger_is_true(session, spy)
        assert set(spy.objects()) <= {"Pipeline"}, spy.failed
        if spy.failed is None:
            break
        assert errors == 1, spy.failed
        failed.add(spy.failed)
    assert failed >= {
        "vkAllocateMemory",
        "vkMapMemory",
        "vkQueueSubmit",
        "vkWaitForFences",
        "vkEndCommandBuffer",
    }


def test_each_call_that_opens_a_device(spy, own_device, monkeypatch):
    failed = set()
    for turn in count():
        monkeypatch.setattr(instance_module, "_instance", None)
        spy.fail("VK_ERROR_OUT_OF_HOST_MEMORY", after=turn)
        try:
            device_module.open_device(None).close()
            break
        except OutOfMemoryError:
            failed.add(spy.failed)
        finally:
            if instance_module._instance:
                instance_module._instance.close()
            assert not spy.objects(), spy.failed
    assert spy.failed is None
    assert failed >= {"vkCreateInstance", "vkCreateDevice", "vkCreatePipelineLayout", "vkCreatePipelineCache"}


@pytest.mark.parametrize("function", ["vkCreateShaderModule", "vkCreateComputePipelines"])
def test_each_call_that_builds_a_pipeline(spy, own_device, function):
    with Session(affine()) as session:
        spy.fail("VK_ERROR_UNKNOWN", function)
        with pytest.raises(SessionError, match=f"{function} returned VK_ERROR_UNKNOWN"):
            run_affine(session, 2)
        assert not {"Pipeline", "ShaderModule"} & set(spy.objects())
        run_affine(session, 2)


@pytest.mark.parametrize("function", ["vkQueueSubmit", "vkWaitForFences", "vkGetQueryPoolResults"])
def test_after_a_lost_device_a_new_session_works(spy, own_device, function):
    with Session(affine()) as session, Session(affine()) as neighbour:
        spy.fail("VK_ERROR_DEVICE_LOST", function)
        for each in (session, session, neighbour):
            with pytest.raises(DeviceLostError, match="Start a new session"):
                run_affine(each, 2)
        assert session.info().constant_bytes == 16
    with Session(affine()) as fresh:
        run_affine(fresh, 2)
        gc.collect()
        assert (spy.calls["vkCreateDevice"], spy.objects()["Device"]) == (2, 1)
        assert_ledger_is_true(fresh, spy)


def test_an_interrupt_leaves_the_session_usable(spy):
    def interrupt():
        del spy.before["vkWaitForFences"]
        raise KeyboardInterrupt

    with Session(affine(WIDTH)) as session:
        spy.before["vkWaitForFences"] = interrupt
        with pytest.raises(KeyboardInterrupt):
            run_affine(session, 600)
        run_affine(session, 900)


def test_a_session_that_is_dropped_frees_its_memory(spy):
    run_affine(Session(affine()), 2)
    gc.collect()
    assert set(spy.objects()) <= {"Pipeline"}


def test_pipelines_are_bounded_but_outlive_their_recordings(spy, own_device, monkeypatch):
    monkeypatch.setattr(pipelines, "_MAX_KEPT", 0)
    with Session(affine()) as session:
        run_affine(session, 2)
        run_affine(session, 2, seed=1)
        assert spy.objects()["Pipeline"] == 1
    assert spy.objects()["Pipeline"] == 0


def test_a_cache_that_gets_only_its_first_block_gives_it_back(monkeypatch):
    ledger = Ledger(device_module.open_device(None))
    allocate = ledger.allocate

    def only_once(purpose, size):
        if ledger.accounts[purpose].allocations:
            raise OutOfMemoryError("refused")
        return allocate(purpose, size)

    monkeypatch.setattr(ledger, "allocate", only_once)
    with closing(ledger):
        with pytest.raises(OutOfMemoryError):
            CacheArena(ledger, MIB).replace(2 * MIB)
        assert ledger.accounts[Purpose.CACHE].nbytes == 0
