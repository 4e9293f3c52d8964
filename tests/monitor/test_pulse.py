import threading

from arenascope_app.monitor import pulse as pulse_module
from arenascope_app.monitor.pulse import Pulse, Yielding


def gives_way_on_a_thread(pulse):
    thread = threading.Thread(target=pulse.give_way, daemon=True)
    thread.start()
    return thread


def test_the_worker_waits_only_while_a_beat_is_overdue(monkeypatch):
    monkeypatch.setattr(pulse_module, "_LONGEST_WAIT_SECONDS", 600)
    pulse = Pulse()
    unwatched = gives_way_on_a_thread(pulse)
    unwatched.join(30)
    assert not unwatched.is_alive()

    pulse.beat(next_within=-1)
    waiting = gives_way_on_a_thread(pulse)
    waiting.join(0.05)
    assert waiting.is_alive()
    pulse.beat(next_within=600)
    waiting.join(30)
    assert not waiting.is_alive()


def test_a_window_that_never_beats_again_holds_the_worker_up_once(monkeypatch):
    pulse = Pulse()
    pulse.beat(next_within=-1)
    pulse.give_way()
    monkeypatch.setattr(pulse_module, "_LONGEST_WAIT_SECONDS", 600)
    again = gives_way_on_a_thread(pulse)
    again.join(30)
    assert not again.is_alive()


def test_a_yielding_event_follows_its_cancel_event():
    cancel = threading.Event()
    yielding = Yielding(cancel, Pulse())
    assert not yielding.is_set()
    cancel.set()
    assert yielding.is_set()
