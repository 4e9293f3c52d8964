"""Quantized tensors and their operators, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import arenascope
from arenascope.kernels.integer_product import IntegerMatmul
from arenascope.kernels.packed_matmul import PackedMatmul
from support.dispatching import dispatching_for
from support.oracle import assert_same, check, expected, make_model, node, normal, primitives, single_node

MICROSOFT = "com.microsoft"
INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(code) for code in (TensorProto.INT4, TensorProto.UINT4))
RANGES = {np.uint8: (0, 255), np.int8: (-128, 127), np.int16: (-9000, 9000), INT4: (-8, 7), UINT4: (0, 15)}

# Without VNNI, onnxruntime's sums of uint8 times int8 saturate unless the int8 side keeps to 7 bits.
WEIGHTS = (-64, 63)


def codes(dtype, *shape, seed=0, within=None):
    low, high = within or RANGES[dtype]
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high + 1, shape)).astype(dtype)


def weights(dtype, *shape):
    return codes(dtype, *shape, within=WEIGHTS if dtype == np.int8 else None)


def scales(*shape, seed=0, dtype=np.float32):
    return np.asarray(0.01 + abs(normal(*shape, seed=seed)) / 50, dtype)


GRANULARITIES = [((), {}), ((10,), {"axis": 1}), ((3, 3, 5), {"axis": -2, "block_size": 4})]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, INT4])
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES)
def test_round_trip(dtype, shape, attributes):
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["codes"], **attributes),
        node("DequantizeLinear", ["codes", "scale", "zero"], ["y"], **attributes),
    ]
    feeds = {"x": normal(3, 10, 5) / (8 if dtype is INT4 else 0.5)}
    check(make_model(nodes, feeds, constants={"scale": scales(*shape), "zero": codes(dtype, *shape)}), feeds)


@pytest.mark.parametrize("domain", ["", MICROSOFT])
def test_ties_go_to_even_and_extremes_saturate(domain):
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 1e9, -1e9, np.inf], np.float32) * 3
    check(*single_node("QuantizeLinear", [x, np.float32(3), np.int8(1)], domain=domain))


@pytest.mark.parametrize("x", [normal(4, 33), abs(normal(7)), -abs(normal(7)), np.zeros(3, np.float32)])
def test_dynamic_quantize(x):
    check(*single_node("DynamicQuantizeLinear", [x], outputs=3))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("dtype", [np.int8, INT4])
def test_weights_stay_quantized_and_are_laid_out_one_at_a_time(dtype, optimize):
    size, nodes = 128, []
    constants = {f"w{layer}": codes(dtype, size, size, seed=layer) for layer in range(3)}
    nodes += [node("DequantizeLinear", [name, "scale"], [f"{name}f"]) for name in constants]
    nodes += [node("MatMul", [f"x{layer}", f"w{layer}f"], [f"x{layer + 1}"]) for layer in range(3)]
    feeds = {"x0": normal(1, size)}
    model = make_model(nodes, feeds, ["x3"], constants | {"scale": np.float32(0.002)})
    plan = check(model, feeds, optimize=optimize)
    assert plan.constant_bytes == 3 * size * size // (2 if dtype is INT4 else 1)
    assert plan.required_bytes < (1.1 if optimize else 3.1) * size * size * 4


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((500,), {"axis": 0}),
        ((24,), {"axis": 1}),
        ((500, 2), {"axis": 1, "block_size": 16}),
        ((32, 24), {"axis": 0, "block_size": 16}),
    ],
)
def test_an_embedding_table_is_never_laid_out(shape, attributes):
    nodes = [
        node("DequantizeLinear", ["table", "scale", "zero"], ["real"], **attributes),
        node("Gather", ["real", "ids"], ["y"]),
    ]
    feeds = {"ids": np.array([[0, 499, -3], [17, 17, 250]])}
    constants = {"table": codes(np.int8, 500, 24), "scale": scales(*shape), "zero": codes(np.int8, *shape)}
    assert check(make_model(nodes, feeds, constants=constants), feeds).required_bytes < 500 * 24 / 2


@pytest.mark.parametrize(
    ("table", "zero", "attributes"),
    [
        (codes(INT4, 9, 40), codes(INT4, 9, 3), {}),
        (codes(UINT4, 9, 40), None, {}),
        (codes(UINT4, 9, 40), codes(UINT4, 9, 3), {"gather_axis": 1}),
        (codes(np.uint8, 9, 24), codes(np.uint8, 9, 2), {"bits": 4}),
        (codes(np.uint8, 9, 24), None, {"bits": 4}),
        (codes(np.uint8, 9, 12), codes(np.uint8, 9, 1), {"bits": 2}),
        (codes(np.uint8, 9, 48), None, {"bits": 8}),
    ],
)
def test_gather_block_quantized(table, zero, attributes):
    inputs = [table, np.array([[8, 0], [-2, 3]]), scales(9, 3), zero]
    attributes = {"block_size": 16, "domain": MICROSOFT, **attributes}
    check(*single_node("GatherBlockQuantized", inputs, constant=(0, 2, 3), **attributes))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 35, 40), (40, 70)),
        ((2, 1, 9, 13), (3, 13, 7)),
        ((1, 300), (300, 9)),
        ((13,), (13, 7)),
        ((5, 13), (13,)),
        ((0, 13), (13, 7)),
    ],
)
def test_matmul_integer(left, right):
    inputs = [codes(np.uint8, *left), weights(np.int8, *right), np.uint8(7), np.int8(-3)]
    check(*single_node("MatMulInteger", inputs))


@pytest.mark.parametrize("depth", [2000, 60_000])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integer_sums_are_exact_with_a_zero_point_for_each_row_and_column(dtype, depth):
    """The sums are beyond float32's whole numbers, and the deeper ones beyond lavapipe's loops."""
    low, high = RANGES[dtype]
    x, y = (codes(dtype, *shape, within=(high - 110, high - 90)) for shape in ((5, depth), (depth, 6)))
    x_zero, y_zero = np.arange(low, low + 5, dtype=dtype), np.arange(low, low + 6, dtype=dtype)
    wanted = (x.astype(np.int32) - x_zero[:, None]) @ (y.astype(np.int32) - y_zero)
    model, feeds = single_node("MatMulInteger", [x, y, x_zero, y_zero])
    with arenascope.Session(arenascope.load(model)) as session:
        assert_same(session.run(feeds), {"out0": wanted})


CONVOLUTIONS = [
    ((2, 5, 9, 8), (7, 5, 3, 3), {"pads": [1, 2, 0, 1], "strides": [2, 1], "dilations": [1, 2]}),
    ((1, 6, 7, 7), (6, 1, 3, 3), {"group": 6, "auto_pad": "SAME_UPPER"}),
    ((2, 4, 20), (10, 2, 5), {"group": 2, "pads": [4, 4]}),
    ((1, 2, 4, 5, 3), (3, 2, 2, 3, 1), {"pads": [1] * 6}),
]


@pytest.mark.parametrize(("image", "filters", "attributes"), CONVOLUTIONS)
def test_conv_integer(image, filters, attributes):
    inputs = [codes(np.uint8, *image), weights(np.uint8, *filters), np.uint8(100), np.uint8(9)]
    check(*single_node("ConvInteger", inputs, constant=(1, 2, 3), **attributes))


@pytest.mark.parametrize(("image", "filters", "attributes"), CONVOLUTIONS[:2])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_conv(dtype, image, filters, attributes):
    count = filters[0]
    inputs = [codes(dtype, *image), scales(), dtype(9)]
    inputs += [weights(np.int8, *filters), scales(count), np.zeros(count, np.int8)]
    inputs += [np.float32(0.3), dtype(100), codes(np.int16, count).astype(np.int32)]
    check(*single_node("QLinearConv", inputs, constant=range(1, 9), **attributes))


A, B = codes(np.uint8, 6, 16), weights(np.int8, 16, 9)
LEFT, RIGHT = [A, scales(), np.uint8(120)], [B, scales(9), codes(np.int8, 9, within=(-3, 3))]
RESULT = [np.float32(0.1), np.uint8(131)]

PRODUCTS = {
    "qlinear": ("QLinearMatMul", [*LEFT, *RIGHT, *RESULT], {"domain": ""}),
    "to float": ("MatMulIntegerToFloat", [A, B, LEFT[1], RIGHT[1], LEFT[2], RIGHT[2], normal(9)], {}),
    "to float, bare": ("MatMulIntegerToFloat", [A, B, scales(), scales(1)], {}),
    "dynamic": ("DynamicQuantizeMatMul", [normal(2, 3, 16), *RIGHT, normal(9)], {}),
    "gemm": ("QGemm", [*LEFT, *RIGHT, np.arange(9, dtype=np.int32) * 99, *RESULT], {"alpha": 0.5}),
    "gemm to float": ("QGemm", [A.T.copy(), *LEFT[1:], B.T.copy(), *RIGHT[1:]], {"transA": 1, "transB": 1}),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_rescaled_products(name):
    operator, inputs, attributes = PRODUCTS[name]
    check(
        *single_node(operator, inputs, constant=range(1, len(inputs)), **{"domain": MICROSOFT} | attributes)
    )


def n_bits(shape, columns, *, bits=4, block_size=16, zero=None, bias=False, dtype=np.float32, **attributes):
    blocks = -(-shape[-1] // block_size)
    zeros = {
        None: None,
        "packed": codes(np.uint8, columns, -(-blocks * bits // 8)),
        "float": (normal(columns, blocks) + 8).astype(dtype),
    }
    inputs = [normal(*shape, dtype=dtype), codes(np.uint8, columns, blocks, block_size * bits // 8)]
    inputs += [scales(columns, blocks, dtype=dtype), zeros[zero], None]
    inputs.append(normal(columns, dtype=dtype) if bias else None)
    attributes |= {"K": shape[-1], "N": columns, "bits": bits, "block_size": block_size, "domain": MICROSOFT}
    return single_node("MatMulNBits", inputs, constant=range(1, 6), **attributes)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 35, 48), {"zero": "packed", "bias": True}),
        ((7, 37), {"bits": 8, "block_size": 32}),
        ((1, 1, 256), {"block_size": 128}),
        ((1, 37), {"bits": 8, "zero": "packed"}),
        ((1, 80), {"bits": 2, "zero": "packed"}),
        ((2, 48), {"zero": "float"}),
        ((2, 48), {"dtype": np.float16, "bias": True}),
        ((0, 48), {}),
    ],
)
def test_matmul_n_bits(shape, options):
    check(*n_bits(shape, 70, **options), atol=None if "dtype" in options else 1e-4)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    inputs = [normal(2, 64), codes(np.uint8, 9 * 64 // 2), scales(9 * 2) * 50]
    attributes = {"K": 64, "N": 9, "block_size": 32, "quant_type": quant_type, "domain": MICROSOFT}
    check(*single_node("MatMulBnb4", inputs, constant=(1, 2), **attributes), rtol=1e-5)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(70, 40, 70), (1, 300, 50), (130, 16, 8200)])
def test_products_as_they_are_divided_on_a_gpu(rows, depth, columns):
    """Small tiles, teams that share a sum, and large tiles."""
    inputs = [codes(np.uint8, rows, depth), weights(np.int8, depth, columns), np.uint8(7)]
    with dispatching_for(IntegerMatmul, software=False), dispatching_for(PackedMatmul, software=False):
        check(*single_node("MatMulInteger", inputs))
        check(*n_bits((rows, depth), columns), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "block_bytes"), {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}.items()
)
def test_gguf_blocks(name, block_bytes):
    """onnxruntime lacks the operator, so the oracle is onnx's own."""
    blocks = codes(np.uint8, 4, block_bytes)
    blocks[:, :4] = normal(4, 2, dtype=np.float16).view(np.uint8)
    attributes = {"format": f"gguf:{name}", "shape": [2, 64], "opset": 29}
    model, feeds = single_node("DequantizePacked", [blocks.ravel()], **attributes)
    (wanted,) = ReferenceEvaluator(model).run(None, feeds)
    with arenascope.Session(arenascope.load(model)) as session:
        assert_same(session.run(feeds), {"out0": wanted})


def test_n_bit_weights_are_never_laid_out():
    plan = arenascope.load(n_bits((1, 512), 512, block_size=32)[0]).plan()
    assert primitives(plan) == ["packed matmul"]
    assert plan.constant_bytes == 512 * 512 // 2 + 512 * 16 * 4
    assert plan.required_bytes == 2 * 512 * 4


@pytest.mark.parametrize("attributes", [{"bits": 3}, {"weight_prepacked": 1}, {"block_size": 24}])
def test_unsupported_packing_is_refused(attributes):
    with pytest.raises(arenascope.ModelError, match=next(iter(attributes))):
        arenascope.load(n_bits((1, 48), 8, **attributes)[0]).plan()


IMAGE = [codes(np.uint8, 2, 3, 5, 4), np.float32(0.03), np.uint8(120)]
OTHER = [codes(np.uint8, 2, 3, 1, 4), np.float32(0.02), np.uint8(90)]
SIGNED = [codes(np.int8, 2, 3, 5, 4), np.float32(0.03), np.int8(0)]
OUT, UNIT = [np.float32(0.05), np.uint8(101)], [np.float32(1 / 256), np.uint8(0)]
WINDOW = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1], "strides": [2, 1]}

QLINEAR = [
    ("Add", [*IMAGE, *OTHER, *OUT], {}),
    ("Add", [*SIGNED, *SIGNED, np.float32(0.05), np.int8(-9)], {}),
    ("Mul", [*IMAGE, *OTHER, *OUT], {}),
    ("Sigmoid", [*IMAGE, *UNIT], {}),
    ("LeakyRelu", [*IMAGE, *OUT], {"alpha": 0.3}),
    ("Where", [normal(5, 1) > 0, *IMAGE, *OTHER, *OUT], {}),
    ("Concat", [*OUT, *IMAGE, *OTHER], {"axis": -2}),
    ("GlobalAveragePool", [*IMAGE, *OUT], {}),
    ("GlobalAveragePool", [*IMAGE, *OUT], {"channels_last": 1}),
    ("AveragePool", [*IMAGE, *OUT], WINDOW),
    ("AveragePool", [*IMAGE, *OUT], WINDOW | {"channels_last": 1, "count_include_pad": 1}),
]


@pytest.mark.parametrize(("operator", "inputs", "attributes"), QLINEAR)
def test_qlinear_operators(operator, inputs, attributes):
    """onnxruntime's arithmetic is in another order, which moves a tie by one code."""
    constant = [position for position, x in enumerate(inputs) if np.ndim(x) == 0]
    check(
        *single_node(f"QLinear{operator}", inputs, constant=constant, domain=MICROSOFT, **attributes), atol=1
    )


@pytest.mark.parametrize("softmax_opset", [11, 13])
def test_qlinear_softmax(softmax_opset):
    constants = dict(zip("abcd", [*IMAGE[1:], *UNIT], strict=True))
    nodes = [node("QLinearSoftmax", ["x", *constants], ["y"], domain=MICROSOFT, axis=2, opset=softmax_opset)]
    check(make_model(nodes, {"x": IMAGE[0]}, constants=constants), {"x": IMAGE[0]}, atol=1)


@pytest.mark.parametrize("levels", [255, 256])
def test_qlinear_softmax_has_onnxruntimes_levels(levels):
    x = np.random.default_rng(0).integers(0, 256, (300, 3), np.uint8)
    constants = {"a": np.float32(0.02), "b": np.uint8(0), "c": np.float32(1 / levels), "d": np.uint8(0)}
    nodes = [node("QLinearSoftmax", ["x", *constants], ["y"], domain=MICROSOFT, axis=1, opset=13)]
    model = make_model(nodes, {"x": x}, constants=constants)
    with arenascope.Session(arenascope.load(model)) as session:
        assert (session.run({"x": x})["y"] != expected(model, {"x": x})["y"]).mean() < 0.01


def test_blocks_of_no_size_are_refused():
    inputs = [normal(1, 16), np.zeros((2, 1, 8), np.uint8), normal(2)]
    model, _ = single_node("MatMulNBits", inputs, domain=MICROSOFT, K=16, N=2, block_size=0)
    with pytest.raises(arenascope.ModelError, match="block_size 0 is not a power of two"):
        arenascope.load(model).plan()
