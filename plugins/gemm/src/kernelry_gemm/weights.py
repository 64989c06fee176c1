"""The weight gradient as dy, read in place, times a matrix with a row for each pixel's window."""

from typing import Any

from kernelry.planning import products
from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import weight_steps
from kernelry.planning.weight_gradient import Product, WeightGradientSolver
from kernelry.problems import ConvBackwardWeights
from kernelry.solvers import Context, Kernel, Verdict, hookimpl, private, require


class PointwiseBackwardWeights(WeightGradientSolver):
    """With a 1x1 filter, x is that matrix already. The tiles go straight to dw."""

    name = "gemm.pointwise_backward_weights"
    filters_in_lanes = False

    @hookimpl
    def is_applicable(self, problem: ConvBackwardWeights) -> Verdict:
        ones, none = (1,) * problem.forward.rank, ((0, 0),) * problem.forward.rank
        return require(problem.forward, window=ones, stride=ones, padding=none)

    def kernel(self, product: Product, context: Context) -> tuple[Kernel, dict[str, Any]]:
        return _kernel(product, context, "weights_kernel:pointwise_kernel", {}, {})

    def panel_cycles(self, product: Product, pixels: float, row_splits: int) -> float:
        vectors, target = product.config.vectors, product.target
        packing = products.packing_cycles(product.problem.inputs["x"], vectors, target)
        return _product_cycles(product, pixels) + row_splits * pixels * packing


class Im2colBackwardWeights(WeightGradientSolver):
    """Copies the windows into a panel, in the order that dw has. Any geometry."""

    name = "gemm.im2col_backward_weights"
    filters_in_lanes = False

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    def kernel(self, product: Product, context: Context) -> tuple[Kernel, dict[str, Any]]:
        g, forward = product.g, product.problem.forward
        if taps := _taps_per_copy(product):
            return _kernel(
                product, context, "unfolding_kernel:pixels_kernel", {}, {"copied_taps": taps}
            )
        lanes = product.target.lanes
        pitch = (ceil_div(product.depth, lanes) + 1 | 1) * lanes
        arguments = {
            "unfolded": private("unfolded", (product.width, pitch), forward.sum_dtype),
            "pitch": pitch,
            "w_steps": weight_steps(forward),
            "period": product.width if forward.w_channels_last else g.taps,
        }
        return _kernel(
            product,
            context,
            "unfolding_kernel:planes_kernel",
            {"stride": _run_kind(product)},
            arguments,
        )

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
        return _product_cycles(product, pixels) + row_splits * pixels * packing


def _kernel(
    product: Product, context: Context, name: str, options: dict[str, int], own: dict[str, Any]
) -> tuple[Kernel, dict[str, Any]]:
    row_splits, panel_splits = product.splits(context)
    shape = (
        ceil_div(product.panels, panel_splits),
        ceil_div(product.rows, row_splits),
        product.width,
    )
    waiting = private("waiting", shape if product.chunks > 1 else 0, product.problem.sum_dtype)
    options = {"height": _height(product), **options}
    return Kernel(f"kernelry_gemm.{name}", options), {"waiting": waiting, **own}


def _height(product: Product) -> int:
    return products.tile_height(product.rows, product.config.vectors, product.target)


def _product_cycles(product: Product, pixels: float) -> float:
    vectors, target = product.config.vectors, product.target
    return products.panel_cycles(product.rows, pixels, _height(product), vectors, target)


def _taps_per_copy(product: Product) -> int:
    """Those whose channels lie side by side both in x and in dw; zero if not even one tap's do."""
    g, inputs = product.g, product.problem.forward.inputs
    if not all(map(products.channels_adjacent, (inputs["x"], inputs["w"]))):
        return 0
    return g.window[2] if g.groups == g.dilation[2] == 1 else 1


def _run_kind(product: Product) -> int:
    return product.g.run_kind if products.image_steps(product.problem.inputs["x"])[2] == 1 else 0
