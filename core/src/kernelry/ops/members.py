"""Takes in a list of arrays."""

from collections.abc import Iterable
from typing import Any

from kernelry.errors import ArgumentTypeError
from kernelry.problems import Tensor
from kernelry.problems.members import MEMBERS, check_count

NAMES = {f"arrays[{at}]": name for at, name in enumerate(MEMBERS)}
"""What errors call each, and what the problem does."""


def members(arrays: Any) -> dict[str, Any]:
    if not isinstance(arrays, (list, tuple)):
        raise ArgumentTypeError(f"arrays is a {type(arrays).__name__}; give a list or a tuple")
    check_count("arrays", len(arrays))
    return dict(zip(NAMES, arrays))


def leading(tensors: Iterable[Tensor]) -> Tensor:
    """The one whose layout a result takes: the first of the largest, among those with most axes."""
    return max(tensors, key=lambda tensor: (len(tensor.shape), tensor.size))
