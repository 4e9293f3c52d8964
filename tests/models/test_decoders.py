"""Decoders with a key and value cache."""

import os
from pathlib import Path

import numpy as np
import pytest

import arenascope
from support.agreement import check_model
from support.generating import plain_loop

TINY_LLAMA = Path(__file__).parents[1] / "data/models/tiny-llama.onnx"
RUNS = [
    {"batch_size": 2, "sequence_length": 5, "past_sequence_length": 0},
    {"batch_size": 1, "sequence_length": 1, "past_sequence_length": 6},
    {"batch_size": 1, "sequence_length": 3, "past_sequence_length": 4},
]


def test_tiny_llama(optimize):
    check_model(TINY_LLAMA, RUNS, optimize=optimize)


def test_tiny_llama_holds_its_tied_embedding_once(optimize):
    assert arenascope.load(TINY_LLAMA).plan(optimize=optimize).constant_bytes == pytest.approx(
        475_392, rel=0.02
    )


# Exporting takes torch, which the project does not depend on. At the builder's default accuracy level,
# onnxruntime rounds activations to 8 bits and is no oracle.
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPTIMUM = "optimum-cli export onnx --task {}-with-past --model {} {{folder}}"
EXPORTS = {
    "smollm2/model.onnx": OPTIMUM.format("text-generation", SMOLLM2),
    "smollm2-genai/model.onnx": (
        f"python -m onnxruntime_genai.models.builder -m {SMOLLM2} -o {{folder}} -p int4 -e cpu "
        "--extra_options hf_token=false accuracy_level=1"
    ),
    "distilgpt2/model.onnx": OPTIMUM.format("text-generation", "distilbert/distilgpt2"),
    "t5-small/decoder_model_merged.onnx": OPTIMUM.format("text2text-generation", "google-t5/t5-small"),
    "whisper-tiny/decoder_model_merged.onnx": OPTIMUM.format(
        "automatic-speech-recognition", "openai/whisper-tiny"
    ),
}


def exported(name):
    path = Path(os.environ.get("ARENASCOPE_MODELS", "$ARENASCOPE_MODELS"), name)
    if not path.exists():
        pytest.skip(f"export the model first: {EXPORTS[name].format(folder=path.parent)}")
    return path


@pytest.fixture(params=[name for name in EXPORTS if "smollm2" in name])
def smollm2(request):
    return exported(request.param)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPORTS)
def test_a_generation_gives_the_tokens_of_a_plain_loop_in_the_planned_bytes(name):
    model = arenascope.load(exported(name)).generating()
    sizes = {"batch": 1, "prompt": 1 if "whisper" in name else 9, "new": 6}
    source = next(iter(model.make_inputs(sizes).values()))
    with arenascope.Session(model) as session:
        tokens = session.generate(source, sizes["new"])
        info, plan = session.info(), model.plan(sizes, adapter=session.adapter)
    np.testing.assert_array_equal(tokens, plain_loop(model.path, source, sizes["new"], head_size=64))
    assert (info.arena_bytes, info.cache_bytes) == (plan.arena_bytes, plan.cache_bytes)


@pytest.mark.slow
def test_smollm2(smollm2, optimize):
    """Some random tokens are ill-conditioned: there, PyTorch's float32 and float64 differ by 1e-3."""
    check_model(smollm2, RUNS, optimize=optimize, tolerance=5e-3)


@pytest.mark.slow
def test_smollm2_plans_in_full_with_weights_no_larger_than_their_files(smollm2):
    plan = arenascope.load(smollm2).plan({"batch_size": 1, "sequence_length": 512, "past_sequence_length": 0})
    assert not plan.data_dependent
    assert plan.constant_bytes <= sum(file.stat().st_size for file in smollm2.parent.glob("model.onnx*"))
