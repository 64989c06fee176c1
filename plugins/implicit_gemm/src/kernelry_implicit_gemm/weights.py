"""The weight gradient with x read in place: each tap's pixels times a panel of dy."""

from typing import Any

import attrs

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
        g = _merged(product)
        return kernel, g.sizes() | ({"places": places} if _is_padded(product.g) else {})

    def panel_cycles(self, product: Product, pixels: float, row_splits: int) -> float:
        g, vectors = _merged(product), product.config.vectors
        inside = pixels * products.share_inside(product.g)
        tap = products.panel_cycles(g.channels, inside, _height(product), vectors, product.target)
        listing = 40 + pixels * (0.3 + 15 / g.y_size[2])
        packing = products.packing_cycles(product.problem.inputs["dy"], vectors, product.target)
        return (
            g.taps * (tap * product.in_place_factor("x") + listing) + row_splits * pixels * packing
        )


def _merged(product: Product) -> Geometry:
    """Where a row of the window is all in one piece in x, it counts as one tap's channels."""
    g, last = product.g, products.channels_adjacent(product.problem.inputs["x"])
    if last and g.groups == g.dilation[2] == 1 and not _is_padded(g):
        return attrs.evolve(g, channels=g.window[2] * g.channels, window=(*g.window[:2], 1))
    return g


def _height(product: Product) -> int:
    return products.tile_height(_merged(product).channels, product.config.vectors, product.target)


def _is_padded(g: Geometry) -> bool:
    ends = (g.span(axis, g.y_size[axis]) - g.before[axis] for axis in range(3))
    return max(g.before) > 0 or any(end > size for end, size in zip(ends, g.x_size))
