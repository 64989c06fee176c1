"""Matrices with any steps: finding them in a batch, reading, writing and copying them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelry.simd import Pointer, Value, Variable, branch, loop, minimum, select, when
from kernelry.simd.memory import lanes_below
from kernelry.simd.nests import load_along, store_along
from kernelry.simd.transpose import transpose
from kernelry.simd.values import Operand, as_value

_LINES_AHEAD = 4


class View(NamedTuple):
    start: Pointer
    down: Value
    across: Value

    def at(self, row: Value | int, column: Value | int) -> "View":
        return self._replace(start=self.start + (row * self.down + column * self.across))

    def where(self, condition: Value, other: "View") -> "View":
        steps = (select(condition, mine, theirs) for mine, theirs in zip(self[1:], other[1:]))
        return View(self.start.where(condition, other.start), *steps)

    @property
    def transposed(self) -> "View":
        return View(self.start, self.across, self.down)

    @property
    def is_by_columns(self) -> Value:
        return (self.across != 1) & (self.down == 1)

    def load(self, count: Value) -> Value:
        """A vector of the first row, of which so many values are left."""
        vector = Variable(load_along(self.start, 0))
        with when(self.across != 0):
            for adjacent in branch(self.across == 1):
                vector.value = load_along(self.start, 1 if adjacent else self.across, count)
        return vector.value

    def store(self, vector: Value, count: Value) -> None:
        for adjacent in branch(self.across == 1):
            store_along(self.start, 1 if adjacent else self.across, vector, count)


def dense(start: Pointer, pitch: Operand) -> View:
    return View(start, as_value(pitch), as_value(1))


def view(a: Any, role: str, start: Pointer) -> View:
    return View(start, *getattr(a, f"{role}_steps"))


def views(a: Any, roles: Sequence[str], offsets: Sequence[Value]) -> dict[str, View]:
    """From the arguments of `Product.arguments`, and one of the places in `a.batch`."""
    return {role: view(a, role, getattr(a, role) + at) for role, at in zip(roles, offsets)}


def copy_matrix(copy: Pointer, pitch: Value, source: View, rows: Value, columns: Value) -> None:
    """To rows that are `pitch` apart. It writes whole vectors, with any values at their ends."""
    for by_columns in branch(source.is_by_columns):
        (copy_columns if by_columns else _copy_rows)(copy, pitch, source, rows, columns)


def _copy_rows(copy: Pointer, pitch: Value, source: View, rows: Value, columns: Value) -> None:
    whole = select(source.across == 1, columns & -copy.lanes, 0)
    for row in loop(rows):
        line, place = source.at(row, 0), copy + row * pitch
        for column in loop(0, whole, copy.lanes):
            (place + column).store((line.start + column).load())
        for column in loop(whole, columns, copy.lanes):
            (place + column).store(line.at(0, column).load(columns - column))


def copy_columns(copy: Pointer, pitch: Value, source: View, rows: Value, columns: Value) -> None:
    """For contiguous columns. To a copy of words, they go as they are, several values in each."""
    for column in loop(0, columns, copy.lanes):
        tops = (source.at(0, minimum(column + at, columns - 1)).start for at in range(copy.lanes))
        starts = [top.view("int32") if copy.dtype == "int32" else top for top in tops]
        for row in loop(0, rows, copy.lanes):
            for start in starts:  # So many streams are more than the hardware follows.
                (start + row + _LINES_AHEAD * start.line).prefetch(2)
            square = transpose([(start + row).load(lanes_below(rows - row)) for start in starts])
            # Backwards, so that the last row is written over those that do not exist.
            for at, vector in reversed(list(enumerate(square))):
                (copy + minimum(row + at, rows - 1) * pitch + column).store(vector)
