"""A range for the CUDA provider where there is no GPU, from the prediction for the CPU provider."""

from dataclasses import replace

from arenascope_app.prediction.answer import Parts, Prediction
from arenascope_app.prediction.arena import MIB

# docs/prediction.md has the measurements that these hold.
_LEAST_FIXED_BYTES, _MOST_FIXED_BYTES = 300 * MIB, 800 * MIB
_LEAST_SHARE_OF_TENSORS = 0.4
_MOST_ARENA_PER_WEIGHT = 2.0
_MOST_ARENA_PER_TENSOR = 6.0


def on_cuda(cpu: Prediction, weight_bytes: int) -> Prediction:
    """Its figures are the top of the range, so that a limit drawn from them is a cautious one."""
    tensors = cpu.parts.tensors
    arena = round(_MOST_ARENA_PER_WEIGHT * weight_bytes + _MOST_ARENA_PER_TENSOR * tensors)
    block = min(cpu.parts.pattern_block, arena - weight_bytes - tensors)
    return replace(
        cpu,
        arena_bytes=arena,
        required_bytes=weight_bytes + tensors,
        constant_bytes=0,
        fixed_bytes=_MOST_FIXED_BYTES,
        parts=Parts(_MOST_FIXED_BYTES, weight_bytes, tensors, block, arena - weight_bytes - tensors - block),
        low_bytes=_LEAST_FIXED_BYTES + weight_bytes + round(_LEAST_SHARE_OF_TENSORS * tensors),
        high_bytes=_MOST_FIXED_BYTES + arena,
    )
