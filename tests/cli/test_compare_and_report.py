import csv
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import arenascope
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.snapshot_csv import export_csv
from support.histories import MIB, REFERENCE, simulate
from support.text_models import build

PROFILES = Path(__file__).parents[1] / "data" / "ort"
HOSTILE = "<img src=x onerror=alert(1)>{{7*7}}&amp;模型"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else "", data))

    def text(self, tag=None):
        return "".join(text for inside, text in self.texts if tag in (None, inside))


@pytest.fixture
def models(tmp_path):
    """The second has a quarter of the weights, and needs more for each row."""
    weights = np.random.default_rng(0).integers(-100, 100, (1024, 1024))
    signature = "g (float[batch, 1024] x) => (float[batch, 1024] y)"
    quantised = """{ q, scale, zero = DynamicQuantizeLinear(x)
        whole = MatMulInteger(q, w, zero)
        wide = Cast<to=1>(whole)
        scaled = Mul(wide, scale)
        doubled = Concat<axis=0>(scaled, x)
        spare = Softmax<axis=0>(doubled)
        least = ReduceMin(spare)
        y = Add(scaled, least) }"""
    texts = {"fp32": ("{ y = MatMul(x, w) }", np.float32), "int8": (quantised, np.int8)}
    for name, (body, dtype) in texts.items():
        (tmp_path / f"{name}.onnx").write_bytes(build(f"{signature} {body}", w=weights.astype(dtype)))
    return [tmp_path / f"{name}.onnx" for name in texts]


def holding(path, total, *more):
    run = Snapshot(event="run", run=1, shapes="n=1", constant_bytes=total - MIB, arena_bytes=MIB)
    export_csv(History([run, *(replace(run, **cells) for cells in more)]), path)
    return path


def test_the_answer_leads_with_the_fit_where_small_runs_favour_the_other(cli, models):
    answer = cli("compare", *models, "--shape", "batch=2", "--budget", "64MiB", "--json").json
    loaded = [arenascope.load(path) for path in models]
    sizes = [side["fit"]["largest"] for side in answer["sides"]]
    for model, size, side in zip(loaded, sizes, answer["sides"], strict=True):
        totals = [model.plan({"batch": batch}).total_bytes for batch in (2, size, size + 1)]
        assert totals[0] == side["total_bytes"] and totals[1] <= 64 * MIB < totals[2]
        assert (side["runtime"], side["basis"], side["fit"]["basis"]) == ("Arenascope", "measured", "planned")
    assert answer["answer"][0].startswith(f"In 64 MiB, fp32.onnx (A) fits the largest batch: {sizes[0]:,},")
    assert "int8.onnx (B) holds the least" in answer["answer"][1] and "does not last" in answer["answer"][1]

    feeds = loaded[0].make_inputs({"batch": 2})
    wanted, found = (ReferenceEvaluator(str(path)).run(None, feeds)[0] for path in models)
    difference = np.abs(wanted - found).max() / np.abs(wanted).max()
    assert answer["sides"][1]["output_difference"] == pytest.approx(difference, rel=0.01)


def test_one_model_on_both_runtimes(cli, models):
    both = ("--runtime", "arenascope", "--runtime", "onnxruntime")
    ours, theirs = cli("compare", models[0], *both, "--budget", "64MiB", "--json").json["sides"]
    assert (ours["runtime"], theirs["runtime"]) == ("Arenascope", "ONNX Runtime")
    assert (theirs["fit"]["basis"], theirs["output_difference"] < 1e-5) == ("predicted", True)


def test_a_model_repeats_the_runs_of_a_stored_history(cli, models, tmp_path):
    cli("run", models[1], "--shape", "batch=3", "--shape", "batch=5", "--csv", tmp_path / "old.csv")
    assert cli("compare", tmp_path / "old.csv", models[1], "--max-rise", 0).status == 0
    result = cli("compare", tmp_path / "old.csv", models[0], "--max-rise", 50, "--json")
    assert [pair["shapes"]["b"] for pair in result.json["pairs"]] == ["batch=3", "batch=5"]
    assert result.status == 1


@pytest.mark.parametrize(("limit", "status"), [("10", 0), ("10%", 0), ("9.9", 1), ("0", 1)])
def test_a_rise_of_any_side_above_the_share_fails(cli, tmp_path, limit, status):
    files = [holding(tmp_path / f"{size}.csv", size * MIB) for size in (100, 50, 110)]
    result = cli("compare", *files, "--max-rise", limit)
    assert result.status == status
    assert ("110.csv (C) rose by 10.0%, from 100 MiB to 110 MiB" in result.out) == bool(status)
    assert cli("compare", *files).status == 0


def test_a_run_that_no_longer_finishes_is_a_rise(cli, tmp_path):
    before = holding(tmp_path / "before.csv", 9 * MIB, {"shapes": "n=2"})
    after = holding(tmp_path / "after.csv", 9 * MIB, {"shapes": "n=2", "event": "failed"})
    result = cli("compare", before, after, "--max-rise", 5)
    assert result.status == 1 and "after.csv (B) failed at n=2" in result.out


def test_later_sides_add_columns_and_keys_and_leave_those_of_a_and_b(cli, tmp_path):
    files = [holding(tmp_path / f"{size}.csv", size * MIB) for size in (2, 3, 5)]
    two, three = (cli("compare", *files[:n], "--json", "--csv", tmp_path / f"of{n}").json for n in (2, 3))
    assert all(two[key] == three[key] for key in ("a", "b", "matched_by", "summary", "pairs"))
    assert [side["total_bytes"] for side in three["sides"]] == [2 * MIB, 3 * MIB, 5 * MIB]
    (short,), (long,) = (csv.DictReader((tmp_path / f"of{n}").read_text().splitlines()) for n in (2, 3))
    assert list(short.items()) == list(long.items())[: len(short)]
    assert list(short)[7:10] == ["a_total_bytes", "b_total_bytes", "change_total_bytes"]
    assert (long["c"], long["c_change_total_bytes"]) == ("5.csv", str(3 * MIB))


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ([], "needs a second side"),
        (["a.csv", "--max-rise", "nan"], "not a percentage"),
        (["a.csv", "--budget", "1GiB"], "--budget is for models"),
        ([PROFILES / "ort-leaks.json", "--max-rise", "5"], "a rise cannot be judged"),
    ],
)
def test_what_cannot_be_answered_is_refused(cli, tmp_path, monkeypatch, rest, words):
    monkeypatch.chdir(tmp_path)
    result = cli("compare", holding(tmp_path / "a.csv", 2 * MIB), *rest)
    assert (result.status, result.out) == (2, "") and words in result.err


def test_files_of_one_name_go_by_their_folders(cli, tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
    files = [holding(tmp_path / name, 2 * MIB) for name in ("old/a.csv", "new/a.csv", "b.csv")]
    names = [side["name"] for side in cli("compare", *files, "--json").json["sides"]]
    assert names == ["old/a.csv", "new/a.csv", "b.csv"]


def test_an_unknown_dimension_is_refused(cli, models):
    result = cli("compare", *models, "--vary", "rows")
    assert result.status == 2 and "rows" in result.err


def test_a_report_of_models_opens_with_the_command_s_answer(cli, models, tmp_path):
    flags = ("--shape", "batch=2", "--shape", "batch=3", "--budget", "64MiB")
    assert cli("report", *models, *flags, "-o", tmp_path / "out.html").status == 0
    page, answer = Page(tmp_path / "out.html"), cli("compare", *models, *flags, "--json").json
    assert page.text("h1").strip() == answer["answer"][0]
    assert page.tags.index("h1") < page.tags.index("table") < page.tags.index("svg")
    assert f"Arenascope, measured on {answer['sides'][0]['adapter']}" in page.text()
    assert "Budget: 64 MiB" in page.text("text")


def test_a_report_fetches_nothing_and_keeps_users_text_as_text(cli, tmp_path):
    rows = (
        replace(row, adapter=HOSTILE, driver=HOSTILE, shapes=f"{HOSTILE}={row.run}")
        for row in simulate(REFERENCE)
    )
    export_csv(History(rows), tmp_path / "a&b.csv")
    assert cli("report", *[tmp_path / "a&b.csv"] * 2, "-o", tmp_path / "out.html").status == 0
    page = Page(tmp_path / "out.html")
    assert f"measured on {HOSTILE}" in page.text() and f"{HOSTILE}=1" in page.text("th")
    assert not {"img", "script", "link", "iframe"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    assert "url(" not in page.text("style") and "@import" not in page.text("style")


def test_a_leak_heads_its_report(cli, tmp_path):
    assert cli("report", PROFILES / "ort-leaks.json", "-o", tmp_path / "out.html").status == 0
    page = Page(tmp_path / "out.html")
    assert (
        page.text("h1").startswith("ort-leaks.json leaks.") and "ONNX Runtime, CPU, measured" in page.text()
    )


def test_a_report_takes_a_log_without_runs_and_never_writes_over_its_input(cli, tmp_path):
    log = tmp_path / "smi.csv"
    lines = [f"2026/01/02 10:00:{second:02}.000, {100 + second} MiB\n" for second in range(5)]
    log.write_text("".join(["timestamp, memory.used [MiB]\n", *lines]))
    assert cli("report", log, "-o", tmp_path / "out.html").status == 0
    assert "smi.csv holds 104 MiB" in Page(tmp_path / "out.html").text("h1")
    assert cli("report", log, "-o", log).status == 2 and log.read_text().startswith("timestamp")
