"""Generating, and several models at once, in the window."""

import shutil

import arenascope
from arenascope_resources import ATTENTION, LINEAR
from support.generating import TINY
from support.window import (
    cells,
    click,
    click_tab,
    column_of,
    drop,
    run_shapes,
    settle,
    type_into,
    visible_text,
)

MIB = 1 << 20


def generating(window, path):
    drop(window, path)
    click(window.editor.conversation)
    settle(window)
    return arenascope.load(path).generating()


def choose(window, name):
    entry = next(each for each in window.workspace.models.entries if each.name == name)
    window.model_panel.list.choice.choose(entry.model)
    settle(window)


def test_a_decoder_generates_from_next_run(window):
    model = generating(window, TINY["llama"])
    assert cells(window.model_panel.tensors, "Input or output").count("past_key_values.*.* (4)") == 1
    assert {"Conversations", "Prompt", "New tokens"} <= set(visible_text(window.editor).splitlines())
    run_shapes(window, batch=2, prompt=100, new=28)
    plan = model.plan({"batch": 2, "prompt": 100, "new": 28})
    assert "128 KiB cache" in " ".join(window.editor.need.parts.text().split())
    assert column_of(window, "event")[:2] == ["load", "decoding"]
    assert (column_of(window, "cache_bytes")[-1], column_of(window, "arena_bytes")[-1]) == (
        128 << 10,
        plan.arena_bytes,
    )
    assert window.tiles.cache.figure.text() == "128 KiB"
    assert float(window.tiles.rate.figure.text().replace(",", "")) > 0
    assert "Cache" in [entry.text for entry in window.tabs.view("Timeline").memory.legend.entries]
    click_tab(window, "Peak")
    assert "past_key_values.*.* (4)" in cells(window.tabs.view("Peak").details.tensors, "Tensor")
    window.workspace.trim()
    settle(window)
    assert column_of(window, "cache_bytes")[-1] == 0
    click(window.editor.conversation)
    settle(window)
    assert "sequence_length" in window.editor.fields


def test_fit_charts_conversations_against_context(window, ours_alone):
    model = generating(window, TINY["genai"])
    type_into(window.editor.fields["new"], 2)
    click_tab(window, "Fit")
    fit = window.tabs.view("Fit")
    assert (fit.answer.limited_by, fit.answer.value(fit.answer.largest)) == ("model", 161)
    type_into(fit.budget.lineEdit(), "4 MiB", enter=True)
    fit.dimension.choose("batch")
    settle(window)
    assert [share.name for share in fit.card.usage.shares][:4] == ["Weights", "Cache", "Logits", "Rest"]
    fit.pages.setCurrentWidget(fit.table)
    settle(window)
    assert (fit.table.result.across, fit.table.result.values) == ("context", (64, 128))
    wanted = model.fit(4 * MIB, "batch", {"context": 128, "new": 2}).largest
    assert fit.table.result.rows[-1].largest.dimensions["batch"] == wanted


def test_a_model_with_no_state_offers_none(linear):
    assert not linear.editor.conversation.isVisible()
    assert not linear.model_panel.list.isVisible()


def test_three_models_are_held_each_with_its_shapes(window, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(LINEAR, tmp_path / folder / "model.onnx")
    drop(window, tmp_path / "a/model.onnx", tmp_path / "b/model.onnx", ATTENTION)
    models, listed, card = window.workspace.models, window.model_panel.list, window.tabs.view("Timeline").card
    assert [each.name for each in models.entries] == ["a/model.onnx", "b/model.onnx", "attention.onnx"]
    run_shapes(window, batch=2, length=16)
    for name, batch in (("a/model.onnx", 300_000), ("b/model.onnx", 100_000)):
        choose(window, name)
        run_shapes(window, batch=batch)
    choose(window, "a/model.onnx")
    assert window.editor.fields["batch"].value == 300_000
    assert column_of(window, "shapes") == ["", "batch=300000"]
    plans = [arenascope.load(LINEAR).plan({"batch": batch}) for batch in (300_000, 100_000)]
    plans.append(arenascope.load(ATTENTION).plan({"batch": 2, "length": 16}))
    assert card.held[:, -1].tolist() == [plan.total_bytes for plan in plans]
    assert listed.total.text() == f"Total of 3 models: {arenascope.format_bytes(card.held[:, -1].sum())}"

    click_tab(window, "Fit")
    assert window.tabs.view("Fit").answer.budget.reserved == plans[1].total_bytes + plans[2].total_bytes
    click_tab(window, "Timeline")
    click(listed.close_button)
    settle(window)
    assert [each.name for each in models.entries] == ["b/model.onnx", "attention.onnx"]
    run_shapes(window)
    assert card.held[:, -1].tolist() == [plan.total_bytes for plan in plans[1:]]


def test_an_arena_that_another_model_grows_is_no_leak(window):
    drop(window, LINEAR, ATTENTION)
    click(window.model_panel.list.share)
    settle(window)
    for batch in (10, 200_000, 500_000):
        choose(window, "linear.onnx")
        run_shapes(window, batch=batch)
        choose(window, "attention.onnx")
        run_shapes(window)
    window.workspace.soak()
    settle(window)
    assert window.workspace.histories.shown.judge.verdict().verdict == "no-leak"
    held = window.tabs.view("Timeline").card.held[:, -1]
    assert held.sum() == window.workspace.models.together.shared_total_bytes


def test_a_folder_opens_as_its_models_and_a_generation_takes_its_encoder_in(window):
    drop(window, TINY["t5"].parent)
    models = window.workspace.models
    assert [each.name for each in models.entries] == ["decoder_model_merged.onnx", "encoder_model.onnx"]
    choose(window, "decoder_model_merged.onnx")
    click(window.editor.conversation)
    settle(window)
    assert not models.are_several
    run_shapes(window, prompt=5, new=3)
    assert column_of(window, "tokens")[-1] == 3


def test_one_bad_file_among_several_leaves_the_others(window, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(b"no model")
    drop(window, LINEAR, tmp_path / "bad.onnx", ATTENTION)
    assert [each.name for each in window.workspace.models.entries] == ["linear.onnx", "attention.onnx"]
    assert "bad.onnx" in visible_text(window.notices)
    drop(window, TINY["llama"])
    assert len(window.workspace.models.entries) == 3
