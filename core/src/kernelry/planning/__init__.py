"""Helpers for planning CPU kernels: geometry, block sizes, costs and packing. None needs Numba."""
