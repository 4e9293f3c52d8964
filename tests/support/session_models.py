"""Small models that exercise a session, each with its answer in numpy."""

import numpy as np
from onnx import numpy_helper, parser

from arenascope import load


def parsed(text, **weights):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model.SerializeToString()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def affine_bytes(width=4):
    text = f"g (float[batch, {width}] x) => (float[batch, {width}] y) {{ y = Add(x, w) }}"
    return parsed(text, w=np.arange(width, dtype=np.float32))


def affine(width=4):
    return load(affine_bytes(width))


def run_affine(session, batch, seed=0, **options):
    """Runs `affine` and checks its answer."""
    width = session.model.inputs[0].shape[1]
    x = noise(batch, width, seed=seed)
    assert np.array_equal(session.run({"x": x}, **options)["y"], x + np.arange(width, dtype=np.float32))


def fan(count):
    """`count` outputs as large as the input: `y0` is x + 0, `y1` is x + 1, and so on."""
    outputs = ", ".join(f"float[rows, columns] y{index}" for index in range(count))
    nodes = "\n".join(f"y{index} = Add(x, c{index})" for index in range(count))
    constants = {f"c{index}": np.array(index, np.float32) for index in range(count)}
    return load(parsed(f"g (float[rows, columns] x) => ({outputs}) {{ {nodes} }}", **constants))


def layers(count, width):
    """Adds `count` weights of `width` elements to x, one after another. Returns the model and their sum."""
    weights = {f"w{index}": np.round(noise(width, seed=index) * 100) for index in range(count)}
    nodes = "\n".join(f"x{index + 1} = Add(x{index}, w{index})" for index in range(count))
    text = f"g (float[{width}] x0) => (float[{width}] x{count}) {{ {nodes} }}"
    return load(parsed(text, **weights)), sum(weights.values())


def filled():
    """y is `count` copies of -x, where `count` is twice the input `half`, computed on the device.

    `kept`, x + x, is computed before `count` is read back, and is an output.
    """
    text = """g (float[n] x, float[1] half) => (float[n] kept, float[?, n] y) {
        kept = Add(x, x)
        twice = Add(half, half)
        count = Cast<to = 7>(twice)
        length = Shape(x)
        shape = Concat<axis = 0>(count, length)
        negated = Sub(x, kept)
        y = Expand(negated, shape)
    }"""
    return load(parsed(text))
