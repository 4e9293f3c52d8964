"""The verdict on real programs whose truth is known. docs/benchmarks.md gives the score."""

import re

import pytest

from support import programs
from support.program_verdicts import from_a_watch, from_profiles, score


@pytest.fixture(scope="module")
def watched():
    return from_a_watch()


def check(verdicts):
    wrong, undecided = score(verdicts)
    assert len(verdicts) >= 40
    assert wrong == {}
    assert len(undecided) <= len(verdicts) / 10, undecided


def test_no_profile_gets_the_wrong_verdict(tmp_path):
    check(from_profiles(tmp_path))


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
