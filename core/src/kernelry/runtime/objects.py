"""Python's objects in staged code, as the C interfaces of Python and NumPy 2 lay them out."""

from kernelry.simd import Pointer, Value, Variable, loop, maximum, minimum

WRITEABLE = 0x400


def words(address: Value) -> Pointer:
    return Pointer.at(address, "int64")


def fields_of(item: Value) -> Pointer:
    """The words after the header, whose last word is the type."""
    return words(item + object.__basicsize__)


def items_of(a_tuple: Value) -> tuple[Pointer, Value]:
    """Where its items are, and their number."""
    return words(a_tuple + tuple.__basicsize__), fields_of(a_tuple)[0]


class Array:
    """A NumPy array."""

    def __init__(self, item: Value) -> None:
        fields = fields_of(item)
        self.address, self.rank = fields[0], fields[1].to("int32").to("int64")
        self.shape, self.strides = words(fields[2]), words(fields[3])
        self.is_writable = (fields[6] & WRITEABLE) != 0
        self._dtype = fields_of(fields[5])

    @property
    def dtype(self) -> Value:
        """A word with the type's letters, byte order and number."""
        return self._dtype[1]

    def bounds(self) -> tuple[Value, Value]:
        """The address of its lowest byte, and the one past its highest."""
        low, high = Variable(self.address), Variable(self.address + self._dtype[3])
        for axis in loop(self.rank):
            reach = (self.shape[axis] - 1) * self.strides[axis]
            low.value += minimum(reach, 0)
            high.value += maximum(reach, 0)
        return low.value, high.value
