import csv

import pytest

from arenascope_app.analysis.comparison import Difference, compare, letter, write_csv
from arenascope_app.analysis.measured import measured_runs, shapes_run
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import Snapshot


def history(*runs, **cells):
    """Each run is its shapes and its required bytes."""
    rows = [
        Snapshot(event="run", run=number, shapes=shapes, required_bytes=required, **cells)
        for number, (shapes, required) in enumerate(runs, 1)
    ]
    return History([Snapshot(event="load"), *rows, Snapshot(event="failed", shapes="n=99")])


def required(comparison):
    return [comparison.at("required_bytes", match) for match in range(len(comparison))]


def test_runs_match_by_shapes_whatever_their_order_and_spelling():
    a = history(("n=1,m=2", 10), ("n=2,m=2", 20), ("n=1,m=2", 11), ("n=3,m=2", 30))
    b = history(("n=7,m=2", 7), ("m=2,n=2", 2), ("m=2, n=1", 1))
    comparison = compare(a, b)
    assert comparison.matched_by == "shapes"
    assert required(comparison) == [(10, 1), (20, 2), (11, None), (30, None), (None, 7)]
    assert comparison.summary("required_bytes") == (20, 2)  # of matched runs only


def test_runs_match_by_order_where_no_shape_is_shared():
    comparison = compare(history(("n=1", 10), ("n=2", 20)), history(("x:1x2", 1), ("???", 2), ("", 3)))
    assert comparison.matched_by == "order"
    assert required(comparison) == [(10, 1), (20, 2), (None, 3)]
    assert comparison.shapes(2) == ("", "")


def test_three_sides_are_summed_up_over_the_runs_that_all_have():
    a, b = history(("n=1", 10), ("n=2", 20)), history(("n=2", 2), ("n=1", 1))
    comparison = compare(a, b, history(("n=3", 300), ("n=1", 100)))
    assert required(comparison) == [(10, 1, 100), (20, 2, None), (None, None, 300)]
    assert comparison.summary("required_bytes") == (10, 1, 100)


def test_sides_are_lettered_as_a_spreadsheet_s_columns():
    assert [letter(side) for side in (0, 25, 26, 27, 701, 702)] == ["A", "Z", "AA", "AB", "ZZ", "AAA"]


def test_a_figure_that_one_side_lacks_has_no_difference():
    ours = history(("n=1", 10), constant_bytes=16, arena_bytes=2**40, gpu_ms=0.5)
    theirs = history(("n=1", 30), arena_bytes=2**40 + 1)
    comparison = compare(ours, theirs)
    total = Difference(*comparison.summary("total_bytes"))
    assert (total.a, total.b, total.change, total.ratio) == (2**40 + 16, None, None, None)
    assert comparison.summary("gpu_ms") == (0.5, None)
    assert Difference(*comparison.summary("arena_bytes")).change == 1
    assert Difference(*comparison.summary("required_bytes")).ratio == 3


def test_a_slow_first_run_does_not_decide_the_time():
    runs = History(Snapshot(event="run", wall_ms=ms) for ms in (900.0, 2.0, 3.0))
    assert compare(runs, runs).summary("wall_ms") == (3.0, 3.0)


def test_histories_without_runs_compare_as_nothing():
    comparison = compare(History(), history())
    assert (len(comparison), comparison.summary("arena_bytes")) == (0, (None, None))


def test_the_csv_has_whole_bytes_and_no_formulas(tmp_path):
    comparison = compare(history(("@n=1", 2**33), ("n=2", 5)), history(("@n=1", 1)))
    write_csv(comparison, ("=1+1", '模型,"b"'), ("ours", "theirs"), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["a"], first["b"], first["a_shapes"]) == ("'=1+1", '模型,"b"', "'@n=1")
    assert (first["a_required_bytes"], first["change_required_bytes"]) == ("8589934592", "-8589934591")
    assert (second["a_run"], second["b_run"], second["change_required_bytes"]) == ("2", "", "")


def test_an_export_that_cannot_be_written_says_so(tmp_path):
    with pytest.raises(FileError, match="no such file or folder"):
        write_csv(compare(history(), history()), "ab", "ab", tmp_path / "gone" / "out.csv")


def test_measured_runs_are_the_last_of_each_shape_at_the_held_dimensions():
    runs = history(("n=1,m=2", 10), ("n=1,m=3", 15), ("n=2,m=2", 20), ("n=1,m=2", 11), constant_bytes=100)
    found = {run.dimensions["n"]: run.needed_bytes for run in measured_runs([runs], {"m": 2})}
    assert found == {1: 111, 2: 120}
    assert shapes_run(runs, 2) == ({"n": 2, "m": 2}, {"n": 1, "m": 2})
