"""A fixed batch and tensor files in the window."""

from onnx import numpy_helper

import arenascope
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.requests import OpenModel
from support.oracle import normal
from support.window import (
    button_named,
    click,
    click_tab,
    drop,
    open_window,
    run_shapes,
    settle,
    visible_text,
    write_model,
)

FIXED = "g (float[1, 2, 3] x) => (y) { y = Reshape(x, flat) }"


def test_fit_offers_to_vary_a_fixed_batch(window, tmp_path):
    drop(window, write_model(tmp_path / "fixed.onnx", FIXED, flat=[1, 6]))
    assert "batch is fixed at 1" in visible_text(window)
    click_tab(window, "Fit")
    click(button_named(window, "Vary the batch"))
    settle(window)
    run_shapes(window, batch=5)
    assert window.workspace.next_run.plan.output_shapes == {"y": (5, 6)}
    assert "batch is fixed" not in visible_text(window)


def test_a_batch_that_cannot_be_freed_is_refused_and_the_model_stays(window, tmp_path):
    drop(window, write_model(tmp_path / "mean.onnx", "g (float[1, 3] x) => (y) { y = ReduceMean(x) }"))
    model = window.workspace.next_run.model
    click(button_named(window, "Change"))
    settle(window)
    assert "ReduceMean node" in visible_text(window)
    assert window.workspace.next_run.model is model


def test_the_batch_of_the_command_line_wins_over_the_remembered_one(tmp_path):
    path = write_model(tmp_path / "fixed.onnx", FIXED, flat=[1, 6])
    for batch in (3, 8):
        options = LaunchOptions(path, loaded=(OpenModel(path, model=arenascope.load(path, batch=batch)),))
        with open_window(tmp_path / "home", options) as window:
            assert window.workspace.next_run.shapes == {"batch": batch}


def test_a_dropped_tensor_or_test_data_folder_sets_inputs(linear, tmp_path):
    folder = tmp_path / "test_data_set_0"
    folder.mkdir()
    for rows, file, dropped in ((3, folder / "input_0.pb", folder), (5, tmp_path / "sample.pb", None)):
        file.write_bytes(numpy_helper.from_array(normal(rows, 2), "x").SerializeToString())
        drop(linear, dropped or file)
        assert linear.workspace.next_run.plan.dimensions == {"batch": rows}
