"""Multiplies vectors by a constant matrix in staged code, with few operations."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

from kernelry.simd import Value, constant, fma, loop, stack, when
from kernelry.simd.memory import zeros
from kernelry_winograd.transforms import Matrix, transposed


def _combine(row: Sequence[Fraction], vectors: Sequence[Value]) -> Value:
    terms = [(factor, vector) for factor, vector in zip(row, vectors) if factor]
    (factor, total), *rest = sorted(terms, key=lambda term: term[0] != 1)  # A 1 starts for free.
    total = total if factor == 1 else total * float(factor)
    for factor, vector in rest:
        if abs(factor) == 1:
            total = total + vector if factor > 0 else total - vector
        else:
            total = fma(vector, float(factor), total)
    return total


def _opposites(lines: Sequence[Sequence[Fraction]]) -> dict[int, int]:
    """Neighbouring lines that differ only in signs: those of a point and of its negative."""
    magnitudes = [list(map(abs, line)) for line in lines]
    return {at: at + 1 for at in range(len(lines) - 1) if magnitudes[at] == magnitudes[at + 1]}


def _apply_by_rows(matrix: Matrix, vectors: Sequence[Value]) -> list[Value]:
    """Two opposite rows are the sum and the difference of the same two halves."""
    results: dict[int, Value] = {}
    for first, second in _opposites(matrix).items():
        pairs = list(zip(matrix[first], matrix[second]))
        same = _combine([(a + b) / 2 for a, b in pairs], vectors)
        flipped = _combine([(a - b) / 2 for a, b in pairs], vectors)
        results[first], results[second] = same + flipped, same - flipped
    return [
        results[at] if at in results else _combine(row, vectors) for at, row in enumerate(matrix)
    ]


def _apply_by_columns(matrix: Matrix, vectors: Sequence[Value]) -> list[Value]:
    """Two opposite columns need only the sum and the difference of their vectors."""
    rows, vectors = [list(row) for row in matrix], list(vectors)
    for first, second in _opposites(transposed(matrix)).items():
        a, b = vectors[first], vectors[second]
        vectors[first], vectors[second] = a + b, a - b
        for row in rows:
            row[first], row[second] = (row[first] + row[second]) / 2, (row[first] - row[second]) / 2
    return [_combine(row, vectors) for row in rows]


def apply(matrix: Matrix, vectors: Sequence[Value]) -> list[Value]:
    """A transform has a line for each point, and those are never the fewer ones."""
    by_rows = len(matrix) >= len(vectors)
    return (_apply_by_rows if by_rows else _apply_by_columns)(matrix, vectors)


def apply_twice(
    first: Matrix, second: Matrix, load: Callable[[Value], list[Value]], lines: Value | None = None
) -> Iterator[tuple[Value, list[Value]]]:
    """Transform a tile along the lines that `load` gives, and then across them.

    Yields the number and the vectors of each line across, or of the first `lines` of them.
    """
    count, lanes = len(second[0]), zeros().lanes or 1
    if count == 1 or len(first) == 1:  # Such a thin tile stays in registers.
        halves = [apply(first, load(constant(i))) for i in range(count)]
        for j, line in enumerate(zip(*halves)):
            with when(lines is None or j < lines):
                yield constant(j), apply(second, line)
        return
    half = stack(count * len(first) * lanes)
    for i in loop(count):
        (half + i * lanes).store_all(apply(first, load(i)), count * lanes)
    for at in loop(len(first) if lines is None else lines):
        yield at, apply(second, (half + at * count * lanes).load_all(count))
