"""RNN, GRU, LSTM and the other layers that carry a state, against onnxruntime."""

import numpy as np
import pytest

import arenascope
from arenascope.kernels.recurrent import Recurrent
from support.dispatching import dispatching_for
from support.oracle import assert_same, check, expected, normal, primitives, single_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, HIDDEN = 5, 3, 4, 6


def operands(operator, directions=1, lengths=None, *, steps=STEPS, batch=BATCH, hidden=HIDDEN):
    rows = GATES[operator] * hidden
    inputs = [
        normal(steps, batch, FEATURES),
        normal(directions, rows, FEATURES) / 2,
        normal(directions, rows, hidden) / hidden**0.5,
        normal(directions, 2 * rows) / 2,
        None if lengths is None else np.array(lengths, np.int32),
        normal(directions, batch, hidden),
    ]
    if operator == "LSTM":
        inputs += [normal(directions, batch, hidden, seed=1), normal(directions, 3 * hidden) / 2]
    return inputs


def layer(operator, inputs, **attributes):
    outputs, hidden = 3 if operator == "LSTM" else 2, inputs[2].shape[2]
    return single_node(operator, inputs, constant=(1, 2), outputs=outputs, hidden_size=hidden, **attributes)


KINDS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]


@pytest.mark.parametrize(("operator", "attributes"), KINDS)
@pytest.mark.parametrize(
    ("direction", "lengths"), [("forward", None), ("reverse", [2, 5, 1]), ("bidirectional", [4, 0, 5])]
)
def test_directions_and_lengths(operator, attributes, direction, lengths):
    inputs = operands(operator, 2 if direction == "bidirectional" else 1, lengths)
    check(*layer(operator, inputs, direction=direction, **attributes))


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"clip": 0.4}),
        ("GRU", {"clip": 0.4, "linear_before_reset": 1}),
        ("RNN", {"clip": 0.4}),
        ("RNN", {"activations": ["Relu"]}),
        ("RNN", {"activations": ["Affine"], "activation_alpha": [0.3], "activation_beta": [0.1]}),
        ("RNN", {"activations": ["ThresholdedRelu"], "activation_alpha": [0.3], "activation_beta": [0.0]}),
        ("RNN", {"activations": ["Softplus"]}),
        ("GRU", {"activations": ["Softsign", "LeakyRelu"], "activation_alpha": [0.3]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Elu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.7, 1.5],
                "activation_beta": [0.4, 0.8],
            },
        ),
    ],
)
def test_options(operator, attributes):
    check(*layer(operator, operands(operator), **attributes))


@pytest.mark.parametrize("software", [True, False])
def test_without_optional_inputs_and_with_many_units(software):
    with dispatching_for(Recurrent, software=software):
        check(*layer("LSTM", operands("LSTM", hidden=100, steps=2)[:3]))


def test_float16():
    check(*layer("LSTM", [x if x is None else x.astype(np.float16) for x in operands("LSTM")]), atol=5e-3)


def test_batch_first_layout():
    """onnxruntime has no such layout, so its results for the other one are rearranged."""
    inputs = operands("LSTM", 2, [4, 2, 5])
    y, hidden, cell = expected(*layer("LSTM", inputs, direction="bidirectional")).values()
    for position in (0, 5, 6):
        inputs[position] = inputs[position].swapaxes(0, 1).copy()
    model, feeds = layer("LSTM", inputs, direction="bidirectional", layout=1)
    wanted = {"out0": y.transpose(2, 0, 1, 3), "out1": hidden.swapaxes(0, 1), "out2": cell.swapaxes(0, 1)}
    with arenascope.Session(arenascope.load(model)) as session:
        assert_same(session.run(feeds), wanted)


def test_a_longer_sequence_takes_no_more_steps():
    plans = [arenascope.load(layer("GRU", operands("GRU", steps=steps))[0]).plan() for steps in (4, 4000)]
    assert primitives(plans[0]) == primitives(plans[1])


@pytest.mark.parametrize("length", [-1, STEPS + 1])
def test_a_bad_length_is_refused(length):
    model, feeds = layer("RNN", operands("RNN", lengths=[1, length, 1]))
    with (
        arenascope.Session(arenascope.load(model)) as session,
        pytest.raises(arenascope.InputError, match=f"length {length} is not between 0 and {STEPS}"),
    ):
        session.run(feeds)


@pytest.mark.parametrize(("dtype", "per_channel", "batch"), [(np.uint8, False, 1), (np.int8, True, 3)])
def test_dynamically_quantized_lstm(dtype, per_channel, batch):
    inputs = operands("LSTM", 2, batch=batch)
    zero = 64 if dtype == np.uint8 else 0
    for position in (1, 2):
        inputs[position] = (np.clip(inputs[position].swapaxes(1, 2) * 40, -60, 60) + zero).astype(dtype)
    shape = (2, 4 * HIDDEN) if per_channel else (2,)
    for seed in (0, 1):
        inputs += [0.02 + abs(normal(*shape, seed=seed)) / 200, np.full(shape, zero, dtype)]
    attributes = {"direction": "bidirectional", "hidden_size": HIDDEN, "domain": "com.microsoft"}
    check(*single_node("DynamicQuantizeLSTM", inputs, constant=(1, 2, 8, 9, 10, 11), outputs=3, **attributes))


@pytest.mark.parametrize("tokens", [1, 250])
def test_linear_attention(tokens):
    """The longer sequence takes several dispatches, each within lavapipe's cap on loops."""
    query, key, value = normal(2, tokens, 4 * 64), normal(2, tokens, 2 * 64) / 9, normal(2, tokens, 2 * 3)
    inputs = [
        query,
        key,
        value,
        normal(2, 2, 64, 3),
        -abs(normal(2, tokens, 2)) / 9,
        abs(normal(2, tokens, 1)) / 3,
    ]
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "domain": "com.microsoft"}
    check(*single_node("LinearAttention", inputs, outputs=2, **attributes))


@pytest.mark.parametrize("length", [1, 6])
def test_causal_convolution_with_state(length):
    inputs = [normal(2, 5, length), normal(5, 1, 4), normal(5), normal(2, 5, 3)]
    check(*single_node("CausalConvWithState", inputs, outputs=2, activation="silu", domain="com.microsoft"))
