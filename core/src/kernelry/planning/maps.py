"""Plans an element-wise pass: outputs that are one formula of the inputs at the same place.

The elements are cut into tiles of rows and columns, and vectors run along the columns, which are
the first output's innermost loop. An input that does not suit that is first copied, a tile at a
time, into a small buffer. `simd.maps` has the kernel, and `simd.relays` the ways to copy.
"""

import functools
from collections.abc import Mapping
from typing import Any

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.nests import Loop, Nest, broadcast_strides, known_stride
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, private, table

_SHUFFLED_STRIDES = (-1, 2, 3, 4)  # Whole vectors are loaded, and their lanes are picked.
_MOST_WOVEN = 4
_SHORT_VECTORS = 4  # in a row whose ends cost more than joining it to the next
_JOINED_ELEMENTS = 512
_SQUARES_BYTES = 16 << 10  # of all transposed tiles, which stay in L1
_TASK_CYCLES = 5000
_MOST_TASKS = 1024

_RELAY_CYCLES = {None: 0, "repeat": 0, "weave": 2, "transpose": 3, "copy": 4}
_ROW_CYCLES = 4


@attrs.frozen
class _Tiling:
    outer: Nest
    rows: Loop
    columns: Loop

    joined: bool
    """Whether a tile's rows follow each other in memory, and so are run as one."""

    relays: Mapping[str, str]
    """For the inputs that go through a buffer, how they get there."""

    def access(self, name: str, is_input: bool) -> tuple[str | None, int | None]:
        """The operand's relay, and the number that its code is specialised on."""
        relay, stride = self.relays.get(name), self.columns.strides[name]
        if relay in ("weave", "transpose"):
            return relay, self.columns.size if relay == "weave" else None
        shuffled = is_input and not relay and stride in _SHUFFLED_STRIDES
        return relay, stride if shuffled else known_stride(stride)


@attrs.frozen
class Map:
    """The inputs' tensors are broadcast to the outputs' shape, by NumPy's rule.

    Any strides and any types will do. An output may be an input whose elements lie alike.
    """

    inputs: Mapping[str, Buffer]
    outputs: Mapping[str, Buffer]

    cycles: float = 1
    """What the formula takes for one vector."""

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

    def _tiling(self, lanes: int) -> _Tiling:
        columns, rest = self.nest.inner, self.nest.outer
        if not self.nest.loops:
            columns = Loop(1, dict.fromkeys(rest.names, 1))
        short = columns.size < lanes
        near = (0, 1) if short else (0, 1, *_SHUFFLED_STRIDES)
        far = [name for name in self.inputs if columns.strides[name] not in near]
        crossing = (loop for name in far for loop in rest.loops if loop.strides[name] == 1)
        rows = next(crossing, rest.inner)
        outer = Nest.merged(rest.names, (loop for loop in rest.loops if loop is not rows))
        relays = {name: "transpose" for name in far if rows.strides[name] == 1}

        apart = [n for n, s in columns.strides.items() if rows.strides[n] != s * columns.size]
        joins = {
            name: relays.get(name, "copy" if rows.strides[name] else "repeat") for name in apart
        }
        joined = (
            rows.size > 1
            and columns.size < _SHORT_VECTORS * lanes
            and self.outputs.keys().isdisjoint(apart)
            and (short or "copy" not in joins.values())
        )
        if joined and columns.size <= _MOST_WOVEN:
            joins |= {name: "weave" for name in apart if rows.strides[name] == 1}
        return _Tiling(outer, rows, columns, joined, joins if joined else relays)

    def seconds(self, context: Context, dtype: str = "float32") -> float:
        """On one core, for a kernel that computes in that type."""
        lanes = costs.cpu_of(context).target.computing_in(dtype).lanes
        tiling, nbytes = self._tiling(lanes), self._nbytes
        each = self.cycles
        for name in self._operands:
            relay, known = tiling.access(name, name in self.inputs)
            each += _RELAY_CYCLES[relay] + (0.5 if relay else lanes if known is None else known / 2)
        run = _JOINED_ELEMENTS if tiling.joined else tiling.columns.size
        compute = self.nest.size / run * (ceil_div(run, lanes) * each + _ROW_CYCLES)
        return costs.seconds(compute, costs.memory_cycles(nbytes, nbytes, context))

    @property
    def _nbytes(self) -> int:
        return sum(buffer.tensor.nbytes for buffer in self._operands.values())

    def step(self, kernel: Kernel, context: Context, **scalars: float) -> NativeStep:
        """The kernel's factory gets a further option, `walk`, for `simd.maps.map_kernel`."""
        target = costs.cpu_of(context).target.computing_in(kernel.dtype)
        tiling, seconds = self._tiling(target.lanes), self.seconds(context, kernel.dtype)
        rows, columns = tiling.rows, tiling.columns
        tasks = min(max(int(seconds / costs.CYCLE / _TASK_CYCLES), 1), _MOST_TASKS)
        height, width = _tile_shape(tiling, ceil_div(self.nest.size, tasks), target)
        tiles = _tiles(tiling, height, width)
        per_task = ceil_div(tiles.size, tasks)
        room = (_whole(height, target.lanes) + 1) * width + target.lanes
        room = _whole(room, target.lanes)
        walk = (
            tuple((name, *tiling.access(name, True)) for name in self.inputs),
            tuple((name, *tiling.access(name, False)) for name in self.outputs),
            tuple(scalars),
        )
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
        }
        if tiling.relays:
            arguments["tile_room"] = room
            arguments["tile_buffers"] = private("tiles", len(tiling.relays) * room, kernel.dtype)
        kernel = attrs.evolve(kernel, options=(*kernel.options, ("walk", walk)))
        return NativeStep(kernel, arguments, ceil_div(tiles.size, per_task), seconds)


def _whole(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


def _tile_shape(tiling: _Tiling, task: int, target: Any) -> tuple[int, int]:
    """For tasks of about so many elements."""
    rows, columns, lanes = tiling.rows.size, tiling.columns.size, target.lanes
    transposed = list(tiling.relays.values()).count("transpose")
    squares = _SQUARES_BYTES // target.vector_bytes * lanes // max(transposed, 1)
    if tiling.joined:
        height = (squares if transposed else _JOINED_ELEMENTS) // columns
        return min(_whole(max(height, 1), lanes), rows), columns
    if transposed:
        height = _whole(even_block(rows, 4 * lanes), lanes)
        return height, _whole(even_block(columns, squares // height), lanes)
    if rows <= _MOST_WOVEN and 1 in tiling.rows.strides.values():  # They share cache lines.
        return rows, min(squares // _MOST_WOVEN, columns)
    width = min(_whole(even_block(columns, task), 4 * lanes), columns)
    return even_block(rows, task // width), width


def _tiles(tiling: _Tiling, height: int, width: int) -> Nest:
    """Two further operands count a tile's first row and its first column."""

    def blocks(loop: Loop, size: int, row: int = 0, column: int = 0) -> Loop:
        strides = {**loop.strides, "first row": row, "first column": column}
        return Loop(ceil_div(loop.size, size), {name: size * s for name, s in strides.items()})

    loops = [blocks(loop, 1) for loop in tiling.outer.loops]
    loops += blocks(tiling.rows, height, row=1), blocks(tiling.columns, width, column=1)
    return Nest.merged(loops[-1].strides, loops)
