"""Cuts a product into blocks and tasks, for `blocks_kernel` to run."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import attrs

from kernelry.planning.costs import ceil_div, even_block
from kernelry.solvers import Kernel, NativeStep, private
from kernelry_matmul import parts
from kernelry_matmul.product import ROLES, Matrices, Product

_TASK_SECONDS = 4e-6  # for a group of small matrices
_SMALL_SECONDS = 3e-7  # for one matrix
_MANY = 16  # small matrices, which are worth a kernel of their own
_WAITING_SUMS = 1 << 16  # in a task


def round_up(total: int, unit: int) -> int:
    return ceil_div(total, unit) * unit


def copy_cycles(source: Matrices, rows: int, columns: int, lanes: int) -> float:
    """For `views_kernel.copy_matrix`."""
    vectors = ceil_div(columns, lanes)
    if source.across != 1 and source.down == 1:
        return vectors * round_up(rows, lanes) * 4
    return rows * (2 + vectors * (1.5 if source.across in (0, 1) else 2 * lanes))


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

    panel_dtype: str
    """That of the right side's copy, if one is made."""

    depth_unit: int = 1
    """The values of a sum that one instruction takes."""

    overhangs: bool = False
    """Whether the kernel writes the sums of whole strips and panels, even beyond the last ones."""

    @functools.cached_property
    def block_depth(self) -> int:
        depth = self.product.depth
        even = round_up(even_block(depth, self.most_depth), max(self.depth_unit, self.lanes))
        return min(even, self.most_depth, round_up(depth, self.depth_unit))

    @functools.cached_property
    def part_depth(self) -> int:
        return parts.part_depth(self.product, self.block_depth)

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
        line = 64 // (2 if self.strip_dtype == "bfloat16" else max(self.product.itemsize, 4))
        return round_up(self.block_depth, line) | line

    def cycles(self) -> float:
        """For all but the products and the right side's copies."""
        p, across = self.product, abs(self.product["y"].across)
        strips = 40 * ceil_div(p.rows, self.strip_rows) * ceil_div(p.depth, self.block_depth)
        if self.strip_dtype:
            strips += round(copy_cycles(p["left"], p.rows, p.depth, self.lanes))
        scattering = 0 if across == 1 else 2 if across <= self.lanes else 12
        row = 2 * self.parts * ceil_div(p.columns, self.lanes) + scattering * p.columns
        return p.count * (ceil_div(self.panels, self.most_panels) * strips + p.rows * row) + 200

    def panel_arguments(self) -> dict[str, Any]:
        names = "panels", "narrow", "wide", "block_depth", "depth_unit"
        return {name: getattr(self, name) for name in names}

    def steps(
        self,
        factory: str,
        tile: Mapping[str, Any],
        own: Mapping[str, Any],
        threads: int,
        seconds: float,
    ) -> list[NativeStep]:
        """The kernel gets its `own` arguments too, and the options of `product_kernel`."""
        p, part_step, last_steps = parts.split(self.product, self.parts, self.lanes)
        p = p.starting_at_bias()
        fits_y = p["y"].across == 1 and p["y"].buffer.tensor.dtype == p.sum_dtype
        sums_in_y = fits_y and not self.overhangs
        waits = not sums_in_y and self.part_depth > self.block_depth
        pitch = round_up(self.task_columns, 16) | 16
        shares = self._share(max(_WAITING_SUMS // pitch, 16) if waits else p.rows, threads, seconds)
        rows = ceil_div(p.rows, shares["row_blocks"])
        strip_rows = self.strip_rows if self.overhangs else even_block(rows, self.strip_rows)
        kept_rows = 0 if sums_in_y else round_up(rows, strip_rows) if waits else strip_rows
        fused = p.activation or "bias" in p.matrices or "addend" in p.matrices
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
            "unfinished": bool(fused) or not sums_in_y,
        }
        if self.strip_dtype:
            arguments["strip"] = private("strip", strip_rows * self.strip_pitch, self.strip_dtype)
        tasks = shares["groups"] * self.parts * shares["column_blocks"] * shares["row_blocks"]
        whole = tasks == shares["groups"] and p.depth <= self.block_depth and p.rows <= strip_rows
        many = p.count > _MANY and seconds < _SMALL_SECONDS * p.count
        small = whole and many and not (self.strip_dtype or own)
        kernel = Kernel(factory, {**tile, "activation": p.activation, "small": small}, p.sum_dtype)
        return [NativeStep(kernel, arguments, tasks, seconds), *last_steps]

    def _share(self, most_rows: int, threads: int, seconds: float) -> dict[str, int]:
        """The tasks with which the threads finish soonest."""
        p = self.product
        groups = min(p.count, round_up(int(seconds / _TASK_SECONDS) + 1, threads))
        fewest = ceil_div(p.rows, most_rows), ceil_div(self.panels, self.most_panels)

        def time(blocks: tuple[int, ...]) -> float:
            rounds = ceil_div(groups * self.parts * blocks[0] * blocks[1], threads)
            # Each block of rows reads the right side again, and each of columns the left.
            columns = ceil_div(rounds * self.panels, blocks[1]) * self.width + 6 * rounds
            return (ceil_div(p.rows, blocks[0]) + 10) * columns

        factors = [n for n in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64) if n <= threads] + [threads]
        choices = (
            sorted({min(round_up(least, factor), most) for factor in factors})
            for least, most in zip(fewest, (p.rows, self.panels))
        )
        row_blocks, column_blocks = min(itertools.product(*choices), key=time)
        return {"groups": groups, "row_blocks": row_blocks, "column_blocks": column_blocks}
