"""The neural operators at a batch of nothing, and at one far beyond any device."""

import numpy as np
import pytest

import arenascope
from support.oracle import normal
from support.text_models import build

WEIGHTS = {
    "gamma": normal(16),
    "codes": np.ones((16, 16), np.uint8),
    "filters": np.ones((4, 4, 3), np.uint8),
    "packed": np.ones((16, 1, 8), np.uint8),
    "gates": normal(1, 64, 16),
    "projection": normal(16, 48),
    "step": np.float32(0.1),
}

# Each makes y from x [batch, 4, 16], or from its codes q.
NODES = [
    "y = Softmax(x)",
    "y = LayerNormalization(x, gamma)",
    "y = LRN<size=3>(x)",
    "y = LpNormalization(x)",
    "y = DequantizeLinear(q, step)",
    "y, scale, zero = DynamicQuantizeLinear(x)",
    "y = MatMulInteger(q, codes)",
    "y = ConvInteger(q, filters)",
    "y = com.microsoft.MatMulNBits<K=16, N=16, block_size=16>(x, packed, gamma)",
    "y = LSTM<hidden_size=16, layout=1>(x, gates, gates)",
    "y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(x, x, x)",
    "y = com.microsoft.Attention<num_heads=2>(x, projection)",
    'y, state = LinearAttention<q_num_heads=2, kv_num_heads=2, update_rule="linear">(x, x, x)',
]


@pytest.fixture(params=NODES)
def model(request):
    text = f"g (float[batch, 4, 16] x) => (y) {{ q = QuantizeLinear(x, step) {request.param} }}"
    return arenascope.load(build(text, opset=27, **WEIGHTS))


def test_an_empty_batch_gives_an_empty_result(model):
    with arenascope.Session(model) as session:
        y = session.run(model.make_inputs({"batch": 0}))["y"]
    assert y.shape == (0, *model.plan({"batch": 1}).output_shapes["y"][1:])


def test_a_huge_batch_plans(model):
    assert model.plan({"batch": 2**40}).required_bytes >= 2**40 * 4 * 16 * 4
