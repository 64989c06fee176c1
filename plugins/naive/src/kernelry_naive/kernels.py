"""The naive kernels: scalar loops. A task is one index of the result's first two axes."""

from collections.abc import Iterator, Sequence
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    splat,
    staged,
    when,
)
from kernelry.simd.epilogue import finished
from kernelry.simd.memory import lanes_below
from kernelry.simd.values import select
from kernelry.simd.windows import input_position

Place = Sequence[Value]


def _grid(size: Place) -> Iterator[tuple[Value, Place]]:
    """Each point's number and place."""
    for i in loop(size[0]):
        for j in loop(size[1]):
            for k in loop(size[2]):
                yield (i * size[1] + j) * size[2] + k, (i, j, k)


def _find(place: Place, size: Place) -> tuple[Value, Value]:
    """Whether a place is in a grid, and its number if so; else 0."""
    planes, rows, columns = ((at >= 0) & (at < end) for at, end in zip(place, size))
    inside = planes & rows & columns
    return inside, select(inside, (place[0] * size[1] + place[1]) * size[2] + place[2], 0)


def _read_by(a: Any, output: Place, tap: Place) -> tuple[Value, Value]:
    return _find([input_position(a, axis, output[axis], tap[axis]) for axis in range(3)], a.x_size)


def _x_at(a: Any, image: Value, channel: Value, pixel: Value) -> Value:
    first = image * a.groups * a.channels * a.x_pixels
    return first + channel * a.x_steps[0] + pixel * a.x_steps[1]


def _y_at(a: Any, image: Value, k: Value, pixel: Value) -> Value:
    return image * a.groups * a.filters * a.y_pixels + k * a.y_steps[0] + pixel * a.y_steps[1]


def _w_at(a: Any, k: Value, c: Value, tap: Value) -> Value:
    first = k * a.channels * a.window[0] * a.window[1] * a.window[2]
    return first + c * a.w_steps[0] + tap * a.w_steps[1]


def _wide(array: Pointer, at: Value | int) -> Value:
    value = array[at]
    return value.to("float64") if value.is_float else value


def conv_kernel(target: Target, *, activation: str | None) -> KernelFunction:
    @staged
    def convolve(a: Any, task: Value) -> None:
        image, k = divmod(task, a.groups * a.filters)
        x_zero = a.x_zero[0] if "x_zero" in a else 0
        w_zero = a.w_zero[k] if "w_zero" in a else 0
        for pixel, output in _grid(a.y_size):
            total = Variable(_wide(a.bias, k))
            for number, tap in _grid(a.window):
                inside, source = _read_by(a, output, tap)
                for c in loop(a.channels):
                    value = _wide(a.x, _x_at(a, image, k // a.filters * a.channels + c, source))
                    weight = _wide(a.w, _w_at(a, k, c, number))
                    # Padding is multiplied too: 0 times an infinite weight is NaN.
                    total.value += select(inside, value - x_zero, 0) * (weight - w_zero)
            y, one = a.y + _y_at(a, image, k, pixel), lanes_below(1, 1)
            y.store(finished(a, splat(total.value, 1), y, one, activation, lambda of: of[k]))

    return lambda a, task, thread: convolve(a, task)


def conv_backward_data_kernel(target: Target) -> KernelFunction:
    @staged
    def gather(a: Any, task: Value) -> None:
        image, channel = divmod(task, a.groups * a.channels)
        group, c = divmod(channel, a.channels)
        for pixel, place in _grid(a.x_size):
            total = Variable(_wide(a.bias, channel))
            for number, tap in _grid(a.window):
                gaps = [place[axis] - input_position(a, axis, 0, tap[axis]) for axis in range(3)]
                output = [select(gap % s == 0, gap // s, -1) for gap, s in zip(gaps, a.stride)]
                reads_it, source = _find(output, a.y_size)
                with when(reads_it):
                    for k in loop(group * a.filters, (group + 1) * a.filters):
                        weight = _wide(a.w, _w_at(a, k, c, number))
                        total.value += _wide(a.dy, _y_at(a, image, k, source)) * weight
            a.dx[_x_at(a, image, channel, pixel)] = total.value

    return lambda a, task, thread: gather(a, task)


def conv_backward_weights_kernel(target: Target) -> KernelFunction:
    @staged
    def gather(a: Any, task: Value) -> None:
        k, c = divmod(task, a.channels)
        for number, tap in _grid(a.window):
            total = Variable(constant(0, "float64"))
            for image in loop(a.batch):
                for pixel, output in _grid(a.y_size):
                    inside, source = _read_by(a, output, tap)
                    value = _wide(a.x, _x_at(a, image, k // a.filters * a.channels + c, source))
                    total.value += select(inside, value, 0) * _wide(a.dy, _y_at(a, image, k, pixel))
            a.dw[_w_at(a, k, c, number)] = total.value

    return lambda a, task, thread: gather(a, task)


def conv_backward_bias_kernel(target: Target) -> KernelFunction:
    @staged
    def gather(a: Any, k: Value) -> None:
        total = Variable(constant(0, "float64"))
        for image in loop(a.batch):
            for pixel in loop(a.y_pixels):
                total.value += _wide(a.dy, _y_at(a, image, k, pixel))
        a.db[k] = total.value

    return lambda a, task, thread: gather(a, task)
