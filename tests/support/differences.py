"""Gradients by finite differences, in float64."""

import numpy as np


def numerical_gradient(function, x, dy, step=1e-6):
    """That of sum(function(x) * dy), for a small x that is not within `step` of a kink."""
    gradient = np.zeros(x.shape)
    for at in np.ndindex(x.shape):
        above, below = x.copy("K"), x.copy("K")
        above[at] += step
        below[at] -= step
        gradient[at] = np.sum((function(above) - function(below)) * dy) / (2 * step)
    return gradient


def assert_gradient(found, function, x, dy):
    np.testing.assert_allclose(found, numerical_gradient(function, x, dy), rtol=1e-6, atol=1e-7)
