"""Pools with neighbouring results of a row in the lanes.

The rows of their windows are folded first, as one or two plain vectors each. From what comes of
that, a permutation then brings each lane its next tap. So any stride, dilation, padding or number
of interleaved channels is only another table.
"""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, Variable, branch, loop, select, staged
from kernelry.simd.emitter import target
from kernelry.simd.memory import lanes_below
from kernelry.simd.permutes import permute
from kernelry_pooling.kernels.folds import JOBS, Fold, index_dtype
from kernelry_pooling.kernels.tasks import Planes, Row, Task, load, peeled, prefetch


def rows_kernel(target: Target, *, job: str, deep: bool, vectors: int) -> KernelFunction:
    @staged
    def pool_box(a: Any, number: Value) -> None:
        task = Task(a, number, deep)
        pieces = _Pieces(a, task, job, vectors)
        for image in loop(*task.images):
            for planes in task.several_planes(image, 4):
                for row in task.rows():
                    pieces.pool_row(planes, row)

    return lambda a, task, thread: pool_box(a, task)


class _Pieces:
    """A piece is the results of one vector. `rows._Plan.tables` describes each."""

    def __init__(self, a: Any, task: Task, job: str, vectors: int) -> None:
        self._task, self._job, self._vectors, self._lanes = task, job, vectors, target().lanes
        self._pieces, self._tables = a.pieces, a.lanes
        self._weights = a.line_weights if job == "spread" else None
        self._channels, self._length = a.channels, a.pixels * a.channels
        self._first = (task.columns[0] - task.result_shift) // a.pixels
        self._row_length, self._joined_length = a.row_length, a.joined_length
        self._source_end = a.source + a.source_length

    def pool_row(self, planes: Planes, row: Row) -> None:
        task, piece = self._task, Variable(self._first)
        first, stop = (column * self._channels for column in task.columns)
        # Spare lanes may land on results that this task has yet to write.
        end = stop + (task.heights[1] - 1 - row.h) * self._joined_length
        for at in loop(first, stop, self._length):
            start = self._pieces[2 * piece.value] + task.source_shift * self._channels
            results = self._fold_columns(self._fold_rows(planes, row, start), row, piece.value)
            piece.value += 1
            for whole in branch(at + self._lanes <= end):
                for name in results[0]:
                    for place, own in zip(planes.rows(name, row.d, row.h, at), results):
                        prefetch(place)
                        place.store(own[name], None if whole else lanes_below(end - at))

    def _fold_rows(self, planes: Planes, row: Row, start: Value) -> list[list[Fold]]:
        """For each plane, the vectors from that element of the rows on."""
        task, new_fold = self._task, JOBS[self._job]
        offsets = range(0, self._vectors * self._lanes, self._lanes)
        folds = [[new_fold(task.first_index(row)) for _ in offsets] for _ in range(planes.count)]
        # Lanes beyond the row are never picked, so only the end of the array calls for masks.
        last = planes.rows("source", row.depth.last, row.height.last)[-1]
        for whole in branch(start <= (self._source_end - last) - offsets.stop):
            for d, h, weight in row.taps(peel=whole):
                for source, own in zip(planes.rows("source", d, h, start), folds):
                    for at, fold in zip(offsets, own):
                        mask = None if whole else lanes_below(self._row_length - start - at)
                        prefetch(source + at)
                        fold.take(load(source + at, mask) * weight, task.index(d, h, 0))
        return folds

    def _fold_columns(
        self, folded: list[list[Fold]], row: Row, piece: Value
    ) -> list[dict[str, Value]]:
        task, ints = self._task, index_dtype()
        places, counts, columns, divisors = (self._tables + 4 * self._lanes * piece).load_all(4)
        place, column = Variable(places), Variable(columns + task.source_shift.to(ints))
        first_row = task.first_index(row).to(ints)
        first = select((counts > 0) & (first_row >= 0), first_row + column.value, -1)
        folds = [JOBS[self._job](first) for _ in folded]
        for tap in peeled(self._pieces[2 * piece + 1]):
            for fold, vectors in zip(folds, folded):
                picked = [permute(part, place.value) for part in zip(*(v.parts for v in vectors))]
                if self._weights:
                    weights = (self._weights + self._pieces[2 * piece]).load_all(self._vectors)
                    picked[0] *= permute(weights, place.value)
                if self._job == "argmax":
                    picked[1] += column.value
                fold.merge(picked, counts > tap.to(ints))
            place.value += (task.steps[-1] * self._channels).to(ints)
            column.value += task.steps[-1].to(ints)
        return [fold.results(row.divisor() * divisors.to(target().dtype)) for fold in folds]
