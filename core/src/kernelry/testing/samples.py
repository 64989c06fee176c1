"""Inputs for a problem, with the right outputs and the error that each may have."""

import functools
import math
import zlib
from typing import Any

import attrs
import ml_dtypes
import numpy as np

from kernelry.problems import Problem
from kernelry.problems.base import Arrays

_OUTLIERS = (math.nan, math.inf, 1e4, 1e8)


@attrs.frozen
class Sample:
    description: str
    inputs: Arrays
    expected: Arrays
    allowed: Arrays

    def error(self, outputs: Arrays) -> float:
        return max(abs(outputs[name] - values).max() for name, values in self.expected.items())

    def mismatch(self, outputs: Arrays, slack: float = 0) -> str | None:
        """What is wrong with these outputs, if anything. An error of `slack` always passes."""
        for name, expected in self.expected.items():
            with np.errstate(all="ignore"):
                found, rounded = outputs[name], expected.astype(outputs[name].dtype)
                allowed: Any = 0
                if not _is_whole(found):
                    allowed = self.allowed[name] + float(ml_dtypes.finfo(found.dtype).tiny) + slack
                close = abs(found.astype(np.float64) - expected) <= allowed
                wrong = ~(close | (found == rounded) | (np.isnan(found) & np.isnan(expected)))
            if wrong.any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                return (
                    f"on {self.description}, {wrong.sum()} of {wrong.size} values are wrong: "
                    f"{name}{list(at)} is {float(found[at]):.9g}, not {expected[at]:.9g}"
                )
        return None


@functools.lru_cache(maxsize=1)  # The cases of one problem follow each other.
def samples_of(problem: Problem, exact: bool) -> list[Sample]:
    """Ordinary data, and then the same with each kind of outlier. They follow from the problem."""
    random = np.random.default_rng(zlib.crc32(str(problem).encode()))
    values = problem.sample(random)
    inputs = {name: tensor.holding(values[name]) for name, tensor in problem.inputs.items()}
    expected = problem.reference(inputs)
    # Scaled like that, outputs are about 1, unless they are few and their terms cancel.
    allowed = {
        name: problem.tolerance(exact) * abs(values).max(initial=1)
        for name, values in expected.items()
    }
    names = [name for name, array in inputs.items() if array.ndim > 1 and array.size > 1]
    names = [name for name in names if not _is_whole(inputs[name])]
    return [
        Sample("ordinary data", inputs, expected, allowed),
        *(
            _with_outlier(problem, inputs, str(random.choice(names)), factor, random)
            for factor in (_OUTLIERS if names else ())
        ),
    ]


def _with_outlier(
    problem: Problem, ordinary: Arrays, name: str, factor: float, random: np.random.Generator
) -> Sample:
    array = ordinary[name].copy()
    at = tuple(random.integers(array.shape).tolist())
    others = np.delete(array.astype(np.float64), np.ravel_multi_index(at, array.shape))
    with np.errstate(all="ignore"):
        array[at] = factor * abs(others).mean() * random.choice([-1, 1])
    inputs = {**ordinary, name: problem.inputs[name].holding(array)}
    expected, yardstick = problem.reference(inputs), problem.yardstick(inputs)
    # An activation has a rounding error of its own, and may make a number of an infinity.
    allowed = {
        output: problem.tolerance(exact=False)
        * np.maximum(_finite(yardstick[output]), _finite(abs(values)))
        for output, values in expected.items()
    }
    return Sample(f"data with {name}{list(at)} = {float(array[at]):.3g}", inputs, expected, allowed)


def _is_whole(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu"


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)
