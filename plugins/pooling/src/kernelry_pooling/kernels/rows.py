"""Pools with neighbouring results of a row in the lanes.

The rows of their windows are folded first, as one or two plain vectors each. From what comes of
that, a permutation then brings each lane its next tap. So any stride, dilation, padding or number
of interleaved channels is only another table.
"""

import functools
from collections.abc import Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    branch,
    loop,
    maximum,
    minimum,
    select,
    staged,
    target,
)
from kernelry.simd.memory import Mask, lanes_below
from kernelry.simd.permutes import permute
from kernelry_pooling.kernels.folds import JOBS, Fold, index_dtype
from kernelry_pooling.kernels.pieces import ComputedPieces, ListedPieces, Piece
from kernelry_pooling.kernels.spans import Formula, peeled
from kernelry_pooling.kernels.tasks import Planes, Row, Task, load, prefetch
from kernelry_pooling.sweep import TOGETHER


def rows_kernel(target: Target, *, job: str, deep: bool, vectors: int) -> KernelFunction:
    @staged
    def pool_box(a: Any, number: Value) -> None:
        task = Task(a, number, job, deep)
        pieces = _Pieces(a, task, job, vectors)
        for image in loop(*task.images):
            for planes in task.several_planes(image, TOGETHER):
                for row in task.rows():
                    pieces.pool_row(planes, row)

    return lambda a, task, thread: pool_box(a, task)


class _Pieces:
    """Cuts a task's rows into pieces, and pools each."""

    def __init__(self, a: Any, task: Task, job: str, vectors: int) -> None:
        self._task, self._job, self._lanes = task, job, target().lanes
        self._offsets = range(0, vectors * self._lanes, self._lanes)
        width = task.width
        self._finder = ComputedPieces(a, width) if isinstance(width, Formula) else ListedPieces(a)
        self._channels, self._length = a.channels, a.pixels * a.channels
        self._first = (task.columns[0] - task.width.result_shift) // a.pixels
        self._row_length, self._joined_length = a.row_length, a.joined_length
        read = ("source", "indices") if job == "route" else ("source",)
        self._ends = {name: getattr(a, name) + getattr(a, f"{name}_length") for name in read}

    def pool_row(self, planes: Planes, row: Row) -> None:
        task, number = self._task, Variable(self._first)
        first, stop = (column * self._channels for column in task.columns)
        # Spare lanes may land on results that this task has yet to write.
        end = stop + (task.heights[1] - 1 - row.h) * self._joined_length
        for at in loop(first, stop, self._length):
            piece = self._finder.piece(number.value)
            folds = (self._route if self._job == "route" else self._fold)(planes, row, piece)
            divisor = row.divisor() * piece.divisors.to(target().dtype)
            results = [fold.results(divisor) for fold in folds]
            for whole in branch(at + self._lanes <= end):
                for name in results[0]:
                    for place, own in zip(planes.rows(name, row.d, row.h, at), results):
                        prefetch(place)
                        place.store(own[name], None if whole else lanes_below(end - at))
            number.value += 1

    def _sources(
        self, planes: Planes, row: Row, piece: Piece
    ) -> Iterator[tuple[Value, Value, dict[str, list[list[Value]]]]]:
        """A loop over the rows of sources: the index at which each starts, its weight, and for
        each operand the vectors of each plane."""
        start = piece.start + self._task.width.source_shift * self._channels
        # Lanes beyond the row are never picked, so only the end of an array calls for masks.
        lasts = {
            name: planes.rows(name, row.depth.last, row.height.last)[-1] for name in self._ends
        }
        room = functools.reduce(minimum, (self._ends[name] - last for name, last in lasts.items()))
        for whole in branch(start <= room - self._offsets.stop):
            left = self._row_length - start
            masks = {at: None if whole else lanes_below(left - at) for at in self._offsets}
            for d, h, weight in row.taps(peel=whole and self._job != "route"):
                vectors = {
                    name: [
                        [_read(source + at, mask) for at, mask in masks.items()]
                        for source in planes.rows(name, d, h, start)
                    ]
                    for name in self._ends
                }
                yield self._task.index(d, h, 0), weight, vectors

    def _taps(self, piece: Piece, peel: bool) -> Iterator[tuple[Value, Value, Value]]:
        """A loop over those along the width: each lane's place, column, and whether it has one."""
        step, ints = self._task.steps[-1], index_dtype()
        for tap in (peeled if peel else loop)(piece.taps):
            place = piece.places + (tap * step * self._channels).to(ints)
            column = piece.columns + (tap * step + self._task.width.source_shift).to(ints)
            yield place, column, piece.counts > tap.to(ints)

    def _fold(self, planes: Planes, row: Row, piece: Piece) -> list[Fold]:
        new_fold, first_row = JOBS[self._job], self._task.first_index(row)
        lines = [[new_fold(first_row) for _ in self._offsets] for _ in range(planes.count)]
        for index, weight, vectors in self._sources(planes, row, piece):
            for line, own in zip(lines, vectors["source"]):
                for fold, vector in zip(line, own):
                    fold.take(vector * weight, index)

        first = piece.columns + (first_row + self._task.width.source_shift).to(index_dtype())
        folds = [new_fold(select((piece.counts > 0) & (first_row >= 0), first, -1)) for _ in lines]
        weighted = self._offsets if self._job == "spread" else ()
        weights = [self._finder.weights(piece.start + at) for at in weighted]
        for place, column, valid in self._taps(piece, peel=True):
            for fold, line in zip(folds, lines):
                picked = [permute(part, place) for part in zip(*(each.parts for each in line))]
                if weights:
                    picked[0] *= permute(weights, place)
                if self._job == "argmax":
                    picked[1] += column
                fold.merge(picked, valid)
        return folds

    def _route(self, planes: Planes, row: Row, piece: Piece) -> list[Fold]:
        """Whether a tap counts depends on its column too, so rows cannot be folded first."""
        task = self._task
        here = piece.columns + task.index(row.d, row.h, task.width.result_shift).to(index_dtype())
        folds = [JOBS["route"](here) for _ in range(planes.count)]
        for _, _, vectors in self._sources(planes, row, piece):
            for place, _, valid in self._taps(piece, peel=False):
                for fold, dy, indices in zip(folds, vectors["source"], vectors["indices"]):
                    fold.merge([permute(dy, place)], valid & (permute(indices, place) == here))
        return folds


def _read(source: Pointer, mask: Mask) -> Value:
    """A vector of values, or of indices. One that is too large for its lane names no result."""
    prefetch(source)
    if source.dtype != "int64":
        return load(source, mask)
    indices, limit = source.load(mask, target().lanes), 2**31
    if index_dtype() == "int64":
        return indices
    return maximum(minimum(indices, limit - 1), -limit).to("int32")
