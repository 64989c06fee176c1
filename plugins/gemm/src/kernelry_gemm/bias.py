"""The bias gradient: the product of dy with a vector of ones."""

import math

from kernelry.planning import costs, products
from kernelry.planning.costs import ceil_div, even_block, target_for
from kernelry.planning.partials import Partials
from kernelry.problems import ConvBackwardBias, ConvBackwardWeights, ConvProblem
from kernelry.solvers import (
    Context,
    Kernel,
    NativeStep,
    Solution,
    Verdict,
    hookimpl,
    operands,
    private,
)

_VECTORS = 4
_ROW_BLOCK = 512  # channels in a task, where they are last: shorter rows come slowly from memory
_PLANE_VALUES = 1 << 14  # likewise, of one image


class BackwardBias:
    """Reads dy once. Short sums in registers join a total in float64."""

    name = "gemm.backward_bias"
    primitive = "conv_backward_bias"

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    @hookimpl
    def estimate_seconds(self, problem: ConvBackwardBias, context: Context) -> float:
        vectors = problem.inputs["dy"].size / target_for(problem, context).lanes
        return costs.streaming_seconds(problem, context, vectors + 300)

    @hookimpl
    def get_solution(self, problem: ConvBackwardBias, context: Context) -> Solution:
        buffers, dy = operands(problem), problem.inputs["dy"]
        (images, channels, *sizes), last = dy.shape, products.channels_adjacent(dy)
        block = even_block(channels, _ROW_BLOCK if last else _PLANE_VALUES // math.prod(sizes))
        blocks = ceil_div(channels, block)
        # db is the weight gradient of a layer with one channel and one tap.
        layer = ConvProblem.of((images, 1, math.prod(sizes)), (channels, 1, 1), dtype=dy.dtype)
        partials = Partials.of(ConvBackwardWeights(layer), tasks=blocks, stored_once=True)
        width = _VECTORS * target_for(problem, context).lanes
        whole = width // math.gcd(width, channels)  # pixels that fill whole vectors
        folded = min(whole, _ROW_BLOCK // channels) if last and blocks == 1 else 1
        arguments = {
            **partials.arguments,
            "dy": buffers["dy"],
            "dy_steps": products.image_steps(dy),
            "pixels": dy.size // channels,
            "channels": channels,
            "block": block,
            "blocks": blocks,
            "folded": folded,
            "totals": private("totals", folded * block + width, "float64"),
        }
        options = {"vectors": _VECTORS}
        kernel = Kernel("kernelry_gemm.bias_kernel:bias_kernel", options, problem.sum_dtype)
        seconds = self.estimate_seconds(problem, context)
        step = NativeStep(kernel, arguments, partials.count * blocks, seconds)
        return Solution([step, *partials.steps(context)]).bind("bias", dw=buffers["db"])
