import threading

from arenascope_app.monitor import redraw_priority
from arenascope_app.monitor.redraw_priority import RedrawPriority


def gives_way_on_a_thread(priority):
    thread = threading.Thread(target=priority.give_way, daemon=True)
    thread.start()
    return thread


def test_the_worker_waits_only_while_a_beat_is_overdue(monkeypatch):
    monkeypatch.setattr(redraw_priority, "_LONGEST_WAIT_SECONDS", 600)
    priority = RedrawPriority()
    unwatched = gives_way_on_a_thread(priority)
    unwatched.join(30)
    assert not unwatched.is_alive()

    priority.beat(next_within=-1)
    waiting = gives_way_on_a_thread(priority)
    waiting.join(0.05)
    assert waiting.is_alive()
    priority.beat(next_within=600)
    waiting.join(30)
    assert not waiting.is_alive()


def test_a_window_that_never_beats_again_holds_the_worker_up_once(monkeypatch):
    priority = RedrawPriority()
    priority.beat(next_within=-1)
    priority.give_way()
    monkeypatch.setattr(redraw_priority, "_LONGEST_WAIT_SECONDS", 600)
    again = gives_way_on_a_thread(priority)
    again.join(30)
    assert not again.is_alive()
