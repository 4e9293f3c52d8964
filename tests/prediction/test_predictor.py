"""Predictions against the real ONNX Runtime, running the very shapes that were predicted."""

import random
import threading
from dataclasses import astuple
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import arenascope
from arenascope_app.monitor.onnx_runtime import OnnxRuntime
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.ort.client import OrtClient
from arenascope_app.prediction import Predictor, Scope, Setup, UnpredictableError, predictor_for
from arenascope_app.prediction.arena import MIB, ArenaRules
from arenascope_app.prediction.probe import ChildProbe

ONE_THREAD = (("intra_op_num_threads", "1"),)
EXACT_GROWTH = ("arena_extend_strategy", "kSameAsRequested")

# Strides round, ConvTranspose takes scratch, and the rows are padded to a multiple of 1,024.
PICTURES = """
    (float[batch, 3, height, width] x) => (y, z) {
        a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, down)
        b = Tanh (a)
        c = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (b)
        y = ConvTranspose <strides = [2, 2]> (c, up)
        rows = Shape <start = 2, end = 3> (x)
        window = Constant <value = int64[1] {1024}> ()
        lack = Neg (rows)
        more = Mod (lack, window)
        zero = Constant <value = int64[1] {0}> ()
        axis = Constant <value = int64[1] {2}> ()
        pads = Concat <axis = 0> (zero, more)
        padded = Pad (x, pads, "", axis)
        d = Exp (padded)
        z = ReduceMax (d)
    }"""
BRANCHES = """
    (float[batch, length, 64] x) => (y) {
        sizes = Shape (x)
        first = Constant <value = int64 {0}> ()
        one = Constant <value = int64 {1}> ()
        batch = Gather (sizes, first)
        alone = Equal (batch, one)
        e = Exp (x)
        chosen = If (alone) <
            then_branch = single () => (float[?, ?, ?] s) { s = Sin (e) },
            else_branch = many () => (float[?, ?, ?] m) {
                t = Transpose <perm = [0, 2, 1]> (e)
                scores = MatMul (e, t)
                weights = Softmax (scores)
                m = MatMul (weights, e)
            }
        >
        y = Add (chosen, e)
    }"""
FOUND = "(float[batch, 8] x) => (y) { y = NonZero (x) }"
SCANNED = """
    (float[steps, 8] x) => (y) {
        y = Scan (x) <num_scan_inputs = 1, body = step (float[8] row) => (float[8] e) { e = Exp (row) }>
    }"""


def written(folder, text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> test {text}')
    for name, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.float32), name))
    onnx.save(model, folder / "model.onnx")
    return arenascope.load(folder / "model.onnx")


@cache
def llama():
    return arenascope.load(Path(__file__).parents[1] / "data/models/tiny-llama.onnx")


def step(batch, length, past):
    return {"batch_size": batch, "sequence_length": length, "past_sequence_length": past}


def really_held(model, options, sequence):
    with OrtClient() as client:
        client.open(model.path, options=options)
        return [client.run(model.make_inputs(shapes)).counters.held for shapes in sequence]


def really_ran(model, options, shapes):
    """The cells of the third run's row, as the queue would record them."""
    runtime, never = OnnxRuntime(Target(runtime=ONNX_RUNTIME, options=options)), threading.Event()
    runtime.open(model, None, lambda *_: None, never)
    try:
        for _ in range(3):
            result = runtime.run(runtime.prepare(shapes, {}, never), never, profile=False)
        return {**runtime.info(), **result.cells}
    finally:
        runtime.close()


def near(figures):
    return pytest.approx(figures, rel=0.01)


@pytest.mark.parametrize("shapes", [step(4, 300, 0), step(24, 1, 900)], ids=["prompt", "token"])
def test_a_large_shape_has_the_figures_of_its_third_run(shapes):
    answer = predictor_for(llama(), Setup(options=ONE_THREAD)).predict(shapes)
    row = really_ran(llama(), ONE_THREAD, shapes)
    for name in ("arena_bytes", "required_bytes", "constant_bytes", "fixed_bytes"):
        if row.get(name) is not None:  # before 1.28, a profile has no required bytes
            assert getattr(answer, name) == near(row[name]), name
    assert sum(astuple(answer.parts)) == answer.total_bytes == answer.low_bytes == answer.high_bytes
    assert (answer.scope.version, answer.scope.provider) == (row["runtime_version"], "CPU")


def test_the_patterns_block_is_what_later_runs_add():
    predictor = predictor_for(llama(), Setup(options=ONE_THREAD))
    answers = (
        predictor.predict(step(batch, length, 0)) for batch in (2, 3, 5) for length in range(60, 400, 20)
    )
    answer = next(each for each in answers if each.parts.pattern_block)
    first, _, third = really_held(llama(), ONE_THREAD, [answer.dimensions] * 3)
    assert answer.parts.pattern_block == third - first


@pytest.mark.parametrize(
    "options",
    [(), (EXACT_GROWTH, ("enable_mem_pattern", "false"), ("max_dead_bytes_per_chunk", "4096"))],
    ids=["default", "tuned"],
)
def test_traffic_is_followed_run_by_run(options):
    dice = random.Random(0)
    sizes = [(dice.randint(1, 5), dice.randint(1, 200), dice.choice([0, 60])) for _ in range(8)]
    # The last two have the same pattern key, so the second takes a block that it cannot use.
    sequence = [step(*each) for each in [*dice.choices(sizes, k=14), (6, 100, 0), (6, 101, 0)]]
    answers = predictor_for(llama(), Setup(options=ONE_THREAD + options)).traffic(sequence)
    assert [each.arena_bytes for each in answers] == near(
        really_held(llama(), ONE_THREAD + options, sequence)
    )


def test_smaller_shapes_add_to_the_limit_when_regions_are_exact():
    options = (
        *ONE_THREAD,
        EXACT_GROWTH,
        ("enable_mem_pattern", "false"),
        ("max_dead_bytes_per_chunk", "4096"),
    )
    predictor, limit = predictor_for(llama(), Setup(options=options)), step(2, 256, 0)
    *_, held = really_held(llama(), options, [step(2, length, 0) for length in (64, 128, 192, 256)])
    alone = predictor.predict(limit).arena_bytes
    assert alone < held <= alone + predictor.mixed_bytes(limit, ["sequence_length"])


def test_sizes_that_no_small_run_showed_are_learnt_first(tmp_path):
    model = written(tmp_path, PICTURES, down=(16, 3, 3, 3), up=(16, 5, 2, 2))
    predictor = predictor_for(model, Setup(options=ONE_THREAD))
    for shapes in ({"batch": 2, "height": 1030, "width": 402}, {"batch": 1, "height": 3000, "width": 333}):
        assert predictor.predict(shapes).arena_bytes == near(really_held(model, ONE_THREAD, [shapes] * 3)[-1])


def test_each_branch_that_shapes_choose_is_predicted(tmp_path):
    model = written(tmp_path, BRANCHES)
    predictor = predictor_for(model, Setup(options=ONE_THREAD))
    for shapes in ({"batch": 1, "length": 30_000}, {"batch": 6, "length": 700}):
        assert predictor.predict(shapes).arena_bytes == near(really_held(model, ONE_THREAD, [shapes] * 3)[-1])


def test_a_limit_and_shrinkage_are_honoured():
    options = (*ONE_THREAD, ("max_mem", str(48 * MIB)), ("memory.enable_memory_arena_shrinkage", "true"))
    predictor, fits, fails = predictor_for(llama(), Setup(options=options)), step(3, 280, 0), step(8, 512, 0)
    row = really_ran(llama(), options, fits)
    if row.get("required_bytes"):  # only a profile shows the arena before it shrinks
        assert predictor.predict(fits).arena_bytes == near(row["arena_bytes"])
    with pytest.raises(arenascope.OutOfMemoryError):
        really_held(llama(), options, [fails])
    with pytest.raises(arenascope.OutOfMemoryError, match="48 MiB"):
        predictor.predict(fails)
    assert predictor.cost(llama().plan(fails)) > 1 << 60


def test_without_a_gpu_cuda_gets_a_range_that_says_so():
    answer = predictor_for(llama(), Setup(provider="cuda", estimate=True)).predict(step(1, 32, 0))
    assert answer.low_bytes < 668 * MIB < answer.high_bytes == answer.total_bytes  # as measured on an H200
    assert sum(astuple(answer.parts)) == answer.total_bytes
    assert "estimate" in answer.accuracy
    assert (answer.scope.provider, answer.scope.is_estimate) == ("CUDA", True)


@pytest.mark.parametrize(("text", "reason"), [(FOUND, "depend on the data"), (SCANNED, "Scan")])
def test_what_is_not_modelled_is_refused(tmp_path, text, reason):
    with pytest.raises(UnpredictableError, match=f"{reason}.*Measure it"):
        predictor_for(written(tmp_path, text))


@pytest.mark.parametrize(
    ("provider", "option", "reason"),
    [
        ("cpu", ("enable_cpu_mem_arena", "false"), "arena off"),
        ("cpu", ("execution_mode", "ORT_PARALLEL"), "parallel"),
        ("cuda", ("enable_cuda_graph", "1"), "enable_cuda_graph"),
        ("cuda", ("gpu_mem_limit", "1000000000"), "gpu_mem_limit"),
    ],
)
def test_settings_that_are_not_modelled_are_refused(provider, option, reason):
    with pytest.raises(UnpredictableError, match=reason):
        predictor_for(llama(), Setup(provider=provider, options=(option,), estimate=True))


def test_an_arena_that_does_not_behave_as_modelled_is_noticed():
    probe = partial(ChildProbe, llama(), None, Setup(options=(("initial_chunk_size_bytes", str(8 * MIB)),)))
    with pytest.raises(UnpredictableError, match="does not reproduce its own small runs"):
        Predictor(llama(), None, Scope("", "CPU", (), False, 0.05), ArenaRules(), probe)


def test_a_cancelled_calibration_is_not_remembered(tmp_path):
    model, cancel = written(tmp_path, FOUND), threading.Event()
    cancel.set()
    with pytest.raises(arenascope.CancelledError):
        predictor_for(model, cancel=cancel)
    with pytest.raises(UnpredictableError):
        predictor_for(model)
