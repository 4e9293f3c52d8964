"""A range for the CUDA provider where there is no GPU, from the prediction for the CPU provider."""

from collections.abc import Collection
from dataclasses import replace

from arenascope import Plan
from arenascope_app.prediction.answer import Parts, Prediction
from arenascope_app.prediction.arena import MIB

# An H200 took 665 to 681 MiB for its context. The margins are for other cards, which were not measured.
_LEAST_FIXED_BYTES, _MOST_FIXED_BYTES = 300 * MIB, 750 * MIB
_FIRST_REGIONS_BYTES = 128 * MIB  # they double up from 1 MiB, and the libraries' own buffers lie in them
_WITH_WORKSPACE = {"Conv", "ConvTranspose", "LSTM", "GRU", "RNN"}  # cuDNN's, about half their tensors


def on_cuda(cpu: Prediction, plan: Plan, operators: Collection[str]) -> Prediction:
    """Its figures are the top of the range, so that a limit drawn from them is a cautious one.

    The arena holds the weights, a first run's tensors and the pattern's block, each in regions of up to twice
    their size. `plan` is ours, as written: CUDA fuses less than the CPU provider in some graphs, and more in
    others.
    """
    weights = plan.constant_bytes
    fewest, tensors = sorted((plan.required_bytes, cpu.parts.tensors))
    if not _WITH_WORKSPACE.isdisjoint(operators):
        tensors += tensors // 2
    arena = _FIRST_REGIONS_BYTES + 2 * (weights + 2 * tensors)
    return replace(
        cpu,
        arena_bytes=arena,
        required_bytes=weights + tensors,
        constant_bytes=0,
        fixed_bytes=_MOST_FIXED_BYTES,
        parts=Parts(_MOST_FIXED_BYTES, weights, tensors, tensors, arena - weights - 2 * tensors),
        low_bytes=_LEAST_FIXED_BYTES + weights + fewest,
        high_bytes=_MOST_FIXED_BYTES + arena,
    )
