"""The hooks of all Winograd solvers, which differ only in their plans."""

import bisect
from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.planning import layouts
from kernelry.planning.geometry import Geometry
from kernelry.planning.solver import needs_floats
from kernelry.solvers import Context, Refusal, Solution, Verdict, hookimpl
from kernelry_winograd.plan import HEAVY_WEIGHTS, Plan, WinogradConfig
from kernelry_winograd.tiling import Tiling
from kernelry_winograd.transforms import SIZES

_ERROR_MARGIN = 3  # between the error on random data and the promise, for less kind data
_LARGEST_SQUARE = 9  # that is accurate enough in float32

# A stride leaves less to save, and so do few channels. Unless the gain is clear, such a layer
# should not compile two more kernels.
_MARGIN = 1.35


def _usual_sizes(g: Geometry, prepared: bool) -> tuple[int, ...]:
    """Whatever its images, an untuned layer keeps to these, and so to few compilations.

    They make tiles of 7 outputs; of 4 too, unless a stride leaves those little to gain; and of 2
    where packed weights may outweigh a small image, or the image has no more. With one axis to
    transform, errors grow less, and the largest tiles serve instead of 7.
    """
    tiling = Tiling.of(g, SIZES[-1])
    taps, thin = max(tiling.taps), 1 in tiling.taps
    largest = SIZES[-1] if thin else min(taps + 6, _LARGEST_SQUARE)
    heavy = prepared and not thin and g.channels * g.filters >= HEAVY_WEIGHTS
    tiny = max(g.y_size[1:]) <= 2
    outputs = () if max(g.stride[1:]) > 1 else (2, 4) if heavy or tiny else (4,)
    smaller = (taps + count - 1 for count in outputs)
    return *(size for size in smaller if size < largest and size in SIZES), largest


class Winograd:
    exact = False
    version = 2
    extras = ("residual", "cropping")

    def __init__(self, name: str, plan: type[Plan]) -> None:
        self.name, self._plan = f"winograd.{name}", plan
        self.primitive = "conv_backward_weights" if plan.gradient else "conv"

    @hookimpl
    def is_applicable(self, problem: Any) -> Verdict:
        forward = problem.forward
        tiling = Tiling.of(Geometry.of(forward), SIZES[0])
        if tiling.points == 1:
            return Refusal(
                "needs more taps than the stride has phases along one of the last two axes, got "
                f"window={forward.window} and stride={forward.stride}"
            )
        if tiling.axes[2].gap > 1 and not layouts.suits(forward, channels_last=True):
            return Refusal(
                "needs channels last for a dilation of the last axis, got channels first and "
                f"dilation={forward.dilation}"
            )
        return needs_floats(forward)

    @hookimpl
    def is_valid_config(self, problem: Any, context: Context, config: WinogradConfig) -> Verdict:
        if config.size not in SIZES or config.tiles not in self._plan.blocks:
            return Refusal(
                f"needs a size of {SIZES} and tiles of {self._plan.blocks}, got {config}"
            )
        plan = self._plan(problem, context, config)
        if (error := _ERROR_MARGIN * plan.error()) <= (allowed := problem.tolerance(exact=False)):
            return True
        pairs = [pair for pair in zip(plan.tiling.outputs, plan.tiling.taps) if pair != (1, 1)]
        names = ("F({},{})".format(*(pair[::-1] if plan.gradient else pair)) for pair in pairs)
        return Refusal(
            f"needs an error of at most {allowed:g} in {problem.dtype}, but that of "
            f"{' by '.join(names)} can reach {error:.2g}"
        )

    @hookimpl
    def get_default_config(self, problem: Any, context: Context) -> WinogradConfig:
        usual = _usual_sizes(Geometry.of(problem.forward), context.prepared)
        configs = list(self._configs(problem, context, usual))
        return min(
            configs or [WinogradConfig(SIZES[0], self._plan.blocks[0])],
            key=lambda config: self.estimate_seconds(problem, context, config),
        )

    @hookimpl
    def get_search_space(self, problem: Any, context: Context) -> Iterator[WinogradConfig]:
        return self._configs(problem, context, SIZES)

    @hookimpl
    def estimate_seconds(self, problem: Any, context: Context, config: WinogradConfig) -> float:
        alone = context if context.threads == 1 else attrs.evolve(context, threads=1)
        plan = self._plan(problem, alone, config)
        doubts = (max(plan.g.stride[1:]) > 1) + (plan.g.channels < plan.lanes)
        return plan.seconds() * (1 if plan.gradient else _MARGIN**doubts)

    @hookimpl
    def get_solution(self, problem: Any, context: Context, config: WinogradConfig) -> Solution:
        return self._plan(problem, context, config).solution()

    def _configs(
        self, problem: Any, context: Context, sizes: tuple[int, ...]
    ) -> Iterator[WinogradConfig]:
        """The valid ones, up to the first block that holds all tiles."""
        for size in sizes:
            configs = [WinogradConfig(size, tiles) for tiles in self._plan.blocks]
            if self.is_valid_config(problem, context, configs[0]):
                count = Tiling.of(Geometry.of(problem.forward), size).tiles
                yield from configs[: bisect.bisect_left(self._plan.blocks, count) + 1]
