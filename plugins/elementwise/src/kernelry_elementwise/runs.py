"""Concatenation in one pass: a run of each member in turn, in the order of the result."""

import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.planning.maps import is_streamed
from kernelry.problems import Concat
from kernelry.solvers import Context, Kernel, NativeStep, Solution, Verdict, hookimpl, table
from kernelry_elementwise.views import Matrices, lanes_dtype

_RUN_CYCLES = 8
_VECTOR_CYCLES = 1.5
_LINE = 64  # Tasks take a multiple of so many elements, and so share no cache line.


class ConcatRuns:
    name, primitive = "elementwise.concat_runs", "concat"

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    @hookimpl
    def estimate_seconds(self, problem: Concat, context: Context) -> float:
        matrices, target = Matrices.of(problem), costs.cpu_of(context).target
        lanes = target.vector_bytes // matrices.y.tensor.itemsize
        masked = 1 if target.has_masks else lanes
        row = sum(
            _RUN_CYCLES + (_VECTOR_CYCLES * (width // lanes) or masked) for width in matrices.widths
        )
        return costs.streaming_seconds(problem, context, row * matrices.rows)

    @hookimpl
    def get_solution(self, problem: Concat, context: Context) -> Solution:
        matrices, seconds = Matrices.of(problem), self.estimate_seconds(problem, context)
        size = matrices.y.tensor.size
        share = ceil_div(size, costs.task_count(seconds) * _LINE) * _LINE
        arguments = {
            **matrices.slots,
            "y": matrices.y,
            "edges": table(np.cumsum([0, *matrices.widths])),
            "member_count": len(matrices.members),
            "size": size,
            "share": share,
            "streaming": int(is_streamed(matrices.members, [matrices.y])),
        }
        options = {"slots": len(matrices.slots)}
        kernel = Kernel("kernelry_elementwise.runs_kernel:join", options, lanes_dtype(matrices.y))
        return Solution([NativeStep(kernel, arguments, ceil_div(size, share), seconds)])
