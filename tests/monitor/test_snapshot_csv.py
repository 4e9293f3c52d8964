import csv
import errno
import io
import os
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.snapshot import TIMING_COLUMNS, WHOLE_COLUMNS
from arenascope_app.monitor.snapshot_csv import CsvLog, export_csv
from arenascope_app.monitor.verdict import Judge
from support.histories import REFERENCE, TRIM, simulate

FIRST_FORMAT = Path(__file__).parents[1] / "data" / "history-0.1.csv"
ROWS = [replace(row, model="größe, 1.onnx") for row in simulate([*REFERENCE, TRIM])]
NUMERIC = (*WHOLE_COLUMNS, *TIMING_COLUMNS)


@pytest.fixture
def path(tmp_path):
    export_csv(ROWS, tmp_path / "history.csv")
    return tmp_path / "history.csv"


def records(path):
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8"), newline="")))


def resave(path, cell=lambda name, text: text, *, encoding="utf-8", above="", rows=list, **dialect):
    """Save the file again as a spreadsheet would, with `cell` applied to each cell that has a value."""
    table = [{name: text and cell(name, text) for name, text in row.items()} for row in records(path)]
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows([table[0].keys(), *rows(row.values() for row in table)])
    path.write_bytes((above + text.getvalue()).encode(encoding))


def numbers(group, decimal, pattern=","):
    def cell(name, text):
        if name not in NUMERIC:
            return text
        written = format(
            int(text) if name in WHOLE_COLUMNS else float(text), pattern if name in WHOLE_COLUMNS else ","
        )
        return written.translate({ord(","): group, ord("."): decimal})

    return cell


def times(pattern):
    return lambda name, text: datetime.fromisoformat(text).strftime(pattern) if name == "time" else text


def test_the_file_is_plain_rfc_4180(path):
    assert path.read_bytes().startswith(b"event,run,time,shapes,constant_bytes,")
    assert path.read_bytes().count(b"\r\n") == path.read_bytes().count(b"\n") == len(ROWS) + 1
    grown = records(path)[4]
    assert (grown["event"], grown["run"], grown["shapes"]) == ("run", "4", "batch=262144")
    assert (grown["arena_bytes"], grown["gpu_ms"], grown["model"]) == ("4194304", "", "größe, 1.onnx")
    assert datetime.fromisoformat(grown["time"]) == ROWS[4].time


def test_a_file_of_the_first_release_opens():
    recording = open_history(FIRST_FORMAT)
    assert recording.notes == ()
    assert [row.event for row in recording.history] == ["load", *["run"] * 6, "failed", "trim"]
    assert [row.arena_bytes >> 20 for row in recording.history] == [0, 1, 1, 1, 4, 4, 4, 4, 0]
    assert Judge(recording.history).verdict().verdict == "no-leak"


@pytest.mark.parametrize("released", sorted(FIRST_FORMAT.parent.glob("history-*.csv")), ids=lambda p: p.name)
def test_every_column_of_each_release_is_still_written_the_same(tmp_path, released):
    export_csv(open_history(released).history, tmp_path / "again.csv")
    for old, new in zip(records(released), records(tmp_path / "again.csv"), strict=True):
        assert old.items() <= new.items()


@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.text(st.characters(codec="utf-8"), max_size=8) | st.text("=+-@'\" ,;\t\r\n#a1", max_size=6))
def test_names_are_never_formulas_yet_come_back_exactly(tmp_path, name):
    rows = [replace(row, model=name, message=name) for row in ROWS[:2]]
    export_csv(rows, tmp_path / "names.csv")
    for cell in records(tmp_path / "names.csv")[0].values():
        assert not re.search(r"(^\s*|[;\t\r\n])[=+\-@]", cell)
    assert list(open_history(tmp_path / "names.csv").history) == rows


@pytest.mark.parametrize(
    "saving",
    [
        {},
        {"encoding": "utf-8-sig", "delimiter": ";", "cell": numbers("", ",")},
        {"encoding": "utf-16", "delimiter": "\t"},
        {"encoding": "utf-16-le", "delimiter": "\t"},
        {"encoding": "cp1252"},
        {"cell": numbers(",", ".")},
        {"cell": numbers(",", ".", ",.2f")},
        {"cell": numbers(".", ","), "delimiter": ";"},
        {"cell": numbers("\u202f", ","), "delimiter": ";"},
        {"cell": numbers("'", "."), "delimiter": ";"},
        {"cell": lambda name, text: f"{int(text):.15E}" if name == "arena_bytes" else text},
        {"cell": lambda name, text: {"true": "WAHR", "false": "FALSCH"}.get(text, text)},
        {"quoting": csv.QUOTE_ALL, "lineterminator": "\r"},
        {"above": "sep=;\nMonday's run;;\n;;\n", "delimiter": ";"},
        {"rows": lambda rows: [*rows, [], [""] * 32]},
        {"rows": lambda rows: list(rows)[::-1]},
    ],
)
def test_it_reopens_whole_after_a_spreadsheet(path, saving):
    resave(path, **saving)
    assert list(open_history(path).history) == ROWS


@pytest.mark.parametrize(
    "pattern", ["%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d/%m/%y %H:%M:%S", "%Y/%m/%d %X"]
)
def test_reformatted_times_are_read(path, pattern):
    resave(path, times(pattern))
    assert [row.time for row in open_history(path).history] == [
        row.time.replace(microsecond=0) for row in ROWS
    ]


def test_an_ambiguous_date_is_reported_and_not_guessed(path):
    resave(path, times("01/02/2026 %H:%M"))
    recording = open_history(path)
    assert list(recording.history) == [replace(row, time=None) for row in ROWS]
    assert "day or the month first" in recording.notes[0]


def test_digits_lost_to_scientific_notation_are_reported_and_not_misread(path):
    resave(path, lambda name, text: f"{int(text):.5E}" if name == "driver_budget_bytes" else text)
    recording = open_history(path)
    assert list(recording.history) == [replace(row, driver_budget_bytes=None) for row in ROWS]
    assert "Line 2: driver_budget_bytes '1.50110E+11' has lost digits" in recording.notes[0]


def test_timings_whose_point_was_taken_for_a_thousands_mark_are_reported_and_not_misread(path):
    resave(
        path, lambda name, text: str(int(text.replace(".", ""))) if name == "wall_ms" else text, delimiter=";"
    )
    recording = open_history(path)
    assert list(recording.history) == [replace(row, wall_ms=None) for row in ROWS]
    assert "wall_ms '145' has lost its decimal point" in recording.notes[0]


def test_columns_go_by_name_and_those_of_a_later_release_are_passed_over(tmp_path):
    path = tmp_path / "few.csv"
    path.write_text("Arena Bytes,colour,EVENT\n0,red,load\n1048576,,Run\n5,,defrag\n1048576,,run\n0,,load\n")
    recording = open_history(path)
    assert [(row.session, row.run, row.arena_bytes) for row in recording.history] == [
        (1, 0, 0),
        (1, 1, 2**20),
        (1, 2, 2**20),
        (2, 0, 0),
    ]
    assert "Line 4: the event 'defrag' is unknown" in recording.notes[0]


def test_a_file_cut_off_anywhere_keeps_its_whole_rows(path):
    whole = path.read_bytes()
    second_row = whole.index(b"\r\nrun") + 2
    for length in range(second_row, len(whole), 13):
        path.write_bytes(whole[:length])
        kept = list(open_history(path).history)
        assert kept == ROWS[: len(kept)]
        assert len(kept) >= whole[:length].count(b"\n") - 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "empty"),
        (b"batch\n4\n", "no header row with the columns of a history"),
        (b"event,run\nrun,1\n", "no column arena_bytes"),
        (b"event,arena_bytes\n", "no snapshots"),
        (b"event,arena_bytes\nrun,4 MiB\n", "line 2: arena_bytes '4 MiB' is not a number"),
        (b"event,arena_bytes\nrun,1.5\n", "not a whole number"),
        (b"event,arena_bytes\nrun,1,048,576\n", "line 2: the row has 4 cells"),
        (b"event,arena_bytes,arena_bytes\nrun,1,2\n", "2 columns named arena_bytes"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(path, text, words):
    path.write_bytes(text)
    with pytest.raises(FileError, match=words):
        open_history(path)


@pytest.mark.parametrize(("code", "words"), [(errno.ENOSPC, "disk is full"), (errno.EROFS, "read-only")])
def test_a_failed_export_says_why_and_leaves_the_old_file_whole(path, monkeypatch, code, words):
    def refuse(_):
        raise OSError(code, os.strerror(code))

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(FileError, match=f"{words}. The existing file is unchanged"):
        export_csv(ROWS[:1], path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_an_export_to_a_missing_folder_says_so(tmp_path):
    with pytest.raises(FileError, match="no such file or folder"):
        export_csv(ROWS, tmp_path / "absent" / "history.csv")


def test_a_log_has_each_row_at_once_and_replaces_a_file_only_when_one_comes(path):
    CsvLog(path).close()
    log = CsvLog(path)
    assert list(open_history(path).history) == ROWS
    for count, row in enumerate(ROWS[:3], 1):
        log.write(row)
        assert list(open_history(path).history) == ROWS[:count]
    log.close()


def test_a_second_log_is_refused_until_the_first_is_closed(path):
    first = CsvLog(path)
    first.write(ROWS[0])
    with pytest.raises(FileError, match="still writing"):
        CsvLog(path)
    first.write(ROWS[1])
    assert list(open_history(path).history) == ROWS[:2]
    first.close()
    second = CsvLog(path)
    second.write(ROWS[0])
    second.close()
    assert list(open_history(path).history) == ROWS[:1]
    assert list(path.parent.iterdir()) == [path]


def test_zeros_that_a_power_cut_left_cost_no_row(tmp_path):
    export_csv(ROWS, tmp_path / "cut.csv")
    with (tmp_path / "cut.csv").open("ab") as file:
        file.write(bytes(4096))
    assert list(open_history(tmp_path / "cut.csv").history) == ROWS
