import re

import pytest

import arenascope
from arenascope_app.analysis import measuring
from arenascope_resources import ATTENTION, LINEAR
from support import growing_models
from support.histories import MIB
from support.text_models import build


@pytest.fixture
def saved(tmp_path):
    def save(model_bytes):
        (tmp_path / "model.onnx").write_bytes(model_bytes)
        return tmp_path / "model.onnx"

    return save


def total(path, **shapes):
    return arenascope.load(path).plan(shapes).total_bytes


@pytest.mark.parametrize(
    "command", [["plan"], ["scale", "--vary", "batch=1,2"], ["fit", "--vary", "batch", "--budget", "8MiB"]]
)
def test_every_answer_says_whose_it_is(cli, command):
    answer = cli(command[0], LINEAR, *command[1:], "--json").json
    assert (answer["runtime"], answer["basis"]) == ("Arenascope", "planned")
    assert "Arenascope, planned" in cli(command[0], LINEAR, *command[1:]).out.splitlines()[0]


@pytest.mark.parametrize(("ratio", "flags"), [(1, []), (16 / 9, ["--shape", "height=9,width=16"])])
def test_two_dimensions_grow_equally_or_in_the_given_ratio(cli, saved, ratio, flags):
    path = saved(growing_models.picture())
    answer = cli(
        "fit", path, "--budget", "64MiB", "--vary", "height", "--vary", "width", *flags, "--json"
    ).json
    height, width = (answer["plan"]["dimensions"][name] for name in ("height", "width"))
    assert (answer["largest"], answer["varied"]) == (height, ["height", "width"])
    assert abs(width - ratio * height) <= 1
    assert height == pytest.approx((63 * MIB / 76 / ratio) ** 0.5, abs=9)


def test_one_given_side_sets_no_ratio(cli, saved):
    flags = ["--budget", "8MiB", "--vary", "height", "--vary", "width", "--shape", "width=640", "--json"]
    dimensions = cli("fit", saved(growing_models.picture()), *flags).json["dimensions"]
    assert dimensions["height"] == dimensions["width"]


def test_a_table_has_a_fit_at_each_length_and_a_token_budget_that_holds(cli):
    flags = ["--budget", "8MiB", "--vary", "batch", "--at", "length=128..2048x2"]
    answer = cli("fit", ATTENTION, *flags, "--json").json
    *rows, refused = answer["table"]
    assert [row["dimensions"]["length"] for row in answer["table"]] == [128, 256, 512, 1024, 2048]
    assert (refused["largest"], refused["limited_by"]) == (None, "model")
    for row in rows:
        length, largest = row["dimensions"]["length"], row["largest"]
        needs = [total(ATTENTION, batch=batch, length=length) for batch in (largest, largest + 1)]
        assert needs[0] <= 8 * MIB < needs[1]
        assert 1 <= answer["token_budget"] // length <= largest
    assert f"batch x length up to {answer['token_budget']:,}" in cli("fit", ATTENTION, *flags).out


@pytest.mark.parametrize(("headroom", "room"), [("25%", 6 * MIB), ("3MiB", 5 * MIB), ("12.5 %", 7 * MIB)])
def test_headroom_comes_off_the_budget(cli, headroom, room):
    answer = cli("fit", LINEAR, "--budget", "8MiB", "--vary", "batch", "--headroom", headroom, "--json").json
    assert (answer["budget_bytes"], answer["headroom_bytes"]) == (8 * MIB, 8 * MIB - room)
    assert answer["largest"] == (room - MIB) // 16  # 16 bytes of weights cost the arena's last MiB


def test_the_share_of_traffic_counts_every_row(cli, tmp_path):
    traffic = tmp_path / "traffic.csv"
    traffic.write_text("batch,length\n" + "1,64\n" * 6 + "64,512\n" * 3 + "1,4096\n")
    result = cli("fit", ATTENTION, "--budget", "8MiB", "--shapes", traffic, "--json")
    found = result.json["traffic"]
    assert (result.status, found["share"], found["fitting"], found["refused"]) == (1, 0.6, 6, 1)
    assert found["needed_bytes"]["90"] == total(ATTENTION, batch=64, length=512)
    assert found["needed_bytes"]["100"] is None
    assert "60% of traffic.csv fits" in cli("fit", ATTENTION, "--budget", "8MiB", "--shapes", traffic).out


def test_what_traffic_leaves_out_comes_from_the_shape_flag(cli, tmp_path):
    traffic = tmp_path / "traffic.csv"
    traffic.write_text("length\n512\n")
    results = [
        cli("fit", ATTENTION, "--budget", "8MiB", "--shapes", traffic, "--shape", f"batch={batch}")
        for batch in (2, 64)
    ]
    assert [(result.status, result.err) for result in results] == [(0, ""), (1, "")]


def test_the_safe_size_leads_where_memory_does_not_rise_steadily(cli, saved):
    flags = [saved(growing_models.padded()), "--budget", "8MiB", "--vary", "length", "--shape", "batch=64"]
    answer = cli("fit", *flags, "--json").json
    assert (answer["largest"], answer["safe_up_to"]) == (128, 64)
    first, *rest = cli("fit", *flags).out.splitlines()
    assert first.startswith("Every length up to 64 fits") and any("length=128" in line for line in rest)


def test_measuring_finds_what_planning_does(cli):
    answer = cli("fit", LINEAR, "--budget", MIB + 16, "--vary", "batch", "--measure", "--json").json
    assert (answer["largest"], answer["next_value"], answer["basis"]) == (65536, 65537, "measured")


def test_measuring_holds_for_each_of_several_inputs(cli, saved):
    path = saved(growing_models.speaker())
    flags = ["--budget", "1.5MiB", "--vary", "length", "--json"]
    assert "--measure" in cli("fit", path, *flags).err
    answer, model = cli("fit", path, *flags, "--measure").json, arenascope.load(path)

    def frames(length):
        inputs = (model.make_inputs({"length": length}, seed) for seed in range(measuring.INPUTS))
        return [int((each["x"] > 0).sum()) for each in inputs]

    assert len(set(frames(answer["largest"]))) > 1
    assert 1010 < max(frames(answer["largest"])) <= 1024  # KiB, beside a few of input
    assert max(frames(answer["next_value"])) > max(frames(answer["largest"]))
    assert answer["limited_by"] == "budget"


def test_measuring_leaves_the_host_its_memory(cli, monkeypatch):
    monkeypatch.setattr(measuring, "free_host_bytes", lambda: 9 * MIB)
    answer = cli("fit", LINEAR, "--budget", "80GiB", "--vary", "batch", "--measure", "--json").json
    assert (answer["limited_by"], answer["total_bytes"]) == ("device", 2 * MIB + 16)


def test_measuring_stops_at_the_end_of_the_model_and_says_when_nothing_fits(cli, saved):
    flags = [saved(growing_models.encoder()), "--vary", "length", "--measure", "--json", "--budget"]
    answer = cli("fit", *flags, "64MiB").json
    assert (answer["largest"], answer["limited_by"], answer["next_value"]) == (300, "model", None)
    nothing = cli("fit", *flags, "100KiB")
    assert (nothing.status, nothing.json["largest"]) == (1, None)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--vary DIM"),
        (["--vary", "batch", "--vary", "bat"], "once"),
        (["--vary", "batch", "--at", "batch=1..4"], "cannot both"),
        (["--vary", "batch", "--at", "colour=1..4"], "colour"),
        (["--vary", "batch", "--at", "length=1..5000"], "at most 1,000 rows"),
        (["--vary", "batch", "--headroom", "100%"], "below 100%"),
        (["--vary", "batch", "--headroom", "2GiB"], "leaves nothing"),
        (["--vary", "colour", "--measure"], "colour"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(cli, flags, cause):
    result = cli("fit", ATTENTION, "--budget", "1GiB", *flags)
    assert result.status == 2 and cause in result.err


NAMES = build("g (float[batch_size, len, length] x) => (float[batch_size, len, length] y) { y = Neg(x) }")


def test_flags_take_the_start_of_a_name_and_an_exact_name_wins(cli, saved):
    path = saved(NAMES)
    planned = cli("plan", path, "--shape", "batch=2,len=3,leng=4", "--json").json
    assert planned["dimensions"] == {"batch_size": 2, "len": 3, "length": 4}
    fit = cli("fit", path, "--budget", "2MiB", "--vary", "b", "--at", "lengt=4", "--json").json
    assert (fit["dimension"], fit["table"][0]["dimensions"]["length"]) == ("batch_size", 4)
    assert cli("scale", path, "--vary", "b=7", "--json").json["points"][0]["dimensions"]["batch_size"] == 7
    assert cli("run", path, "--sweep", "b=5", "--csv", "-").column("shapes")[-1].startswith("batch_size=5")


def test_a_doubtful_start_is_refused_and_a_column_needs_the_whole_name(cli, saved, tmp_path):
    path = saved(NAMES)
    assert re.search("len or length", cli("plan", path, "--shape", "le=2").err)
    assert "twice" in cli("plan", path, "--shape", "b=2,batch_size=3").err
    (tmp_path / "shapes.csv").write_text("batch\n4\n")
    assert cli("plan", path, "--shapes", tmp_path / "shapes.csv").status == 2
