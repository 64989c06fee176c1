"""How the elements of an element-wise pass are cut into tiles of rows and columns.

Vectors run along the columns, which are the first output's innermost loop. An input that does not
suit that has a relay: a way in which `simd.maps` rearranges it, a tile or a square at a time.
"""

from collections.abc import Collection, Mapping
from typing import Self

import attrs

from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.nests import Loop, Nest, known_stride

_SHUFFLED_STRIDES = (-1, 2, 3, 4)  # Whole vectors are loaded, and their lanes are picked.
_FEW = 8  # columns, for which shuffles beat a square
_SHORT_VECTORS = 4  # in a row whose ends cost more than joining it to the next
_JOINED_ELEMENTS = 512
_SQUARES = 8  # along each side of a transposed tile
_CROWDED_STRIDE = 512
_MOST_TRANSPOSED = 16  # inputs: the code for more takes many seconds to compile

_RELAY_CYCLES = {"repeat": 0.5, "weave": 1, "square": 2.5, "transpose": 4, "copy": 2}
_ROW_CYCLES = 6
_TILE_CYCLES = 30


@attrs.frozen
class Tiling:
    outer: Nest
    rows: Loop
    columns: Loop
    inputs: Collection[str]
    lanes: int

    joined: bool
    """Whether a tile's rows follow each other in memory, and so are run as one."""

    relays: Mapping[str, str]

    @classmethod
    def of(cls, nest: Nest, inputs: Collection[str], lanes: int) -> Self:
        rest = nest.outer
        columns = nest.inner if nest.loops else Loop(1, dict.fromkeys(nest.names, 1))
        short = columns.size < lanes
        near = (0, 1) if short else (0, 1, *_SHUFFLED_STRIDES)
        far = [name for name in inputs if columns.strides[name] not in near]
        crossing = (loop for name in far for loop in rest.loops if loop.strides[name] == 1)
        rows = next(crossing, rest.inner)
        outer = Nest.merged(rest.names, (loop for loop in rest.loops if loop is not rows))
        squares = {name: "square" for name in far if rows.strides[name] == 1}
        if len(squares) > _MOST_TRANSPOSED:
            squares = {}

        def joining(name: str) -> str:
            if rows.strides[name] == 1 and columns.size <= _FEW:
                return "weave"
            return "transpose" if name in squares else "copy" if rows.strides[name] else "repeat"

        strides = columns.strides.items()
        joins = {n: joining(n) for n, step in strides if rows.strides[n] != step * columns.size}
        joined = (
            rows.size > 1
            and columns.size < _SHORT_VECTORS * lanes
            and all(n in inputs and (short or way == "repeat") for n, way in joins.items())
        )
        return cls(outer, rows, columns, inputs, lanes, joined, joins if joined else squares)

    def access(self, name: str) -> tuple[str, str | None, int | None]:
        """The operand's name, its relay, and the number that its code is specialised on."""
        relay, stride = self.relays.get(name), self.columns.strides[name]
        if relay in ("weave", "transpose", "square"):
            return name, relay, self.columns.size if relay == "weave" else None
        shuffled = name in self.inputs and not relay and stride in _SHUFFLED_STRIDES
        return name, relay, stride if shuffled else known_stride(stride)

    def whole(self, count: int) -> int:
        """Rounded up to whole vectors."""
        return ceil_div(count, self.lanes) * self.lanes

    def tile_shape(self, elements: int) -> tuple[int, int]:
        """For tasks of about so many elements."""
        rows, columns = self.rows.size, self.columns.size
        if self.joined:
            return min(self.whole(ceil_div(_JOINED_ELEMENTS, columns)), rows), columns
        if self.relays:
            # Tiles are run downwards, which is slow if the result's rows share a few cache sets.
            crowded = self.rows.strides[self.outer.names[0]] % _CROWDED_STRIDE == 0
            down, along = (1, _SQUARES**2) if crowded else (_SQUARES, _SQUARES)
            height = even_block(rows, down * self.lanes)
            return self.whole(height), self.whole(even_block(columns, along * self.lanes))
        if (
            rows <= max(_SHUFFLED_STRIDES) and 1 in self.rows.strides.values()
        ):  # These rows share cache lines.
            return rows, min(2 * _JOINED_ELEMENTS, columns)
        width = min(self.whole(even_block(columns, elements)), columns)
        return even_block(rows, elements // width), width

    def tiles(self, height: int, width: int) -> Nest:
        """Two further operands count a tile's first row and its first column."""

        def blocks(loop: Loop, size: int, row: int = 0, column: int = 0) -> Loop:
            strides = {**loop.strides, "first row": row, "first column": column}
            return Loop(ceil_div(loop.size, size), {name: size * s for name, s in strides.items()})

        loops = [blocks(loop, 1) for loop in self.outer.loops]
        loops += blocks(self.rows, height, row=1), blocks(self.columns, width, column=1)
        return Nest.merged(loops[-1].strides, loops)

    def cycles(self, formula: float) -> float:
        """For all tiles, if the formula takes that many for a vector and memory is no limit."""
        rows, columns = self.rows.size, self.whole(self.columns.size)
        direct = [self.access(name)[2] for name in self.outer.names if name not in self.relays]
        each = formula + sum(self.lanes if known is None else abs(known) / 2 for known in direct)
        vectors = rows * (self.columns.size if self.joined else columns) / self.lanes
        plane = vectors * each + _TILE_CYCLES
        for relay in self.relays.values():
            partial = relay in ("square", "transpose", "copy")  # These handle each row by itself.
            count = self.whole(rows) * (columns if partial else self.columns.size) / self.lanes
            shuffles = self.columns.size / 2 if relay == "weave" else 0
            plane += (_RELAY_CYCLES[relay] + shuffles) * count
        if not self.joined and (not self.relays or min(rows, self.columns.size) < self.lanes):
            plane += _ROW_CYCLES * rows * (columns / self.lanes if self.relays else 1)
        return plane * self.outer.size
