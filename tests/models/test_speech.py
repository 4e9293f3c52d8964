"""Piper and Kokoro, whose shapes depend on their data, and Silero, which keeps a state."""

import numpy as np
import onnx
import onnxruntime
import pytest

import arenascope
from support.agreement import TOLERANCE, check_model, relative_error, run_in_parts

pytestmark = pytest.mark.slow

WITHOUT_NOISE = {"scales": [0, 1, 0]}


def test_piper(find, optimize):
    runs = [{"batch_size": 1, "phonemes": 5}, {"batch_size": 2, "phonemes": 3}]
    check_model(find("piper"), runs, optimize=optimize, values=WITHOUT_NOISE)


def test_piper_plans_only_in_part_until_it_has_run(find):
    model = arenascope.load(find("piper"))
    shapes = {"batch_size": 1, "phonemes": 3}
    assert model.plan(shapes).partial
    with arenascope.Session(model) as session:
        (audio,) = session.run(model.make_inputs(shapes)).values()
        assert session.last_plan.data_dependent and not session.last_plan.partial
    assert 0 < abs(audio).max() <= 1


def test_kokoro_on_both_sides_of_its_spectrogram(find, optimize):
    """It takes the phase of bins that hold only rounding errors, so no two runtimes agree across that point.

    Before it, a sine of a sum in the thousands magnifies float32's error too.
    """
    model = onnx.load(find("kokoro"))
    (spectrogram,) = [node for node in model.graph.node if node.op_type == "STFT"]
    (sine,) = [node for node in model.graph.node if node.op_type == "Sin" and "l_sin_gen" in node.name]
    feeds = arenascope.load(find("kokoro")).make_inputs({"sequence_length": 3})
    feeds["style"] /= 10  # the size of a real voice's
    actual, wanted = run_in_parts(model, [sine.input[0], spectrogram.output[0]], feeds, optimize=optimize)
    assert relative_error(actual, wanted) <= TOLERANCE


def test_silero_keeps_its_state_from_chunk_to_chunk(find):
    path, random = find("silero_vad"), np.random.default_rng(0)
    oracle, state = onnxruntime.InferenceSession(path), np.zeros((2, 1, 128), np.float32)
    with arenascope.Session(arenascope.load(path).keeping_state()) as session:
        for _ in range(8):
            feeds = {"input": 0.3 * random.standard_normal((1, 576), np.float32), "sr": np.array(16_000)}
            wanted, state = oracle.run(None, feeds | {"state": state})
            np.testing.assert_allclose(session.run(feeds)["output"], wanted, rtol=1e-4)
        assert session.info().cache_bytes == state.nbytes
