"""Graphs of any size, one for each way in which planning could grow faster than the graph."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from support.sketch import Sketch

FLOAT, BOOL, INT64 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT64


def body_of(g, inputs, outputs):
    """A subgraph. `inputs` and `outputs` are lists of names, or of a name and a type where it is no float."""

    def declared(values):
        typed = [(value, FLOAT) if isinstance(value, str) else value for value in values]
        return [
            helper.make_tensor_value_info(name, kind, None if kind == FLOAT else []) for name, kind in typed
        ]

    constants = [numpy_helper.from_array(value, name) for name, value in g.constants.items()]
    return helper.make_graph(g.nodes, "body", declared(inputs), declared(outputs), constants)


def model_of(g, shapes, *outputs):
    """Float inputs of these shapes, in which a size may be a name."""
    inputs = [helper.make_tensor_value_info(name, FLOAT, shape) for name, shape in shapes.items()]
    graph = body_of(g, [], outputs)
    graph.input.extend(inputs)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def _of_x(g, *outputs):
    return model_of(g, {"x": ["batch", 64]}, *outputs)


def layers(count):
    g, x = Sketch(), "x"
    for _ in range(count // 4):
        x = g.Add(x, g.Relu(g.MatMul(g.Softmax(x), np.eye(64, 1, dtype=np.float32))))
    return _of_x(g, x)


def long_skips(count):
    g, down = Sketch(), ["x"]
    for _ in range(count // 2):
        down.append(g.Softmax(down[-1]))
    x = down[-1]
    for skip in reversed(down[1:]):
        x = g.Add(x, skip)
    return _of_x(g, x)


def mixed_skips(count):
    """Slices of many widths, each kept for a random time, which leaves the arena full of gaps."""
    g, x, rng = Sketch(), "x", random.Random(0)
    wide, rounds = g.constant(np.ones((64, 1024), np.float32)), count // 6
    ends = [g.constant([16 * width]) for width in range(1, 65)]
    start, axis, due = g.constant([0]), g.constant([1]), [[] for _ in range(rounds)]
    for at in range(rounds):
        skip = g.Softmax(g.MatMul(x, g.Slice(wide, start, rng.choice(ends), axis)))
        due[rng.randrange(at, rounds)].append(skip)
        for skip in due[at]:
            x = g.Add(x, g.ReduceMax(g.Mul(skip, g.ReduceMax(x, axes=[1])), axes=[1]))
    return _of_x(g, x)


def branches(count):
    """One value with many readers, whose results are joined."""
    g = Sketch()
    weights = g.constant(np.eye(64, dtype=np.float32))
    parts = [g.MatMul(g.Tanh(g.Neg("x")), weights) for _ in range(count // 3)]
    return _of_x(g, g.Neg(g.Concat(*parts, axis=1)))


def many_outputs(count):
    g = Sketch()
    start, end = g.constant([0]), g.constant([1])
    parts = [g.Slice(g.Softmax("x"), start, end, end) for _ in range(count // 2)]
    return _of_x(g, *parts)


def many_inputs(count):
    g, x = Sketch(), "x"
    for at in range(count):
        x = g.Add(x, f"x{at}")
    return model_of(g, {f"x{at}": [None, 64] for at in ("", *range(count))}, x)


def many_ifs(count):
    g, x, skips = Sketch(), "x", []
    for at in range(count // 4):
        arms = {name: Sketch(f"{name}{at}/") for name in ("then_branch", "else_branch")}
        arms = {name: body_of(arm, [], [arm.Softmax(x)]) for name, arm in arms.items()}
        skips.append(x := g.If(np.array(True), **arms))
    for skip in skips:
        x = g.Add(x, skip)
    return _of_x(g, x)


def loop_trips(count):
    g, body = Sketch(), Sketch("body/")
    state = body.Softmax(body.Add("state", body.Cast("trip", to=FLOAT)))
    results = [(body.Identity("going"), BOOL), state, body.Neg(state)]
    graph = body_of(body, [("trip", INT64), ("going", BOOL), "state"], results)
    return _of_x(g, *g.Loop(np.array(count), "", "x", body=graph, outputs=2))


def growing_sequence(count):
    g, body = Sketch(), Sketch("body/")
    state = body.Softmax("state")
    after = body.SequenceInsert("before", state)
    graph = body_of(body, [("trip", INT64), ("going", BOOL), "state"], [("going", BOOL), state])
    graph.input.append(helper.make_tensor_sequence_value_info("before", FLOAT, None))
    graph.output.append(helper.make_tensor_sequence_value_info(after, FLOAT, None))
    _, states = g.Loop(np.array(count), "", "x", g.SequenceEmpty(), body=graph, outputs=2)
    return _of_x(g, g.ConcatFromSequence(states, axis=0))


def scan_frames(hops="hops"):
    """Overlapping frames of a signal, and two products of them."""
    g, body = Sketch(), Sketch("body/")
    frame = body.Concat("held", "piece", axis=1)
    graph = body_of(body, ["held", "piece"], [body.Slice(frame, [160], [400], [1]), frame])
    axes = {"scan_input_axes": [1], "scan_output_axes": [1]}
    _, frames = g.Scan("start", "x", body=graph, num_scan_inputs=1, outputs=2, **axes)
    y = g.MatMul(g.MatMul(frames, np.ones((400, 1024), np.float32)), np.ones((1024, 8), np.float32))
    return model_of(g, {"start": [1, 240], "x": [1, hops, 160]}, y)


FAMILIES = (
    layers,
    long_skips,
    mixed_skips,
    branches,
    many_outputs,
    many_inputs,
    many_ifs,
    loop_trips,
    growing_sequence,
    scan_frames,
)
