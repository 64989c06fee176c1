"""Seeded arrays on which candidates run, and the reference that they are checked against."""

import functools
import math
from collections.abc import Callable

import numpy as np

from kernelry.problems import Problem
from kernelry.runtime.device import Device
from kernelry.runtime.devices import cpu
from kernelry.runtime.loading import load, load_prepared
from kernelry.solvers import Context, Solution
from kernelry.solvers.solver import SolverError

Run = Callable[[], object]

_SPREAD = 2.0  # of the sums: wide enough to reach an activation's bends, too narrow to saturate it


def check_room(problem: Problem, device: Device) -> None:
    """Refuse a problem whose arrays, or whose float64 reference, cannot fit."""
    inputs, outputs = problem.inputs.values(), problem.outputs.values()
    arrays = sum(t.span_bytes for t in inputs) + 2 * sum(t.span_bytes for t in outputs)
    device.check_room(str(problem), arrays)
    reference = 16 * sum(t.size for t in inputs) + 24 * sum(t.size for t in outputs)
    cpu().check_room(f"checking {problem}", reference + (arrays if device is cpu() else 0))


class Bench:
    def __init__(self, problem: Problem, device: Device) -> None:
        check_room(problem, device)
        self._problem, self._device = problem, device
        values = problem.sample(np.random.default_rng(0), _SPREAD)
        self._values = {name: t.holding(values[name]) for name, t in problem.inputs.items()}
        self._expected = problem.reference(self._values)
        # Such as the 0 / 0 of a constant row without eps. Any value passes there.
        self._undefined = {
            name: ~finite
            for name, array in self._expected.items()
            if not (finite := np.isfinite(array)).all()
        }
        for name, undefined in self._undefined.items():
            self._expected[name] = np.where(undefined, 0, self._expected[name])
        self._largest = {name: _largest(array) for name, array in self._expected.items()}
        self._inputs = {n: device.upload(self._values[n], t) for n, t in problem.inputs.items()}
        self._outputs = {name: device.empty(t) for name, t in problem.outputs.items()}
        self._blanks = {name: device.upload(t.blank(), t) for name, t in problem.outputs.items()}

    def load(self, solution: Solution, context: Context) -> Run:
        """The solution on these arrays, as a prepared layer or a plain call would run it."""
        arrays = self._outputs | self._inputs
        if context.prepared:
            constants = {n: arrays.pop(n) for n in self._problem.constants if n in arrays}
            program = load_prepared(solution, list(arrays), constants, context)
        else:
            program = load(solution, list(arrays), context)
        return functools.partial(program, tuple(arrays.values()))

    def verify(self, run: Run, exact: bool) -> None:
        """Run it once, and raise `SolverError` unless it keeps the promise of accuracy."""
        device, tolerance = self._device, self._problem.tolerance(exact)
        for name, blank in self._blanks.items():
            device.copy(self._outputs[name], blank)
        run()
        if changed := self.restore_inputs():
            raise SolverError(f"it changed its input {changed[0]}")
        for name, expected in self._expected.items():
            found = device.download(self._outputs[name]).astype(np.float64)
            if name in self._undefined:
                found[self._undefined[name]] = 0
            error = _largest(found - expected)
            if not math.isfinite(error):
                raise SolverError(f"it left NaN or infinity in {name}, or did not write all of it")
            if error and self._problem.outputs[name].is_whole:
                raise SolverError(f"wrong result: {name} is off by {error:.0f}")
            if error > tolerance * self._largest[name]:
                scale = max(self._largest[name], self._sums[name])
                if error > tolerance * scale:
                    raise SolverError(
                        f"wrong result: {name} is off by {error:.1e}, and {tolerance * scale:.1e} "
                        "is allowed"
                    )

    def restore_inputs(self) -> list[str]:
        """Undo what a faulty candidate wrote to the inputs, and name those."""
        device, changed = self._device, []
        for name, tensor in self._problem.inputs.items():
            if not np.array_equal(device.download(self._inputs[name]), self._values[name]):
                device.copy(self._inputs[name], device.upload(self._values[name], tensor))
                changed.append(name)
        return changed

    @functools.cached_property
    def _sums(self) -> dict[str, float]:
        """How large such random sums get, which is what rounding errors grow with.

        The outputs are smaller if an activation squashes them, or if a few cancel by chance.
        """
        share = min(1, 6 / math.sqrt(self._problem.terms))
        return {n: share * _largest(a) for n, a in self._problem.yardstick(self._values).items()}


def _largest(array: np.ndarray) -> float:
    """The largest magnitude, or NaN, without a temporary array."""
    return float(np.maximum(array.max(), -array.min()))
