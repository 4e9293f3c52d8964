"""Keeps what a watch sees, for the command line and the window alike."""

import threading
import time
from collections import Counter
from collections.abc import Callable

from arenascope_app.monitor.failures import FileError, describe
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.watching.watch import Watch

MAX_ROWS = 400_000  # in memory; a file gets them all
_POLL_SECONDS = 0.05


class Record:
    """Takes the rows on a thread of its own. Whatever fails is only noted, since the program runs on."""

    def __init__(self, watch: Watch, write: Callable[[Snapshot], None] | None = None) -> None:
        self.watch = watch
        self.history = History()
        """Replaced by a thinner one whenever it is full."""
        self.runs: Counter[tuple[str, str]] = Counter()  # by model and provider
        self.predicted: dict[str, int] = {}  # each model's largest arena
        self.problems: list[str] = []
        self._write = write
        self._stride, self._count = 1, 0
        self._thread = threading.Thread(target=self._keep, name="arenascope-record", daemon=True)
        self._thread.start()

    @property
    def is_over(self) -> bool:
        return not self._thread.is_alive()

    def close(self) -> None:
        """Stop watching, and take in what has been collected. The process is left to run."""
        self.watch.stop()
        self._thread.join()

    def notes(self) -> list[str]:
        thinned = [f"The verdict is on one row in {self._stride}, and counts only those."]
        return self.watch.notes() + thinned * (self._stride > 1)

    def _keep(self) -> None:
        try:
            while not self.watch.is_over:
                snapshots = self.watch.take()
                for snapshot in snapshots:
                    self._add(snapshot)
                if not snapshots:
                    time.sleep(_POLL_SECONDS)
        except Exception as error:
            self.problems.append(f"The watch has ended early. {describe(error).message}")
            self.watch.stop()

    def _add(self, snapshot: Snapshot) -> None:
        if snapshot.event == "run":
            self.runs[snapshot.model, snapshot.adapter] += 1
        if (predicted := snapshot.predicted_arena_bytes) is not None:
            self.predicted[snapshot.model] = max(predicted, self.predicted.get(snapshot.model, 0))
        self._count += 1
        if self._count % self._stride == 0:
            self.history.append(snapshot)
        if len(self.history) >= MAX_ROWS:
            self.history, self._stride = self.history.thinned(), 2 * self._stride
        if self._write is not None:
            try:
                self._write(snapshot)
            except (FileError, BrokenPipeError) as error:
                self._write = None
                self.problems.append(f"{error} The program is still being watched.")
