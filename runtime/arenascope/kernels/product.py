"""The matrix product that matmul and every convolution come down to, and its launches (product.glsl).

Rows, columns, depth and batch may each span several strided axes. A convolution is thus a product whose right
factor is an overlapping view of the image, with guards that turn its padding into zeros.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import arenascope_shaders
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, spread
from arenascope.ir.tensor import Tensor
from arenascope.kernels.epilogue import MAX_DEPTH, Contraction
from arenascope.kernels.launch import WORD, spans
from arenascope.kernels.matrix_tiling import paced
from arenascope.kernels.patches import Patches
from arenascope.kernels.problem import Problem, Slide, Tiling
from arenascope.kernels.tiling import tiling_of
from arenascope.kernels.walk import Walk, divisor, has_vectors, require_countable
from arenascope.units import ceil_div


class Guard(NamedTuple):
    """An element of a factor counts as zero unless its `position` is in `range(limit)`.

    `position` has the factor's shape. Its offset and strides give a coordinate, and address no memory.
    """

    position: Tensor
    limit: int


@dataclass(frozen=True)
class Product:
    """`left` is [*batch, *rows, *depth] and `right` is [*batch, *columns, *depth].

    `arrange` turns any view with the shape of the step's result into [*batch, *rows, *columns].
    """

    left: Tensor
    right: Tensor
    arrange: Callable[[Tensor], Tensor]
    batch_rank: int
    depth_rank: int
    guards: tuple[Guard, ...] = ()  # of `right`
    patches: Patches | None = None  # the same right factor, for the kernel that takes it so


class _Factor:
    """One side of a product. Its lines are the rows on the left and the columns on the right."""

    def __init__(self, view: Tensor, product: Product, guards: tuple[Guard, ...] = ()) -> None:
        first_depth = view.rank - product.depth_rank
        views = [view, *[guard.position for guard in guards]]
        self.view, self.guards = view, guards
        self.lines = Walk.over(views, slice(product.batch_rank, first_depth))
        self.depth = Walk.over(views, slice(first_depth, None))
        line_stride, depth_stride = abs(self.lines.innermost_stride()), abs(self.depth.innermost_stride())
        self.along_depth = not guards and 0 < depth_stride < (line_stride or WORD)
        along, across = (self.depth, self.lines) if self.along_depth else (self.lines, self.depth)
        others = Walk.over([view], slice(product.batch_rank)).strides[0] + across.strides[0]
        self.vectors = not guards and has_vectors(view, along, 0, others)
        self.octets = self.vectors and view.dtype is DType.float16 and has_vectors(view, along, 0, others, 8)

    def slides(self) -> Iterator[Slide]:
        """How the innermost axes overlap, if a step along the lines is a whole number of steps in depth."""
        lines, depth = self.lines, self.depth
        for axis in (-1, -2)[: min(len(lines.sizes), len(depth.sizes))]:
            stride = depth.strides[0][axis] and lines.strides[0][axis] // depth.strides[0][axis]
            pairs = zip(lines.strides, depth.strides, strict=True)
            if not 0 < stride < depth.sizes[axis] or any(
                line[axis] != stride * tap[axis] for line, tap in pairs
            ):
                return
            yield Slide(lines.sizes[axis], depth.sizes[axis], stride)

    def kind(self) -> int:
        """The shader's description of the factor: a field in each four bits above its type."""
        fields = (
            len(self.lines.sizes),
            len(self.depth.sizes),
            len(self.guards),
            self.along_depth,
            self.vectors,
            self.octets,
        )
        return self.view.dtype.code | sum(field << 8 + 4 * index for index, field in enumerate(fields))

    def params(self) -> dict[str, Any]:
        origin = [self.view.offset, *[guard.position.offset for guard in self.guards]]
        return {
            "storage": self.view.storage,
            "origin": [offset & WORD for offset in origin],
            "limits": [0, *[guard.limit for guard in self.guards]],
            "line_count": self.lines.count,
            "lines": self.lines.params(),
            "depth": self.depth.params(),
        }


def product_dispatches(step: Contraction, product: Product, device: Capabilities) -> Iterator[Dispatch]:
    """One launch, or one for each `MAX_DEPTH` terms, of which only the last applies the epilogue."""
    left, right = _Factor(product.left, product), _Factor(product.right, product, product.guards)
    batch = Walk.over([product.left, product.right], slice(product.batch_rank))
    rows, columns, depth = left.lines.count, right.lines.count, left.depth.count
    if not batch.count * rows * columns:
        return
    layout = right.along_depth, right.vectors, tuple(right.slides()), batch.innermost_stride(1) == 1
    in_rows = left.along_depth and left.vectors
    problem = Problem(batch.count, rows, columns, depth, step.out.dtype, *layout, product.patches, in_rows)
    tiling = tiling_of(problem, device)
    row_tiles = ceil_div(rows, tiling.rows)
    run, column_tiles, params = _divided_columns(problem, tiling)
    tiles = batch.count * row_tiles * column_tiles
    require_countable(step, tiles, depth)
    constants = tiling.constants | {
        "LEFT": left.kind(),
        "RIGHT": right.kind(),
        "FACTOR_BATCH_RANK": len(batch.sizes),
    }
    params |= {
        "factors": [left.params(), right.params()],
        "factor_batch": batch.params(),
        "row_tiles": divisor(row_tiles),
        "column_tiles": divisor(column_tiles),
        "tile_count": tiles,
    }
    for begin, end in spans(depth, MAX_DEPTH):
        result_constants, result_params = _result(step, product, run, first=begin == 0, last=end == depth)
        yield Dispatch(
            tiling.shader,
            spread(ceil_div(tiles, tiling.tiles_per_group)),
            params | result_params | {"depth_begin": begin, "depth_end": end},
            constants | result_constants,
            work=paced(batch.count * rows * columns * max(end - begin, 1), constants),
        )


def _divided_columns(problem: Problem, tiling: Tiling) -> tuple[int, int, dict[str, Any]]:
    """The run of columns after which tiles start anew, the tiles of all columns, and further parameters."""
    if tiling.shader == "product_patches" and (patches := problem.patches):
        width = tiling.constants["TILE_WIDTH"]
        return patches.results[0], patches.tiles(width, tiling.columns), {"image": patches.params(width)}
    if tiling.shader != "product_sliding":
        return problem.columns, ceil_div(problem.columns, tiling.columns), {}
    runs = tiling.constants["THREAD_RUNS"]
    run, stack = problem.slides[0].length, problem.slides[1].length if runs > 1 else 1
    run_tiles, stack_tiles = ceil_div(run, tiling.columns), ceil_div(stack, runs)
    params = {"run_tiles": divisor(run_tiles), "stack_tiles": divisor(stack_tiles), "stack": stack}
    return run, problem.columns // (run * stack) * run_tiles * stack_tiles, params


def _result(
    step: Contraction, product: Product, run: int, *, first: bool, last: bool
) -> tuple[dict[str, int | bool], dict[str, Any]]:
    """The constants and parameters of epilogue.glsl. Tiles start anew after each `run` of columns."""
    epilogue = step.epilogue
    whole = (step.out, epilogue.bias, epilogue.residual) if last else (step.carry, None, None)
    views = [view and product.arrange(view) for view in (*whole, None if first else step.carry)]
    first_column = product.left.rank - product.depth_rank
    batch = Walk.over(views, slice(product.batch_rank))
    rows = Walk.over(views, slice(product.batch_rank, first_column))
    columns = Walk.over(views, slice(first_column, None))
    enums = arenascope_shaders.load("product_direct").enums

    def kind(index: int, view: Tensor | None) -> int:
        if view is None:
            return 0
        access = "ACCESS_STRIDED"
        if index and not any(columns.strides[index]):
            access = "ACCESS_REPEATED"
        elif run % 4 == 0 and has_vectors(view, columns, index, batch.strides[index] + rows.strides[index]):
            access = "ACCESS_VECTOR"
        return view.dtype.code | enums[access] << 8

    names = ("OUT", "BIAS", "RESIDUAL", "CARRY")
    constants = {name: kind(index, views[index]) for index, name in enumerate(names)}
    constants |= {
        "BATCH_RANK": len(batch.sizes),
        "ROW_RANK": len(rows.sizes),
        "COLUMN_RANK": len(columns.sizes),
    }
    if last and epilogue.activation:
        constants["ACTIVATION"] = enums[f"OP_{epilogue.activation.upper()}"]
        constants["RESIDUAL_LAST"] = epilogue.residual_last
    params = {
        "results": [view and view.storage for view in views],
        "result_origin": [view.offset if view else 0 for view in views],
        "result_batch": batch.params(),
        "result_rows": rows.params(),
        "result_columns": columns.params(),
        "scale": epilogue.scale if last else 1.0,
        "activation_arguments": epilogue.activation_arguments,
    }
    return constants, params
