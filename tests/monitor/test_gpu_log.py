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
