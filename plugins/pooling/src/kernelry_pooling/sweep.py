"""A pooling of either direction, along five axes: images, planes, depth, height and width."""

import math
from collections.abc import Mapping
from typing import Self

import attrs

from kernelry.planning import costs
from kernelry.problems import Pool, PoolBackward, Tensor
from kernelry.problems.pool_axes import PoolAxis
from kernelry.problems.tensor import Shape
from kernelry.solvers import Context
from kernelry_pooling.taps import Taps

IMAGES, PLANES, DEPTH, HEIGHT, WIDTH = range(5)

TOGETHER = 4
"""The planes, or vectors of channels, that a kernel takes at a time."""

AnyPooling = Pool | PoolBackward

NAMES = {"x": "source", "dy": "source", "y": "result", "dx": "result", "indices": "indices"}
_SINGLE = PoolAxis(1, 1, 1)
_MOST_FLOAT32_TERMS = 256  # Added one by one, more could drift by over 1e-5.

# For one tap of one vector: among many that are independent, and if it waits for the one before.
_TAP_CYCLES = {
    "max": (0.9, 6),
    "argmax": (2.4, 8),
    "avg": (0.7, 2),
    "spread": (0.8, 4),
    "route": (3.2, 3),
}
_TAPS_IN_FLIGHT = 32


@attrs.frozen
class Sweep:
    problem: AnyPooling
    images: int
    planes: int

    axes: tuple[Taps, ...]
    """Always three. Those in front may have a single position."""

    strides: Mapping[str, Shape]
    """Of the source, the result and perhaps the indices; 0 along an axis of one element."""

    @classmethod
    def of(cls, problem: AnyPooling) -> Self:
        kept = [at for at, axis in enumerate(problem.axes) if not _is_single(axis)]
        axes = [_SINGLE] * (3 - len(kept)) + [problem.axes[at] for at in kept]

        def five(tensor: Tensor) -> Shape:
            strides = [s * (size > 1) for size, s in zip(tensor.shape, tensor.strides)]
            return (*strides[:2], *[0] * (3 - len(kept)), *(strides[2 + at] for at in kept))

        taps = tuple(Taps(axis, isinstance(problem, PoolBackward)) for axis in axes)
        strides = {NAMES[name]: five(tensor) for name, tensor in problem.operands.items()}
        return cls(problem, problem.x[0], problem.x[1], taps, strides)._with_whole_rows_joined()

    def _with_whole_rows_joined(self) -> Self:
        """Global windows over rows that follow each other are one long row."""
        depth, height, width = self.axes
        inner, outer = self.strides["source"][WIDTH], self.strides["source"][HEIGHT]
        whole = all(is_global(taps.axis) and not taps.backward for taps in (height, width))
        if not whole or height.sources == 1 or outer != width.sources * inner:
            return self
        size = height.sources * width.sources
        axes = Taps(_SINGLE, False), depth, Taps(PoolAxis(size, 1, size, size), False)
        strides = {n: (*s[:2], 0, s[DEPTH], s[WIDTH]) for n, s in self.strides.items()}
        return attrs.evolve(self, axes=axes, strides=strides)._with_whole_rows_joined()

    def sizes(self, name: str) -> Shape:
        """The operand's, along the five axes."""
        is_source = name == "source" or (name == "indices" and self.axes[0].backward)
        spatial = (taps.sources if is_source else taps.results for taps in self.axes)
        return (self.images, self.planes, *spatial)

    def has_stride(self, axis: int, stride: int) -> bool:
        """Whether all operands do."""
        return all(s[axis] == stride or self.sizes(n)[axis] == 1 for n, s in self.strides.items())

    def with_images_as_planes(self) -> Self:
        """If the planes of one image continue those of the one before."""
        apart = any(s[IMAGES] != s[PLANES] * self.planes for s in self.strides.values())
        if apart and self.planes > 1:
            return self
        inner = PLANES if self.planes > 1 else IMAGES
        strides = {name: (0, s[inner], *s[DEPTH:]) for name, s in self.strides.items()}
        return attrs.evolve(self, images=1, planes=self.images * self.planes, strides=strides)

    @property
    def job(self) -> str:
        """What is made of a result's taps: one of the keys of `kernels.folds.JOBS`."""
        if isinstance(self.problem, PoolBackward):
            return "spread" if self.problem.kind == "avg" else "route"
        return "argmax" if self.problem.indices else self.problem.kind

    @property
    def dtype(self) -> str:
        """In which the kernel computes. Indices are counted in ints as wide as that."""
        terms = 1 if self.job in ("max", "argmax") else math.prod(taps.most for taps in self.axes)
        far = "indices" in self.strides and math.prod(self.problem.x[2:]) >= 2**31
        return "float64" if far or terms > _MOST_FLOAT32_TERMS else self.problem.sum_dtype

    def lanes(self, context: Context) -> int:
        return costs.cpu_of(context).target.computing_in(self.dtype).lanes

    @property
    def is_deep(self) -> bool:
        return not _is_single(self.axes[0].axis)

    @property
    def rows(self) -> int:
        """Of results, in one plane."""
        return self.axes[0].results * self.axes[1].results

    @property
    def source_rows(self) -> float:
        """Those that a row of results is typically made of."""
        return self.axes[0].typical * self.axes[1].typical

    def tap_cycles(self, vectors: float, taps: float = 0) -> float:
        """For one of so many taps of some vectors. The chains of short windows overlap."""
        each, latency = _TAP_CYCLES[self.job]
        return max(each * vectors, latency if taps > _TAPS_IN_FLIGHT else 0)

    def seconds(self, context: Context, cycles: float) -> float:
        return costs.streaming_seconds(self.problem, context, cycles)


def is_global(axis: PoolAxis) -> bool:
    """Whether there is one window, and it is the whole axis."""
    whole = axis.outputs == 1 and axis.window == axis.size and axis.padding == (0, 0)
    return whole and (axis.dilation == 1 or axis.size == 1)


def _is_single(axis: PoolAxis) -> bool:
    return axis.size == 1 and is_global(axis)
