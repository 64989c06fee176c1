"""Plans an element-wise pass: outputs that are one formula of the inputs at the same place."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.planning.map_tiles import Tiling
from kernelry.planning.nests import Nest, broadcast_strides
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, private, table

_OVERRUN_BYTES = 192  # Where an operand has gaps, so much is fetched beyond the end of each run.


def is_streamed(inputs: Iterable[Buffer], outputs: Iterable[Buffer]) -> bool:
    """Whether results should bypass the caches, which they would soon leave anyway."""
    read, written = sum(b.tensor.nbytes for b in inputs), sum(b.tensor.span_bytes for b in outputs)
    return read + written >= costs.STREAMED_BYTES


@attrs.frozen
class Map:
    """The inputs' tensors are broadcast to the outputs' shape, by NumPy's rule.

    Any strides and any types will do. An output may be an input whose elements lie alike.
    """

    inputs: Mapping[str, Buffer]
    outputs: Mapping[str, Buffer]

    cycles: float = 1
    """What the formula takes for one vector."""

    footprint: int = 0
    """The bytes of the whole operation, if this pass shares the caches with others."""

    @property
    def _operands(self) -> dict[str, Buffer]:
        return {**self.outputs, **self.inputs}

    @functools.cached_property
    def nest(self) -> Nest:
        shape = next(iter(self.outputs.values())).tensor.shape
        strides = {name: broadcast_strides(b.tensor, shape) for name, b in self._operands.items()}
        return Nest.of(shape, strides)

    @property
    def is_packed(self) -> bool:
        """Whether all operands are one run of elements, in the same order."""
        return all(set(loop.strides.values()) == {1} for loop in self.nest.loops)

    def _tiling(self, context: Context, dtype: str) -> Tiling:
        lanes = costs.cpu_of(context).target.computing_in(dtype).lanes
        return Tiling.of(self.nest, self.inputs, lanes)

    def seconds(self, context: Context, dtype: str = "float32") -> float:
        """On one core, for a kernel that computes in that type."""
        tensors = [buffer.tensor for buffer in self._operands.values()]
        overrun = self.nest.outer.size * _OVERRUN_BYTES
        moved = sum(min(tensor.span_bytes, tensor.nbytes + overrun) for tensor in tensors)
        footprint = self.footprint or sum(tensor.span_bytes for tensor in tensors)
        memory = costs.memory_cycles(moved, footprint, context)
        return costs.seconds(self._tiling(context, dtype).cycles(self.cycles), memory)

    def step(self, kernel: Kernel, context: Context, **scalars: float) -> NativeStep:
        """The kernel's factory gets a further option, `walk`, for `simd.maps.map_kernel`."""
        tiling, seconds = self._tiling(context, kernel.dtype), self.seconds(context, kernel.dtype)
        rows, columns, tasks = tiling.rows, tiling.columns, costs.task_count(seconds)
        height, width = tiling.tile_shape(ceil_div(self.nest.size, tasks))
        tiles = tiling.tiles(height, width)
        per_task = ceil_div(tiles.size, tasks)
        arguments: dict[str, Any] = {
            **self._operands,
            **{name: float(value) for name, value in scalars.items()},
            "tile_nest": tiles.table(),
            "tile_count": tiles.size,
            "tiles_per_task": per_task,
            "tile_shape": (height, width),
            "tiled_shape": (rows.size, columns.size),
            "tile_strides": table([(rows.strides[n], columns.strides[n]) for n in self._operands]),
            "tile_joined": int(tiling.joined),
            "streaming": int(is_streamed(self.inputs.values(), self.outputs.values())),
        }
        if tiling.joined and tiling.relays:
            arguments["tile_room"] = room = tiling.whole(height) * width + tiling.lanes
            arguments["tile_buffers"] = private("tiles", len(tiling.relays) * room, kernel.dtype)
        accesses = (tuple(map(tiling.access, names)) for names in (self.inputs, self.outputs))
        options = *kernel.options, ("walk", (*accesses, tuple(scalars)))
        kernel = attrs.evolve(kernel, options=options)
        return NativeStep(kernel, arguments, ceil_div(tiles.size, per_task), seconds)
