"""Both directions are one element-wise pass, over a single run of memory or over any strides."""

import attrs

from kernelry.planning.maps import Map
from kernelry.problems import Activation, ActivationBackward
from kernelry.problems.activations import KINDS
from kernelry.solvers import Context, Kernel, Refusal, Solution, Verdict, hookimpl, operands

Problem = Activation | ActivationBackward

# For a vector of float32. Other formulas take less time than their loads and stores.
_CYCLES = {
    **dict.fromkeys(("elu", "sigmoid", "tanh", "swish", "exp", "expm1", "sqrt"), 7),
    **dict.fromkeys(("softplus", "mish", "gelu", "gelu_tanh", "erf", "log", "log1p"), 12),
    **dict.fromkeys(("pow", "power"), 30),
}


def _pass_over(problem: Problem) -> Map:
    buffers = operands(problem)
    inputs, outputs = ({n: buffers[n] for n in side} for side in (problem.inputs, problem.outputs))
    cycles = _CYCLES.get(KINDS[problem.kind].formula, 1)
    return Map(inputs, outputs, cycles * (2 if problem.dtype == "float64" else 1))


@attrs.frozen
class OnePass:
    name: str
    primitive: str

    packed: bool
    """Whether it takes the problems whose arrays are dense and in one order, or all others."""

    extras = ("strides",)

    @hookimpl
    def is_applicable(self, problem: Problem) -> Verdict:
        if _pass_over(problem).is_packed == self.packed:
            return True
        wanted = "dense arrays in one order" if self.packed else "gaps, reversals or mixed orders"
        found = (f"{name}_strides={t.strides}" for name, t in problem.operands.items())
        return Refusal(f"needs {wanted}, got {' '.join(found)}")

    @hookimpl
    def estimate_seconds(self, problem: Problem, context: Context) -> float:
        return _pass_over(problem).seconds(context, problem.sum_dtype)

    @hookimpl
    def get_solution(self, problem: Problem, context: Context) -> Solution:
        options: dict[str, object] = {"kind": problem.kind, "dtype": problem.dtype}
        if isinstance(problem, ActivationBackward):
            options["from_result"] = problem.from_result
        kernel = Kernel("kernelry_activation.kernels:activation_kernel", options, problem.sum_dtype)
        return Solution([_pass_over(problem).step(kernel, context, **problem.arguments)])
