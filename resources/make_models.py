"""Writes the bundled models: `python resources/make_models.py`."""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

import arenascope_resources

VOCABULARY, POSITIONS, HIDDEN, HEADS, FEED_FORWARD, LAYERS = 256, 1024, 32, 2, 256, 3


class GraphWriter:
    """Collects nodes and weights. Each node has one output, which shares its name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self._random = np.random.default_rng(0)

    def node(self, operator: str, name: str, *inputs: str, **attributes: int | list[int]) -> str:
        node = helper.make_node(operator, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return name

    def constant(self, name: str, value: ArrayLike, dtype: type = np.float32) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def random_weight(self, name: str, *shape: int) -> str:
        # Whole 64ths, so that the file is the same on every platform.
        return self.constant(name, self._random.integers(-16, 17, shape) / 64)

    def model(
        self, name: str, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, name, inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="Arenascope")


def linear() -> onnx.ModelProto:
    g = GraphWriter()
    g.node("Relu", "y", g.node("MatMul", "product", "x", g.constant("w", [[1, 0], [0, 2]])))
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 2]) for name in "xy")
    return g.model("linear", [x], [y])


def dense(g: GraphWriter, name: str, x: str, columns_in: int, columns_out: int) -> str:
    product = g.node(
        "MatMul", f"{name}/product", x, g.random_weight(f"{name}.weight", columns_in, columns_out)
    )
    return g.node("Add", name, product, g.random_weight(f"{name}.bias", columns_out))


def add_and_normalize(g: GraphWriter, name: str, x: str, residual: str) -> str:
    scale = g.constant(f"{name}.weight", np.ones(HIDDEN))
    total = g.node("Add", f"{name}/residual", x, residual)
    return g.node("LayerNormalization", name, total, scale, g.random_weight(f"{name}.bias", HIDDEN))


def encoder_layer(g: GraphWriter, name: str, x: str) -> str:
    def heads(role: str, order: list[int]) -> str:
        projected = dense(g, f"{name}/{role}", x, HIDDEN, HIDDEN)
        split = g.node("Reshape", f"{name}/{role}/split", projected, "split_heads")
        return g.node("Transpose", f"{name}/{role}/heads", split, perm=order)

    query, key, value = heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]), heads("value", [0, 2, 1, 3])
    scores = g.node("Mul", f"{name}/scaled_scores", g.node("MatMul", f"{name}/scores", query, key), "scale")
    context = g.node(
        "MatMul", f"{name}/context", g.node("Softmax", f"{name}/softmax", scores, axis=-1), value
    )
    context = g.node("Transpose", f"{name}/context/by_token", context, perm=[0, 2, 1, 3])
    context = g.node("Reshape", f"{name}/context/merged", context, "merge_heads")
    x = add_and_normalize(g, f"{name}/norm1", dense(g, f"{name}/project", context, HIDDEN, HIDDEN), x)
    wide = g.node("Relu", f"{name}/activation", dense(g, f"{name}/expand", x, HIDDEN, FEED_FORWARD))
    return add_and_normalize(g, f"{name}/norm2", dense(g, f"{name}/contract", wide, FEED_FORWARD, HIDDEN), x)


def attention() -> onnx.ModelProto:
    """An encoder whose positions stop at 1024 tokens, so that a fit can meet the model's own limit."""
    g = GraphWriter()
    g.constant("split_heads", [0, 0, HEADS, HIDDEN // HEADS], np.int64)
    g.constant("merge_heads", [0, 0, HIDDEN], np.int64)
    g.constant("scale", (HIDDEN // HEADS) ** -0.5)
    words = g.node("Gather", "embed/words", g.random_weight("words.weight", VOCABULARY, HIDDEN), "input_ids")
    length = g.node("Shape", "embed/length", "input_ids", start=1)
    table = g.random_weight("positions.weight", POSITIONS, HIDDEN)
    positions = g.node("Slice", "embed/positions", table, g.constant("first", [0], np.int64), length)
    x = g.node("Add", "embed", words, positions)
    for index in range(LAYERS):
        x = encoder_layer(g, f"layer.{index}", x)
    g.node("ReduceMean", "embedding", x, axes=[1], keepdims=0)
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "length"])
    embedding = helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["batch", HIDDEN])
    return g.model("attention", [ids], [embedding])


if __name__ == "__main__":
    arenascope_resources.LINEAR.write_bytes(linear().SerializeToString())
    arenascope_resources.ATTENTION.write_bytes(attention().SerializeToString())
