"""Pools with neighbouring results of a row in the lanes.

The rows of their windows are folded first, as one or two plain vectors each. From what comes of
that, a permutation then brings each lane its next tap. So any stride, dilation, padding or number
of interleaved channels is only another table.
"""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, Variable, branch, loop, select, staged
from kernelry.simd.memory import lanes_below
from kernelry.simd.permutes import permute
from kernelry_pooling.kernels.folds import JOBS, Fold, index_dtype
from kernelry_pooling.kernels.tasks import Row, Task, bundles, element, index_of, load


def rows_kernel(target: Target, *, job: str, vectors: int) -> KernelFunction:
    """A piece is the results of one vector. Several planes share the work of finding its taps."""
    lanes, new_fold = target.lanes, JOBS[job]

    def fold_rows(a: Any, n: Value, planes: list[Value], row: Row, w: Value) -> list[list[Fold]]:
        """For each plane, the vectors from column w on."""
        folds = [[new_fold(row.first_index(a)) for _ in range(vectors)] for _ in planes]
        left = a.row_length - w * a.channels
        # Lanes beyond the row are never picked, so only the end of the array calls for masks.
        last = element(a, "source", n, planes[-1], row.depth.last, row.height.last, w)
        for whole in branch(
            (last + vectors * lanes).address <= (a.source + a.source_length).address
        ):
            for d, h, weight in row.taps():
                for plane, own in zip(planes, folds):
                    source = element(a, "source", n, plane, d, h, w)
                    for at, fold in enumerate(own):
                        mask = None if whole else lanes_below(left - at * lanes)
                        fold.take(load(source + at * lanes, mask) * weight, index_of(a, d, h, 0))
        return folds

    def pool_piece(
        a: Any, task: Task, n: Value, planes: list[Value], row: Row, piece: Value
    ) -> list[dict[str, Value]]:
        start, taps = a.pieces[2 * piece], a.pieces[2 * piece + 1]
        places, counts, columns, divisors = (a.lanes + 4 * lanes * piece).load_all(4)
        folded = fold_rows(a, n, planes, row, start + task.source_shift)
        parts = [list(zip(*(fold.parts for fold in own))) for own in folded]

        first_row = row.first_index(a).to(index_dtype())
        column = Variable(columns + task.source_shift.to(index_dtype()))
        first = select((counts > 0) & (first_row >= 0), first_row + column.value, -1)
        folds, place = [new_fold(first) for _ in planes], Variable(places)
        if job == "spread":
            weights = (a.line_weights + start * a.channels).load_all(vectors)
        for tap in loop(taps):
            for fold, own in zip(folds, parts):
                picked = [permute(part, place.value) for part in own]
                if job == "spread":
                    picked[0] *= permute(weights, place.value)
                if job == "argmax":
                    picked[1] += column.value
                fold.merge(picked, counts > tap.to(index_dtype()))
            place.value += (a.steps[-1] * a.channels).to(index_dtype())
            column.value += a.steps[-1].to(index_dtype())
        return [fold.results(row.divisor() * divisors.to(target.dtype)) for fold in folds]

    def pool_row(a: Any, task: Task, n: Value, planes: list[Value], row: Row, first: Value) -> None:
        piece, rows_after = Variable(first), task.heights[1] - 1 - row.h
        for column in loop(*task.columns, a.pixels):
            results = pool_piece(a, task, n, planes, row, piece.value)
            piece.value += 1
            # Spare lanes may land on results that this task has yet to write.
            room = (task.columns[1] - column) * a.channels + rows_after * a.joined_length
            for whole in branch(room >= lanes):
                for plane, own in zip(planes, results):
                    for name, vector in own.items():
                        place = element(a, name, n, plane, row.d, row.h, column)
                        place.store(vector, None if whole else lanes_below(room))

    @staged
    def pool_box(a: Any, number: Value) -> None:
        task = Task(a, number)
        first = (task.columns[0] - task.result_shift) // a.pixels
        for n in loop(*task.images):
            for planes in bundles(*task.planes, 1, (4, 1)):
                for row in task.rows():
                    pool_row(a, task, n, planes, row, first)

    return lambda a, task, thread: pool_box(a, task)
