"""Writes down a call's arguments as bytes, under which its plan is filed."""

from kernelry.runtime.natives import KEYED
from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    branch,
    loop,
    loop_while,
    minimum,
    stack,
    staged,
    when,
)
from kernelry.simd.system import call_python

_ROOM = 1024  # words
_ARRAY_ARGUMENTS = 2


class _Words:
    """A list on the stack. Past its room, it only counts."""

    def __init__(self) -> None:
        self.start, self.count = stack(_ROOM + 1, "int64"), Variable(0)

    def append(self, word: Value) -> None:
        self.start[minimum(self.count.value, _ROOM)] = word
        self.count.value += 1

    def extend(self, items: Pointer, count: Value | int) -> None:
        for at in loop(minimum(count, _ROOM + 1)):
            self.append(items[at].to("int64"))

    @property
    def fits(self) -> Value:
        return self.count.value <= _ROOM

    def spoil(self) -> None:
        self.count.value = _ROOM + 1


def _words(address: Value) -> Pointer:
    return Pointer.at(address, "int64")


def key_kernel(target: Target, *, items: int, data: int) -> KernelFunction:
    def describe(array: Value, key: _Words) -> None:
        # After its address, NumPy's C interface has the rank, shape, strides, base and type.
        fields = _words(array + data)
        rank = (fields + 1).view("int32")[0].to("int64")
        key.append(rank)
        key.extend(_words(fields[2]), rank)
        key.extend(_words(fields[3]), rank)
        key.append(_words(fields[5] + data)[1])  # the type's letters, byte order and number

    def note(item: Value, types: Pointer, may_be_array: Value, key: _Words, queue: _Words) -> None:
        """What a container holds goes to the queue."""
        kind, known = _words(item + data)[-1], Variable(False)
        spare = stack(3, "int64")
        spare[0] = 0
        key.append(kind)
        for at, python_type in enumerate(KEYED):
            with when(kind == types[at]):
                known.value = may_be_array if at == 0 else True
                if at == 0:
                    describe(item, key)
                elif python_type in (tuple, list):
                    size = _words(item + data)[0]
                    key.append(size)
                    first = item + items if python_type is tuple else _words(item + data)[1]
                    queue.extend(_words(first), size)
                elif python_type is dict:
                    key.append(call_python("PyDict_Size", item))
                    places = [(spare + word).address for word in range(3)]
                    for _ in loop_while(
                        lambda: call_python("PyDict_Next", item, *places).to("int32") != 0
                    ):
                        queue.extend(spare + 1, 2)
                elif python_type is str:
                    text = call_python("PyUnicode_AsUTF8AndSize", item, spare.address)
                    known.value = text != 0
                    with when(known.value):
                        key.append(spare[0])
                        key.extend(Pointer.at(text, "int8"), spare[0])
                elif python_type is int:
                    key.append(call_python("PyLong_AsLongLongAndOverflow", item, spare.address))
                    known.value = spare[0] == 0
                else:
                    key.append(_words(item + data)[0] if python_type is float else item)
        with when(~known.value):
            key.spoil()

    @staged
    def write(types: Value, arguments: Value, count: Value) -> Value:
        key, queue, result = _Words(), _Words(), Variable(0)
        done = Variable(0)
        for number in loop(count):
            queue.append(_words(arguments)[number])
            for _ in loop_while(lambda: (done.value < queue.count.value) & queue.fits & key.fits):
                may_be_array = number < _ARRAY_ARGUMENTS
                note(queue.start[done.value], _words(types + items), may_be_array, key, queue)
                done.value += 1
        for fits in branch(key.fits & queue.fits):
            if fits:
                size = 8 * key.count.value
                result.value = call_python("PyBytes_FromStringAndSize", key.start.address, size)
            else:
                call_python("PyErr_Clear")
                result.value = _words(types + items)[len(KEYED)]
                call_python("Py_IncRef", result.value)
        return result.value

    return lambda types, arguments, count: write(types, arguments, count)
