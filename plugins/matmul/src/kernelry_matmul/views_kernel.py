"""Matrices with any steps: finding them in a batch, copying them, and writing results to them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kernelry.simd import Pointer, Value, Variable, branch, loop, minimum, select, when
from kernelry.simd.epilogue import finished
from kernelry.simd.memory import lanes_below
from kernelry.simd.nests import load_along, store_along
from kernelry.simd.transpose import load_columns
from kernelry.simd.values import Operand, as_value

_SQUARES_AHEAD = 4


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

    def load(self, count: Value | None) -> Value:
        """A vector of the first row, of which so many values are left; with None, enough."""
        vector = Variable(load_along(self.start, 0))
        with when(self.across != 0):
            for adjacent in branch(self.across == 1):
                vector.value = load_along(self.start, 1 if adjacent else self.across, count)
        return vector.value

    def store(self, vector: Value, count: Value | None) -> None:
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
    for by_columns in branch((source.across != 1) & (source.down == 1)):
        (_copy_columns if by_columns else _copy_rows)(copy, pitch, source, rows, columns)


def _copy_rows(copy: Pointer, pitch: Value, source: View, rows: Value, columns: Value) -> None:
    whole = select(source.across == 1, columns & -copy.lanes, 0)
    for row in loop(rows):
        line, place = source.at(row, 0), copy + row * pitch
        for column in loop(0, whole, copy.lanes):
            (place + column).store((line.start + column).load())
        for column in loop(whole, columns, copy.lanes):
            (place + column).store(line.at(0, column).load(columns - column))


def _copy_columns(copy: Pointer, pitch: Value, source: View, rows: Value, columns: Value) -> None:
    ahead = _SQUARES_AHEAD * copy.line
    for column in loop(0, columns, copy.lanes):
        for row in loop(0, rows, copy.lanes):
            start, mask = source.at(row, column).start, lanes_below(rows - row)
            square = load_columns(start, source.across, columns - column, mask, ahead)
            # Backwards, so that the last row is written over those that do not exist.
            for at, vector in reversed(list(enumerate(square))):
                (copy + minimum(row + at, rows - 1) * pitch + column).store(vector)


def write_results(
    a: Any, m: Mapping[str, View], total: Value, count: Value | None, activation: str | None
) -> None:
    """Finish a vector of sums, and store it at the start of y."""
    result = Variable(total)
    for role, present in zip(("bias", "addend"), a.present):
        with when(present != 0):
            result.value += m[role].load(count)
    m["y"].store(finished(a, result.value, m["y"].start, None, activation), count)
