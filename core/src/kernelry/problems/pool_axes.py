"""Where the windows of a pooling lie along one axis, and the reference that follows from that."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np


@attrs.frozen
class PoolAxis:
    """`outputs` windows over `size` positions."""

    size: int
    outputs: int

    window: int | None = None
    """None for adaptive windows: each is the least that covers its equal share of the axis."""

    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)
    counts_padding: bool = False

    @property
    def most_taps(self) -> int:
        """No window has more taps within the input."""
        if self.window:
            return min(self.window, (self.size - 1) // self.dilation + 1)
        return min(-(-self.size // self.outputs) + 1, self.size)

    def bounds(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where those windows start and stop. Padding lies below 0 and from `size` on."""
        if not self.window:
            return outputs * self.size // self.outputs, -(
                -(outputs + 1) * self.size // self.outputs
            )
        start = outputs * self.stride - self.padding[0]
        return start, start + (self.window - 1) * self.dilation + 1

    def taps(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of those windows, its first tap within the input and how many there are."""
        start, stop = self.bounds(outputs)
        first = np.where(start < 0, start % self.dilation, start)
        return first, np.maximum(-((first - np.minimum(stop, self.size)) // self.dilation), 0)

    def divisors(self, outputs: np.ndarray) -> np.ndarray:
        """The taps that an average counts. What ceil mode adds beyond the padding never counts."""
        if not self.counts_padding:
            return np.maximum(self.taps(outputs)[1], 1)
        start, stop = self.bounds(outputs)
        stop = np.minimum(stop, self.size + self.padding[1])
        return np.maximum(-((start - stop) // self.dilation), 1)


def _positions(axis: PoolAxis) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Outputs, few enough to bound the memory, and a row of taps for each, filled up with -1."""
    taps, block = np.arange(axis.most_taps), max(axis.size // axis.most_taps, 1)
    for start in range(0, axis.outputs, block):
        outputs = np.arange(start, min(start + block, axis.outputs))
        first, count = (values[:, None] for values in axis.taps(outputs))
        yield outputs, np.where(taps < count, first + taps * axis.dilation, -1)


def _rotated(array: np.ndarray) -> np.ndarray:
    """The last axis becomes the first spatial one, so that each is last in its turn."""
    return np.moveaxis(array, -1, 2)


def averages(x: np.ndarray, axes: Sequence[PoolAxis]) -> np.ndarray:
    for axis in reversed(axes):
        y = np.empty((*x.shape[:-1], axis.outputs))
        for outputs, at in _positions(axis):
            y[..., outputs] = x[..., at].sum(-1, where=at >= 0) / axis.divisors(outputs)
        x = _rotated(y)
    return x


def maxima(x: np.ndarray, axes: Sequence[PoolAxis]) -> tuple[np.ndarray, np.ndarray]:
    """With their indices. Taking the last axis first keeps the order in which ties are settled."""
    indices = np.broadcast_to(np.arange(np.prod(x.shape[2:])).reshape(x.shape[2:]), x.shape)
    for axis in reversed(axes):
        winners = np.empty((*x.shape[:-1], axis.outputs), np.int64)
        for outputs, at in _positions(axis):
            values = np.where(at >= 0, x[..., at], -np.inf)
            nan = np.isnan(values)[..., ::-1]
            tap = np.where(nan.any(-1), axis.most_taps - 1 - nan.argmax(-1), values.argmax(-1))
            winners[..., outputs] = at[np.arange(len(at)), tap]
        x, indices = (
            _rotated(np.where(winners >= 0, np.take_along_axis(array, winners, -1), nothing))
            for array, nothing in ((x, -np.inf), (indices, -1))
        )
    return x, indices


def spread_evenly(dy: np.ndarray, axes: Sequence[PoolAxis]) -> np.ndarray:
    """The gradient of `averages`."""
    for axis in reversed(axes):
        dx = np.zeros((*dy.shape[:-1], axis.size + 1))  # The spare place takes the taps at -1.
        for outputs, at in _positions(axis):
            shares = dy[..., outputs] / axis.divisors(outputs)
            np.add.at(dx.T, at.T, shares.T)
        dy = _rotated(dx[..., :-1])
    return dy


def sent_to_winners(dy: np.ndarray, indices: np.ndarray, pixels: int) -> np.ndarray:
    """The gradient of `maxima`, flat."""
    planes = np.arange(dy.shape[0] * dy.shape[1]).reshape(*dy.shape[:2], *[1] * (dy.ndim - 2))
    inside = (indices >= 0) & (indices < pixels)
    return np.bincount((planes * pixels + indices)[inside], dy[inside], planes.size * pixels)
