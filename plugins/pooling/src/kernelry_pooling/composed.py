"""Solvers whose steps come from other solvers."""

import abc
import math
from typing import Any

import attrs

from kernelry.planning.nests import broadcast_strides
from kernelry.problems import Pool, PoolBackward, Problem, Reduce, Reorder, Tensor
from kernelry.problems.reorder import Parameter
from kernelry.problems.tensor import channels_last_order
from kernelry.solvers import (
    Buffer,
    Context,
    Refusal,
    Solution,
    Verdict,
    hookimpl,
    operands,
    require,
    shared,
    table,
)
from kernelry_pooling.scatter import is_dense
from kernelry_pooling.sweep import AnyPooling, is_global

Part = tuple[Problem, dict[str, Buffer]]
"""A problem, and the buffers for those of its operands that are not the caller's of that name."""


class _Composed(abc.ABC):
    extras = ("strides",)

    @abc.abstractmethod
    def suits(self, problem: Any) -> Verdict: ...

    @abc.abstractmethod
    def parts(self, problem: Any) -> list[Part]: ...

    @hookimpl
    def is_applicable(self, problem: AnyPooling, context: Context) -> Verdict:
        if not (verdict := self.suits(problem)):
            return verdict
        missing = [part for part, _ in self.parts(problem) if context.estimate(part) == math.inf]
        return Refusal(f"needs a solver for {missing[0]}, got none") if missing else True

    @hookimpl
    def estimate_seconds(self, problem: AnyPooling, context: Context) -> float:
        return sum(context.estimate(part) for part, _ in self.parts(problem))

    @hookimpl
    def get_solution(self, problem: AnyPooling, context: Context) -> Solution:
        parts = self.parts(problem)
        return Solution.chain(*(context.plan(p).bind(p.primitive, **given) for p, given in parts))


def _needs_global(problem: AnyPooling) -> Verdict:
    if all(map(is_global, problem.axes)):
        return True
    windows = f"{problem.y[2:]} of {problem.window or 'adaptive size'}"
    return Refusal(f"needs one window of {problem.x[2:]}, got {windows}")


class Global(_Composed):
    """A reduction, which can also share one plane among threads."""

    name, primitive = "pooling.global", "pool"

    def suits(self, problem: Pool) -> Verdict:
        return _needs_global(problem) and require(problem, indices=False)

    def parts(self, problem: Pool) -> list[Part]:
        kind, axes = "max" if problem.kind == "max" else "mean", tuple(range(2, problem.rank))
        reduction = Reduce(
            x=problem.x,
            kind=kind,
            axes=axes,
            keepdims=True,
            dtype=problem.dtype,
            layout=problem.layout,
            strides=problem.strides,
        )
        return [(reduction, {})]


class GlobalBackward(_Composed):
    """A scaled copy of dy, broadcast."""

    name, primitive = "pooling.global_backward", "pool_backward"

    def suits(self, problem: PoolBackward) -> Verdict:
        return _needs_global(problem) and require(problem, kind="avg")

    def parts(self, problem: PoolBackward) -> list[Part]:
        dy, dx = operands(problem).values()
        wide = Tensor(problem.x, problem.dtype, broadcast_strides(dy.tensor, problem.x))
        copy, given = _copy(attrs.evolve(dy, tensor=wide), dx, Parameter(problem.sum_dtype))
        return [(copy, given | {"scale": table(1 / math.prod(problem.x[2:]), problem.sum_dtype)})]


@attrs.frozen
class Transposed(_Composed):
    """Copies what is not dense in the layout of x or dy, so that a native kernel can take it."""

    name: str
    primitive: str

    def suits(self, problem: AnyPooling) -> Verdict:
        if _odd(problem):
            return True
        return Refusal("needs an array that is not dense in the layout of the first, got none")

    def parts(self, problem: AnyPooling) -> list[Part]:
        given, odd = operands(problem), _odd(problem)
        order = channels_last_order(problem.rank) if _is_last(problem) else ()
        kept = {name: tensor for name, tensor in problem.operands.items() if name not in odd}
        dense = attrs.evolve(problem, layout=order, strides=()).laid_out(kept)
        copies = {
            n: attrs.evolve(shared(n, t.size, t.dtype), tensor=t)
            for n, t in dense.operands.items()
            if n in odd
        }
        return [
            *(_copy(given[name], copies[name]) for name in problem.inputs if name in odd),
            (dense, copies),
            *(_copy(copies[name], given[name]) for name in problem.outputs if name in odd),
        ]


def _is_last(problem: AnyPooling) -> bool:
    return next(iter(problem.inputs.values())).channels_last


def _odd(problem: AnyPooling) -> list[str]:
    # The gradient of a maximum is scattered from inputs of any strides.
    scatters = isinstance(problem, PoolBackward) and problem.kind == "max"
    tensors = problem.outputs if scatters else problem.operands
    if any(all(is_dense(t, last) for t in tensors.values()) for last in (False, True)):
        return []
    return [name for name, tensor in tensors.items() if not is_dense(tensor, _is_last(problem))]


def _copy(source: Buffer, copy: Buffer, scale: Parameter | None = None) -> Part:
    x, y = source.tensor, copy.tensor
    strides = ("x", x.strides), ("y", y.strides)
    return Reorder(x=x.shape, dtype=x.dtype, strides=strides, scale=scale), {"x": source, "y": copy}
