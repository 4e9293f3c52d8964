"""Decoders with a key and value cache."""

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
