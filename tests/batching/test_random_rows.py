"""Random graphs, and ONNX's node cases: a batch is freed only where onnxruntime then agrees row by row."""

import random
from math import prod

import numpy as np
import onnx

import arenascope
from support.node_cases import node_cases
from support.oracle import expected, normal
from support.sketch import Sketch


def random_graph(seed):
    """Any axis may be moved, merged, split, reduced or cut, so some graphs mix their rows and some do not."""
    rng, g = random.Random(seed), Sketch()
    start = [rng.choice([1, 1, 2, 3]), *rng.choices([1, 2, 3, 4, 6], k=rng.randint(1, 3))]
    x, shape = "x", list(start)
    for _ in range(rng.randint(2, 6)):
        axis = rng.randrange(len(shape))
        match rng.randrange(12):
            case 0 | 1:
                order = rng.sample(range(len(shape)), len(shape))
                x, shape = g.Transpose(x, perm=order), [shape[each] for each in order]
            case 2 | 3 | 4:
                size = prod(shape[axis : axis + 2])
                part = rng.choice([each for each in range(1, size + 1) if size % each == 0])
                shape[axis : axis + 2] = rng.choice([[size], [part, size // part]])
                inferred = rng.randrange(2 * len(shape))
                x = g.Reshape(x, [-1 if at == inferred else each for at, each in enumerate(shape)])
            case 5:
                x = g.Softmax(x, axis=axis)
            case 6:
                x = g.Sub(x, g.ReduceMax(x, axes=[axis]))
            case 7:
                x = g.Add(x, normal(*[each if rng.random() < 0.5 else 1 for each in shape], seed=seed))
            case 8:
                x, shape[-1] = g.MatMul(x, normal(shape[-1], 3)), 3
            case 9:
                x = g.Gather(x, rng.sample(range(shape[axis]), shape[axis]), axis=axis)
            case 10:
                extra = np.ones([1 if at == axis else each for at, each in enumerate(shape)], np.float32)
                x = g.Concat(x, extra, axis=axis)
                shape[axis] += 1
            case 11:
                shape.insert(axis, 2)
                x = g.Expand(g.Unsqueeze(x, [axis]), shape)
    return g.model({"x": normal(*start)}, x), start


def is_interleaving(freed, parts, fixed):
    """Whether `freed` is `parts` side by side along some factor of some axis, as rows of one batch."""
    shape = parts[0].shape
    grown = [axis for axis, (a, b) in enumerate(zip(freed.shape, shape, strict=True)) if a != b]
    if len(grown) != 1:
        return False
    (axis,) = grown
    for outer in (each for each in range(1, shape[axis] + 1) if shape[axis] % (each * fixed) == 0):
        split = (*shape[:axis], outer, shape[axis] // outer, *shape[axis + 1 :])
        joined = np.concatenate([part.reshape(split) for part in parts], axis + 1)
        if joined.size == freed.size and np.allclose(joined.reshape(freed.shape), freed, 1e-3, 1e-4, True):
            return True
    return False


def test_random_graphs_are_freed_rightly_or_refused():
    freed = 0
    for seed in range(160):
        file, (fixed, *rest) = random_graph(seed)
        try:
            model = arenascope.load(file, batch=3 * fixed)
        except arenascope.ModelError as error:
            assert "stay apart" in str(error), seed
            continue
        freed += 1
        x = normal(3 * fixed, *rest, seed=seed)
        parts = [next(iter(expected(file, {"x": rows}).values())) for rows in np.split(x, 3)]
        results = [expected(model.to_bytes(), {"x": x})]
        if seed % 20 == 0:
            with arenascope.Session(model) as session:
                results.append(session.run({"x": x}))
        assert all(is_interleaving(*each.values(), parts, fixed) for each in results), seed
    assert 50 < freed < 130


def test_the_lanes_that_operators_declare_hold_in_the_node_cases(pytestconfig):
    """Inputs of one axis or none become constants, so that settings are known."""
    checked = set()
    for case in node_cases(pytestconfig):
        if not case.plain or "expanded" in case.name or len(case.model) > 10_000:
            continue
        proto, feeds = onnx.load_from_string(case.model), dict(case.runs[0][0])
        for name in [name for name, array in feeds.items() if array.ndim < 2]:
            proto.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
        proto.ir_version = 10
        file = proto.SerializeToString()
        try:
            model = arenascope.load(file, batch=2)
            axes = {each.name: each.shape.index("batch") for each in model.inputs if "batch" in each.shape}
            others = feeds | {name: np.flip(feeds[name]).copy() for name in axes}
            parts = [expected(file, each) for each in (feeds, others)]
        except Exception:  # refused by us, or by onnxruntime
            continue
        if any(each.op_type in ("Bernoulli", "Dropout", "RandomUniformLike") for each in proto.graph.node):
            continue
        both = feeds | {name: np.concatenate([feeds[name], others[name]], axes[name]) for name in axes}
        try:
            freed_file = model.to_bytes()
        except arenascope.ModelError:
            continue
        for name, result in expected(freed_file, both).items():
            each = [part[name].astype(float) for part in parts]
            unchanged = result.shape == each[0].shape and np.array_equal(result, each[0])
            assert unchanged or is_interleaving(result.astype(float), each, model.fixed_batch), case.name
        checked.add(proto.graph.node[0].op_type)
    assert len(checked) > 100
    assert {"MatMul", "MaxPool", "Resize", "Pad", "LSTM", "Attention", "GatherElements"} <= checked
