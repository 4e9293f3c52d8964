import math
import random
from dataclasses import replace

import pytest

from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.verdict import Judge
from support.histories import MIB, REFERENCE, TRIM, simulate


def verdict_of(rows):
    return Judge(History(rows)).verdict()


def labels_of(rows):
    judge = Judge(History(rows))
    return [judge.label(row) for row in range(len(rows))]


def test_the_reference_case_is_retained_capacity():
    rows = simulate(REFERENCE)
    assert labels_of(rows) == [
        "",
        "first use",
        "settled",
        "reused",
        "grew for a larger need",
        "settled",
        "settled",
    ]
    verdict = verdict_of(rows)
    assert (verdict.verdict, verdict.rows, verdict.idle_bytes) == ("no-leak", (4,), 4 * MIB - 32)
    assert verdict.summary == (
        "The arena grew once, at run 4, for a larger need, and now holds 4 MiB, of which almost all is idle. "
        "That is retained capacity: Trim gives it back."
    )


@pytest.mark.parametrize(
    "batches", [[4], [4, 4], [4, 4, 4], [1, 2, 3, 4, 5, 6], [4, 4, 4, 4, 262144], REFERENCE[:5]]
)
def test_too_few_repeats_are_undecided_and_following_the_advice_decides(batches):
    verdict = verdict_of(simulate(batches))
    assert verdict.verdict == "undecided"
    count = verdict.advice.split()[1]
    assert f" at batch={batches[-1]}," in verdict.advice
    more = [batches[-1]] * (1 if count == "once" else int(count))
    assert verdict_of(simulate([*batches, *more])).verdict == "no-leak"
    assert verdict_of(simulate([*batches, *more[1:]])).verdict == "undecided"


def test_nothing_run_is_undecided():
    assert verdict_of([]).verdict == verdict_of(simulate([])).verdict == "undecided"


def test_growing_again_after_a_trim_is_no_leak():
    rows = simulate([*REFERENCE, *[TRIM, 2, 262144] * 10])
    assert labels_of(rows)[7:10] == ["", "first use", "grew for a larger need"]
    assert verdict_of(rows).verdict == "no-leak"
    assert "trimmed" in verdict_of(simulate([*REFERENCE, TRIM])).summary


@pytest.mark.parametrize("batches", [[4] * 60, [4, 262144, 2] * 20], ids=["one shape", "cycle"])
@pytest.mark.parametrize(
    ("column", "added", "words"),
    [
        ("arena_bytes", lambda run: run * MIB, "The arena"),
        ("live_allocations", lambda run: run, "live allocations"),
        ("live_allocations", lambda run: run // 10, "live allocations"),
        ("staging_bytes", lambda run: run * 256, "256 B a run"),
        ("constant_bytes", lambda run: run * 16, "weights"),
        ("driver_usage_bytes", lambda run: run * MIB // 2, "Driver usage rose by about 512 KiB a run"),
        ("host_bytes", lambda run: run * MIB + random.Random(run).randrange(3 * MIB), "Host memory"),
    ],
)
def test_a_leak_in_any_watched_figure_is_caught(batches, column, added, words):
    verdict = verdict_of(simulate(batches, **{column: added}))
    assert verdict.verdict == "leak"
    assert words in verdict.summary


def test_a_buffer_leaked_at_each_trim_is_caught():
    assert verdict_of(simulate([4, TRIM] * 12, live_allocations=lambda run: run)).verdict == "leak"


@pytest.mark.parametrize(
    ("column", "added"),
    [
        pytest.param("host_bytes", lambda run: int(200 * MIB * (1 - math.exp(-run / 30))), id="warm-up"),
        pytest.param("host_bytes", lambda run: min(run, 150) * MIB, id="a cache that fills"),
        pytest.param("host_bytes", lambda run: random.Random(run).randrange(64 * MIB), id="noise"),
        pytest.param("host_bytes", lambda run: run % 70 * MIB, id="garbage collection"),
        pytest.param("host_bytes", lambda run: (run > 300) * 500 * MIB, id="one jump"),
        pytest.param("driver_usage_bytes", lambda run: (run > 200) * 64 * MIB, id="a driver's pool"),
        pytest.param("live_allocations", lambda run: min(run, 20), id="a bounded pool"),
        pytest.param("live_allocations", lambda run: run % 3, id="buffers that come and go"),
    ],
)
def test_what_levels_off_raises_no_alarm(column, added):
    assert verdict_of(simulate([4, 262144] * 200, **{column: added})).verdict == "no-leak"


def test_the_history_s_own_growth_is_no_leak():
    load, run = simulate([4])
    rows = (replace(run, run=n, host_bytes=300 * MIB + 600 * n) for n in range(1, 30_000))
    assert verdict_of([load, *rows]).verdict == "no-leak"


def test_host_memory_that_follows_new_shapes_is_not_called_a_leak():
    batches = [batch for new in range(10, 110) for batch in (4, new)]
    verdict = verdict_of(simulate(batches, host_bytes=lambda run: run * MIB))
    assert verdict.verdict == "undecided"
    assert "soak" in verdict.advice
    soaked = simulate([*batches, *[4] * 50], host_bytes=lambda run: min(run, 200) * MIB)
    assert verdict_of(soaked).verdict == "no-leak"


def test_a_rise_that_has_only_just_begun_is_undecided():
    assert (
        verdict_of(simulate([4] * 200, host_bytes=lambda run: max(run - 160, 0) * MIB)).verdict == "undecided"
    )
    assert verdict_of(simulate([4] * 20, live_allocations=lambda run: run == 20)).verdict == "undecided"


def test_a_cumulative_count_alone_proves_nothing():
    assert verdict_of(simulate([4] * 20, device_allocations=lambda run: run)).verdict == "undecided"


def test_a_need_that_depends_on_data_may_grow_at_one_shape():
    rows = simulate([65536 * n for n in (1, 2, 3, 4, 5, 6, 6, 6, 6)])
    same_shape = [replace(row, shapes="batch=1") for row in rows]
    assert verdict_of([replace(row, data_dependent=True) for row in same_shape]).verdict == "no-leak"
    assert verdict_of(same_shape[:7]).verdict == "leak"


def test_each_session_has_its_own_verdict_and_a_leak_in_any_counts():
    leaking = simulate([4] * 10, live_allocations=lambda run: run)
    judge = Judge(History([*leaking, *simulate(REFERENCE, session=2), Snapshot(event="failed", session=3)]))
    assert [judge.verdict(row).verdict for row in (0, 12, None)] == ["leak", "no-leak", "undecided"]
    assert (judge.overall().verdict, judge.overall().session) == ("leak", 1)


@pytest.mark.parametrize("seed", range(5))
def test_judging_row_by_row_gives_what_judging_at_once_does(seed):
    chance = random.Random(seed)
    batches = chance.choices([2, 4, 70_000, 262144, TRIM], [5, 5, 3, 3, 1], k=80)
    rows = simulate(batches, live_allocations=lambda run: run // chance.randint(5, 9))
    rows += simulate(batches[:20], session=2)
    history = History()
    judge, labels = Judge(history), []
    for row in rows:
        history.append(row)
        labels.append(judge.label(-1))
        judge.verdict()
    assert labels == labels_of(rows)
    assert judge.verdict(0) == Judge(history).verdict(0)
