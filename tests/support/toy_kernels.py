"""Small kernels for the tests of the runtime and of the vector kit."""

from kernelry.problems.activations import ACTIVATIONS
from kernelry.simd import Variable, activate, lane_masks, loop, loop_while, staged
from kernelry.simd.system import yield_core


def constant_kernel(target, value=0):
    return lambda first, second, third: value


def affine_kernel(target):
    def affine(a, task, thread):
        a.y[task] = a.x[task] * a.scale + a.shift

    return affine


def meeting_kernel(target):
    """Each task waits, for some seconds at most, until so many have arrived."""

    @staged
    def meet(a, task, thread):
        a.arrived.atomic("add", 1)
        spins = Variable(0)
        for _ in loop_while(lambda: (a.arrived.peek() < a.expected) & (spins.value < 50_000_000)):
            spins.value += 1
            yield_core()
        row = a.seen + 3 * task
        row[0], row[1], row[2] = a.arrived.peek(), thread, a.own.address

    return lambda a, task, thread: meet(a, task, thread)


def activations_kernel(target):
    """A row of y for each activation of x, whose length is a multiple of any vector's."""

    @staged
    def apply(a):
        for at in loop(0, a.count, a.x.lanes):
            for row, name in enumerate(ACTIVATIONS):
                (a.y + row * a.count + at).store(activate((a.x + at).load(), name))

    return lambda a, task, thread: apply(a)


def copy_kernel(target):
    """Converts `count` elements from x's type to y's."""

    @staged
    def copy(a):
        for at in loop(0, a.count, target.lanes):
            for (mask,) in lane_masks(a.count - at):
                (a.y + at).store((a.x + at).load(mask), mask)

    return lambda a, task, thread: copy(a)
