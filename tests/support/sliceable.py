"""Random image and token graphs, in which some axes are independent, some have windows and some are mixed."""

import random

import numpy as np
import onnx

from support.oracle import normal
from support.sketch import Sketch


class _Images:
    """Each layer takes and gives [batch, channels, height, width]."""

    def __init__(self, rng, g, channels):
        self.rng, self.g, self.channels = rng, g, channels

    def weights(self, *shape):
        return normal(*shape, seed=self.rng.randrange(99)) / np.float32(np.sqrt(np.prod(shape[1:])))

    def window(self, *, dilated=True):
        rng = self.rng
        kernel = [rng.choice([1, 2, 3, 3, 5]) for _ in range(2)]
        settings = {"kernel_shape": kernel, "strides": [rng.choice([1, 1, 1, 2, 3]) for _ in range(2)]}
        if rng.random() < 0.2:
            return settings | {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER"]), "strides": [1, 1]}
        settings["pads"] = [rng.randrange(size) for size in kernel * 2]
        return settings | {"dilations": [rng.choice([1, 1, 2]) for _ in range(2)]} if dilated else settings

    def convolution(self, x):
        window, before = self.window(), self.channels
        self.channels = self.rng.choice([4, 8, 16])
        weights = self.weights(self.channels, before, *window["kernel_shape"])
        return self.g.Relu(self.g.Conv(x, weights, self.weights(self.channels), **window))

    def residual(self, x):
        wide = self.g.Conv(x, self.weights(24, self.channels, 3, 3), pads=[1] * 4)
        return self.g.Add(x, self.g.Conv(self.g.Tanh(wide), self.weights(self.channels, 24, 1, 1)))

    def dense(self, x):
        more = self.g.Conv(x, self.weights(4, self.channels, 3, 3), pads=[1] * 4)
        self.channels += 4
        return self.g.Concat(x, more, axis=1)

    def pool(self, x):
        window = self.window(dilated=False) | {"ceil_mode": self.rng.randrange(2)}
        if self.rng.random() < 0.5:
            return self.g.MaxPool(x, **window)
        return self.g.AveragePool(
            x, **window, count_include_pad=self.rng.randrange(2) * (not window["ceil_mode"])
        )

    def transposed(self, x):
        rng, size = self.rng, self.rng.choice([2, 3, 4])
        settings = {"strides": [2, rng.choice([1, 2])], "pads": [rng.randrange(2) for _ in range(4)]}
        return self.g.ConvTranspose(x, self.weights(self.channels, self.channels, size, size), **settings)

    def resize(self, x):
        rng = self.rng
        transform = rng.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
        scales = [1.0, 1.0, rng.choice([2.0, 2.0, 0.5, 1.5]), rng.choice([2.0, 1.0, 0.5])]
        mode = rng.choice(["nearest", "linear", "cubic"])
        return self.g.Resize(x, "", scales, mode=mode, coordinate_transformation_mode=transform)

    def pad(self, x):
        pads = [0, 0, *self.rng.choices(range(3), k=2), 0, 0, *self.rng.choices(range(3), k=2)]
        return self.g.Pad(x, pads, mode=self.rng.choice(["constant", "reflect", "edge"]))

    def crop(self, x):
        rng = self.rng
        return self.g.Slice(x, [rng.randrange(3)], [rng.choice([-1, -2, 2**31 - 1])], [rng.choice([2, 3])])

    def shuffle(self, x):
        wide = self.g.Conv(x, self.weights(16, self.channels, 1, 1))
        self.channels = 4
        return self.g.DepthToSpace(wide, blocksize=2, mode=self.rng.choice(["DCR", "CRD"]))

    def group_norm(self, x):
        g, ones = self.g, np.ones(4, np.float32)
        grouped = g.InstanceNormalization(g.Reshape(x, [0, 4, -1]), ones, 0 * ones, epsilon=0.1)
        return g.Mul(g.Reshape(grouped, g.Shape(x)), self.weights(self.channels, 1, 1))

    def excite(self, x):
        return self.g.Mul(x, self.g.Sigmoid(self.g.GlobalAveragePool(x)))

    def mixed(self, x):
        return _mixed(self.rng, self.g, x, 4)

    LAYERS = (convolution,) * 3 + (residual, dense, pool, transposed, resize, pad, crop, shuffle)
    LAYERS += (group_norm, excite, mixed)


class _Tokens(_Images):
    """Each layer takes and gives [batch, length, channels]."""

    def size(self, x, axis):
        return self.g.Gather(self.g.Shape(x), [axis])

    def feed_forward(self, x):
        g = self.g
        wide = g.Relu(g.Add(g.MatMul(x, self.weights(64, self.channels).T.copy()), self.weights(64)))
        return g.Add(x, g.MatMul(wide, self.weights(self.channels, 64).T.copy()))

    def flattened(self, x):
        g = self.g
        wide = g.Gemm(g.Reshape(x, [-1, self.channels]), self.weights(48, self.channels), transB=1)
        return g.Reshape(g.Gemm(g.Tanh(wide), self.weights(self.channels, 48), transB=1), g.Shape(x))

    def attention(self, x):
        g = self.g
        shape = g.Concat(self.size(x, 0), self.size(x, 1), [2, self.channels // 2], axis=0)
        q, k, v = (
            g.Transpose(g.Reshape(g.MatMul(x, self.weights(self.channels, self.channels)), shape), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = g.MatMul(q, k)
        scores = g.Sin(scores) if self.rng.random() < 0.5 else scores  # which no fusion takes
        return g.Reshape(g.Transpose(g.MatMul(g.Softmax(scores), v), perm=[0, 2, 1, 3]), g.Shape(x))

    def positions(self, x):
        g = self.g
        length = g.Squeeze(self.size(x, 1))
        ramp = g.Cast(g.Range(np.int64(0), length, np.int64(1)), to=onnx.TensorProto.FLOAT)
        return g.Add(x, g.Unsqueeze(g.Cos(ramp), [1]))

    def by_its_size(self, x):
        return self.g.Div(x, self.g.Sqrt(self.g.Cast(self.size(x, self.rng.randrange(2)), to=1)))

    def norm(self, x):
        return self.g.LayerNormalization(x, self.weights(self.channels), epsilon=0.1)

    def mixed(self, x):
        return _mixed(self.rng, self.g, x, 3)

    LAYERS = (feed_forward,) * 2 + (flattened, attention, attention, positions, by_its_size, norm, mixed)


def _mixed(rng, g, x, rank):
    axis = rng.randrange(rank)
    match rng.randrange(4):
        case 0:
            return g.Softmax(x, axis=axis)
        case 1:
            return g.Sub(x, g.ReduceMean(x, axes=[axis]))
        case 2:
            return g.Tanh(g.CumSum(x, np.int64(axis)))
    return g.Add(x, g.Slice(x, [-1], [-(2**31)], [axis], [-1]))


def random_model(seed):
    """Its bytes, with every size free but the channels, and the shape of an input."""
    rng, g = random.Random(seed), Sketch()
    batch = rng.choice([1, 1, 2, 5, 7])
    if seed % 3:
        layers, names = _Images(rng, g, 4), ("batch", 4, "height", "width")
        shape = batch, 4, rng.randint(20, 48), rng.randint(20, 32)
    else:
        layers, names = _Tokens(rng, g, 8), ("batch", "length", 8)
        shape = batch, rng.randint(30, 70), 8
    made = ["x"]
    for layer in rng.choices(layers.LAYERS, k=rng.randint(2, 6)):
        made.append(layer(layers, made[-1]))
    outputs = dict.fromkeys([made[-1], rng.choice(made[1:])] if rng.random() < 0.3 else made[-1:])
    model = onnx.load_from_string(g.model({"x": normal(*shape)}, *outputs))
    del model.graph.input[:], model.graph.output[:]
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, names))
    model.graph.output.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * len(shape))
        for name in outputs
    )
    return model.SerializeToString(), shape
