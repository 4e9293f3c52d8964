"""The verdicts on the programs of programs.py, from their profiles and from a watch."""

import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.history import History
from arenascope_app.monitor.verdict import Judge
from arenascope_app.watching.program import ProgramWatch
from support import programs


def watched(*command, predicts=False):
    """The rows and the standard output of a Python program, which must end well."""
    command, rows = [sys.executable, *map(str, command)], []
    watch = ProgramWatch(command, predicts=predicts, stdout=subprocess.PIPE, text=True)
    output = watch.program.communicate()[0]
    while not watch.is_over:
        rows += watch.take()
        time.sleep(0.01)
    watch.stop()
    assert (watch.status, watch.notes()) == (0, [])
    return rows, output


def from_a_watch(seed=0):
    rows, output = watched(programs.__file__, seed)
    verdicts, earlier = {}, Counter()
    for name, is_leaking, process, status in json.loads(output):
        assert status == 0, name
        own = [row for row in rows if (row.process, row.id_reuses or 0) == (process, earlier[process])]
        verdicts[name, is_leaking] = Judge(History(own)).overall()
        earlier[process] += 1
    return verdicts


def from_profiles(folder, seed=0):
    names = [name for name in programs.PROGRAMS if name not in programs.OUTSIDE_THE_ARENA]
    return {(name, leaks): _profiled(folder, name, leaks, seed) for name in names for leaks in (False, True)}


def _profiled(folder, name, is_leaking, seed):
    sessions = []

    def open_model(model, **settings):
        prefix = str(Path(folder, f"{name}-{is_leaking}-{len(sessions)}"))
        sessions.append(
            programs.open_session(model, enable_profiling=True, profile_file_prefix=prefix, **settings)
        )
        return sessions[-1]

    programs.play(name, is_leaking, open_model, seed)
    verdicts = []
    for session in sessions:
        path = Path(session.end_profiling())
        verdicts.append(Judge(open_history(path).history).overall())
        path.unlink()
    return min(verdicts, key=lambda verdict: ("leak", "undecided", "no-leak").index(verdict.verdict))


def score(verdicts):
    """The cases that are wrong, and those that are undecided, each with its verdict's summary."""
    wrong, undecided = {}, {}
    for (name, is_leaking), verdict in verdicts.items():
        if verdict.verdict != ("leak" if is_leaking else "no-leak"):
            (undecided if verdict.verdict == "undecided" else wrong)[name, is_leaking] = verdict.summary
    return wrong, undecided
