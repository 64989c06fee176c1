"""The weight gradient with x read in place: each tap's pixels times a panel of dy."""

from typing import Any

from kernelry.planning import products
from kernelry.planning.geometry import Geometry
from kernelry.planning.weight_gradient import Product, WeightGradientSolver
from kernelry.solvers import Context, Kernel, Verdict, hookimpl


class IndirectBackwardWeights(WeightGradientSolver):
    """Lists for each tap the pixels at which it is inside x, so padding costs nothing."""

    name = "implicit_gemm.indirect_backward_weights"
    filters_in_lanes = True

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    def kernel(self, product: Product, context: Context) -> tuple[Kernel, dict[str, Any]]:
        kernel = Kernel(
            "kernelry_implicit_gemm.weights_kernel:weights_kernel", {"height": _height(product)}
        )
        places = products.list_of("places", product.depth)
        return kernel, {"places": places, "padded": _is_padded(product.g)}

    def panel_cycles(self, product: Product, pixels: float, row_splits: int) -> float:
        g, vectors = product.g, product.config.vectors
        inside = pixels * products.share_inside(g)
        tap = products.panel_cycles(g.channels, inside, _height(product), vectors, product.target)
        listing = 40 + pixels * (0.3 + 15 / g.y_size[2])
        packing = products.packing_cycles(product.problem.inputs["dy"], vectors, product.target)
        return g.taps * (tap + listing) + row_splits * pixels * packing


def _height(product: Product) -> int:
    return products.tile_height(product.g.channels, product.config.vectors, product.target)


def _is_padded(g: Geometry) -> bool:
    ends = (g.span(axis, g.y_size[axis]) - g.before[axis] for axis in range(3))
    return max(g.before) > 0 or any(end > size for end, size in zip(ends, g.x_size))
