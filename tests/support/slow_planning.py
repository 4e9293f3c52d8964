"""Planning that can be watched, and held up for as long as nobody cancels it."""

import threading
import time

from arenascope.cancellation import check_cancelled
from arenascope.planning import planner


class Planning:
    def __init__(self, monkeypatch):
        self.planned = []
        self.endless = False
        self.stuck = threading.Event()
        real = planner.schedule

        def schedule(prepared, run, *rest):
            self.planned.append(run)
            endless, deadline = self.endless, time.monotonic() + 120
            while endless and time.monotonic() < deadline:
                self.stuck.set()
                check_cancelled()
                time.sleep(0.002)
            return real(prepared, run, *rest)

        monkeypatch.setattr(planner, "schedule", schedule)
