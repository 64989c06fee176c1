"""A solution is data: steps, the kernels that they run and the memory that they use."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import attrs

from kernelry.solvers.buffers import Buffer, Kind

Items = tuple[tuple[str, Any], ...]


def _items(values: Mapping[str, Any] | Items) -> Items:
    return tuple(dict(values).items())


@attrs.frozen
class Kernel:
    """Names machine code, so that it can be cached, and compiled in another process.

    `factory` is "module:function". It is imported only to compile, and is called with the target
    and the options; it returns a function `(arguments, task, thread)` for Numba to compile.
    The target's vectors hold `dtype`, the type in which the kernel computes.
    """

    factory: str
    options: Items = attrs.field(default=(), converter=_items)
    dtype: str = "float32"


@attrs.frozen
class NativeStep:
    """Calls a kernel once for each task, in any order and on any thread.

    `arguments` maps names to buffers, ints, floats and tuples of ints; the kernel reads them as
    attributes. `seconds` is a guess at the time on one core, which decides whether other threads
    are worth waking. With `when`, the step runs only if that word is not zero.
    """

    kernel: Kernel
    arguments: Items = attrs.field(converter=_items)
    tasks: int = 1
    seconds: float = attrs.field(default=1.0, eq=False)
    when: Buffer | None = None

    keeps_subnormals: bool = False
    """Otherwise they count as zero. It is set for every step of a problem that keeps them."""


@attrs.frozen
class PythonStep:
    """Calls `function(**arguments)`, with each buffer as an array of the device's own kind."""

    function: Callable[..., object]
    arguments: Items = attrs.field(converter=_items)
    when: Buffer | None = None


Step = NativeStep | PythonStep


def _steps(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(steps)


def buffers_of(steps: Iterable[Step]) -> Iterator[Buffer]:
    for step in steps:
        yield from (value for _, value in step.arguments if isinstance(value, Buffer))
        if step.when:
            yield step.when


def sizes_of(steps: Iterable[Step], *kinds: Kind) -> dict[str, int]:
    """The bytes that each named piece of memory of these kinds needs."""
    sizes: dict[str, int] = {}
    for buffer in buffers_of(steps):
        if buffer.kind in kinds:
            sizes[buffer.name] = max(sizes.get(buffer.name, 0), buffer.end)
    return sizes


@attrs.frozen
class Solution:
    """How one problem is solved.

    `prepare` reads only the problem's constants and writes `packed` buffers. A prepared layer runs
    it once, and shares the result among all solutions whose `prepare` is equal; a plain call runs
    it every time, before `steps`.
    """

    steps: tuple[Step, ...] = attrs.field(converter=_steps)
    prepare: tuple[Step, ...] = attrs.field(default=(), converter=_steps)

    def workspace(self, threads: int) -> int:
        """The bytes of scratch memory that a run needs, packed constants aside."""
        steps = self.prepare + self.steps
        own = max((sum(sizes_of([step], Kind.PRIVATE).values()) for step in steps), default=0)
        return sum(sizes_of(steps, Kind.SHARED, Kind.COUNTERS).values()) + threads * own

    def bind(self, scope: str, **operands: Buffer) -> Self:
        """This solution as part of a larger one.

        The named operands are replaced by the buffers given. Its other memory gets `scope` as a
        prefix, so that only parts with the same scope share it.
        """

        def move(buffer: Buffer) -> Buffer:
            if buffer.kind is Kind.OPERAND and buffer.name in operands:
                return attrs.evolve(operands[buffer.name] + buffer.offset, tensor=buffer.tensor)
            if buffer.kind in (Kind.OPERAND, Kind.TABLE):
                return buffer
            return attrs.evolve(buffer, name=f"{scope}.{buffer.name}")

        return self.map_buffers(move)

    def map_buffers(self, function: Callable[[Buffer], Buffer]) -> Self:
        def mapped(step: Step) -> Step:
            arguments = {n: function(v) if isinstance(v, Buffer) else v for n, v in step.arguments}
            return attrs.evolve(step, arguments=arguments, when=step.when and function(step.when))

        return type(self)(map(mapped, self.steps), map(mapped, self.prepare))

    def keeping_subnormals(self) -> Self:
        def keeping(step: Step) -> Step:
            if isinstance(step, NativeStep):
                return attrs.evolve(step, keeps_subnormals=True)
            return step

        return type(self)(map(keeping, self.steps), map(keeping, self.prepare))

    def only_if(self, flag: Buffer) -> Self:
        """This solution as a fallback: it prepares and runs only when the flag is raised."""
        if any(step.when for step in self.steps):
            raise ValueError("a fallback cannot have a fallback of its own")
        return type(self)(attrs.evolve(step, when=flag) for step in self.prepare + self.steps)

    @classmethod
    def chain(cls, *parts: "Solution") -> Self:
        """The parts one after another. Equal preparations are done once."""
        prepare = dict.fromkeys(step for part in parts for step in part.prepare)
        return cls((step for part in parts for step in part.steps), prepare)
