"""The naive kernels: scalar loops in plain Numba."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, activate, staged


def conv_kernel(target: Target, *, activation: str | None) -> KernelFunction:
    @staged
    def finish(y: Pointer, total: Value) -> None:
        y[0] = activate(total, activation)

    def conv(a: Any, task: int, thread: int) -> None:
        """One filter on one image."""
        image, k = divmod(task, a.groups * a.filters)
        depth, height, width = a.x_size
        taps = a.window[0] * a.window[1] * a.window[2]
        x = a.x + image * a.groups * a.channels * a.x_pixels
        x = x + k // a.filters * a.channels * a.x_steps[0]
        y = a.y + image * a.groups * a.filters * a.y_pixels + k * a.y_steps[0]
        w = a.w + k * a.channels * taps
        for pixel in range(a.y_pixels):
            line, column = divmod(pixel, a.y_size[2])
            plane, row = divmod(line, a.y_size[1])
            total, tap = 0.0, 0
            for i in range(a.window[0]):
                d = plane * a.stride[0] + i * a.dilation[0] - a.before[0]
                for j in range(a.window[1]):
                    h = row * a.stride[1] + j * a.dilation[1] - a.before[1]
                    for m in range(a.window[2]):
                        v = column * a.stride[2] + m * a.dilation[2] - a.before[2]
                        inside = 0 <= d < depth and 0 <= h < height and 0 <= v < width
                        at = ((d * height + h) * width + v) * a.x_steps[1]
                        for c in range(a.channels):
                            # Padding is multiplied too: 0 times an infinite weight is NaN.
                            value = x[at + c * a.x_steps[0]] if inside else 0.0
                            total += value * w[tap * a.w_steps[1] + c * a.w_steps[0]]
                        tap += 1
            finish(y + pixel * a.y_steps[1], total + a.bias[k])

    return conv
