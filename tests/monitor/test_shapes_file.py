import numpy as np
import pytest

import arenascope
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.files import sniff
from arenascope_app.monitor.shapes_file import read_shapes
from arenascope_app.monitor.snapshot_csv import export_csv
from arenascope_app.monitor.values import parse_value, read_values
from arenascope_resources import ATTENTION, LINEAR
from support.histories import REFERENCE, TRIM, simulate

SPREADSHEET = (
    "Requests on Monday;\r\n;\r\n Batch ;note\r\n4;\r\n4;\r\n2;\r\n;\r\n262144;größte\r\n262144;\r\n2;\r\n"
)


@pytest.fixture(scope="module")
def linear():
    return arenascope.load(LINEAR)


@pytest.fixture(scope="module")
def attention():
    return arenascope.load(ATTENTION)


def written(tmp_path, text, encoding="utf-8"):
    (tmp_path / "shapes.csv").write_bytes(text.encode(encoding))
    return tmp_path / "shapes.csv"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("batch\n4\n4\n2\n262144\n262144\n2\n", "utf-8"),
        *((SPREADSHEET, encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        ("BATCH\r4\r4\r2\r262,144\r262 144\r2", "utf-8"),
        ("when\tbatch\n" + "".join(f"today\t{batch}.0\n" for batch in REFERENCE), "utf-8"),
        ("id;batch\n1;4\n2;4\n3;2\n4;262.144\n5;2,62144E+05\n6;2,00\n", "utf-8"),
        ("# from the log\nshapes\n" + "".join(f"batch={batch}\n" for batch in REFERENCE), "utf-8"),
        ("x\n4x2\n4 x 2\n[2,2]\n(262144, 2)\n262144x2\n2x2\n", "utf-8"),
    ],
)
def test_the_same_runs_however_the_file_was_saved(tmp_path, linear, text, encoding):
    path = written(tmp_path, text, encoding)
    assert sniff(path) == "shapes"
    assert [linear.resolve(row)["batch"] for row in read_shapes(path, linear).rows] == list(REFERENCE)


def test_an_exported_history_replays_its_runs(tmp_path, linear):
    export_csv(simulate([*REFERENCE, TRIM]), tmp_path / "history.csv")
    assert sniff(tmp_path / "history.csv") == "history"
    assert read_shapes(tmp_path / "history.csv", linear).rows == tuple(
        {"batch": batch} for batch in REFERENCE
    )


def test_a_generation_is_replayed_once_however_many_rows_it_wrote(tmp_path, linear):
    text = "event,shapes\nload,\ndecoding,batch=2\ndecoding,batch=2\nrun,batch=2\n"
    assert read_shapes(written(tmp_path, text), linear).rows == ({"batch": 2},)


def test_a_row_with_only_a_note_is_left_out_and_pointed_out(tmp_path, linear):
    replay = read_shapes(written(tmp_path, "batch,note\n2,\n,after lunch\n3,\n"), linear)
    assert replay.rows == ({"batch": 2}, {"batch": 3})
    assert "line 3" in replay.notes[0]


def test_a_dimension_without_a_column_is_pointed_out(tmp_path, attention):
    replay = read_shapes(written(tmp_path, "batch,seq_len\n2,16\n"), attention)
    assert replay.rows == ({"batch": 2},)
    assert "does not give length" in replay.notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("4,16\n", r"column named after a dimension of attention.onnx \(batch, length\)"),
        ("batch,length\n", "no rows"),
        ("batch,length\n1,8\n2,\n", "line 3: there is no value for length"),
        ("day,batch\nMonday,8\nTotal,8\n", "line 3: this is a row of totals"),
        ("batch\n1\n#DIV/0!\n", "line 3: batch '#DIV/0!' is not a number"),
        ("batch,length\n-1,8\n", "not a number from 0 up"),
        ("batch;length\n1,5;8\n", "not a whole number"),
        ("batch\n2.000\n", "could be 2 or 2000"),
        ("batch\n2.62E+05\n", "lost digits"),
        ("batch,length\n1,024,8\n", "line 2: the row has 3 cells"),
        ("Batch,BATCH\n1,2\n", "2 columns named batch"),
        ('batch,note\n1,"open\n2,\n', "line 2: a quote is opened"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, attention, text, words):
    with pytest.raises(FileError, match=words):
        read_shapes(written(tmp_path, text), attention)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("-0.5", -0.5),
        ("true", True),
        ("False", False),
        ("[[1, 2]]", [[1, 2]]),
        ("0.5, 1, 0", [0.5, 1, 0]),
    ],
)
def test_a_literal_value(text, value):
    assert parse_value(text) == value
    assert type(parse_value(text)) is type(value)


@pytest.mark.parametrize(
    "text", ["", "ones", "'a'", "[[1], [1, 2]]", "{}", "null", "1j", "[" * 5000, "absent.npy"], ids=range(9)
)
def test_other_text_is_no_value(text):
    with pytest.raises(arenascope.Error):
        parse_value(text)


def test_values_from_numpy_files(tmp_path, linear):
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    np.save(tmp_path / "any.npy", x)
    np.savez(tmp_path / "named.npz", x=x)
    np.testing.assert_array_equal(parse_value(str(tmp_path / "any.npy")), x, strict=True)
    for name in ("any.npy", "named.npz"):
        assert sniff(tmp_path / name) == "values"
        np.testing.assert_array_equal(read_values(tmp_path / name, linear)["x"], x, strict=True)


def test_unusable_numpy_files_are_refused_with_the_cause(tmp_path, linear):
    np.savez(tmp_path / "other.npz", y=np.ones(2))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "other.npz").read_bytes()[:60])
    (tmp_path / "text.npy").write_text("1 2")
    causes = {
        "other.npz": "inputs are x",
        "objects.npy": "objects",
        "cut.npz": "damaged",
        "text.npy": "not a .npy",
    }
    for name, words in causes.items():
        with pytest.raises(FileError, match=words):
            read_values(tmp_path / name, linear)
