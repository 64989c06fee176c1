"""Planning for products that read one operand in place and pack the other as they go."""

import functools
import math
from typing import Any

import attrs
import numpy as np

from kernelry.planning import costs, tiles
from kernelry.planning.geometry import Geometry, zeros
from kernelry.problems import ConvBackwardData, ConvProblem, Problem, Tensor
from kernelry.runtime.target import Target
from kernelry.solvers import Buffer, Context, operands, private

_MOST_LINES = 8192
_CACHE_WAY = 4096  # bytes, in the first level
_BOOKKEEPING = 0.5  # cycles in each step, for its offsets and its forecast
_SPARE = 16  # Tables are written a vector at a time.


def flat_geometry(problem: ConvProblem) -> Geometry:
    """Where each output reads just the pixel below it, an image is one row."""
    g = Geometry.of(problem)
    flat = 1, 1, g.x_pixels
    return attrs.evolve(g, x_size=flat, y_size=flat) if is_matrix(g) else g


def is_matrix(g: Geometry) -> bool:
    return g.taps == 1 and g.x_size == g.y_size and (g.stride, g.before) == ((1,) * 3, (0,) * 3)


def channels_adjacent(tensor: Tensor) -> bool:
    """Whether the tensor is channels last, as it is anyway with one channel or one pixel."""
    return tensor.strides[1] == 1 or tensor.shape[1] == 1


def image_steps(tensor: Tensor) -> tuple[int, int, int, int]:
    """For `simd.images.Images`: the distances between images, channels and pixels, and for how
    many pixels on end the last of these holds."""
    images, channels, pixels = *tensor.shape[:2], math.prod(tensor.shape[2:])
    if channels_adjacent(tensor):
        return channels * pixels, 1, channels, images * pixels
    return channels * pixels, pixels, 1, pixels


def crowds_cache(tensor: Tensor) -> bool:
    """Whether its pixels lie so large a power of two apart that they share a few cache sets."""
    return image_steps(tensor)[2] * tensor.itemsize % _CACHE_WAY == 0


def list_of(name: str, count: int) -> Buffer:
    """Room for a task's offsets."""
    return private(name, count + _SPARE, "int64")


def forecast_arguments(problem: Problem, context: Context) -> dict[str, Any]:
    """For `simd.forecast.Forecast`, which takes no lines if the operands fit in a core's cache."""
    nbytes = sum(tensor.nbytes for tensor in problem.operands.values())
    most = _MOST_LINES if nbytes > costs.cpu_of(context).l2_bytes else 0
    return {"forecast": list_of("forecast", most), "most_lines": most}


def tile_height(rows: int, vectors: int, target: Target) -> int:
    """The tile for a product of so many rows. Few sizes, so that layers share kernels."""
    tallest = tiles.tile_rows(vectors, target)
    heights = [tallest, *(height for height in (5, 4, 2) if height < tallest)]
    if rows > 2 * tallest:
        return tallest
    return min(heights, key=lambda height: panel_cycles(rows, 64, height, vectors, target))


def panel_cycles(rows: float, depth: float, height: int, vectors: int, target: Target) -> float:
    """For so many rows times one panel, with adding the tiles to sums in memory."""
    count = max(math.ceil(rows / height), 1)
    mean = max(rows / count, height - 1)
    step = tiles.step_cycles(mean, vectors) + _BOOKKEEPING
    return count * (depth * step + 1.5 * mean * vectors + 15)


def packing_cycles(tensor: Tensor, vectors: int, target: Target) -> float:
    """For one pixel's row of a panel, by `simd.images.Images.pack`."""
    if channels_adjacent(tensor):
        return 2 * vectors
    pixels = math.prod(tensor.shape[2:])
    return 4 * vectors * costs.ceil_div(pixels, target.lanes) * target.lanes / pixels


@functools.lru_cache(maxsize=256)  # Several solvers ask.
def share_inside(g: Geometry, tile: int = 0) -> float:
    """Of the pairs of an output and a tap, those that are not on padding.

    Padding within a row can be skipped only for a whole `tile` of outputs.
    """
    share = 1.0
    for axis, slack in enumerate((0, 0, tile)):
        starts = np.arange(g.window[axis]) * g.dilation[axis] - g.before[axis]
        first, stop = (
            np.clip(-((starts - edge) // g.stride[axis]), 0, g.y_size[axis])
            for edge in (0, g.x_size[axis])
        )
        share *= min(1, (np.mean(stop - first) + slack + 0.3 * bool(tile)) / g.y_size[axis])
    return float(share)


def data_gradient_arguments(
    problem: ConvBackwardData, context: Context, g: Geometry
) -> dict[str, Any]:
    """The operands with their steps, a bias in any case, the sizes and a forecast."""
    images = {f"{name}_steps": image_steps(problem.operands[name]) for name in ("dy", "dx")}
    return {
        "bias": zeros(g.groups * g.channels, problem.dtype),
        **operands(problem),
        **images,
        **g.sizes(),
        **forecast_arguments(problem, context),
        "filter_step": g.depth,
    }


def ranked_widths(columns: int, target: Target) -> list[int]:
    """The tiles' widths that are worth timing for so many columns, the likeliest first."""

    def cycles(vectors: int) -> float:
        height = tiles.tile_rows(vectors, target)
        panels = costs.ceil_div(columns, vectors * target.lanes)
        return panels * panel_cycles(height, 128, height, vectors, target) / height

    widths = sorted(tiles.tile_widths(target), key=cycles)
    return [vectors for vectors in widths if cycles(vectors) <= 1.12 * cycles(widths[0])]
