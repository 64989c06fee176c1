"""Multiplies vectors by a constant matrix in staged code, with few operations."""

from collections.abc import Sequence
from fractions import Fraction

from kernelry.simd import Value, fma
from kernelry_winograd.transforms import Matrix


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


def apply_by_rows(matrix: Matrix, vectors: Sequence[Value]) -> list[Value]:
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


def apply_by_columns(matrix: Matrix, vectors: Sequence[Value]) -> list[Value]:
    """Two opposite columns need only the sum and the difference of their vectors."""
    rows, vectors = [list(row) for row in matrix], list(vectors)
    for first, second in _opposites(list(zip(*matrix))).items():
        a, b = vectors[first], vectors[second]
        vectors[first], vectors[second] = a + b, a - b
        for row in rows:
            row[first], row[second] = (row[first] + row[second]) / 2, (row[first] - row[second]) / 2
    return [_combine(row, vectors) for row in rows]
