"""Plans the search for values that a transform would spread beyond their windows."""

import math

from kernelry.planning import costs
from kernelry.planning.costs import ENOUGH_TASKS, ceil_div
from kernelry.planning.survey import survey_arguments
from kernelry.problems import Tensor
from kernelry.solvers import Buffer, Context, Kernel, NativeStep

_BLOCK = 1 << 14  # values in a task, or a multiple
_SAMPLE = 8192
_WHOLE_FILTERS = 8  # in a sample, or it could miss the few taps that lead up to their peaks


def _sample(name: str, tensor: Tensor) -> int:
    """How many values should be counted."""
    taps = math.prod(tensor.shape[2:]) if name == "w" else 0
    return min(tensor.size, max(_SAMPLE, _WHOLE_FILTERS * taps))


def survey_seconds(name: str, tensor: Tensor, context: Context) -> float:
    counted = max(_sample(name, tensor), tensor.size / 64)
    compute = tensor.nbytes / costs.cpu_of(context).target.vector_bytes + 2 * counted + 3000
    return costs.seconds(compute, costs.memory_cycles(tensor.nbytes, tensor.nbytes, context))


def survey_step(operand: Buffer, unfit: Buffer, dtype: str, context: Context) -> NativeStep:
    """Sets `unfit` to whether x, w or dy must be left to an exact solver."""
    name, tensor = operand.name, operand.tensor
    block = _BLOCK * max(tensor.size // (_BLOCK * ENOUGH_TASKS), 1)
    tasks = ceil_div(tensor.size, block)
    arguments = {
        "values": operand,
        "size": tensor.size,
        "channels": tensor.shape[1],
        "block": block,
        "tasks": tasks,
        "unfit": unfit,
        **survey_arguments(f"{name}_tally", tensor.size * _SAMPLE // _sample(name, tensor)),
    }
    kernel = Kernel("kernelry_fft.survey_kernel:survey_kernel", {"operand": name}, dtype)
    return NativeStep(kernel, arguments, tasks, survey_seconds(name, tensor, context))
