"""The verdict on real programs whose truth is known. docs/benchmarks.md gives the score."""

import os
import re
import sys

import pytest

from arenascope_app.monitor.history import History
from arenascope_app.monitor.verdict import Judge
from arenascope_resources import LINEAR
from support import programs
from support.program_verdicts import from_a_watch, from_profiles, score
from support.program_verdicts import watched as watch

# Whether a profile decides these depends on how their threads happen to overlap. They must never be wrong.
RACING = {"four_threads", "four_threads_with_mixed_shapes", "more_and_more_callers"}


@pytest.fixture(scope="module")
def watched():
    return from_a_watch()


def check(verdicts, may_stay_open=()):
    wrong, undecided = score(verdicts)
    assert len(verdicts) >= 40
    assert wrong == {}
    assert len([name for name, _ in undecided if name not in may_stay_open]) <= len(verdicts) / 10, undecided


def test_no_profile_gets_the_wrong_verdict(tmp_path):
    check(from_profiles(tmp_path), may_stay_open=RACING)


def test_no_watched_program_gets_the_wrong_verdict(watched):
    check(watched)
    # In the same test as the rest, since a parallel run would watch them all again for another.
    for name, outputs, size in (
        ("one_shape", 60, "1.49 MiB"),
        ("ort_values", 33, "3.52 MiB"),
        ("a_binding_for_each_request", 32, "3.52 MiB"),
        ("one_binding_and_its_outputs", 32, "3.52 MiB"),
    ):
        cause = rf"{outputs} outputs of the run at programs.py:(\d+) are still held, {size}\."
        line = int(re.match(cause, watched[name, True].summary)[1])
        with open(programs.__file__, encoding="utf-8") as source:  # noqa: PTH123
            assert "session.run" in source.readlines()[line - 1]


def test_a_leak_is_not_hidden_by_a_later_process_with_the_same_id(monkeypatch, tmp_path):
    monkeypatch.setattr("arenascope_app.watching.program._process_of", lambda _: os.getpid())
    worker = f"""import sys, numpy as np, onnxruntime as ort
session, kept = ort.InferenceSession({str(LINEAR)!r}), []
for _ in range(int(sys.argv[1])):
    kept += session.run(None, {{"x": np.ones((4, 2), np.float32)}})
    del kept[: -int(sys.argv[2])]
"""
    (tmp_path / "worker.py").write_text(worker, encoding="utf-8")
    both = "import subprocess as s, sys\nfor x in ('40 999', '200 1'): s.run([*sys.argv[1:], *x.split()])"
    rows, _ = watch("-c", both, sys.executable, tmp_path / "worker.py")
    assert Judge(History(rows)).overall().verdict == "leak"
