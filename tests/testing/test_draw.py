"""The drawn problems reach the corners, also of a narrow domain."""

import itertools
import math

from kernelry.solvers import hookimpl, require
from kernelry.testing import draw_problems


def draw(registry, name, count, seed=0):
    return list(itertools.islice(draw_problems(*registry.select(name), seed), count))


def test_the_seed_decides_the_problems(registry):
    assert draw(registry, "naive.conv", 20) == draw(registry, "naive.conv", 20)
    assert draw(registry, "naive.conv", 20) != draw(registry, "naive.conv", 20, seed=1)


def test_the_corners_are_reached(registry):
    corners = {
        "1-D": lambda p: p.rank == 1,
        "3-D": lambda p: p.rank == 3,
        "one channel": lambda p: p.x[1] == 1,
        "many filters": lambda p: p.w[0] // p.groups > 128,
        "deep sum": lambda p: math.prod(p.w[1:]) > 2000,
        "multiplier": lambda p: p.w[1] == 1 and p.w[0] > p.groups > 1,
        "grouped": lambda p: p.w[1] > 1 and p.groups > 1,
        "uneven stride": lambda p: len(set(p.stride)) > 1,
        "dilated": lambda p: p.extents != p.window,
        "wide padding": lambda p: max(p.padding[0]) > p.extents[0],
        "mixed layouts": lambda p: p.w_channels_last and not p.channels_last,
        "fused": lambda p: p.bias and p.activation,
    }
    problems = draw(registry, "naive.conv", 80)
    assert [name for name, holds in corners.items() if not any(map(holds, problems))] == []


def test_a_narrow_domain_gets_many_different_problems(registry, install):
    class Narrow:
        name, primitive = "toy.narrow", "conv"

        @hookimpl
        def is_applicable(self, problem):
            return require(problem, window=(5, 5), stride=(2, 2), groups=1, channels_last=True)

        @hookimpl
        def get_solution(self):
            raise NotImplementedError

    install(Narrow())
    problems = draw(registry, "toy.narrow", 100)
    assert {(p.window, p.stride, p.groups) for p in problems} == {((5, 5), (2, 2), 1)}
    assert len({p.x for p in problems}) > 80
    assert len({p.w for p in problems}) > 30
