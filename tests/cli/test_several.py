"""Several models on one card."""

import shutil

import pytest

import arenascope
from arenascope_resources import ATTENTION, LINEAR
from support.generating import TINY

MIB = 1 << 20
BOTH = [ATTENTION, LINEAR, "--shape-of", "att", "batch=8,length=64", "--shape-of", "linear", "batch=400000"]


def alone():
    return [
        arenascope.load(ATTENTION).plan({"batch": 8, "length": 64}),
        arenascope.load(LINEAR).plan({"batch": 400_000}),
    ]


def test_the_totals_follow_from_each_ones_plan(cli):
    answer, plans = cli("plan", *BOTH, "--json").json, alone()
    assert answer["total_bytes"] == sum(plan.total_bytes for plan in plans)
    weights, arena = sum(plan.constant_bytes for plan in plans), max(plan.arena_bytes for plan in plans)
    assert answer["shared_total_bytes"] == weights + arena
    assert (answer["runtime"], answer["basis"]) == ("Arenascope", "planned")
    budget = ["--budget", weights + arena]
    assert (cli("plan", *BOTH, *budget).status, cli("plan", *BOTH, *budget, "--share-arena").status) == (1, 0)


def test_a_name_that_starts_another_models_dimension_stays_with_its_own(cli):
    answer = cli("plan", LINEAR, TINY["llama"], "--shape", "batch=400000,batch_size=3", "--json").json
    plans = (
        arenascope.load(LINEAR).plan({"batch": 400_000}),
        arenascope.load(TINY["llama"]).plan({"batch_size": 3}),
    )
    assert [each["required_bytes"] for each in answer["models"]] == [plan.required_bytes for plan in plans]


@pytest.mark.parametrize("runtime", ["arenascope", "onnxruntime"])
@pytest.mark.parametrize(
    "models",
    [
        BOTH,
        [LINEAR, "--instances", 3, "--shape", "batch=90000"],
        [TINY["llama"], LINEAR, "--generate", "batch=9"],
    ],
    ids=["two", "instances", "beside a generation"],
)
def test_sessions_hold_what_was_planned(cli, models, runtime):
    flags = [*models, "--runtime", runtime, "--json"]
    plan = cli("plan", *flags).json
    assert plan["shared_total_bytes"] < plan["total_bytes"] or runtime == "onnxruntime"
    for key, sharing in (("total_bytes", []), ("shared_total_bytes", ["--share-arena"])):
        done = cli("run", *flags, *sharing, "--repeat", 3)
        assert (done.status, done.json["total_bytes"]) == (0, plan[key])


@pytest.mark.parametrize("runtime", ["arenascope", "onnxruntime"])
@pytest.mark.parametrize("company", [[], ["--share-arena"], ["--instances", 2]], ids=str)
def test_fit_varies_one_while_the_others_keep_their_place(cli, company, runtime):
    flags = ["--shape-of", "linear", "batch=400000", "--budget", "80MiB", "--runtime", runtime, *company]
    answer = cli("fit", ATTENTION, LINEAR, *flags, "--vary", "batch", "--json").json
    assert answer["model"] == "attention.onnx"
    for batch, status in ((answer["largest"], 0), (answer["next_value"], 1)):
        assert cli("plan", ATTENTION, LINEAR, *flags, "--shape-of", "att", f"batch={batch}").status == status


def test_the_limit_is_for_all_together(cli):
    limit = sum(plan.total_bytes for plan in alone()) - 1
    refused = cli("run", *BOTH, "--memory-limit", limit)
    assert refused.status == 3
    assert "The other open models hold" in refused.err
    assert cli("run", *BOTH, "--memory-limit", limit, "--share-arena").status == 0


def test_files_of_one_name_are_told_apart_and_a_folder_opens_as_its_models(cli, tmp_path):
    for folder in ("small", "large"):
        (tmp_path / folder).mkdir()
        shutil.copy(LINEAR, tmp_path / folder / "model.onnx")

    def names(*paths):
        return [each["model"] for each in cli("plan", *paths, "--json").json["models"]]

    assert names(tmp_path) == ["large/model.onnx", "small/model.onnx"]
    assert names(LINEAR, LINEAR) == ["linear.onnx", "linear.onnx (2)"]
    assert names(TINY["t5"].parent) == ["decoder_model_merged.onnx", "encoder_model.onnx"]
    assert cli("plan", tmp_path / "small", "--json").json["model"] == "model.onnx"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--shape", "width=3"], "None of the models has a dimension or input 'width'"),
        (["--shape-of", "onnx", "batch=1"], "could be several"),
        (["--shape-of", "det", "batch=1"], "is none of the models"),
        (["--shape-of", "linear", "length=4"], "no dimension 'length'"),
        (["--generate"], "None of these models can generate"),
        (["--full"], "is for one model"),
        (["--step", "0"], "--step is for one model"),
    ],
)
def test_bad_flags_name_the_way_out(cli, flags, words):
    done = cli("plan", ATTENTION, LINEAR, *flags)
    assert done.status == 2
    assert words in done.err


def test_an_empty_folder_is_named(cli, tmp_path):
    assert "a folder with no .onnx file" in cli("plan", tmp_path).err
