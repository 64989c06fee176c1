"""Plans a weight gradient as a product over the pixels, for `simd.weight_gradient` to run."""

import abc
import itertools
from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.planning import costs, products
from kernelry.planning.costs import ceil_div, cpu_of, target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.partials import Panels, Partials
from kernelry.problems import ConvBackwardWeights
from kernelry.problems.tensor import numpy_dtype
from kernelry.runtime.target import Target
from kernelry.solvers import Context, Kernel, NativeStep, Solution, hookimpl, operands, private

_DEPTHS = 128, 256, 64
_LEAST_BLOCK = 64  # rows and columns of a task, below which packing and reading begin to tell
_MOST_ROWS = 256  # where the next pixels are fetched meanwhile, and so need room too
_TASKS_PER_THREAD = 4


@attrs.frozen
class GradientConfig:
    vectors: int
    """The tile's width."""

    depth: int
    """Pixels summed in registers, at most."""


@attrs.frozen
class Product:
    """Each group's dw as a matrix of `rows` and `columns`, and how a config cuts it up."""

    problem: ConvBackwardWeights
    g: Geometry
    target: Target
    config: GradientConfig
    rows: int
    columns: int
    partials: Partials

    @property
    def width(self) -> int:
        return self.config.vectors * self.target.lanes

    @property
    def panels(self) -> int:
        return ceil_div(self.columns, self.width)

    @property
    def pixels(self) -> int:
        return self.g.batch * self.g.y_pixels

    @property
    def chunks(self) -> int:
        """How often a part's tiles leave the registers."""
        return ceil_div(self.pixels, self.partials.count * self.config.depth)

    @property
    def depth(self) -> int:
        return min(self.config.depth, ceil_div(self.pixels, self.partials.count))

    def in_place_factor(self, name: str) -> float:
        """How much longer the product takes for reading that operand as it is."""
        tensor = self.problem.inputs[name]
        if tensor.dtype != self.problem.sum_dtype:
            return 1.6  # Each value is widened whenever it is read.
        return 1.15 if products.crowds_cache(tensor) and self.depth > _DEPTHS[-1] else 1.0

    def splits(self, context: Context) -> tuple[int, int]:
        """Of the rows and of the panels. A task's sums and its rows' values stay in cache."""
        room = 3 * cpu_of(context).l2_bytes // 8 // numpy_dtype(self.problem.sum_dtype).itemsize
        most_rows = min(room // self.depth, _MOST_ROWS if self.chunks > 1 else self.rows)
        of_rows = ceil_div(self.rows, max(1, most_rows))
        in_task = max(1, room // (ceil_div(self.rows, of_rows) * self.width))
        of_panels = ceil_div(self.panels, in_task) if self.chunks > 1 else 1
        if context.threads > 1:  # Panels first: tasks that share one have to pack it each.
            tasks = ceil_div(
                _TASKS_PER_THREAD * context.threads, self.g.groups * self.partials.count
            )
            of_panels = min(self.panels, max(of_panels, ceil_div(tasks, of_rows)))
            of_rows = max(of_rows, min(ceil_div(tasks, of_panels), self.rows // _LEAST_BLOCK))
            of_rows = self._evenly(of_rows, of_panels, context.threads)
        return of_rows, of_panels

    def _evenly(self, of_rows: int, of_panels: int, threads: int) -> int:
        """Further splits of the rows, if some threads would otherwise wait for the others."""
        others = self.g.groups * self.partials.count * of_panels

        def longest(splits: int) -> float:
            return ceil_div(others * splits, threads) * (self.rows / splits + 4)

        return min(range(of_rows, min(of_rows + threads, self.rows + 1)), key=longest)


class WeightGradientSolver(abc.ABC):
    """The hooks that these solvers have in common. Subclasses add a name and `is_applicable`."""

    primitive = "conv_backward_weights"
    extras = ("cropping",)

    filters_in_lanes: bool
    """Whether dy is packed and the sums come in panels; else x is, and they are in dw's order."""

    @abc.abstractmethod
    def kernel(self, product: Product, context: Context) -> tuple[Kernel, dict[str, Any]]:
        """The kernel, which also gets the option `vectors`, and the arguments that are its own."""

    @abc.abstractmethod
    def panel_cycles(self, product: Product, pixels: float, row_splits: int) -> float:
        """For packing one panel of so many pixels, and multiplying all rows by it."""

    @hookimpl
    def get_default_config(self, problem: ConvBackwardWeights, context: Context) -> GradientConfig:
        _, columns = self._shape(Geometry.of(problem.forward))
        return GradientConfig(
            products.ranked_widths(columns, target_for(problem, context))[0], _DEPTHS[0]
        )

    @hookimpl
    def get_search_space(
        self, problem: ConvBackwardWeights, context: Context
    ) -> Iterator[GradientConfig]:
        g = Geometry.of(problem.forward)
        widths = products.ranked_widths(self._shape(g)[1], target_for(problem, context))
        depths = [_DEPTHS[0], *(depth for depth in _DEPTHS[1:] if depth < g.batch * g.y_pixels)]
        return itertools.starmap(GradientConfig, itertools.product(widths, depths))

    @hookimpl
    def estimate_seconds(
        self, problem: ConvBackwardWeights, context: Context, config: GradientConfig
    ) -> float:
        product = self._product(problem, context, config)
        return self._seconds(product, context) + product.partials.seconds(context)

    @hookimpl
    def get_solution(
        self, problem: ConvBackwardWeights, context: Context, config: GradientConfig
    ) -> Solution:
        product, buffers = self._product(problem, context, config), operands(problem)
        kernel, own = self.kernel(product, context)
        row_splits, panel_splits = product.splits(context)
        panel = product.depth + product.target.lanes, product.width
        arguments = {
            **product.g.sizes(),
            **product.partials.arguments,
            **products.forecast_arguments(problem, context),
            **{name: buffers[name] for name in ("x", "dy")},
            **{f"{name}_steps": products.image_steps(t) for name, t in problem.inputs.items()},
            **{n: getattr(product, n) for n in ("rows", "columns", "panels", "pixels", "depth")},
            "row_splits": row_splits,
            "panel_splits": panel_splits,
            "panel": private("panel", panel, problem.sum_dtype),
            "offsets": products.list_of("offsets", product.depth),
            **own,
        }
        options = dict(kernel.options) | {"vectors": config.vectors}
        step = NativeStep(
            Kernel(kernel.factory, options, problem.sum_dtype),
            arguments,
            product.partials.count * product.g.groups * row_splits * panel_splits,
            self._seconds(product, context),
        )
        return Solution([step, *product.partials.steps(context)])

    def _shape(self, g: Geometry) -> tuple[int, int]:
        return (g.depth, g.filters) if self.filters_in_lanes else (g.filters, g.depth)

    def _product(
        self, problem: ConvBackwardWeights, context: Context, config: GradientConfig
    ) -> Product:
        g, target = products.flat_geometry(problem.forward), target_for(problem, context)
        (rows, columns), width = self._shape(g), config.vectors * target.lanes
        partials = Partials.of(
            problem,
            tasks=g.groups * ceil_div(rows, _LEAST_BLOCK) * ceil_div(columns, width),
            panels=Panels(g.groups, width, width) if self.filters_in_lanes else None,
            stored_once=True,
        )
        return Product(problem, g, target, config, rows, columns, partials)

    def _seconds(self, product: Product, context: Context) -> float:
        chunks = product.partials.count * product.chunks
        row_splits, _ = product.splits(attrs.evolve(context, threads=1))
        each = self.panel_cycles(product, product.pixels / chunks, row_splits) + 200
        cycles = product.g.groups * product.panels * chunks * each
        return costs.streaming_seconds(product.problem, context, cycles)
