"""The weight gradient."""

import math

from kernelry.planning import costs, layouts
from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import zeros
from kernelry.planning.partials import Partials
from kernelry.problems import ConvBackwardWeights
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, Solution, hookimpl, private
from kernelry_direct.channelwise.cost import walk_cycles
from kernelry_direct.channelwise.packing import packing_cycles
from kernelry_direct.channelwise.pieces import in_pieces, weights_piece
from kernelry_direct.channelwise.plan import Plan, plan_for
from kernelry_direct.channelwise.solvers import ChannelwiseSolver
from kernelry_direct.sliding import ROUND_TILES, TileConfig

_LITTLE_PADDING = 0.9  # of the windows' rows inside
_PART_PIXELS = 512  # of each piece, at least


class ChannelwiseBackwardWeights(ChannelwiseSolver):
    """Holds a tile of dy in registers while all the window's inputs pass by."""

    name = "direct.channelwise_backward_weights"
    primitive = "conv_backward_weights"

    @hookimpl
    def estimate_seconds(
        self, problem: ConvBackwardWeights, context: Context, config: TileConfig
    ) -> float:
        partials, piece = _partials(problem, context, config), weights_piece(problem.forward)
        each = _seconds(ConvBackwardWeights(piece), context, config, partials)
        transposing = layouts.transposing_seconds(problem.forward, context)
        return each * problem.forward.x[0] / piece.x[0] + transposing + partials.seconds(context)

    @hookimpl
    def get_solution(
        self, problem: ConvBackwardWeights, context: Context, config: TileConfig
    ) -> Solution:
        partials = _partials(problem, context, config)

        def solve(piece: ConvBackwardWeights, buffers: dict[str, Buffer], first: bool) -> Solution:
            plan = plan_for(piece, context, config)
            (walk, places), lanes = plan.arguments(), plan.lanes
            splits = max(plan.splits, min(ceil_div(context.threads, partials.count), lanes.vectors))
            sums = plan.task_vectors * lanes.depth * lanes.width
            arguments = {
                **walk,
                **places,
                **partials.arguments,
                "x": buffers["x"],
                "dy": buffers["dy"],
                "zeros": zeros(piece.forward.x[1], piece.dtype),
                "sums": private("sums", sums, piece.sum_dtype),
                "splits": splits,
                "round": _round(plan),
                "first_piece": int(first),
                "much_padding": int(plan.c.rows_inside < _LITTLE_PADDING),
            }
            factory = "kernelry_direct.channelwise.kernels:weights_kernel"
            kernel = Kernel(factory, plan.options(), piece.sum_dtype)
            seconds = _seconds(piece, context, config, partials)
            return Solution([NativeStep(kernel, arguments, partials.count * splits, seconds)])

        return Solution.chain(in_pieces(problem, context, solve), Solution(partials.steps(context)))


def _partials(problem: ConvBackwardWeights, context: Context, config: TileConfig) -> Partials:
    """Each piece adds to all parts."""
    piece = weights_piece(problem.forward)
    plan = plan_for(ConvBackwardWeights(piece), context, config)
    most = min(plan.lines, max(math.prod(piece.y) // piece.y[1] // _PART_PIXELS, 1))
    return Partials.of(problem, tasks=plan.lanes.vectors, most=most)


def _round(plan: Plan) -> int:
    """Its lines."""
    return ceil_div(ROUND_TILES, plan.line_tiles)


def _seconds(
    piece: ConvBackwardWeights, context: Context, config: TileConfig, partials: Partials
) -> float:
    plan = plan_for(piece, context, config)
    rounds = partials.count * ceil_div(plan.lines, partials.count * _round(plan))
    cycles = walk_cycles(plan, of_weights=True) + rounds * packing_cycles(plan.c, plan.lanes)
    return costs.streaming_seconds(piece, context, cycles)
