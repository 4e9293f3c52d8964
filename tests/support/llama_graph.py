"""The graph of a float16 Llama, in the GenAI builder's form. Its weights are absent."""

from math import prod
from typing import NamedTuple

import onnx
from onnx import TensorProto


class Sizes(NamedTuple):
    layers: int
    heads: int
    key_heads: int
    head: int
    inner: int
    vocabulary: int
    positions: int


SEVENTY_BILLION = Sizes(80, 64, 8, 128, 28_672, 128_256, 131_072)
HALF_A_BILLION = Sizes(24, 14, 2, 64, 4864, 151_936, 32_768)

_START = """
    one = Constant <value = int64[1] {1}> ()
    seen = ReduceSum <keepdims = 0> (attention_mask, one)
    last = Sub (seen, one)
    lengths = Cast <to = 6> (last)
    size = Shape <start = 1> (attention_mask)
    total = Cast <to = 6> (size)
    x_0 = Gather (embedding, input_ids)"""
_LAYER = """
    normed_{n} = SimplifiedLayerNormalization (x_{n}, gain_{n})
    packed_{n} = MatMul (normed_{n}, qkv_{n})
    heard_{n}, "present.{n}.key", "present.{n}.value" = com.microsoft.GroupQueryAttention
        <num_heads = {heads}, kv_num_heads = {key_heads}, do_rotary = 1>
        (packed_{n}, "", "", "past_key_values.{n}.key", "past_key_values.{n}.value", lengths, total, cos, sin)
    mixed_{n} = MatMul (heard_{n}, out_{n})
    half_{n} = Add (x_{n}, mixed_{n})
    again_{n} = SimplifiedLayerNormalization (half_{n}, later_gain_{n})
    gated_{n} = MatMul (again_{n}, gate_{n})
    opening_{n} = Sigmoid (gated_{n})
    active_{n} = Mul (gated_{n}, opening_{n})
    wide_{n} = MatMul (again_{n}, up_{n})
    product_{n} = Mul (active_{n}, wide_{n})
    narrow_{n} = MatMul (product_{n}, down_{n})
    x_{following} = Add (half_{n}, narrow_{n})"""


def weight_shapes(sizes):
    width = sizes.heads * sizes.head
    of_a_layer = {
        "gain": [width],
        "later_gain": [width],
        "qkv": [width, (sizes.heads + 2 * sizes.key_heads) * sizes.head],
        "out": [width, width],
        "gate": [width, sizes.inner],
        "up": [width, sizes.inner],
        "down": [sizes.inner, width],
    }
    shapes = {"embedding": [sizes.vocabulary, width], "head": [width, sizes.vocabulary]}
    shapes |= {name: [sizes.positions, sizes.head // 2] for name in ("cos", "sin")}
    return shapes | {f"{name}_{n}": shape for n in range(sizes.layers) for name, shape in of_a_layer.items()}


def write_llama_graph(path, sizes):
    layers = sizes.layers

    def caches(name, length):
        kind = f"float16[batch_size, {sizes.key_heads}, {length}, {sizes.head}]"
        return ", ".join(f'{kind} "{name}.{n}.{part}"' for n in range(layers) for part in ("key", "value"))

    body = [_LAYER.format(n=n, following=n + 1, **sizes._asdict()) for n in range(layers)]
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        llama (int64[batch_size, sequence_length] input_ids,
               int64[batch_size, total_sequence_length] attention_mask,
               {caches("past_key_values", "past_sequence_length")})
        => (float16[batch_size, sequence_length, {sizes.vocabulary}] logits,
            {caches("present", "total_sequence_length")})
        {{ {_START} {"".join(body)} logits = MatMul (x_{layers}, head) }}""")
    offset = 0
    for name, shape in weight_shapes(sizes).items():
        weight = model.graph.initializer.add(name=name, dims=shape, data_type=TensorProto.FLOAT16)
        weight.data_location, length = TensorProto.EXTERNAL, 2 * prod(shape)
        for key, value in (("location", f"{path.name}.data"), ("offset", offset), ("length", length)):
            weight.external_data.add(key=key, value=str(value))
        offset += length
    path.write_bytes(model.SerializeToString())
    return path
