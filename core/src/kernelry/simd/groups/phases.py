"""Makes a kernel of an operator's `Formulas`."""

import functools
from collections.abc import Callable
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd.control import when
from kernelry.simd.groups.blocks import Access, Block
from kernelry.simd.groups.columns import sweep_columns
from kernelry.simd.groups.folds import Formulas
from kernelry.simd.groups.rows import sweep_rows
from kernelry.simd.memory import finish_streaming
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.values import Value


def grouped(write: Callable[..., Formulas]) -> Callable[..., KernelFunction]:
    """Turns a function from a `Recipe`'s options to its formulas into a kernel factory.

    The phases are the start, and each pass's sweep and conclusion. A step runs all of them or one.
    """

    @functools.wraps(write)
    def factory(
        target: Target,
        by_rows: bool,
        elements: Access,
        per_group: Access,
        slots: tuple[int, int],
        streaming: bool,
        **options: Any,
    ) -> KernelFunction:
        formulas, sweep = write(**options), sweep_rows if by_rows else sweep_columns

        @staged
        def run_phases(a: Any, task: Value) -> None:
            block = Block(a, task, elements, per_group, slots)
            phases = [functools.partial(block.conclude, formulas.start)]
            for stage in formulas.passes:
                last = stage is formulas.passes[-1]
                phases.append(functools.partial(sweep, block, stage, streaming and last))
                phases.append(functools.partial(block.conclude, stage.then, stage))
            for number, phase in enumerate(phases):
                with when((a.phases >> number) & 1 != 0):
                    phase()
            if streaming:
                finish_streaming()

        return lambda a, task, thread: run_phases(a, task)

    return factory
