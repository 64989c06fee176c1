"""Packs weights into panels of words."""

import functools
import operator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    loop,
    maximum,
    minimum,
    select,
    staged,
    when,
)
from kernelry.simd.dots import FOLDS
from kernelry.simd.memory import lanes_below, zeros
from kernelry.simd.phases import report_weights
from kernelry.simd.transpose import transpose

_INFINITY = 0x7F80  # in bfloat16


def _transpose_filters(a: Any, first: Pointer, count: Value, columns: Pointer, step: Value) -> None:
    """Write a vector for each four bytes of the filters, in whole squares.

    Beyond `count` filters, the last one repeats.
    """
    lanes, size = a.columns.lanes, a.depth * a.w.itemsize
    rows = [first.view("int8") + minimum(at, count - 1) * size for at in range(lanes)]
    end = (a.w + a.groups * a.filters * a.depth).view("int8")
    for at in loop(0, size, 4 * lanes):
        for row in rows:
            (row + lanes * size + at).prefetch(2)
        square = [(row + at).load_before(end, 4 * lanes).to("int8").view("int32") for row in rows]
        (columns + at // 4 * step).store_all(transpose(square), step)


def _weights_at(a: Any, offset: Value) -> Value:
    """The weights, or their bits, that are at the top of the lanes of the vector at this byte."""
    values = (a.columns.view("int8") + offset).view("int32").load() >> 32 - 8 * a.w.itemsize
    return values & 0xFF if a.w.dtype == "uint8" else values


def pack_kernel(target: Target, *, word: str, vectors: int) -> KernelFunction:
    """A task is one vector of filters.

    Integers are stored less a shift that makes them fit. Since the products are then not those
    of x - x_zero and w - w_zero, the bias makes up for x_zero, and `left_zero` is what remains of
    w_zero."""
    lanes, fold = target.lanes, FOLDS[word]
    bits = 32 // fold

    def pack_words(a: Any, words: Pointer, shift: Value | int) -> Value:
        """Returns the sum of the weights."""
        total = Variable(zeros())
        for entry in loop(0, a.panel_rows * (1 + fold), 1 + fold):
            row, *offsets = (a.recipes[entry + at].to("int64") for at in range(1 + fold))
            weights = [_weights_at(a, offset) for offset in offsets]
            total.value += functools.reduce(operator.add, weights)
            fields = (((w - shift) & 2**bits - 1) << at * bits for at, w in enumerate(weights))
            (words + row * vectors * lanes).store(functools.reduce(operator.or_, fields))
        return total.value

    @staged
    def pack(a: Any, task: Value) -> None:
        panel, vector = divmod(task, vectors)
        column = (panel % a.panels * vectors + vector) * lanes
        k, count = (
            panel // a.panels * a.filters + minimum(column, a.filters - 1),
            a.filters - column,
        )
        words = a.packed + (panel * a.panel_rows * vectors + vector) * lanes
        at_once = (a.whole_words != 0) & (word == "bfloat16")
        columns, step = (
            words.where(at_once, a.columns + lanes),
            select(at_once, vectors * lanes, lanes),
        )
        a.columns.store(zeros())  # for the words' unused places
        _transpose_filters(a, a.w + k * a.depth, maximum(count, 1), columns, step)
        if word == "bfloat16":
            with when(~at_once):
                pack_words(a, words, 0)
            return
        mask = lanes_below(count)
        w_zero = (a.w_zero + k).load(mask)
        shift = w_zero if word == "int16" else 128 * (a.w.dtype == "uint8")
        centred = pack_words(a, words, shift) - w_zero * a.depth.to("int32")
        x_zero = a.x_zero[0] + a.x_shift.to("int32")
        (a.full_bias + k).store((a.bias + k).load(mask) - x_zero * centred, mask)
        (a.left_zero + task * lanes).store(w_zero - shift)

    return lambda a, task, thread: pack(a, task)


def pair_kernel(target: Target) -> KernelFunction:
    """Packs the transpose of bfloat16 weights with their channels last. A task is some rows of one
    group's panels. The last of all `a.tasks` says whether any weight is not finite."""
    lanes = target.lanes

    def pair_rows(
        a: Any, w: Pointer, words: Pointer, rows: tuple[Value, Value], count: Value
    ) -> Value:
        """Returns each lane's largest magnitude, as bits."""
        largest, mask = Variable(zeros().view("int16")), lanes_below(count)
        for row in loop(*rows):
            halves = []
            for source in a.sources[2 * row], a.sources[2 * row + 1]:
                at = w + maximum(source, 0) * a.filters
                (at + 4 * lanes).prefetch()
                halves.append(at.load(mask & (source >= 0)))
            pairs = halves[0].shuffle(
                [at // 2 + at % 2 * lanes for at in range(2 * lanes)], halves[1]
            )
            largest.value = maximum(largest.value, pairs & 0x7FFF)
            (words + row * a.width).store(pairs.view("int32"))
        return largest.value

    @staged
    def pack(a: Any, task: Value) -> None:
        group, block = divmod(task, (a.panel_rows + a.task_rows - 1) // a.task_rows)
        rows = block * a.task_rows, minimum((block + 1) * a.task_rows, a.panel_rows)
        w = a.w.view("int16") + group * a.group_rows * a.filters
        largest = Variable(zeros().view("int16"))
        for panel in loop(a.panels):
            words = a.packed + (group * a.panels + panel) * a.panel_rows * a.width
            for lane in loop(0, a.width, lanes):
                k = panel * a.width + lane
                found = pair_rows(a, w + k, words + lane, rows, a.filters - k)
                largest.value = maximum(largest.value, found)
        report_weights(a, largest.value.reduce(maximum) >= _INFINITY)

    return lambda a, task, thread: pack(a, task)
