"""Steps that run the toy kernels. Unlike those, this module does not import Numba."""

import numpy as np

from kernelry.runtime.devices import cpu
from kernelry.solvers import Buffer, Kernel, NativeStep, private
from kernelry.solvers.buffers import Kind


def operand(name, array):
    return Buffer(Kind.OPERAND, name, cpu().describe(array))


def run(steps, threads=1, **arrays):
    cpu().link(steps, list(arrays), threads)(tuple(arrays.values()))


def affine(x, y, scale=1.0, shift=0.0):
    arguments = {"x": x, "y": y, "scale": float(scale), "shift": float(shift)}
    return NativeStep(Kernel("toy_kernels:affine_kernel"), arguments, y.tensor.size)


def meet(threads, arrived=None, guests=0):
    """Runs a task on each thread, all at once, until the guests have added themselves to `arrived`.

    Returns how many had arrived when each task left, its thread, and its private memory's address.
    """
    arrays = {
        "arrived": np.zeros(1, np.int64) if arrived is None else arrived,
        "seen": np.zeros((threads, 3), np.int64),
    }
    arguments = {name: operand(name, array) for name, array in arrays.items()}
    arguments |= {"own": private("own", 25), "expected": threads + guests}
    run([NativeStep(Kernel("toy_kernels:meeting_kernel"), arguments, threads)], threads, **arrays)
    return arrays["seen"].T.tolist()
