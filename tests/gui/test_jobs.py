"""Three jobs from launch to answer. With `-m slow`, the first and the last are done on the real MiniLM."""

import csv
from pathlib import Path

import numpy as np
import pytest

import arenascope
from arenascope_resources import ATTENTION
from support.text_models import SAMPLES
from support.window import (
    button_named,
    cells,
    click,
    click_tab,
    column_of,
    drop,
    run_shapes,
    settle,
    type_into,
    write_model,
)

GIB = 1 << 30


def minilm(file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")


def small_pair(folder):
    weights = np.random.default_rng(0).integers(-100, 100, (64, 256))
    signature = "g (float[batch, 64] x) => (float[batch, 256] y)"
    quantised = """{ q, scale, zero = DynamicQuantizeLinear(x)
        whole = MatMulInteger(q, w, zero)
        wide = Cast<to=1>(whole)
        y = Mul(wide, scale) }"""
    return (
        write_model(
            folder / "fp32.onnx", f"{signature} {{ y = MatMul(x, w) }}", w=weights.astype(np.float32)
        ),
        write_model(folder / "int8.onnx", f"{signature} {quantised}", w=weights.astype(np.int8)),
    )


def real_pair(_folder):
    return minilm("model.onnx"), minilm("model_quantized.onnx")


@pytest.mark.parametrize(
    "find",
    [lambda: ATTENTION, pytest.param(lambda: minilm("model.onnx"), marks=pytest.mark.slow)],
    ids=["small", "minilm"],
)
def test_the_largest_batch_for_a_4_gib_card_and_why_in_a_drop_and_three_actions(window, find):
    drop(window, find())
    batch, length = window.editor.fields
    type_into(window.editor.fields[length], 512)
    click_tab(window, "Fit")
    fit = window.tabs.view("Fit")
    click(button_named(fit, "4 GiB"))
    settle(window)

    name, largest = fit.card.headline.text().replace(",", "").split(" = ")
    model = arenascope.load(find())
    fits, too_many = (model.plan({batch: int(largest) + more, length: 512}) for more in (0, 1))
    assert name == batch and fits.total_bytes <= 4 * GIB < too_many.total_bytes
    assert "budget" in fit.card.binds.text()
    assert cells(fit.why.causes.table, "Tensor")[0] == fits.alive_at(fits.peak_step)[0].name


def test_a_decoders_growing_memory_is_no_leak(window, tmp_path):
    drop(window, SAMPLES / "tiny-llama.onnx")
    traffic = tmp_path / "traffic.csv"
    traffic.write_text("batch_size,sequence_length,past_sequence_length\n4,1,8\n4,1,250\n4,1,500\n")
    drop(window, traffic)
    arenas = column_of(window, "arena_bytes")
    assert column_of(window, "event") == ["load"] + ["run"] * 3 and arenas[1] < arenas[-1]
    panel = window.verdict_panel
    assert panel.headline.text() == "Undecided"

    type_into(window.editor.fields["past_sequence_length"], 8)
    type_into(window.editor.fields["sequence_length"], 1)
    type_into(window.editor.repeats, 4, enter=True)
    settle(window)
    assert panel.headline.text() == "No leak"
    assert "for a larger need" in panel.summary.text() and "Trim gives it back" in panel.summary.text()


def test_one_click_soaks_until_there_is_a_verdict(linear):
    run_shapes(linear, batch=4)
    assert linear.verdict_panel.headline.text() == "Undecided"
    click(linear.verdict_panel.soak_button)
    settle(linear)
    assert column_of(linear, "shapes")[1:] == ["batch=4"] * 201
    assert linear.verdict_panel.headline.text() == "No leak"


@pytest.mark.parametrize("pair", [small_pair, pytest.param(real_pair, marks=pytest.mark.slow)])
def test_fp32_against_int8_and_the_export(window, tmp_path, answer_dialogs, pair):
    fp32, int8 = pair(tmp_path)
    drop(window, fp32)
    run_shapes(window)
    click_tab(window, "Compare")
    compare = window.tabs.view("Compare")
    answer_dialogs(Path(int8))
    click(button_named(compare, "Same runs on another model"))
    settle(window, 600)
    exported = answer_dialogs(tmp_path / "comparison.csv")
    click(compare.export_button)
    settle(window)

    with exported.open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    weights = [int(row[f"{side}_constant_bytes"]) for side in "ab"]
    assert weights == [arenascope.load(path).plan().constant_bytes for path in (fp32, int8)]
    assert 3.5 < weights[0] / weights[1] <= 4


def test_export_report_is_of_the_comparison_on_show_and_else_of_the_history(window, tmp_path, answer_dialogs):
    fp32, int8 = small_pair(tmp_path)
    for model in (fp32, int8):
        drop(window, model)
        run_shapes(window)
    pages = []
    for title in ("Timeline", "Compare"):
        click_tab(window, title)
        page = answer_dialogs(tmp_path / f"{title}.html")
        window.menus.commands["Export report"].trigger()
        settle(window)
        pages.append(page.read_text(encoding="utf-8"))
    assert "int8.onnx fits batch up to" in pages[0] and "fp32.onnx" not in pages[0]
    assert f"<h1>{window.tabs.view('Compare').result.headline.text()}</h1>" in pages[1]
