import pytest

from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.files import open_history, sniff
from arenascope_app.monitor.snapshot_csv import export_csv
from arenascope_app.monitor.verdict import Judge

MIB = 1 << 20


def opened(tmp_path, header, rows):
    path = tmp_path / "gpu.log"
    path.write_text("".join(f"{line}\n" for line in (header, *rows)))
    assert sniff(path) == "history"
    return open_history(path)


def clock(second, millisecond=0):
    return f"2025/01/02 10:00:{second:02}.{millisecond:03}"


@pytest.mark.parametrize("unit", [" MiB", ""], ids=["units", "nounits"])
def test_a_rising_log_is_a_leak_as_far_as_it_can_tell(tmp_path, unit):
    rows = [f"{clock(s)}, {900 + 2 * s}{unit}, 8192{unit}" for s in range(60)]
    history = opened(tmp_path, "timestamp, memory.used [MiB], memory.total [MiB]", rows).history
    assert (history[1].driver_usage_bytes, history[1].driver_budget_bytes) == (902 * MIB, 8192 * MIB)
    verdict = Judge(history).overall()
    assert verdict.verdict == "leak"
    assert "2 MiB a second" in verdict.summary
    assert "without runs or shapes" in verdict.summary
    export_csv(history, tmp_path / "again.csv")
    assert list(open_history(tmp_path / "again.csv").history) == list(history)


@pytest.mark.parametrize(("samples", "answer"), [(5, "undecided"), (60, "no-leak")])
def test_a_level_log_needs_enough_samples(tmp_path, samples, answer):
    rows = [f"{min(s, 3) * 500} MiB" for s in range(samples)]
    assert Judge(opened(tmp_path, "memory.used [MiB]", rows).history).overall().verdict == answer


@pytest.mark.parametrize("has_index", [True, False])
def test_each_card_is_a_session(tmp_path, has_index):
    rows = [
        f"{clock(s, 3 * card)}, {f'{card}, ' * has_index}{(500 + 4 * s, 7000)[card]} MiB"
        for s in range(40)
        for card in (0, 1)
    ]
    history = opened(tmp_path, f"timestamp, {'index, ' * has_index}memory.used [MiB]", rows).history
    assert [Judge(history).verdict(rows.start).verdict for rows in history.sessions()] == ["leak", "no-leak"]


def test_rows_without_a_figure_are_left_out_and_nonsense_is_refused(tmp_path):
    log = opened(tmp_path, "name, memory.used [MiB]", ["A card, 5 MiB", "A card, [N/A]"])
    assert (len(log.history), log.history[0].adapter, len(log.notes)) == (1, "A card", 1)
    with pytest.raises(FileError, match="line 2: memory"):
        opened(tmp_path, "name, memory.used [MiB]", ["A card, lots"])


def verdict_on(tmp_path, readings):
    return Judge(
        opened(tmp_path, "memory.used [MiB]", [f"{each} MiB" for each in readings]).history
    ).overall()


LEAKING = [603, 1500, 2737, *(2737 + 1024 * (s // 3) for s in range(24))]
HEALTHY = [603, 1500, *[2737] * 40]


@pytest.mark.parametrize("others", [0, 20_000], ids=["alone", "beside others"])
@pytest.mark.parametrize(
    "ending", [[0], [623, 559, 0, 0], [5000, *[0] * 300]], ids=["at once", "slowly", "idle"]
)
def test_a_leak_is_not_undone_by_the_program_s_end(tmp_path, others, ending):
    verdict = verdict_on(tmp_path, [others + each for each in (*[0] * 12, *LEAKING, *ending)])
    assert verdict.verdict == "leak"
    assert "fell back only after that" in verdict.summary


@pytest.mark.parametrize(("life", "answer"), [(LEAKING, "undecided"), (HEALTHY, "no-leak")])
def test_a_program_that_is_started_again_and_again(tmp_path, life, answer):
    assert verdict_on(tmp_path, [0, *life] * 40 + [0]).verdict == answer


def test_a_healthy_program_from_start_to_end(tmp_path):
    assert verdict_on(tmp_path, [*[0] * 12, *HEALTHY, 559, 0, 0]).verdict == "no-leak"
