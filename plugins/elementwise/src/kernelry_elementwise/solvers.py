"""Each solver says which element-wise passes make its result. Any strides suit them."""

import abc
from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.planning.maps import Map
from kernelry.problems import Binary, Concat, Prelu, Problem, Reorder, Shuffle, Sum, Tensor
from kernelry.solvers import Buffer, Context, Kernel, Solution, Verdict, hookimpl, operands
from kernelry_elementwise.views import as_bits, lanes_dtype, seen

Passes = Iterator[tuple[Map, Kernel]]

_DIVISION_CYCLES = 4
_ACTIVATION_CYCLES = 6


def _kernel(name: str, dtype: str, **options: Any) -> Kernel:
    return Kernel(f"kernelry_elementwise.kernels:{name}", options, dtype)


def _formula(problem: Problem, cycles: float, **aligned: Tensor) -> Map:
    """From all inputs, some of which are broadcast as `aligned` has them, to y."""
    buffers = operands(problem)
    inputs = {
        name: attrs.evolve(buffers[name], tensor=aligned.get(name, tensor))
        for name, tensor in problem.inputs.items()
    }
    return Map(inputs, {"y": buffers["y"]}, cycles)


def _copy(x: Buffer, y: Buffer, footprint: int = 0) -> tuple[Map, Kernel]:
    plan = Map({"x": as_bits(x)}, {"y": as_bits(y)}, cycles=0, footprint=footprint)
    return plan, _kernel("copy", lanes_dtype(x))


class _Solver(abc.ABC):
    extras = ("strides",)

    @abc.abstractmethod
    def passes(self, problem: Any) -> Passes: ...

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    @hookimpl
    def estimate_seconds(self, problem: Problem, context: Context) -> float:
        return sum(plan.seconds(context, kernel.dtype) for plan, kernel in self.passes(problem))

    @hookimpl
    def get_solution(self, problem: Problem, context: Context) -> Solution:
        return Solution(plan.step(kernel, context) for plan, kernel in self.passes(problem))


class BinarySolver(_Solver):
    name, primitive = "elementwise.binary", "binary"

    def passes(self, problem: Binary) -> Passes:
        kind, activation = problem.kind, problem.activation
        cycles = (_DIVISION_CYCLES if kind == "div" else 1) + _ACTIVATION_CYCLES * bool(activation)
        kernel = _kernel("binary", problem.sum_dtype, kind=kind, activation=activation)
        yield _formula(problem, cycles), kernel


class SumSolver(_Solver):
    name, primitive = "elementwise.sum", "sum"

    def passes(self, problem: Sum) -> Passes:
        yield _formula(problem, len(problem.x) / 2), _kernel("total", problem.sum_dtype)


class PreluSolver(_Solver):
    name, primitive = "elementwise.prelu", "prelu"

    def passes(self, problem: Prelu) -> Passes:
        slope = problem.aligned_slope
        yield _formula(problem, 1, slope=slope), _kernel("prelu", problem.sum_dtype)


class ConcatSolver(_Solver):
    """Copies one member after another into its slice of the result."""

    name, primitive = "elementwise.concat", "concat"

    def passes(self, problem: Concat) -> Passes:
        buffers = operands(problem)
        y, footprint = buffers["y"], sum(buffer.tensor.span_bytes for buffer in buffers.values())
        for name, shape in problem.members.items():
            if shape[problem.axis]:
                yield _copy(buffers[name], seen(y, shape=shape), footprint)
            y += shape[problem.axis] * y.tensor.strides[problem.axis]


class ShuffleSolver(_Solver):
    """A copy between views in which the axis is split: into groups, and places in a group."""

    name, primitive = "elementwise.shuffle", "shuffle"

    def passes(self, problem: Shuffle) -> Passes:
        axis, groups, size = problem.axis, problem.groups, problem.group_size

        def split(buffer: Buffer, group_step: int, place_step: int) -> Buffer:
            shape, strides = list(buffer.tensor.shape), list(buffer.tensor.strides)
            shape[axis : axis + 1] = groups, size
            strides[axis : axis + 1] = group_step * strides[axis], place_step * strides[axis]
            return seen(buffer, shape=tuple(shape), strides=tuple(strides))

        buffers = operands(problem)
        yield _copy(split(buffers["x"], size, 1), split(buffers["y"], 1, groups))


class ReorderSolver(_Solver):
    name, primitive = "elementwise.reorder", "reorder"

    def passes(self, problem: Reorder) -> Passes:
        if problem.is_copy:
            buffers = operands(problem)
            yield _copy(buffers["x"], buffers["y"])
            return
        aligned = {name: problem.aligned(name) for name in problem.parameters}
        cycles = 2 + _DIVISION_CYCLES * problem.divide
        kernel = _kernel("convert", problem.sum_dtype, to=problem.y_dtype, divide=problem.divide)
        plan = _formula(problem, cycles, **aligned)
        if problem.y_dtype == "bfloat16":  # The formula gives its bits.
            plan = attrs.evolve(plan, outputs={"y": as_bits(plan.outputs["y"])})
        yield plan, kernel
