"""The kernels. Only these modules import Numba."""
