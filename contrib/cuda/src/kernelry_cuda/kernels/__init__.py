"""Triton kernels. Parameters in capitals are compiled in; sizes never are."""
