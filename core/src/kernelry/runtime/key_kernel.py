"""Writes down a call's arguments as bytes, under which its plan is filed."""

from kernelry.runtime.objects import Array, fields_of, items_of, words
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


def _note(kind: str, item: Value, key: _Words, queue: _Words) -> Value | bool:
    """Adds the item to the key, and what it holds to the queue. Returns whether that worked."""
    spare = stack(3, "int64")
    spare[0] = 0
    match kind:
        case "ndarray":
            array = Array(item)
            key.append(array.dtype)
            key.append(array.rank)
            key.extend(array.shape, array.rank)
            key.extend(array.strides, array.rank)
        case "tuple" | "list":
            items, count = items_of(item)
            key.append(count)
            queue.extend(items if kind == "tuple" else words(fields_of(item)[1]), count)
        case "dict":
            key.append(call_python("PyDict_Size", item))
            places = [(spare + word).address for word in range(3)]
            for _ in loop_while(lambda: call_python("PyDict_Next", item, *places).to("int32") != 0):
                queue.extend(spare + 1, 2)
        case "str":
            text = call_python("PyUnicode_AsUTF8AndSize", item, spare.address)
            key.append(spare[0])
            key.extend(Pointer.at(text, "int8"), spare[0])
            return text != 0
        case "int":
            key.append(call_python("PyLong_AsLongLongAndOverflow", item, spare.address))
            return spare[0] == 0
        case "float":
            key.append(fields_of(item)[0])
        case "bool" | "NoneType":
            key.append(item)
    return True


def key_kernel(target: Target, *, kinds: tuple[str, ...]) -> KernelFunction:
    """Its first word is a tuple of the types with those names, and None."""

    @staged
    def write(constants: Value, arguments: Value, count: Value) -> Value:
        (types, _), key, queue = items_of(constants), _Words(), _Words()
        done, known, result = Variable(0), Variable(True), Variable(0)
        for number in loop(count):
            queue.append(words(arguments)[number])
            for _ in loop_while(
                lambda: (done.value < queue.count.value) & queue.fits & known.value
            ):
                item = queue.start[done.value]
                key.append(its_type := fields_of(item)[-1])
                done.value, known.value = done.value + 1, False
                for at, kind in enumerate(kinds):
                    # Among the options, an array's values would count.
                    admitted = number < _ARRAY_ARGUMENTS if kind == "ndarray" else True
                    with when((its_type == types[at]) & admitted):
                        known.value = _note(kind, item, key, queue)
        for whole in branch(known.value & key.fits & queue.fits):
            if whole:
                size = 8 * key.count.value
                result.value = call_python("PyBytes_FromStringAndSize", key.start.address, size)
            else:
                call_python("PyErr_Clear")
                result.value = types[len(kinds)]
                call_python("Py_IncRef", result.value)
        return result.value

    return lambda constants, arguments, count: write(constants, arguments, count)
