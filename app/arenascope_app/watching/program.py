"""Starts a program with the probe in every Python that it runs, and collects what they report."""

import heapq
import marshal
import os
import shutil
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import psutil

from arenascope import InputError
from arenascope_app.monitor.failures import os_reason
from arenascope_app.monitor.process_memory import ProcessMemory, Usage
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.watching.forecast import Answer, Forecast
from arenascope_app.watching.probe.ring import SUFFIX, Ring, split
from arenascope_app.watching.rows import Rows
from arenascope_app.watching.watch import WHOLE_CARD, Watch

_PROBE = Path(__file__).with_name("probe")
_PATIENCE_SECONDS = 5  # for a first session, before the view from outside is shown instead
_PREDICTION_SECONDS = {False: 3, True: 20}
_MAX_WAITING_BYTES = 256 << 20
_MAX_ROWS_AT_ONCE = 2000
_MAX_REFUSALS = 4


@dataclass(frozen=True, slots=True)
class _Batch:
    ring: str
    process: int
    records: bytes
    outside: Usage


class ProgramWatch(Watch):
    """Raises InputError if the command cannot be started. `how` is passed to Popen."""

    def __init__(self, command: Sequence[str], *, predicts: bool = True, **how: Any) -> None:
        self._predicts, self._forecast = predicts, Forecast()
        self._made: deque[tuple[float, Snapshot, Answer | None]] = deque()
        self._rows = Rows()
        self._rings: dict[Path, Ring] = {}
        self._memories: dict[int, ProcessMemory] = {}
        self._usages: dict[int, Usage] = {}
        self._rounds: deque[list[_Batch]] = deque()
        self._records: deque[tuple[float, Any, _Batch]] = deque()
        self._collected = self._taken = self._dropped = self._garbled = 0
        self._has_session = False
        self._problem = ""
        self._folder = self._lay_out_probe()
        environment = dict(os.environ)
        if self._folder:
            paths = [str(self._folder), *filter(None, [environment.get("PYTHONPATH")])]
            environment["PYTHONPATH"] = os.pathsep.join(paths)
        if "LD_LIBRARY_PATH_ORIG" in environment:  # our bundle's libraries are not for the program
            environment["LD_LIBRARY_PATH"] = environment.pop("LD_LIBRARY_PATH_ORIG")
        try:
            self.program = subprocess.Popen(command, env=environment, **how)
        except OSError as error:
            self._clean_up()
            raise InputError(f"Cannot start {command[0]}: {os_reason(error)}.") from error
        super().__init__(_name_of(command), self.program.pid)
        self._started = time.monotonic()
        self._thread.start()

    @property
    def status(self) -> int | None:
        code = self.program.poll()
        return code if code is None or code >= 0 else 128 - code

    def path_of(self, model: str) -> Path | None:
        return Path(path) if (path := self._rows.paths.get(model)) else None

    def take(self) -> list[Snapshot]:
        has_ended = not self._thread.is_alive()
        if not self._has_session:
            return self._take_samples() if self._is_impatient else []
        self._make_rows()
        # A row waits a little for its prediction, and longer once nothing is live any more.
        oldest, snapshots = time.monotonic() - _PREDICTION_SECONDS[has_ended], list[Snapshot]()
        while self._made and len(snapshots) < _MAX_ROWS_AT_ONCE:
            made, snapshot, answer = self._made[0]
            if answer and not answer.is_ready and made > oldest:
                break
            predicted = answer.arena_bytes if answer else None
            snapshots.append(
                snapshot if predicted is None else replace(snapshot, predicted_arena_bytes=predicted)
            )
            self._made.popleft()
        return snapshots

    @property
    def _is_impatient(self) -> bool:
        return not self._thread.is_alive() or time.monotonic() - self._started > _PATIENCE_SECONDS

    def _make_rows(self) -> None:
        while self._rounds and len(self._records) < _MAX_ROWS_AT_ONCE:
            records = []
            for batch in self._rounds.popleft():
                self._taken += len(batch.records)
                for record in split(batch.records):
                    try:
                        fields = marshal.loads(record)
                        records.append((float(fields[0]), fields, batch))
                    except (ValueError, TypeError, LookupError, EOFError):
                        self._garbled += 1
            # Processes are merged by time, and each keeps its own order even if the clock is set back.
            by_ring = [list(own) for _, own in groupby(records, key=lambda entry: entry[2].ring)]
            self._records.extend(heapq.merge(*by_ring, key=itemgetter(0)))
        for _ in range(min(len(self._records), _MAX_ROWS_AT_ONCE)):
            fields, batch = self._records.popleft()[1:]
            try:
                found = self._rows.read(batch.ring, batch.process, fields, batch.outside)
            except (ValueError, TypeError, LookupError):
                self._garbled += 1
                continue
            if found:
                snapshot, track = found
                is_asked = self._predicts and snapshot.event == "run"
                answer = self._forecast.ask(track, snapshot.shapes) if is_asked else None
                self._made.append((time.monotonic(), snapshot, answer))

    @property
    def is_over(self) -> bool:
        if self._thread.is_alive():
            return False
        return not ((self._rounds or self._records or self._made) if self._has_session else self._samples)

    def stop(self) -> None:
        super().stop()
        self._forecast.close()

    def notes(self) -> list[str]:
        notes = [self._problem] if self._problem else []
        if not self._has_session and self._is_impatient:
            notes.append(
                "No ONNX Runtime session was seen, so these are the program's processes from outside. "
                "Sessions are seen in Python, unless -E, -I or -S or a container keeps PYTHONPATH from it."
            )
        if lost := self._dropped + self._garbled + sum(ring.dropped for ring in list(self._rings.values())):
            notes.append(f"{lost:,} runs came faster than they could be taken in, and are left out.")
        refusals = list(self._forecast.refusals.items())[:_MAX_REFUSALS]
        notes += [f"The arena of {model} is not predicted: {reason}." for model, reason in refusals]
        return notes + [WHOLE_CARD] * self._is_whole_card

    def _lay_out_probe(self) -> Path | None:
        folder = None
        try:
            folder = Path(tempfile.mkdtemp(prefix="arenascope-watch-"))
            shutil.copytree(_PROBE, folder / "arenascope_probe", ignore=shutil.ignore_patterns("__pycache__"))
            shutil.copyfile(_PROBE / "boot.py", folder / "sitecustomize.py")
        except OSError as error:
            self._problem = f"The temporary folder cannot be written: {os_reason(error)}."
            if folder:
                shutil.rmtree(folder, ignore_errors=True)
            return None
        return folder

    def _follow(self) -> None:
        try:
            super()._follow()
        finally:
            self._clean_up()

    def _collect(self, *, is_time_to_sample: bool) -> bool:
        is_running = self.program.poll() is None
        if is_time_to_sample:
            self._read_memory()
        if self._collected - self._taken < _MAX_WAITING_BYTES:
            self._read_rings(forget_the_dead=is_time_to_sample)
        return is_running

    def _read_memory(self) -> None:
        """Every descendant is known before it first uses the GPU, which is how a container's is found."""
        pids = {_process_of(path) for path in self._rings}
        with suppress(psutil.Error):
            pids |= {self.pid, *(child.pid for child in psutil.Process(self.pid).children(recursive=True))}
        self._memories = {pid: memory for pid, memory in self._memories.items() if pid in pids}
        for pid in pids - self._memories.keys():
            with suppress(psutil.Error):
                self._memories[pid] = ProcessMemory(pid)
        self._usages = {pid: self._read(memory) for pid, memory in self._memories.items()}
        if not self._has_session:
            self._sample(list(self._usages.values()))

    def _read_rings(self, *, forget_the_dead: bool) -> None:
        for path in set(self._folder.glob(f"*{SUFFIX}") if self._folder else ()) - self._rings.keys():
            with suppress(OSError, ValueError):
                self._rings[path] = Ring(path)
                self._has_session = True
        batches = []
        for path, ring in list(self._rings.items()):
            process = _process_of(path)
            is_dead = forget_the_dead and not psutil.pid_exists(process)
            if records := ring.read():
                batches.append(_Batch(path.stem, process, records, self._usages.get(process, Usage())))
                self._collected += len(records)
            if is_dead:
                self._close(path)
        if batches:
            self._rounds.append(batches)

    def _close(self, path: Path) -> None:
        ring = self._rings.pop(path)
        self._dropped += ring.dropped
        ring.close()
        with suppress(OSError):
            path.unlink()

    def _clean_up(self) -> None:
        for path in list(self._rings):
            self._close(path)
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


def _process_of(ring: Path) -> int:
    return int(ring.stem.partition("-")[0])


def _name_of(command: Sequence[str]) -> str:
    """`serve.py` for `python -u serve.py --port 80`. Arguments may hold secrets, and are not recorded."""
    program = Path(command[0]).name
    script = next((Path(word).name for word in command[1:] if word.endswith(".py") and "\n" not in word), "")
    return script if script and program.lower().startswith(("py", "uv")) else program
