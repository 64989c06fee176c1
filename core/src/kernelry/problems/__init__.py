"""What is asked: frozen, validated descriptions of an operation, without its data."""

from kernelry.problems.base import Problem
from kernelry.problems.conv import ConvProblem
from kernelry.problems.tensor import Tensor

__all__ = ["ConvProblem", "Problem", "Tensor"]
