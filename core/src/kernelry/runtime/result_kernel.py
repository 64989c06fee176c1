"""Makes a call's result and runs its program, without a Python frame between them."""

from kernelry.runtime.objects import WRITEABLE, Array, items_of, words
from kernelry.runtime.target import Target
from kernelry.runtime.workspace import ALIGNMENT
from kernelry.simd import KernelFunction, Value, Variable, branch, loop, select, stack, staged, when
from kernelry.simd.system import call, call_python

_ARRAY_TYPE, _NEW_FROM_DESCR, _SET_BASE_OBJECT = 2, 94, 282  # places in NumPy's C interface


def allocate_kernel(target: Target) -> KernelFunction:
    """Its first word is the capsule of NumPy's C interface."""

    @staged
    def allocate(capsule: Value, arguments: Value) -> Value:
        numpy = words(call_python("PyCapsule_GetPointer", capsule, 0))
        dtype, form = words(arguments)[0], words(Array(words(arguments)[1]).address)
        length, first, rank = form[0], form[1], form[2]

        def new(*layout: Value | int) -> Value:
            call_python("Py_IncRef", dtype)  # The array takes this reference.
            return call(numpy[_NEW_FROM_DESCR], numpy[_ARRAY_TYPE], dtype, *layout, 0)

        result, layout = Variable(0), (rank, (form + 3).address, (form + 3 + rank).address)
        for inside in branch(length > 0):
            if not inside:
                result.value = new(*layout, 0, 0)
                continue
            memory = new(1, form.address, 0, 0, 0)
            with when(memory != 0):
                start = (Array(memory).address + ALIGNMENT - 1) & -ALIGNMENT
                result.value = new(*layout, start + first, WRITEABLE)
                for made in branch(result.value != 0):
                    if made:
                        call(numpy[_SET_BASE_OBJECT], result.value, memory)
                    else:
                        call_python("Py_DecRef", memory)
        return result.value

    return lambda capsule, arguments, count: allocate(capsule, arguments)


def apply_kernel(target: Target) -> KernelFunction:
    """Where a call fails, it has set Python's error and returned 0, and so does this."""

    @staged
    def apply(arguments: Value) -> Value:
        allocate, program, arrays = (words(arguments)[at] for at in range(3))
        result, outcome = call_python("PyObject_CallNoArgs", allocate), Variable(0)
        count = call_python("PyDict_Size", arrays)
        with when(result != 0):
            operands = call_python("PyTuple_New", count + 1)
            with when(operands != 0):
                (items, _), cursor = items_of(operands), stack(1, "int64")
                items[0], cursor[0] = result, 0
                for at in loop(1, count + 1):
                    call_python("PyDict_Next", arrays, cursor.address, 0, (items + at).address)
                for at in loop(count + 1):
                    call_python("Py_IncRef", items[at])
                outcome.value = call_python("PyObject_CallOneArg", program, operands)
                call_python("Py_DecRef", operands)
        call_python("Py_DecRef", select(outcome.value == 0, result, outcome.value))
        return select(outcome.value == 0, 0, result)

    return lambda _, arguments, count: apply(arguments)
