"""Puts the phases of a strided data gradient in their places, a piece of dx at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.geometry import zeros
from kernelry.planning.phases import Phase
from kernelry.problems import ConvBackwardData, ConvProblem
from kernelry.problems.tensor import Shape
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, operands, shared, table

_MOST_PARTS = 128  # Each phase of each piece takes a millisecond to plan.
_TASK_VALUES = 1 << 13


@attrs.frozen
class Piece:
    """Some images, or a band of one, which counts whole strides along the first axis."""

    image: int
    images: int
    start: int
    stop: int


def pieces_of(problem: ConvBackwardData, budget: int) -> Iterator[Piece]:
    forward, nbytes = problem.forward, problem.outputs["dx"].nbytes
    batch, length = forward.x[0], ceil_div(forward.x[2], forward.stride[0])
    pieces = ceil_div(_MOST_PARTS, math.prod(phase_counts(forward)))
    budget = max(budget, ceil_div(nbytes, max(pieces, 4)))
    images = even_block(batch, budget * batch // nbytes)
    band = even_block(length, length * budget * batch // nbytes)
    for image, start in itertools.product(range(0, batch, images), range(0, length, band)):
        yield Piece(image, min(images, batch - image), start, start + band)


def phase_counts(forward: ConvProblem) -> Shape:
    """Along each axis, with those that no tap reaches."""
    return tuple(map(min, forward.stride, forward.x[2:]))


def interleaving_seconds(problem: ConvBackwardData, context: Context) -> float:
    forward, lanes = problem.forward, costs.target_for(problem, context).lanes
    width, rows = forward.x[-1], math.prod(forward.x) // forward.x[1] // forward.x[-1]
    if forward.channels_last and forward.x[1] > 1:
        return costs.seconds(rows * (40 + width * (1 + 2.5 * ceil_div(forward.x[1], lanes))))
    each = 3 * ceil_div(width, lanes) if forward.stride[-1] <= 2 else 1.5 * width
    return costs.seconds(rows * forward.x[1] * (20 + each))


def interleave(
    problem: ConvBackwardData,
    context: Context,
    piece: Piece,
    parts: Sequence[tuple[Phase, ConvProblem]],
) -> tuple[list[Buffer], NativeStep]:
    """Room for the outputs of these parts of phases, and the step that copies them to dx."""
    forward, dx = problem.forward, operands(problem)["dx"]
    starts = [0, *itertools.accumulate(ceil_div(math.prod(p.y), 64) * 64 for _, p in parts)]
    room = shared("phases", max(starts[-1], 1), problem.dtype)

    # For each phase: where it starts, and its pixels from one sheet, plane and row to the next.
    sources = np.zeros((*phase_counts(forward), 4), np.int64) - 1
    for (phase, part), start in zip(parts, starts):
        planes, rows, columns = _three(part.y[2:])
        sources[phase.first] = start, planes * rows * columns, rows * columns, columns

    # Channels first, each channel of an image is a sheet of its own, with one value in a pixel.
    values = forward.x[1] if forward.channels_last else 1
    first, stride = piece.start * forward.stride[0], _three(forward.stride)
    size = _three((min(piece.stop * forward.stride[0], forward.x[2]) - first, *forward.x[3:]))
    rows = piece.images * forward.x[1] // values * size[0] * size[1]
    span = min(size[2], ceil_div(_TASK_VALUES, values * stride[2]) * stride[2])
    task_rows, spans = ceil_div(_TASK_VALUES, span * values), ceil_div(size[2], span)
    arguments = {
        "dx": dx + (piece.image * dx.tensor.strides[0] + first * dx.tensor.strides[2]),
        "bias": operands(problem).get("bias") or zeros(forward.x[1], problem.dtype),
        "phases": room,
        "sources": table(sources),
        "counts": _three(phase_counts(forward)),
        "stride": stride,
        "size": size,
        "values": values,
        "sheets": forward.x[1] // values,
        "sheet_step": math.prod(forward.x[2:]) * values,
        "rows": rows,
        "task_rows": task_rows,
        "span": span,
        "spans": spans,
    }
    options = {"planar": values == 1}
    kernel = Kernel("kernelry.simd.phases:interleave_kernel", options, problem.sum_dtype)
    share = rows * size[2] * values / dx.tensor.size
    seconds = share * interleaving_seconds(problem, context)
    step = NativeStep(kernel, arguments, ceil_div(rows, task_rows) * spans, seconds)
    return [room + start for start in starts[:-1]], step


def _three(sizes: Shape) -> Shape:
    return (1, 1, *sizes)[-3:]
