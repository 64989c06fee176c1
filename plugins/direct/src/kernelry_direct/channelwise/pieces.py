"""Serves gradients with channels first, by transposing pieces of the images that stay in cache."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from kernelry.planning import layouts
from kernelry.planning.costs import ceil_div, even_block
from kernelry.problems import ConvBackwardWeights, ConvProblem
from kernelry.solvers import Buffer, Context, Solution, operands, shared

Solve = Callable[[Any, dict[str, Buffer], bool], Solution]
"""Gets a channels-last piece, its operands, and whether it is the first."""


def in_pieces(problem: Any, context: Context, solve: Solve) -> Solution:
    given = operands(problem)
    if layouts.suits(problem.forward, channels_last=True):
        return solve(problem, given, True)
    of_weights = isinstance(problem, ConvBackwardWeights)
    wide, parts = "x" if of_weights else "dx", list[Solution]()

    @functools.cache
    def solve_piece(forward: ConvProblem, first: bool) -> tuple[dict[str, Buffer], Solution]:
        shapes = {wide: forward.x, "dy": forward.y}
        copies = {name: shared(name, shape, problem.dtype) for name, shape in shapes.items()}
        return copies, solve(attrs.evolve(problem, forward=forward), given | copies, first)

    whole = attrs.evolve(problem.forward, channels_last=True)
    pieces = _images(whole) if of_weights else _bands(whole, layouts.PIECE_BYTES * context.threads)
    for forward, x_start, y_start in pieces:
        copies, solution = solve_piece(forward, not parts)
        x = layouts.transposition(given[wide] + x_start, copies[wide], context, of_weights)
        dy = layouts.transposition(given["dy"] + y_start, copies["dy"], context, True)
        parts += [x, dy, solution] if of_weights else [dy, solution, x]
    return Solution.chain(*parts)


def weights_piece(forward: ConvProblem) -> ConvProblem:
    """The largest piece of a weight gradient."""
    return forward if layouts.suits(forward, channels_last=True) else next(_images(forward))[0]


def _images(forward: ConvProblem) -> Iterator[tuple[ConvProblem, int, int]]:
    """A weight gradient's bits depend on its pieces, so their size does not depend on threads."""
    return layouts.whole_images(forward, 2 * layouts.PIECE_BYTES)


def _bands(forward: ConvProblem, budget: int) -> Iterator[tuple[ConvProblem, int, int]]:
    """Whole images; but of large ones, a band of x with all outputs that read it."""
    if layouts.image_bytes(forward) <= budget:
        yield from layouts.whole_images(forward, budget)
        return
    (batch, channels, size, *rest), ((before, _), *others) = forward.x, forward.padding
    stride, extent, outputs = forward.stride[0], forward.extents[0], forward.y[2]
    band = even_block(size, size * budget // layouts.image_bytes(forward))
    for image in range(batch):
        for start in range(0, size, band):
            rows = min(band, size - start)
            reach = (
                ceil_div(start + before + 1 - extent, stride),
                (start + before + rows - 1) // stride,
            )
            first, last = (min(max(output, 0), outputs - 1) for output in reach)
            above = start + before - first * stride
            below = max(last - first, 0) * stride + extent - above - rows
            padding = (above, below), *others
            yield (
                attrs.evolve(forward, x=(1, channels, rows, *rest), padding=padding),
                (image * channels * size + start) * math.prod(rest),
                (image * forward.y[1] * outputs + first) * math.prod(forward.y[3:]),
            )
