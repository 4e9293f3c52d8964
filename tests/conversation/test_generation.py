"""Whole generations, against a plain loop on ONNX Runtime."""

import shutil
import threading

import numpy as np
import onnx
import pytest

import arenascope
from arenascope.planning import lowering
from support.generating import TINY, plain_loop
from support.llama_graph import SEVENTY_BILLION, write_llama_graph

MIB = 1 << 20
HEAD_SIZE = 16  # the GenAI builder leaves it open


def source_for(model, batch, prompt, seed=0):
    return next(iter(model.generating().make_inputs({"batch": batch, "prompt": prompt}, seed).values()))


def sizes_of(name, batch, prompt, new):
    return {"batch": batch, "prompt": 1 if name == "whisper" else prompt, "new": new}


@pytest.mark.parametrize("optimize", [True, False], ids=["fused", "as written"])
@pytest.mark.parametrize("name", TINY)
def test_tokens_and_bytes(name, optimize):
    model = arenascope.load(TINY[name])
    source = source_for(model, 2, 7)
    with arenascope.Session(model, optimize=optimize) as session:
        tokens = session.generate(source, 14)
        info, adapter = session.info(), session.adapter
    wanted = plain_loop(TINY[name], source, 14, HEAD_SIZE)
    assert len(np.unique(wanted)) > 3
    np.testing.assert_array_equal(tokens, wanted)
    plan = model.generating().plan(sizes_of(name, 2, 7, 14), optimize=optimize, adapter=adapter)
    for figure in ("constant_bytes", "arena_bytes", "required_bytes", "cache_bytes"):
        assert getattr(info, figure) == getattr(plan, figure)
    assert info.arena_allocations == 2  # the cache and the rest, once each


@pytest.mark.parametrize(("batch", "prompt", "new"), [(1, 1, 1), (1, 1, 5), (3, 2, 2), (1, 15, 4)])
@pytest.mark.parametrize("name", ["llama", "genai", "t5"])
def test_smallest_sizes(name, batch, prompt, new):
    model = arenascope.load(TINY[name])
    source = source_for(model, batch, prompt)
    with arenascope.Session(model) as session:
        tokens = session.generate(source.tolist(), new)
    np.testing.assert_array_equal(tokens, plain_loop(TINY[name], source, new, HEAD_SIZE))


def test_the_cache_is_keys_and_values_for_the_context():
    plan = arenascope.load(TINY["llama"]).generating().plan({"batch": 3, "prompt": 100, "new": 28})
    per_token = 2 * 2 * 2 * 16 * 4  # layers, keys and values, heads, their size, float32
    assert plan.generation.bytes_per_token == per_token
    assert plan.cache_bytes == 3 * 128 * per_token
    parts = plan.breakdown(plan.peak_step)
    assert (parts["cache"], sum(parts.values())) == (plan.cache_bytes, plan.arena_bytes)


def test_the_graph_of_a_70b_model_is_enough(tmp_path):
    path = write_llama_graph(tmp_path / "model.onnx", SEVENTY_BILLION._replace(layers=3))
    model = arenascope.load(path).generating()
    plan = model.plan({"batch": 64, "prompt": 100_000, "new": 1000})
    assert plan.cache_bytes == 64 * 101_000 * 3 * 2 * 8 * 128 * 2  # beyond any one allocation
    assert model.fit(1 << 40, "context", {"new": 2}).limited_by == "model"


def test_only_the_last_tokens_logits_are_computed():
    plan = arenascope.load(TINY["llama"]).generating().plan({"batch": 2, "prompt": 300, "new": 2})
    assert plan.generation.logits_bytes == 2 * 512 * 4
    assert not any(tensor.shape[-2:] == (300, 512) for tensor in plan.tensors)


@pytest.mark.parametrize("name", ["llama", "genai"])
def test_a_cache_grows_without_a_copy(name):
    model = arenascope.load(TINY[name]).generating()
    short, long = (model.plan({"batch": 64, "prompt": 1, "new": new}).generation for new in (20, 150))
    one_layer = 64 * 130 * long.bytes_per_token // 4
    assert long.working_bytes["decoding"] - short.working_bytes["decoding"] < one_layer // 4


@pytest.mark.parametrize("name", ["llama", "gpt2", "genai", "t5"])
def test_more_tokens_take_no_more_planning(name, monkeypatch):
    lowered, lower = [], lowering.Lowering.run
    monkeypatch.setattr(lowering.Lowering, "run", lambda *given: lowered.append(1) or lower(*given))
    counts = []
    for new in (10, 60):
        model = arenascope.load(TINY[name])
        with arenascope.Session(model) as session:
            session.generate(source_for(model, 1, 5), new)
        counts.append(len(lowered) - sum(counts))
    assert counts[0] == counts[1]


def test_conversations_follow_one_another_and_trim_frees_the_cache():
    model = arenascope.load(TINY["gpt2"])
    with arenascope.Session(model) as session:
        for seed, (batch, prompt) in enumerate([(2, 9), (1, 4), (2, 9)]):
            source = source_for(model, batch, prompt, seed)
            np.testing.assert_array_equal(session.generate(source, 6), plain_loop(TINY["gpt2"], source, 6))
            assert session.info().cache_bytes == batch * (prompt + 6) * 256
        session.new_conversation()
        assert (session.info().cache_bytes, session.info().arena_bytes) == (0, MIB)
        session.generate(source, 2)
        session.trim()
        assert (session.info().cache_bytes, session.info().arena_bytes) == (0, 0)


def test_a_plain_run_after_a_generation_has_its_plans_bytes():
    model = arenascope.load(TINY["t5"])
    with arenascope.Session(model) as session:
        session.generate(source_for(model, 1, 4), 3)
        assert session.info().constant_bytes > model.plan().constant_bytes  # with the encoder's
        session.run(model.make_inputs())
        info = session.info()
    assert (info.constant_bytes, info.cache_bytes) == (model.plan().constant_bytes, 0)


def test_tokens_are_told_as_they_come_and_a_cancel_stops_them():
    model, cancel, seen = arenascope.load(TINY["llama"]), threading.Event(), []
    source = source_for(model, 2, 3)

    def take(column):
        seen.append(column)
        if len(seen) == 4:
            cancel.set()

    with arenascope.Session(model) as session:
        with pytest.raises(arenascope.CancelledError):
            session.generate(source, 50, on_token=take, cancel=cancel)
        np.testing.assert_array_equal(np.stack(seen, 1), session.generate(source, 4))


@pytest.mark.parametrize("name", ["llama", "genai"])
def test_make_fit_takes_a_long_prompt_in_pieces(name):
    model = arenascope.load(TINY[name])
    sizes, source = {"batch": 24, "prompt": 149, "new": 3}, source_for(model, 24, 149)
    whole = model.generating().plan(sizes)
    limit = whole.total_bytes - 2 * MIB
    with arenascope.Session(model, memory_limit=limit) as session:
        with pytest.raises(arenascope.OutOfMemoryError, match=r"is cache.*With make_fit.*batch=") as refusal:
            session.generate(source, 3)
        assert refusal.value.fitting["batch"] < 24
    plan = model.generating().plan(sizes, make_fit=True, budget_bytes=limit)
    assert plan.generation.prompt_pieces > 1
    with arenascope.Session(model, memory_limit=limit, make_fit=True) as session:
        tokens, info = session.generate(source, 3), session.info()
    assert info.constant_bytes + info.arena_bytes == plan.total_bytes <= limit
    np.testing.assert_array_equal(tokens, plain_loop(TINY[name], source, 3, HEAD_SIZE))


def test_make_fit_streams_weights_beside_the_cache():
    model = arenascope.load(TINY["llama"])
    source, limit = source_for(model, 1, 6), 2 * MIB + 100_000
    with arenascope.Session(model, memory_limit=limit, make_fit=True) as session:
        tokens, info = session.generate(source, 8), session.info()
    plan = model.generating().plan({"prompt": 6, "new": 8}, make_fit=True, budget_bytes=limit)
    assert 0 < info.streamed_bytes == plan.streamed_bytes
    assert info.constant_bytes + info.arena_bytes == plan.total_bytes <= limit
    np.testing.assert_array_equal(tokens, plain_loop(TINY["llama"], source, 8))


@pytest.mark.parametrize("vary", ["batch", "prompt", "new", "context"])
def test_fit_finds_the_last_size_within_the_budget(vary):
    model, held = arenascope.load(TINY["llama"]).generating(), {"batch": 4, "prompt": 200, "new": 50}
    fit = model.fit(24 * MIB, vary, held)
    assert model.plan(held | {vary: fit.largest}).total_bytes <= 24 * MIB
    assert model.plan(held | {vary: fit.largest + 1}).total_bytes > 24 * MIB


def test_a_context_is_a_prompt_and_the_new_tokens():
    model = arenascope.load(TINY["llama"]).generating()
    assert model.plan({"context": 90, "new": 20}).input_shapes == {"input_ids": (1, 70)}
    assert model.resolve({"context": 90, "prompt": 20})["new"] == 70
    with pytest.raises(arenascope.InputError, match="no room for a prompt"):
        model.plan({"context": 20, "new": 20})


def test_the_models_own_limit_binds(tmp_path):
    fit = arenascope.load(TINY["gpt2"]).generating().fit(1 << 30, "new", {"prompt": 30})
    assert (fit.limited_by, fit.largest) == ("model", 51)  # 80 positions, and the last token takes none
    shutil.copy(TINY["llama"], tmp_path)
    (tmp_path / "config.json").write_text('{"max_position_embeddings": 512}', encoding="utf-8-sig")
    fit = arenascope.load(tmp_path / TINY["llama"].name).generating().fit(16 * MIB, "new")
    assert "config.json gives it a context of 512 tokens" in fit.notes[-1]


def test_planning_needs_no_weights(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load(TINY["llama"]), path, save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    sizes = {"batch": 2, "prompt": 64, "new": 64}
    light, whole = (arenascope.load(each).generating().plan(sizes) for each in (path, TINY["llama"]))
    assert (light.total_bytes, light.cache_bytes) == (whole.total_bytes, whole.cache_bytes)


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(arenascope.InputError, match=r"cannot generate.*with-past"):
        arenascope.load(TINY["t5"].with_name("encoder_model.onnx")).generating()
    alone = arenascope.load(shutil.copy(TINY["t5"], tmp_path))
    with pytest.raises(arenascope.InputError, match=r"needs the export's encoder_model\.onnx"):
        alone.generating()
    with arenascope.Session(alone.generating(encoder=TINY["t5"].with_name("encoder_model.onnx"))) as session:
        with pytest.raises(arenascope.InputError, match="first token is not known"):
            session.generate([[3, 4]], 2)
        given = {"input_ids": [[3, 4]], "decoder_input_ids": [[0]]}
        np.testing.assert_array_equal(
            session.generate(given, 2), plain_loop(TINY["t5"], np.array([[3, 4]]), 2)
        )


@pytest.mark.parametrize(
    ("ids", "new", "message"),
    [
        ([[1, 2]], 0, "new_tokens must be"),
        ([1, 2], 3, "must have the shape"),
        (np.ones((1, 2), np.float32), 3, "must be int64"),
        (np.ones((1, 0), np.int64), 3, "at least one"),
        ([[1, 9999]], 3, "9999"),
        (np.ones((1, 70), np.int64), 30, "new must be|at most|80"),
    ],
)
def test_bad_input_is_survived(ids, new, message):
    with arenascope.Session(TINY["gpt2"]) as session:
        with pytest.raises(arenascope.InputError, match=message):
            session.generate(ids, new)
        assert session.generate([[1, 2]], 2).shape == (1, 2)
