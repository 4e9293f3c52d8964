"""Matrix products against onnxruntime, and each kernel and tile against numpy."""

from dataclasses import replace

import numpy as np
import pytest

import arenascope
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities
from arenascope.kernels import tiling
from arenascope.kernels.epilogue import ACTIVATIONS, MAX_DEPTH, Epilogue
from arenascope.kernels.matmul import Matmul, matmul
from arenascope.kernels.matrix_tiling import MATRIX_TILES, MatrixTile
from arenascope.kernels.operations import OPERATIONS
from arenascope.kernels.walk import divisor
from support.kernel_paths import (
    capabilities,
    choosing_for,
    forcing,
    only_matrix_tile,
    run_primitive,
    sizes_of,
)
from support.oracle import check, normal, single_node


def assert_close(got, want, tolerance=1e-5):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * np.abs(want).max(initial=0))


def transposed(view):
    return view.move_axis(-1, -2)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((19, 33), (33, 21)),
        ((2, 3, 5, 7), (7, 9)),
        ((5, 7), (2, 7, 9)),
        ((2, 1, 9, 4), (1, 3, 4, 9)),
        ((7,), (2, 7, 3)),
        ((2, 3, 7), (7,)),
        ((7,), (7,)),
        ((2, 2, 2, 2, 2, 1, 3), (2, 2, 2, 2, 2, 3, 1)),
        ((0, 3), (3, 4)),
        ((3, 0), (0, 4)),
    ],
)
def test_matmul_broadcasts_like_numpy(left, right):
    check(*single_node("MatMul", [normal(*left), normal(*right, seed=1)]))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64, np.float64])
def test_wide_types_lose_no_digits(dtype):
    x, y = (np.random.default_rng(n).integers(0, 20_000, (2, n, 9 - n)).astype(dtype) for n in (4, 5))
    check(*single_node("MatMul", [x, y]), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("bias", "attributes"),
    [((9,), {"transB": 1}), ((10, 1), {"transA": 1, "alpha": 0.5, "beta": -2.0}), ((), {}), (None, {})],
)
def test_gemm(bias, attributes):
    x = normal(7, 10) if attributes.get("transA") else normal(10, 7)
    y = normal(9, 7) if attributes.get("transB") else normal(7, 9)
    check(*single_node("Gemm", [x, y, None if bias is None else normal(*bias)], **attributes))


def test_products_of_constants_are_computed_when_planning():
    inputs = [normal(3, 4), normal(4, 5), normal(5)]
    plan = check(*single_node("Gemm", inputs, constant=(0, 1, 2), alpha=2.0))
    assert "matmul" not in [step.primitive for step in plan.steps]


def test_fused_operators_of_onnx_runtime():
    inputs = [normal(5, 2, 7), normal(2, 6, 7)]
    check(*single_node("FusedMatMul", inputs, domain="com.microsoft", alpha=0.3, transB=1, transBatchA=1))
    check(*single_node("TransposeMatMul", [normal(7, 5), normal(7, 6)], domain="com.microsoft", transA=1))
    inputs = [normal(10, 7), normal(7, 9), normal(9)]
    options = {"activation": "LeakyRelu", "activation_alpha": 0.2}
    check(*single_node("FusedGemm", inputs, domain="com.microsoft", **options))


def test_disagreeing_sizes_are_named():
    model, _ = single_node("MatMul", [normal(2, 3), normal(4, 5)])
    with pytest.raises(arenascope.Error, match=r"\[2, 3\] and \[4, 5\] cannot be multiplied"):
        arenascope.load(model).plan()


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_sum_longer_than_one_launch(dtype):
    depth = 2 * MAX_DEPTH + 5
    x, y = (
        np.random.default_rng(0).integers(-3, 4, shape).astype(dtype) for shape in [(1, depth), (depth, 3)]
    )
    bias = np.array([1, 2, 3], dtype)
    got, _ = run_primitive(lambda b, x, y, bias: matmul(b, x, y, scale=2, bias=bias), x, y, bias)
    np.testing.assert_array_equal(got, 2 * (x @ y) + bias)


def test_a_broadcast_sum_beyond_32_bits_is_refused():
    def endless(b, one):
        return matmul(b, one.expand((1, 2**40)), one.expand((2**40, 1)))

    with pytest.raises(arenascope.InputError, match="1,099,511,627,776"):
        run_primitive(endless, normal(1, 1))


@pytest.mark.parametrize("activation", sorted(ACTIVATIONS))
def test_epilogue_agrees_with_the_elementwise_operation(activation):
    count = {"clip": 2, "hard_sigmoid": 2, "hard_swish": 2, "swish": 1, "leaky_relu": 1}.get(activation, 0)
    arguments, last = (0.25, 0.5)[:count], count == 1

    def fused(b, x, y, bias, residual):
        out = b.empty(residual.shape, x.dtype)
        epilogue = Epilogue(0.5, bias.expand(out.shape), residual, last, activation, arguments)
        b.emit(Matmul(x=x, y=y, out=out, epilogue=epilogue))
        return out

    x, y, bias, residual = normal(1, 6), normal(6, 40), normal(40), normal(1, 40)
    bias[0] = np.nan
    inner = 0.5 * (x.astype(float) @ y) + bias + residual * (not last)
    want = OPERATIONS[activation].evaluate(inner, *arguments) + residual * last
    np.testing.assert_allclose(run_primitive(fused, x, y, bias, residual)[0], want, rtol=1e-4, atol=1e-5)


def check_layout(rows, columns, depth, *, flip_x=False, flip_y=False, flip_out=False, dtype=np.float32):
    """A batch of two products with a bias and a residual, whose operands may be transposed in memory."""

    def subject(b, x, y, bias, residual):
        out = b.empty((2, columns, rows) if flip_out else (2, rows, columns), x.dtype)
        view = transposed(out) if flip_out else out
        step = Matmul(x=transposed(x) if flip_x else x, y=transposed(y) if flip_y else y, out=view)
        b.emit(replace(step, epilogue=Epilogue(bias=bias.expand(view.shape), residual=residual)))
        return view

    shapes = [(2, rows, depth), (2, depth, columns), (columns,), (2, rows, columns)]
    x, y, bias, residual = (normal(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes))
    stored = [a.swapaxes(1, 2).copy() if flip else a for a, flip in [(x, flip_x), (y, flip_y)]]
    got, _ = run_primitive(subject, *stored, bias, residual)
    assert_close(got, x.astype(float) @ y + bias + residual, 1e-5 if dtype is np.float32 else 1e-3)


LAYOUTS = {
    "vectors": {"rows": 44, "columns": 36, "depth": 72},
    "vectors, transposed": {"rows": 44, "columns": 36, "depth": 72, "flip_x": True, "flip_y": True},
    "odd": {"rows": 37, "columns": 35, "depth": 67},
    "odd, transposed": {"rows": 37, "columns": 35, "depth": 67, "flip_y": True, "flip_out": True},
    "one row": {"rows": 1, "columns": 44, "depth": 260},
    "one row, transposed": {"rows": 1, "columns": 45, "depth": 260, "flip_y": True},
    "few rows": {"rows": 6, "columns": 45, "depth": 131, "flip_y": True},
    "few columns": {"rows": 300, "columns": 2, "depth": 4},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_kernels_for_a_gpu(layout):
    with choosing_for(tiling, software=False):
        check_layout(**LAYOUTS[layout])


@pytest.mark.parametrize("layout", list(LAYOUTS)[:6])
def test_kernels_for_a_cpu(layout):
    with choosing_for(tiling, software=True):
        check_layout(**LAYOUTS[layout])


@pytest.mark.parametrize("tile", dict.fromkeys(tiling.TILES + tiling.LEAN_TILES), ids=sizes_of)
def test_every_tile(tile):
    if not tile.fits(capabilities()):
        pytest.skip("the adapter has too little shared memory")
    with forcing(tiling, tile.tiling()):
        check_layout(tile.rows + 4, tile.columns + 4, 2 * tile.depth + 4)


def test_float16_without_cooperative_matrices():
    with choosing_for(tiling, matrix_side=0):
        check_layout(**LAYOUTS["odd"], dtype=np.float16)
    with choosing_for(tiling, matrix_side=0, software=False):
        check_layout(**LAYOUTS["vectors"], dtype=np.float16)


MATRIX_LAYOUTS = {
    **dict(list(LAYOUTS.items())[:4]),
    "octets": {"rows": 40, "columns": 72, "depth": 72},
    "octets, transposed": {"rows": 40, "columns": 72, "depth": 72, "flip_x": True, "flip_y": True},
    "quads": {"rows": 44, "columns": 36, "depth": 68, "flip_y": True},
    "odd, both transposed": {"rows": 37, "columns": 35, "depth": 67, "flip_x": True, "flip_y": True},
}


@pytest.mark.parametrize("layout", MATRIX_LAYOUTS)
def test_float16_on_cooperative_matrices(layout):
    if not capabilities().matrix_side:
        pytest.skip("the adapter has no cooperative matrices")
    with choosing_for(tiling, software=False) as shaders:
        check_layout(**MATRIX_LAYOUTS[layout], dtype=np.float16)
    assert shaders == {"product_cooperative"}


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize(
    "tile", [tile for tile in MATRIX_TILES if isinstance(tile, MatrixTile)], ids=sizes_of
)
def test_every_cooperative_tile(tile, flipped, shared_bytes):
    with only_matrix_tile(tile, shared_bytes):
        sizes = tile.rows + 8, tile.columns + 8, 2 * tile.depth + 8
        flip_x = flipped and tile.rows.bit_count() == 1  # the others take only rows
        check_layout(*sizes, flip_x=flip_x, flip_y=flipped, dtype=np.float16)


@pytest.mark.parametrize(("rows", "tile_rows"), [(6304, 160), (4096, 96), (5632, 128)])
def test_a_tile_is_chosen_that_fills_the_cores_evenly(rows, tile_rows):
    """These leave the last turn of 132 cores nearly full."""
    device = Capabilities(shared_bytes=49_152, subgroup_size=32, matrix_side=16)
    problem = tiling.Problem(1, rows, 768, 3072, DType.float16, False, True, left_in_rows=True)
    assert tiling.choose_tiling(problem, device).rows == tile_rows
    assert tiling.choose_tiling(problem._replace(left_in_rows=False), device).rows.bit_count() == 1


def test_a_software_driver_is_not_given_its_emulated_matrices():
    problem = tiling.Problem(1, 512, 512, 512, DType.float16, False, True)
    for software in (False, True):
        device = Capabilities(software=software, subgroup_size=8, matrix_side=8)
        assert (tiling.choose_tiling(problem, device).shader == "product_cooperative") != software


def test_a_gpu_with_few_registers_gets_few_sums_to_an_invocation():
    problem = tiling.Problem(1, 4096, 4096, 4096, DType.float32, False, True)
    for few_registers, sums in [(False, 64), (True, 16)]:
        constants = tiling.choose_tiling(problem, Capabilities(few_registers=few_registers)).constants
        assert constants["THREAD_ROWS"] * constants["THREAD_COLUMNS"] == sums


def test_division_by_multiplication_is_exact():
    rng = np.random.default_rng(0)
    for value in [1, 2, 3, 7, 49, 65_535, 2**30 + 1, 2**31 - 1, *map(int, rng.integers(1, 2**31, 50))]:
        magic = divisor(value)
        top = (2**31 - 1) // value * value
        for dividend in (0, value - 1, value, top - 1, top, 2**31 - 1):
            assert ((dividend * magic["multiplier"] >> 32) + dividend) >> magic["shift"] == dividend // value
