"""The innermost work of a pass: its formula on vectors, with the running totals in registers."""

import functools
from collections.abc import Mapping, Sequence

from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.emitter import target
from kernelry.simd.groups.blocks import Block, Place, Readers, vectors_at
from kernelry.simd.groups.folds import Pass, Scope
from kernelry.simd.memory import lanes_below
from kernelry.simd.nests import load_along, store_along
from kernelry.simd.values import Value, constant, select


class Run:
    """Visits vectors whose lanes belong to the same groups, and so have the same kept values."""

    def __init__(
        self, block: Block, stage: Pass, kept: Readers, lanes: int, streaming: bool = False
    ) -> None:
        self._block, self._stage, self._lanes, self._streaming = block, stage, lanes, streaming
        self._kept = {name: read() for name, read in kept.items()}
        self._steps, self._ahead = block.lane_steps(), block.steps("ahead")
        self.names_read: set[str] = set()
        self._sums = {
            name: Variable(constant(fold.identity, fold.term_dtype, lanes))
            for name, fold in stage.totals.items()
        }

    def partial(self, name: str) -> Value:
        return self._sums[name].value

    def visit(self, places: Sequence[Place], count: Value | None = None) -> None:
        """The vector at each place, or `count` lanes of it."""
        terms = [self._apply(place, count) for place in places]
        for name, fold in self._stage.totals.items():
            # A batch is folded by itself, so that it need not wait for the one before.
            batch = functools.reduce(fold.combine, (found[name] for found in terms))
            total = fold.combine(self.partial(name), batch)
            if count is not None:
                total = select(lanes_below(count, self._lanes), total, self.partial(name))
            self._sums[name].value = total

    def _apply(self, place: Place, count: Value | None) -> Mapping[str, Value]:
        readers: Readers = {
            name: functools.partial(load_along, at, self._steps[name], count, self._lanes)
            for name, at in place.items()
        }
        scope = Scope(self._block.a, readers, self._kept)
        results = self._stage.each(scope)
        self.names_read |= scope.names_read
        read = [name for name in place if name in scope.names_read]
        for name in read:
            self._prefetch(place, name)
        for name in [name for name in results if name not in self._sums]:
            self._store(place, name, results[name], count, read)
        return results

    def _store(
        self, place: Place, name: str, vector: Value, count: Value | None, read: list[str]
    ) -> None:
        start, step, lanes = place[name], self._steps[name], target().lanes
        can_stream: Value | bool = False
        if self._streaming and count is None and isinstance(step, int):
            can_stream, firsts = (
                start.address % (lanes * start.itemsize) == 0,
                self._block.first_elements,
            )
            for other in read:  # In place, the line is in the cache already.
                can_stream &= firsts[other].address != firsts[name].address
        for streamed in branch(can_stream):
            if streamed:
                for at in range(0, self._lanes, lanes):
                    (start + at).stream(vector.shuffle(range(at, at + lanes)))
            else:
                store_along(start, step, vector, count)
                self._prefetch(place, name)

    def _prefetch(self, place: Place, name: str) -> None:
        """The hardware loses track of the several short streams of a tile."""
        start, step = place[name] + self._ahead[name], self._steps[name]
        if isinstance(step, int):
            for at in range(0, step * self._lanes, start.line):
                (start + at).prefetch()


def names_read(block: Block, stage: Pass) -> set[str]:
    """What the pass asks for, found by staging it where it never runs."""
    with when(False):
        run = Run(block, stage, vectors_at(block.kept(), 0, target().lanes), target().lanes)
        run.visit([block.first_elements])
    return run.names_read


def clear(totals: Place, stage: Pass, count: Value) -> None:
    for at in loop(0, count, target().lanes):
        for name, fold in stage.totals.items():
            (totals[name] + at).store(fold.nothing(fold.total_dtype))
