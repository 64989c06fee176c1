"""The geometry of operators that take statistics along some axes, for any strides."""

from collections.abc import Collection, Mapping
from typing import Self

import attrs

from kernelry.planning.nests import Loop, Nest, broadcast_strides
from kernelry.problems.tensor import Shape, Tensor
from kernelry.solvers import Buffer


@attrs.frozen
class Groups:
    """A group is the elements that differ only along the folded axes."""

    elements: Mapping[str, Buffer]
    """The operands that passes read and write. The first one's layout decides the loops' order."""

    per_group: Mapping[str, Buffer]

    kept: Nest
    """From group to group."""

    folded: Nest
    """Within a group."""

    @classmethod
    def of(
        cls,
        shape: Shape,
        folded_axes: Collection[int],
        elements: Mapping[str, Buffer],
        per_group: Mapping[str, Buffer],
    ) -> Self:
        """Each buffer's tensor is broadcast to the shape; see `with_axes`."""
        strides = {
            n: broadcast_strides(b.tensor, shape) for n, b in {**elements, **per_group}.items()
        }
        kept = Nest.of(shape, strides, (a for a in range(len(shape)) if a not in folded_axes))
        folded = Nest.of(shape, {name: strides[name] for name in elements}, folded_axes)
        return cls(elements, per_group, kept, folded)

    @property
    def main(self) -> Tensor:
        return next(iter(self.elements.values())).tensor

    @property
    def by_rows(self) -> bool:
        """Whether vectors lie within a group. Otherwise each lane has a group of its own."""
        if not (self.kept.loops and self.folded.loops):
            return bool(self.folded.loops)
        return self.folded.inner.encloses(self.kept.inner) is not True

    @property
    def across(self) -> Loop:
        """A line of evenly spaced groups."""
        return self.kept.inner

    @property
    def along(self) -> Loop:
        """The elements that a group has in one row."""
        return self.folded.inner if self.by_rows else Nest(self.folded.names, ()).inner

    @property
    def lanes(self) -> Loop:
        """What vectors lie along."""
        return self.along if self.by_rows else self.across

    @property
    def rows(self) -> Nest:
        return self.folded.outer if self.by_rows else self.folded

    def lie_without_gaps(self, outer: Loop, inner: Loop) -> bool:
        """Whether, in every operand of the passes, one loop goes on where the other ends."""
        return all(outer.strides[n] == inner.size * inner.strides[n] for n in self.elements)

    @property
    def element_bytes(self) -> int:
        """Of all operands together, without those that are broadcast."""
        tensors = [buffer.tensor for buffer in self.elements.values()]
        most = max(tensor.size for tensor in tensors)
        return sum(tensor.itemsize for tensor in tensors if tensor.size == most)

    @property
    def group_bytes(self) -> int:
        return self.folded.size * self.element_bytes

    @property
    def nbytes(self) -> int:
        return self.kept.size * self.group_bytes


def with_axes(buffer: Buffer, axes: Collection[int]) -> Buffer:
    """With further axes of one element, which have these numbers in the result."""
    tensor = buffer.tensor
    shape, strides = list(tensor.shape), list(tensor.strides)
    for axis in sorted(axes):
        shape.insert(axis, 1)
        strides.insert(axis, 0)
    tensor = attrs.evolve(tensor, shape=tuple(shape), strides=tuple(strides))
    return attrs.evolve(buffer, tensor=tensor)
