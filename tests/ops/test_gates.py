"""The gates and recurrences of hybrid decoders, as the GenAI builder writes them, against onnxruntime."""

import numpy as np
import pytest

from support.oracle import check, normal, single_node


def check_node(name, inputs, **attributes):
    check(*single_node(name, inputs, domain="com.microsoft", **attributes))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("outputs", [1, 2])
def test_linear_attention_gate(outputs, dtype):
    inputs = [normal(2, 3, 4, dtype=dtype) * 9, normal(4), -abs(normal(4, seed=1))]
    rate = [normal(2, 3, 4, seed=1, dtype=dtype)] * (outputs - 1)
    check_node("LinearAttentionGate", inputs + rate, outputs=outputs)


@pytest.mark.parametrize("activation", ["silu", "sigmoid"])
def test_gated_rms_norm(activation):
    inputs = [normal(2, 3, 24), normal(8), normal(2, 3, 24, seed=1)]
    check_node("GatedRMSNorm", inputs, activation=activation, epsilon=0.1)


def test_gated_add():
    check_node("GatedAdd", [normal(2, 3, 8), normal(2, 3, 8, seed=1), normal(2, 3, 1)])


@pytest.mark.parametrize(("query_heads", "key_heads"), [(2, 2), (4, 4), (8, 4), (4, 2)])
def test_linear_attention_with_fewer_key_heads_than_value_heads(query_heads, key_heads):
    q, k, v = normal(2, 5, query_heads * 8), normal(2, 5, key_heads * 8, seed=1) / 3, normal(2, 5, 4 * 6)
    inputs = [q, k, v, normal(2, 4, 8, 6), -abs(normal(2, 5, 4)), abs(normal(2, 5, 4, seed=1)) / 3]
    check_node("LinearAttention", inputs, outputs=2, q_num_heads=query_heads, kv_num_heads=4, state_window=0)


def test_causal_convolution():
    inputs = [normal(2, 6, 5), normal(6, 1, 3), normal(6), normal(2, 6, 2)]
    check_node("CausalConvWithState", inputs, outputs=2, activation="silu", state_window=0)
