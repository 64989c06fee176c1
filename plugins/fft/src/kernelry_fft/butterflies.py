"""Complex vectors in staged code, and the discrete Fourier transform of a few of them."""

import math
import operator
from collections.abc import Sequence

import attrs

from kernelry.simd import Pointer, Value, fma, splat


@attrs.frozen(eq=False)
class Complex:
    re: Value
    im: Value

    @classmethod
    def load(cls, at: Pointer) -> "Complex":
        return cls(*at.load_all(2))

    @classmethod
    def broadcast(cls, at: Pointer) -> "Complex":
        return cls(splat(at[0]), splat(at[1]))

    def store(self, at: Pointer) -> None:
        at.store_all([self.re, self.im])

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: "Complex") -> "Complex":
        re = fma(self.re, other.re, -(self.im * other.im))
        return Complex(re, fma(self.re, other.im, self.im * other.re))

    def scaled(self, factor: float) -> "Complex":
        return Complex(self.re * factor, self.im * factor)

    def conjugate(self) -> "Complex":
        return Complex(self.re, -self.im)

    def turned(self, steps: int, of: int) -> "Complex":
        """Times exp(2 pi i steps / of). Quarter turns cost nothing."""
        quarters, rest = divmod(4 * steps % (4 * of), of)
        angle, result = math.pi / 2 * rest / of, self
        if rest:
            result *= Complex(self.re.like(math.cos(angle)), self.re.like(math.sin(angle)))
        for _ in range(quarters):
            result = Complex(-result.im, result.re)
        return result


def dft(points: Sequence[Complex]) -> list[Complex]:
    """Result j is the sum of the n points, of which point q is turned by j q / n."""
    n = len(points)
    if n % 2:
        return _odd_dft(points)
    half = n // 2
    if half % 2:  # Coprime factors need no turns between them.
        even, odd = (dft([points[(start + 2 * q) % n] for q in range(half)]) for start in (0, half))
        return [
            (operator.sub if j % 2 else operator.add)(even[j % half], odd[j % half])
            for j in range(n)
        ]
    even, odd = dft(points[::2]), [each.turned(j, n) for j, each in enumerate(dft(points[1::2]))]
    return [*map(operator.add, even, odd), *map(operator.sub, even, odd)]


def inverse_dft(points: Sequence[Complex]) -> list[Complex]:
    """Without the division by n."""
    first, *rest = dft(points)
    return [first, *reversed(rest)]


def _odd_dft(points: Sequence[Complex]) -> list[Complex]:
    """Opposite points have the same cosines and opposite sines, and so have opposite results."""
    n, half = len(points), range(1, len(points) // 2 + 1)
    sums, differences = (
        [points[q] + points[-q] for q in half],
        [points[q] - points[-q] for q in half],
    )
    results = [sum(sums, points[0])] * n
    for j in half:
        angles = [2 * math.pi * j * q / n for q in half]
        even = sum((each.scaled(math.cos(a)) for each, a in zip(sums, angles)), points[0])
        first, *rest = (each.scaled(math.sin(a)) for each, a in zip(differences, angles))
        odd = sum(rest, first).turned(1, 4)
        results[j], results[-j] = even + odd, even - odd
    return results
