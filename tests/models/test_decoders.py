"""Decoders with a key and value cache."""

import os
from pathlib import Path

import pytest

import arenascope
from support.agreement import check_model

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
EXPORTS = {
    "smollm2": "optimum-cli export onnx --task text-generation-with-past --model {model} {folder}",
    "smollm2-genai": (
        "python -m onnxruntime_genai.models.builder -m {model} -o {folder} -p int4 -e cpu --extra_options "
        "hf_token=false accuracy_level=1"
    ),
}


@pytest.fixture(params=EXPORTS)
def smollm2(request):
    path = Path(os.environ.get("ARENASCOPE_MODELS", "$ARENASCOPE_MODELS"), request.param, "model.onnx")
    if not path.exists():
        command = EXPORTS[request.param].format(
            model="HuggingFaceTB/SmolLM2-135M-Instruct", folder=path.parent
        )
        pytest.skip(f"export the model first: {command}")
    return path


@pytest.mark.slow
def test_smollm2(smollm2, optimize):
    """Some random tokens are ill-conditioned: there, PyTorch's float32 and float64 differ by 1e-3."""
    check_model(smollm2, RUNS, optimize=optimize, tolerance=5e-3)


@pytest.mark.slow
def test_smollm2_plans_in_full_with_weights_no_larger_than_their_files(smollm2):
    plan = arenascope.load(smollm2).plan({"batch_size": 1, "sequence_length": 512, "past_sequence_length": 0})
    assert not plan.data_dependent
    assert plan.constant_bytes <= sum(file.stat().st_size for file in smollm2.parent.glob("model.onnx*"))
