"""Tells whether a result can go straight into an array of the caller's."""

from kernelry.runtime.objects import Array, items_of, words
from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, Variable, loop, staged, when
from kernelry.simd.system import call_python


def free_kernel(target: Target) -> KernelFunction:
    @staged
    def is_free(arguments: Value) -> Value:
        given = words(arguments)
        array, (others, count) = Array(given[0]), items_of(given[1])
        replaceable, _ = items_of(given[2])
        (low, high), free = array.bounds(), Variable(array.is_writable)
        for at in loop(count):
            other = Array(others[at])
            start, end = other.bounds()
            with when((start < high) & (low < end)):
                allowed = call_python("PyObject_IsTrue", replaceable[at]).to("int32") == 1
                free.value &= allowed & (other.address == array.address)
        return call_python("PyBool_FromLong", free.value.to("int64"))

    return lambda _, arguments, count: is_free(arguments)
