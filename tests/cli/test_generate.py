"""--generate and --keep-state, on both runtimes."""

import numpy as np
import pytest

from arenascope_app.monitor.files import open_history
from support.generating import TINY, plain_loop
from support.text_models import build

MIB = 1 << 20
PROMPT = [[5, 9, 2, 40], [7, 7, 31, 3]]
RUNTIMES = ["arenascope", "onnxruntime"]


def runs_of(answer):
    return [row for row in answer["snapshots"] if row["event"] == "run"]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", ["llama", "genai", "t5", "t5 in three files"])
def test_the_tokens_are_those_of_a_plain_loop(cli, name, runtime):
    start = ["--value", "decoder_input_ids=0"] if "t5" in name else []
    given = ["--value", f"input_ids={PROMPT}", *start, "--runtime", runtime]
    answer = cli("run", TINY[name], "--generate", "new=9", *given, "--json").json
    assert answer["tokens"] == plain_loop(TINY[name], np.array(PROMPT), 9, 16).tolist()
    (row,) = runs_of(answer)
    assert (row["shapes"], row["tokens"]) == ("batch=2,prompt=4,new=9", 9)
    assert row["tokens_per_second"] > 0 < row["first_token_ms"] < row["wall_ms"]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("model", [TINY["genai"], TINY["t5"].parent], ids=["genai", "a folder of t5"])
def test_a_plan_is_what_a_session_holds(cli, model, runtime):
    flags = ["--generate", "batch=24,prompt=60,new=30", "--runtime", runtime, "--json"]
    plan, row = cli("plan", model, *flags).json, runs_of(cli("run", model, *flags, "--repeat", 3).json)[-1]
    assert plan["arena_bytes"] == row["arena_bytes"]
    assert plan["cache_bytes"] == row["cache_bytes"]
    parts = [plan["generation"][f"{part}_bytes"] for part in ("weights", "cache", "logits", "rest")]
    assert sum(parts) == plan["total_bytes"] == row["constant_bytes"] + row["arena_bytes"]


def test_a_generation_is_live_in_its_history_and_is_no_leak(cli, tmp_path):
    done = cli(
        "run", TINY["gpt2"], "--generate", "prompt=4,new=6", "--repeat", 6, "--csv", tmp_path / "h.csv"
    )
    assert done.status == 0
    assert "No leak" in done.out
    assert "2.5 KiB cache" in done.out
    rows = list(open_history(tmp_path / "h.csv").history)
    assert [(row.event, row.tokens) for row in rows[:2]] == [("load", None), ("decoding", 1)]


def test_a_history_of_generations_that_was_sorted_is_put_back_in_order(cli, tmp_path):
    cli("run", TINY["gpt2"], "--generate", "prompt=4,new=6", "--repeat", 3, "--csv", tmp_path / "h.csv")
    header, *rows = (tmp_path / "h.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    (tmp_path / "sorted.csv").write_text(header + "".join(rows[::-1]), encoding="utf-8")
    assert list(open_history(tmp_path / "sorted.csv").history) == list(
        open_history(tmp_path / "h.csv").history
    )


@pytest.mark.parametrize("flags", [["--value", "input_ids=~nobody-here/x.npy"], ["--python", "~nobody-here"]])
def test_the_home_of_an_unknown_user_is_bad_input(cli, flags):
    assert cli("run", TINY["gpt2"], *flags).status == 2


def test_a_plan_folds_the_layers_and_splits_the_total(cli):
    said = cli("plan", TINY["llama"], "--generate", "batch=2,prompt=100,new=28").out
    assert "128 KiB cache, 4 KiB logits" in said
    assert "Each token adds 512 B to a conversation's cache. The prompt needs most." in said
    assert "past_key_values.*.* (4)" in said


def test_conversations_against_context(cli):
    flags = ["--generate", "new=16", "--budget", "32MiB", "--json"]
    table = cli("fit", TINY["llama"], *flags, "--vary", "batch", "--at", "context=64,256").json["table"]
    for row, context in zip(table, (64, 256), strict=True):
        for batch, status in ((row["largest"], 0), (row["largest"] + 1, 1)):
            sizes = f"batch={batch},prompt={context - 16},new=16"
            assert cli("plan", TINY["llama"], "--generate", sizes, "--budget", "32MiB").status == status


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_largest_context_is_proved(cli, runtime):
    flags = ["--generate", "batch=4,new=4", "--vary", "context", "--budget", "12MiB", "--runtime", runtime]
    answer = cli("fit", TINY["llama"], *flags, "--prove", "--json").json
    assert answer["dimensions"]["context"] == answer["largest"] > 16
    assert answer["proof"]["holds"]
    assert answer["proof"]["next_refused"]


def test_make_fit_allows_a_longer_prompt(cli):
    flags = ["--generate", "batch=64", "--vary", "prompt", "--budget", "8MiB", "--make-fit", "--json"]
    answer = cli("fit", TINY["llama"], *flags).json
    assert answer["largest"] > 2 * answer["without_make_fit"]["largest"]
    assert answer["plan"]["generation"]["prompt_pieces"] > 1


def test_scale_varies_the_context(cli):
    flags = ["--generate", "new=8", "--vary", "context=1024,4096", "--json"]
    assert "4096" in cli("scale", TINY["llama"], *flags).out


def test_shrink_takes_the_first_and_last_run(cli):
    flags = ["--generate", "batch=2,prompt=20,new=9", "--budget", "1GiB", "--exact-only", "--json"]
    assert cli("shrink", TINY["llama"], *flags).status == 0


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_state_that_is_kept_grows_from_run_to_run(cli, tmp_path, runtime):
    text = """g (float[2, 4] x, float[T, 4] memo) => (float[1, 4] y, float[U, 4] more) {
        more = Concat<axis = 0>(memo, x)
        y = ReduceMax<axes = [0]>(more)
    }"""
    (tmp_path / "m.onnx").write_bytes(build(text))
    flags = ["--keep-state", "memo=more", "--capacity", 50, "--shape", "T=1", "--repeat", 3, "--json"]
    rows = runs_of(cli("run", tmp_path / "m.onnx", *flags, "--runtime", runtime).json)
    wanted = [50 * 16] * 3 if runtime == "arenascope" else [3 * 16, 5 * 16, 7 * 16]
    assert [row["cache_bytes"] for row in rows] == wanted


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--generate", "tokens=4"], "Its dimensions are batch, prompt, new"),
        (["--generate", "new=0"], "at least one"),
        (["--generate", "--keep-state"], "Leave out --keep-state"),
        (["--generate", "--profile"], "time one run"),
        (["--capacity", "4"], "is for --keep-state"),
        (["--keep-state"], "--capacity"),
        (["--keep-state", "state"], "INPUT=OUTPUT"),
        (["--generate", "prompt=70,new=30"], "80"),
    ],
)
def test_bad_flags_name_the_way_out(cli, flags, words):
    done = cli("run", TINY["gpt2"], *flags)
    assert done.status == 2
    assert words in done.err
