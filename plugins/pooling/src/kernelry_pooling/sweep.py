"""What the plans of all solvers that gather have in common: five axes, cut into tasks.

The axes are images, planes, depth, height and width. `kernels.tasks` is the other half.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.problems import Pool, PoolBackward, Tensor
from kernelry.problems.pool_axes import PoolAxis
from kernelry.problems.tensor import Shape
from kernelry.solvers import (
    Buffer,
    Context,
    Kernel,
    NativeStep,
    Solution,
    operands,
    table,
)
from kernelry_pooling.taps import Taps

IMAGES, PLANES, DEPTH, HEIGHT, WIDTH = range(5)

TOGETHER = 4
"""The planes, or vectors of channels, that a kernel takes at a time."""

AnyPooling = Pool | PoolBackward

NAMES = {"x": "source", "dy": "source", "y": "result", "dx": "result", "indices": "indices"}
_SINGLE = PoolAxis(1, 1, 1)
_MOST_FLOAT32_TERMS = 256  # Added one by one, more could drift by over 1e-5.
_MOST_COLUMNS = 2048  # in a task, since a table spells out a few tasks' worth
_TASK_CYCLES = 10_000, 60_000
_TASKS = 256

# For one tap of one vector: among many that are independent, and if it waits for the one before.
_TAP_CYCLES = {
    "max": (0.9, 6),
    "argmax": (2.4, 8),
    "avg": (0.7, 2),
    "spread": (0.8, 4),
    "route": (3.2, 3),
}
_TAPS_IN_FLIGHT = 32


def task_cycles(cycles: float) -> float:
    """For work of so many in all: short enough to keep many cores busy, long enough to pay."""
    return min(max(cycles / _TASKS, _TASK_CYCLES[0]), _TASK_CYCLES[1])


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

    def blocks(
        self, seconds: float, least: Mapping[int, int], order: Sequence[int], pixels: int = 1
    ) -> list[int]:
        """A task's share of each axis. Shares start at `least`, or 1, and grow in this order by
        multiples of it. Along the width they are multiples of `pixels`."""
        counts, width = self.sizes("result"), self.axes[-1]
        units = [least.get(axis, 1) for axis in range(5)]
        is_long = width.results > _MOST_COLUMNS and width.period * 16 < width.results
        units[WIDTH] = math.lcm(pixels, width.period if is_long else 1)
        cycles = seconds / costs.CYCLE
        budget = math.prod(counts) * task_cycles(cycles) / cycles
        blocks = list(map(min, units, counts))
        for axis in order:
            most = int(budget * blocks[axis] / math.prod(blocks))
            most = max(min(most, _MOST_COLUMNS) if axis == WIDTH else most, blocks[axis])
            blocks[axis] = even_block(ceil_div(counts[axis], units[axis]), most // units[axis])
            blocks[axis] = min(blocks[axis] * units[axis], counts[axis])
        return blocks

    def solution(
        self,
        kernel: str,
        options: Mapping[str, Any],
        blocks: Sequence[int],
        seconds: float,
        **more: Any,
    ) -> Solution:
        """`more` are further arguments, which may replace the usual ones."""
        *outer, width = self.axes
        width, repeats = width.shortened(blocks[WIDTH])
        counts = self.sizes("result")
        splits = tuple(map(ceil_div, counts, blocks))
        arguments: dict[str, Any] = {
            **{NAMES[name]: buffer for name, buffer in operands(self.problem).items()},
            **{f"{name}_strides": strides for name, strides in self.strides.items()},
            "counts": counts,
            "blocks": tuple(blocks),
            "splits": splits,
            "repeats": attrs.astuple(repeats),
            "steps": tuple(taps.step for taps in self.axes),
            "plane": tuple(taps.axis.size for taps in self.axes),
        }
        for name, taps in zip(("depth", "height", "width"), (*outer, width)):
            arguments[f"{name}_spans"] = _spans(taps)
            if self.job == "spread":  # Zeros follow, for the vectors that reach beyond the end.
                arguments[f"{name}_weights"] = table(np.pad(taps.weights(), (0, 32)), self.dtype)
        factory = f"kernelry_pooling.kernels.{kernel}:{kernel}_kernel"
        code = Kernel(
            factory, {"job": self.job, "deep": not _is_single(outer[0].axis), **options}, self.dtype
        )
        return Solution([NativeStep(code, arguments | more, math.prod(splits), seconds)])


def _spans(taps: Taps) -> Buffer:
    results = np.arange(taps.results)
    return table(np.stack([*taps.spans(results), taps.divisors(results)], axis=1))


def is_global(axis: PoolAxis) -> bool:
    """Whether there is one window, and it is the whole axis."""
    whole = axis.outputs == 1 and axis.window == axis.size and axis.padding == (0, 0)
    return whole and (axis.dilation == 1 or axis.size == 1)


def _is_single(axis: PoolAxis) -> bool:
    return axis.size == 1 and is_global(axis)
