"""Lets a solver that knows only channels last serve channels first too.

The input is transposed piece by piece, so the workspace stays in cache whatever the batch.
"""

import functools
import math
from collections.abc import Callable, Iterator

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.problems import ConvProblem
from kernelry.problems.dtypes import SUM_DTYPES
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, Solution, operands, shared

PIECE_BYTES = 512 << 10  # for each thread
_PIXEL_BLOCK = 256
_CHANNEL_BLOCK = 64


def suits(problem: ConvProblem, channels_last: bool) -> bool:
    """Whether x and y are in that layout. With one channel or one pixel, they are in both."""
    either = all(shape[1] == 1 or math.prod(shape[2:]) == 1 for shape in (problem.x, problem.y))
    return either or problem.channels_last == channels_last


def transposing_seconds(problem: ConvProblem, context: Context) -> float:
    """What `through_channels_last` adds."""
    if suits(problem, channels_last=True):
        return 0.0
    shapes = problem.x, problem.y
    shuffling = sum(_seconds(s[0], s[1], math.prod(s[2:]), context) for s in shapes)
    return shuffling + costs.seconds(0.5 * costs.passing_cycles(problem, context))


def through_channels_last(
    problem: ConvProblem, context: Context, solve: Callable[[ConvProblem], Solution]
) -> Solution:
    """`solve` is given only channels-last problems, all with the same weights."""
    last = attrs.evolve(problem, channels_last=True)
    if suits(problem, channels_last=True):
        return solve(last)

    @functools.cache
    def solve_piece(piece: ConvProblem) -> tuple[dict[str, Buffer], Solution]:
        images = {n: t for n, t in piece.operands.items() if n not in piece.constants}
        copies = {name: shared(name, t.shape, t.dtype) for name, t in images.items()}
        return copies, solve(piece).bind("piece", **copies)

    buffers, parts = operands(problem), []
    for piece, x_start, y_start in _pieces(last, PIECE_BYTES * context.threads):
        copies, solution = solve_piece(piece)
        *inputs, output = (
            transposition(
                buffers[name] + (x_start if name == "x" else y_start), copy, context, name != "y"
            )
            for name, copy in copies.items()
        )
        parts += [*inputs, solution, output]
    return Solution.chain(*parts)


def image_bytes(problem: ConvProblem) -> int:
    """Of x, y and the residual, for one image."""
    y_bytes = problem.outputs["y"].nbytes * (1 + problem.residual)
    return (problem.inputs["x"].nbytes + y_bytes) // problem.x[0]


def whole_images(problem: ConvProblem, budget: int) -> Iterator[tuple[ConvProblem, int, int]]:
    """As many at a time as fit the budget, and where they start in x and y."""
    batch, *image = problem.x
    count = even_block(batch, budget // image_bytes(problem))
    for first in range(0, batch, count):
        piece = attrs.evolve(problem, x=(min(count, batch - first), *image))
        yield piece, first * math.prod(image), first * math.prod(problem.y[1:])


def _pieces(problem: ConvProblem, budget: int) -> Iterator[tuple[ConvProblem, int, int]]:
    """Like `whole_images`; but of large ones, a band along the first axis."""
    # A band could be all padding if that is as wide as the window, and no problem describes that.
    if image_bytes(problem) <= budget or max(problem.padding[0]) >= problem.extents[0]:
        yield from whole_images(problem, budget)
        return
    (batch, channels, size, *rest), (before, _) = problem.x, problem.padding[0]
    x_image, y_image, outputs = math.prod(problem.x[1:]), math.prod(problem.y[1:]), problem.y[2]
    band = even_block(outputs, outputs * budget // image_bytes(problem))
    for image in range(batch):
        for first in range(0, outputs, band):
            low = first * problem.stride[0] - before
            high = low + (min(band, outputs - first) - 1) * problem.stride[0] + problem.extents[0]
            start, stop = max(low, 0), min(high, size)
            padding = (start - low, high - stop), *problem.padding[1:]
            piece = attrs.evolve(problem, x=(1, channels, stop - start, *rest), padding=padding)
            x_start = image * x_image + start * math.prod(rest)
            yield piece, x_start, image * y_image + first * math.prod(problem.y[3:])


def _seconds(images: int, channels: int, pixels: int, context: Context) -> float:
    lanes = costs.cpu_of(context).target.lanes
    squares = images * ceil_div(channels, lanes) * ceil_div(pixels, lanes)
    return costs.seconds(5 * lanes * squares + 6000)


def transposition(planar: Buffer, mixed: Buffer, context: Context, to_last: bool) -> Solution:
    """Copies all of `mixed`, whose shape is logical, from or to the start of some planes."""
    images, channels, *sizes = mixed.tensor.shape
    pixels, dtype = math.prod(sizes), mixed.tensor.dtype
    blocks = ceil_div(pixels, _PIXEL_BLOCK), ceil_div(channels, _CHANNEL_BLOCK)
    arguments = {
        "planar": planar,
        "mixed": mixed,
        "to_last": to_last,
        "channels": channels,
        "pixels": pixels,
        "plane_step": planar.tensor.strides[1],
        "pixel_block": _PIXEL_BLOCK,
        "pixel_blocks": blocks[0],
        "channel_block": _CHANNEL_BLOCK,
        "channel_blocks": blocks[1],
    }
    kernel = Kernel("kernelry.simd.transpose:layout_kernel", dtype=SUM_DTYPES.get(dtype, dtype))
    seconds = _seconds(images, channels, pixels, context)
    return Solution([NativeStep(kernel, arguments, images * math.prod(blocks), seconds)])
