import errno
import mmap
import threading
from contextlib import ExitStack

import pytest

import arenascope
from arenascope.vk.memory import Purpose
from arenascope_app.monitor import jobs
from arenascope_app.monitor.events import Failed, Finished, ModelOpened, Recorded
from arenascope_app.monitor.failures import Exit, QueueFullError, describe
from arenascope_app.monitor.history import History
from arenascope_app.monitor.requests import (
    REFERENCE_CASE,
    NewSession,
    OpenModel,
    Replay,
    Run,
    SessionOptions,
    SetLimit,
    Soak,
    Sweep,
    Trim,
)
from arenascope_app.monitor.verdict import Judge
from arenascope_app.monitor.worker import Worker
from arenascope_resources import LINEAR

MIB = 1 << 20
SMALL, LARGE = {"batch": 2}, {"batch": 262144}
PATIENCE = 120


class Rig:
    def __init__(self, sinks=()):
        self.events = []
        self.worker = Worker(self.events.append, sinks)

    def do(self, *requests):
        for request in requests:
            self.worker.submit(request)
        assert self.worker.wait(PATIENCE)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def column(self, name):
        return [getattr(event.snapshot, name) for event in self.of(Recorded)]

    def verdict(self):
        return Judge(History(event.snapshot for event in self.of(Recorded))).verdict()


@pytest.fixture
def make_rig():
    threads = threading.active_count()
    with ExitStack() as stack:

        def make(**options):
            rig = Rig(**options)
            stack.enter_context(rig.worker)
            return rig

        yield make
    assert threading.active_count() == threads


@pytest.fixture
def rig(make_rig):
    rig = make_rig()
    rig.do(OpenModel(LINEAR))
    return rig


def before_each_run(monkeypatch, action):
    """Calls `action(session, number)` on the worker's thread."""
    real, numbers = arenascope.Session.run, iter(range(1, 10**9))

    def run(session, *arguments, **options):
        action(session, next(numbers))
        return real(session, *arguments, **options)

    monkeypatch.setattr(arenascope.Session, "run", run)


def test_the_reference_case_and_a_trim(rig):
    rig.do(REFERENCE_CASE)
    assert rig.verdict().verdict == "no-leak"
    rig.do(Trim())
    assert rig.column("event") == ["load", *["run"] * 6, "trim"]
    assert rig.column("run") == [0, 1, 2, 3, 4, 5, 6, 6]
    assert rig.column("arena_bytes") == [0, *[MIB] * 3, *[4 * MIB] * 3, 0]
    assert rig.column("device_allocations") == [1, 2, 2, 2, 3, 3, 3, 3]
    assert [event.ok for event in rig.of(Finished)] == [True] * 3


def test_a_sweep_repeats_each_shape_with_inputs_made_once(rig, monkeypatch):
    made, real = [], arenascope.Model.make_inputs
    monkeypatch.setattr(arenascope.Model, "make_inputs", lambda *a, **k: made.append(a[1]) or real(*a, **k))
    rig.do(Sweep("batch", (1, 3), repeats=3))
    assert rig.column("shapes")[1:] == ["batch=1"] * 3 + ["batch=3"] * 3
    assert made == [{"batch": 1}, {"batch": 3}]


def test_a_failed_run_is_one_row_and_later_runs_go_on(rig):
    rig.do(Replay(({"batch": 2**40}, {"colour": 1}, SMALL), repeats=2))
    assert rig.column("event") == ["load", "failed", "failed", "run", "run"]
    assert [event.failure.exit_code for event in rig.of(Failed)] == [Exit.DEVICE, Exit.BAD_INPUT]
    assert "colour" in rig.column("message")[2]
    assert not rig.of(Finished)[-1].ok


def test_a_one_off_limit_trims_what_is_over_it_and_then_ends(rig):
    rig.do(Run(LARGE), Run(SMALL, memory_limit=2 * MIB), Run(LARGE, memory_limit=2 * MIB), Run(LARGE))
    assert rig.column("event") == ["load", "run", "trim", "run", "failed", "run"]
    assert rig.column("memory_limit")[3:] == [2 * MIB, 2 * MIB, None]


def test_a_set_limit_outlasts_the_session(rig):
    rig.do(SetLimit(2 * MIB), NewSession(), Run(LARGE))
    assert list(zip(rig.column("session"), rig.column("event"), strict=True)) == [
        (1, "load"),
        (2, "load"),
        (2, "failed"),
    ]


def test_a_profiled_run_has_a_time_for_each_step(rig):
    rig.do(Run(SMALL, profile=True), Run(SMALL))
    profiled, plain = rig.of(Recorded)[1:]
    assert len(profiled.step_ms) == len(profiled.plan.steps)
    assert plain.step_ms is None


def test_a_soak_cycles_through_the_shapes_that_worked(rig):
    rig.do(Sweep("batch", (1, 2**40, 3)), Soak(total=4))
    assert rig.column("shapes")[4:] == ["batch=1", "batch=3"] * 2


def test_a_soak_finds_no_leak_where_there_is_none(rig):
    rig.do(Sweep("batch", (1, 64, 4096)), Soak())
    assert rig.verdict().verdict == "no-leak"


def test_a_soak_catches_host_memory_that_leaks(rig, monkeypatch):
    leaked = []
    before_each_run(monkeypatch, lambda *_: leaked.append(mmap.mmap(-1, MIB)) or leaked[-1].write(b"x" * MIB))
    rig.do(Soak(total=60))
    assert rig.verdict().verdict == "leak"
    assert "Host memory" in rig.verdict().summary


def test_a_soak_catches_device_buffers_that_leak(rig, monkeypatch):
    before_each_run(monkeypatch, lambda session, _: session._ledger.allocate(Purpose.STAGING, 4096))
    rig.do(Soak(total=10))
    assert rig.verdict().verdict == "leak"
    assert "live allocations rose by about 1 a run from run 3 to run 10" in rig.verdict().summary


def test_pausing_stops_between_runs_and_shows_progress(rig, monkeypatch):
    before_each_run(monkeypatch, lambda _, number: number == 2 and rig.worker.pause())
    rig.do(Run(SMALL, repeats=5), Run(SMALL))
    state = rig.worker.state()
    assert state.paused
    assert [(job.title, job.done, job.total) for job in state.jobs] == [("batch=2", 2, 5), ("batch=2", 0, 1)]
    rig.do(Trim())
    rig.worker.cancel(state.jobs[1].id)
    rig.worker.pause(False)
    rig.do()
    assert rig.column("event") == ["load", "run", "run", "trim", "run", "run", "run"]
    assert rig.worker.state().jobs == ()


def test_a_run_cancelled_in_flight_is_a_row_and_no_failure(rig, monkeypatch):
    before_each_run(monkeypatch, lambda _, number: number == 2 and rig.worker.cancel())
    rig.do(Run(SMALL, repeats=1000))
    rig.do(Run(SMALL))
    assert rig.column("event") == ["load", "run", "cancelled", "run"]
    assert rig.of(Failed) == []


def test_after_a_lost_device_the_queue_waits_for_a_new_session(rig, monkeypatch):
    def lose(_, number):
        if number == 2:
            raise arenascope.DeviceLostError("The driver was reset.")

    before_each_run(monkeypatch, lose)
    rig.do(Run(SMALL, repeats=4))
    assert rig.worker.state().held
    assert rig.column("event") == ["load", "run", "failed"]
    rig.do(NewSession())
    assert rig.column("event")[3:] == ["load", "run", "run"]
    assert not rig.worker.state().held


def test_a_model_whose_session_fails_is_announced_and_runs_once_that_is_mended(make_rig):
    rig = make_rig()
    rig.do(OpenModel(LINEAR, SessionOptions(memory_limit=8)))
    assert rig.of(ModelOpened)[0].model.plan(SMALL).constant_bytes == 16
    assert (rig.column("event"), rig.of(Failed)[0].failure.kind) == (["failed"], "memory")
    rig.do(SetLimit(None), Run(SMALL))
    assert rig.column("event") == ["failed", "load", "run"]


def test_a_model_that_cannot_be_opened_takes_its_runs_along_and_leaves_the_old_one(
    rig, tmp_path, monkeypatch
):
    submitted, real = threading.Event(), arenascope.load
    monkeypatch.setattr(arenascope, "load", lambda path, **_: submitted.wait(PATIENCE) and real(path))
    rig.worker.submit(OpenModel(tmp_path / "absent.onnx"))
    rig.worker.submit(Run(LARGE))
    submitted.set()
    rig.do()
    rig.do(Run(SMALL))
    assert rig.column("shapes") == ["", "batch=2"]
    assert [event.failure.kind for event in rig.of(Failed)] == ["model"]


def test_a_sink_that_fails_is_reported_once_and_the_runs_go_on(make_rig):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    seen = []
    rig = make_rig(sinks=[full_disk, seen.append])
    rig.do(OpenModel(LINEAR), Run(SMALL, repeats=2))
    assert [event.failure.message for event in rig.of(Failed)] == ["The disk is full."]
    assert len(seen) == len(rig.of(Recorded)) == 3


def test_the_queue_is_bounded(rig):
    rig.worker.pause()
    rig.worker.submit(Run(repeats=jobs.MAX_QUEUED_RUNS))
    with pytest.raises(QueueFullError, match="at most 10,000,000 runs"):
        rig.worker.submit(Run())


def test_closing_in_the_middle_of_a_long_queue_ends_the_thread(rig, monkeypatch):
    started = threading.Event()
    before_each_run(monkeypatch, lambda *_: started.set())
    rig.worker.submit(Run(SMALL, repeats=5_000_000))
    assert started.wait(PATIENCE)
    assert rig.worker.close(PATIENCE)


@pytest.mark.parametrize(
    ("error", "kind", "status"),
    [
        (arenascope.ModelError("Bad."), "model", 2),
        (arenascope.InputError("Bad."), "input", 2),
        (arenascope.AdapterError("Bad."), "adapter", 3),
        (arenascope.DeviceLostError("Bad."), "lost", 3),
        (arenascope.SessionError("Bad."), "device", 3),
        (arenascope.OutOfMemoryError("Bad.", shortage="tensor"), "memory", 3),
        (MemoryError("Bad."), "memory", 3),
        (ZeroDivisionError("Bad."), "internal", 2),
    ],
)
def test_every_error_has_words_and_an_exit_status(error, kind, status):
    failure = describe(error)
    assert (failure.kind, failure.exit_code) == (kind, status)
    assert "Bad." in failure.text
