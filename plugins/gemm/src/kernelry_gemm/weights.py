"""The weight gradient as dy, read in place, times a matrix with a row for each pixel's window."""

from typing import Any

from kernelry.planning import products
from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import weight_steps
from kernelry.planning.weight_gradient import Product, WeightGradientSolver
from kernelry.problems import ConvBackwardWeights
from kernelry.solvers import Context, Kernel, Verdict, hookimpl, private, require

_COPY_COST = 0.15  # of the product with one panel


class _FiltersInRows(WeightGradientSolver):
    """The tiles are in dw's order, and go straight there."""

    filters_in_lanes = False

    def tiled(
        self, product: Product, context: Context, kernel: Kernel, arguments: dict[str, Any]
    ) -> tuple[Kernel, dict[str, Any]]:
        """Add what the loops around the tile need to a kernel and its arguments."""
        row_splits, panel_splits = product.splits(context)
        rows, panels = ceil_div(product.rows, row_splits), ceil_div(product.panels, panel_splits)
        sums = rows * panels * product.width if product.chunks > 1 else 0
        own = {"waiting": private("waiting", sums, product.problem.sum_dtype)}
        if self.copies_dy(product):
            own |= _copy_arguments(product, rows)
        options = dict(kernel.options, height=_height(product))
        return Kernel(kernel.factory, options), arguments | own

    def copies_dy(self, product: Product) -> bool:
        return product.in_place_factor("dy") > 1 + _COPY_COST / product.panels

    def multiplying_cycles(self, product: Product, pixels: float) -> float:
        factor = min(product.in_place_factor("dy"), 1 + _COPY_COST / product.panels)
        tile = _height(product), product.config.vectors, product.target
        return factor * products.panel_cycles(product.rows, pixels, *tile)


class PointwiseBackwardWeights(_FiltersInRows):
    """With a 1x1 filter, x is that matrix already."""

    name = "gemm.pointwise_backward_weights"

    @hookimpl
    def is_applicable(self, problem: ConvBackwardWeights) -> Verdict:
        ones, none = (1,) * problem.forward.rank, ((0, 0),) * problem.forward.rank
        return require(problem.forward, window=ones, stride=ones, padding=none)

    def kernel(self, product: Product, context: Context) -> tuple[Kernel, dict[str, Any]]:
        kernel = Kernel("kernelry_gemm.weights_kernel:pointwise_kernel")
        return self.tiled(product, context, kernel, {})

    def panel_cycles(self, product: Product, pixels: float, row_splits: int) -> float:
        vectors, target = product.config.vectors, product.target
        packing = products.packing_cycles(product.problem.inputs["x"], vectors, target)
        return self.multiplying_cycles(product, pixels) + row_splits * pixels * packing


class Im2colBackwardWeights(_FiltersInRows):
    """Copies the windows into a panel, in the order that dw has. Any geometry."""

    name = "gemm.im2col_backward_weights"

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    def kernel(self, product: Product, context: Context) -> tuple[Kernel, dict[str, Any]]:
        if taps := _taps_per_copy(product):
            kernel = Kernel("kernelry_gemm.unfolding_kernel:pixels_kernel")
            return self.tiled(product, context, kernel, {"copied_taps": taps})
        forward, pitch = product.problem.forward, _pitch(product.depth, product)
        arguments = {
            "unfolded": private("unfolded", (product.width, pitch), forward.sum_dtype),
            "pitch": pitch,
            "w_steps": weight_steps(forward),
            "period": product.width if forward.w_channels_last else product.g.taps,
        }
        options = {"stride": _run_kind(product)}
        kernel = Kernel("kernelry_gemm.unfolding_kernel:planes_kernel", options)
        return self.tiled(product, context, kernel, arguments)

    def panel_cycles(self, product: Product, pixels: float, row_splits: int) -> float:
        g, lanes = product.g, product.target.lanes
        columns = product.columns / product.panels
        if taps := _taps_per_copy(product):
            length = taps * g.channels
            copies = columns / length * ceil_div(length, lanes) + 0.5
            packing = copies * (2.5 + 20 / g.y_size[2])
        else:
            copy = {1: 3, 2: 5}.get(_run_kind(product), 3 * lanes)
            per_row = ceil_div(g.y_size[2], lanes) * (copy * columns + 12 * min(g.taps, columns))
            packing = per_row / g.y_size[2] + 3 * product.config.vectors
        return self.multiplying_cycles(product, pixels) + row_splits * pixels * packing


def _copy_arguments(product: Product, filters: int) -> dict[str, Any]:
    """Room for a task's filters of dy, over the pixels that are summed at a time."""
    last = products.channels_adjacent(product.problem.inputs["dy"])
    rows, length = (product.depth, filters) if last else (filters, product.depth)
    pitch = _pitch(length, product)
    return {
        "copy": private("copy", (rows, pitch), product.problem.sum_dtype),
        "copy_steps": (0, *((1, pitch) if last else (pitch, 1)), product.depth),
    }


def _pitch(length: int, product: Product) -> int:
    """An odd number of vectors, with one to spare."""
    return (ceil_div(length, product.target.lanes) + 1 | 1) * product.target.lanes


def _height(product: Product) -> int:
    return products.tile_height(product.rows, product.config.vectors, product.target)


def _taps_per_copy(product: Product) -> int:
    """Those whose channels lie side by side both in x and in dw; zero if not even one tap's do."""
    g, inputs = product.g, product.problem.forward.inputs
    if not all(map(products.channels_adjacent, (inputs["x"], inputs["w"]))):
        return 0
    return g.window[2] if g.groups == g.dilation[2] == 1 else 1


def _run_kind(product: Product) -> int:
    return product.g.run_kind if products.image_steps(product.problem.inputs["x"])[2] == 1 else 0
