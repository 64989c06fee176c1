"""Cuts a product into blocks and tasks, for `blocks_kernel` to run."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import attrs

from kernelry.planning.costs import ceil_div, even_block
from kernelry.solvers import Kernel, NativeStep, private, shared
from kernelry_matmul.product import RESULTS, ROLES, Matrices, Product, dense_steps

_MOST_BLOCKS = 128  # that are added one after another: more would lose accuracy
_ENOUGH_TASKS = 64
_TASK_RESULTS = 48, 256  # the rows and columns that are worth a task, unless the sum is split
_SHORTEST_PART = 1024
_PART_PRODUCTS = 1 << 16
_TASK_SECONDS = 4e-6  # for a group of small matrices
_WAITING_BYTES = 512 << 10


def round_up(total: int, unit: int) -> int:
    return ceil_div(total, unit) * unit


def copy_cycles(source: Matrices, rows: int, columns: int, lanes: int) -> float:
    """For `views_kernel.copy_matrix`."""
    vectors = ceil_div(columns, lanes)
    if source.across != 1 and source.down == 1:
        return vectors * round_up(rows, lanes) * 4
    return rows * (2 + vectors * (1.5 if source.across in (0, 1) else 3 * lanes))


@attrs.frozen
class Blocks:
    """The columns come in panels, of which the first `wide` have a vector more than `narrow`."""

    product: Product
    lanes: int
    panels: int
    narrow: int
    wide: int

    most_depth: int
    """Of a block of the sum."""

    most_panels: int
    """In a task."""

    strip_rows: int

    strip_dtype: str | None
    """That of the copy of each strip of the left side; None reads it in place."""

    depth_unit: int = 1

    @functools.cached_property
    def block_depth(self) -> int:
        depth = self.product.depth
        even = round_up(even_block(depth, self.most_depth), max(self.depth_unit, self.lanes))
        return min(even, self.most_depth, round_up(depth, self.depth_unit))

    @functools.cached_property
    def part_depth(self) -> int:
        """A sum is split to stay accurate, or so that threads can share a small result."""
        p, blocks = self.product, ceil_div(self.product.depth, self.block_depth)
        tasks = p.count * ceil_div(p.rows, _TASK_RESULTS[0]) * ceil_div(p.columns, _TASK_RESULTS[1])
        worthwhile = min(p.depth // _SHORTEST_PART, p.rows * p.depth * p.columns // _PART_PRODUCTS)
        wanted = max(min(_ENOUGH_TASKS // tasks, worthwhile), 1)
        parts = max(1 << wanted.bit_length() - 1, ceil_div(blocks, _MOST_BLOCKS))
        return ceil_div(blocks, parts) * self.block_depth

    @property
    def parts(self) -> int:
        return ceil_div(self.product.depth, self.part_depth)

    @property
    def width(self) -> int:
        return self.narrow + self.lanes * bool(self.wide)

    @property
    def task_columns(self) -> int:
        return even_block(self.panels, self.most_panels) * self.width

    @property
    def strip_pitch(self) -> int:
        """An odd number of cache lines, so that rows do not compete for the same sets."""
        line = 32 if self.strip_dtype == "bfloat16" else 16
        return round_up(self.block_depth, line) | line

    def cycles(self) -> float:
        """For all but the products and the right side's copies."""
        p, y = self.product, self.product["y"]
        blocks = ceil_div(p.depth, self.block_depth)
        strips = ceil_div(p.rows, self.strip_rows)
        each = 40 * strips * blocks
        if self.strip_dtype:
            each += copy_cycles(p["left"], p.rows, p.depth, self.lanes)
        vectors = p.rows * ceil_div(p.columns, self.lanes)
        finishing = 2 * self.parts * vectors + (y.across != 1) * 2 * p.rows * p.columns
        return p.count * (ceil_div(self.panels, self.most_panels) * each + finishing) + 200

    def steps(
        self,
        factory: str,
        tile: Mapping[str, Any],
        own: Mapping[str, Any],
        threads: int,
        seconds: float,
    ) -> list[NativeStep]:
        """The kernel gets the option `activation` besides `tile`, and its `own` arguments."""
        p, last_steps, part_step = self.product, [], 0
        if self.parts > 1:
            steps = dense_steps(p.batch, p.rows * p.columns)
            part_step = round_up(p.count * p.rows * p.columns, 16) | 16
            partials = shared("partials", self.parts * part_step, p.sum_dtype)
            last_steps = [self._add_parts({"partials": partials, "part_step": part_step})]
            factors = {role: p[role] for role in ("left", "right")}
            matrices = factors | {"y": Matrices(partials, steps, p.columns, 1)}
            p = attrs.evolve(p, matrices=matrices, activation=None)
        if "bias" in p.matrices and p["bias"].across == 1 and p.dtype == p.sum_dtype:
            matrices = {"start" if role == "bias" else role: m for role, m in p.matrices.items()}
            p = attrs.evolve(p, matrices=matrices)
        sums_in_y = p["y"].across == 1 and p["y"].buffer.tensor.dtype == p.sum_dtype
        waits = not sums_in_y and self.part_depth > self.block_depth
        pitch = self.task_columns + self.lanes
        most_rows = max(_WAITING_BYTES * self.lanes // 64 // pitch, 16) if waits else p.rows
        shares = self._share(most_rows, threads, seconds)
        rows = ceil_div(p.rows, shares["row_blocks"])
        strip_rows = self._even_strip(rows)
        kept_rows = 0 if sums_in_y else round_up(rows, strip_rows) if waits else strip_rows
        arguments = {
            **p.arguments(ROLES),
            **self.panel_arguments(),
            **shares,
            **own,
            "parts": self.parts,
            "part_depth": self.part_depth,
            "part_step": part_step,
            "strip_rows": strip_rows,
            "strip_pitch": self.strip_pitch,
            "sums": private("sums", kept_rows * pitch + 1, p.sum_dtype),
            "sums_pitch": pitch,
            "sums_step": pitch * waits,
            "sums_in_y": sums_in_y,
            "unfinished": not sums_in_y
            or bool(p.activation or p.matrices.keys() & {"bias", "addend"}),
        }
        if self.strip_dtype:
            arguments["strip"] = private("strip", strip_rows * self.strip_pitch, self.strip_dtype)
        tasks = shares["groups"] * self.parts * shares["column_blocks"] * shares["row_blocks"]
        whole = tasks == shares["groups"] and p.depth <= self.block_depth and p.rows <= strip_rows
        copies = self.strip_dtype or own
        small = whole and not copies and p.count > 16 and seconds < 3e-7 * p.count
        kernel = Kernel(factory, {**tile, "activation": p.activation, "small": small}, p.sum_dtype)
        return [NativeStep(kernel, arguments, tasks, seconds), *last_steps]

    def panel_arguments(self) -> dict[str, int]:
        names = "panels", "narrow", "wide", "block_depth", "depth_unit"
        return {name: getattr(self, name) for name in names}

    def _even_strip(self, rows: int) -> int:
        return even_block(rows, self.strip_rows)

    def _share(self, most_rows: int, threads: int, seconds: float) -> dict[str, int]:
        """The tasks with which the threads finish soonest."""
        p = self.product
        groups = min(p.count, round_up(int(seconds / _TASK_SECONDS) + 1, threads))
        least = ceil_div(p.rows, most_rows), ceil_div(self.panels, self.most_panels)

        def time(blocks: tuple[int, int]) -> float:
            tasks = groups * self.parts * blocks[0] * blocks[1]
            # Each block of rows reads the right side again, and each of columns the left.
            task = (ceil_div(p.rows, blocks[0]) + 10) * (self.panels * self.width / blocks[1] + 6)
            return max(
                ceil_div(tasks, threads) * task,
                task * blocks[1] * ceil_div(self.panels, blocks[1]) / self.panels,
            )

        more = [0, 1, *(n for n in (2, 3, 5, 7, 11, 15, 23, 31, 63, 127) if n < 2 * threads)]
        choices = (
            {min(first + extra, most) for extra in more} | {min(round_up(first, threads), most)}
            for first, most in zip(least, (p.rows, self.panels))
        )
        row_blocks, column_blocks = min(itertools.product(*map(sorted, choices)), key=time)
        return {"groups": groups, "row_blocks": row_blocks, "column_blocks": column_blocks}

    def _add_parts(self, partials: Mapping[str, Any]) -> NativeStep:
        p = self.product
        seconds = 1e-9 * self.parts * p.count * p.rows * ceil_div(p.columns, self.lanes)
        tasks = min(p.count * p.rows, int(seconds / _TASK_SECONDS) + 1)
        sizes = {"parts": self.parts, "tasks": tasks}
        factory = "kernelry_matmul.blocks_kernel:parts_kernel"
        kernel = Kernel(factory, {"activation": p.activation}, p.sum_dtype)
        return NativeStep(kernel, p.arguments(RESULTS) | sizes | dict(partials), tasks, seconds)
