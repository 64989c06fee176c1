"""Prints PyTorch's time over ours, and ours over that of copying the bytes that a call moves."""

import math
import os
import random
import re
import statistics
import tempfile

import click
import numpy as np
import torch

import kernelry as kr
from kernelry.problems.tensor import format_shape
from kernelry.runtime.devices import cpu
from tests.benchmarks.operators import products
from tests.benchmarks.operators.cases import CASES, as_array, check, results_of
from tests.benchmarks.timing import best_times, summary

_TYPICAL = [(1, 16, 12, 14), (1, 96, 28, 28), (16, 512, 7, 7), (8, 64, 56, 56), (64, 64, 112, 112)]
_LARGE = 1 << 20  # bytes; below, a copy's time is mostly that of calling it


def _fresh(count, seed):
    """With sizes spread evenly, in their logarithm, from 10 KB to 200 MB of float32."""
    draw, shapes = random.Random(seed), []
    for at in range(count):
        elements = 2500 * 20_000 ** ((at + draw.random()) / count)
        channels = round(math.exp(draw.uniform(1, math.log(min(1000, elements / 36)))))
        batch = round(math.exp(draw.uniform(0, math.log(min(64, elements / channels / 30)))))
        side = math.sqrt(elements / channels / batch)
        stretch = draw.uniform(0.8, 1.25)
        shapes.append((batch, channels, round(side * stretch), round(side / stretch)))
    return shapes


def _times(name, contest):
    """Ours, PyTorch's and the copy's, with the number of bytes that are read and written."""
    check(name, contest)
    moved = sum(array.nbytes for array in (*contest.reads, *results_of(contest.theirs)))
    source, target = torch.ones(moved // 8 + 1), torch.ones(moved // 8 + 1)
    arrays = target.numpy(), source.numpy()
    copies = [lambda: np.copyto(*arrays), lambda: target.copy_(source)]
    # No pause: both sides run on PyTorch's threads.
    ours, theirs, *copying = best_times([contest.ours, contest.theirs, *copies])
    return ours, theirs, min(copying), moved


def _line(title, ratios, copies):
    beside = "" if not copies else "{:5.2f} (worst {:5.2f}) copies"
    spread = (statistics.geometric_mean(copies), max(copies)) if copies else ()
    print(f"  {title:32}{beside.format(*spread):28}{summary(ratios, 'cases')}", flush=True)


def _report(names, shapes, dtype, own, verbose):
    found = {name: ({}, []) for name in names}
    for shape in shapes:
        first = torch.randn(shape, dtype=dtype)
        layouts = {"NCHW": first, "NHWC": first.contiguous(memory_format=torch.channels_last)}
        for layout, x in layouts.items():
            for name, (ratios, copies) in found.items():
                label = f"{name} {format_shape(shape)} {layout}"
                ours, theirs, copy, moved = _times(label, CASES[name][1](own, x))
                ratios[label] = theirs / ours
                copies += [ours / copy] * (moved >= _LARGE)
                if verbose:
                    figures = (
                        f"{theirs / ours:6.2f}x {ours / copy:6.2f} copies {ours * 1e6:9.1f} us"
                    )
                    print(f"    {figures}  {label}", flush=True)
    groups = {name: [name] for name in names}
    for name in names:
        groups.setdefault(f"all of {CASES[name][0]}", []).append(name)
    for title, members in (groups | {"all": names}).items():
        ratios = {label: r for name in members for label, r in found[name][0].items()}
        _line(title, ratios, [copy for name in members for copy in found[name][1]])


def _report_products(shapes, dtype, own, verbose):
    ratios = {}
    for product in shapes:
        ratios[products.label(product)] = ratio = products.ratio(product, dtype, own)
        if verbose:
            print(f"    {ratio:6.2f}x  {products.label(product)}", flush=True)
    _line("matmul", ratios, [])


@click.command(help=__doc__)
@click.option("--only", default="", help="A pattern for the names of cases or families.")
@click.option("--threads", "thread_counts", multiple=True, default=[1, 2], show_default=True)
@click.option("--dtype", default="float32", show_default=True)
@click.option("--fresh", default=5, show_default=True, help="How many shapes to draw.")
@click.option("--seed", default=lambda: random.randrange(10**6), type=int, help="Default: new.")
@click.option("--most", default=256.0, help="Leave out inputs of more megabytes.")
@click.option("--tensors", is_flag=True, help="Pass torch's tensors, not NumPy's views of them.")
@click.option("--verbose", is_flag=True, help="Show every case.")
def main(only, thread_counts, dtype, fresh, seed, most, tensors, verbose):
    names = [name for name, (family, _) in CASES.items() if re.search(only, f"{name} {family}")]
    dtype, own = getattr(torch, dtype), (lambda tensor: tensor) if tensors else as_array
    sets = {
        "typical shapes": (_TYPICAL, products.TYPICAL),
        f"fresh shapes, seed {seed}": (_fresh(fresh, seed), products.fresh(5 * fresh, seed)),
    }
    print(f"{cpu().identity}; torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as home:
        os.environ["KERNELRY_HOME"] = home  # an empty database
        for threads in thread_counts:
            kr.set_num_threads(threads)
            torch.set_num_threads(threads)
            for title, (images, matrices) in sets.items():
                print(f"{title}, {threads} thread{'s' * (threads > 1)}")
                images = [
                    shape for shape in images if math.prod(shape) * dtype.itemsize <= most * 1e6
                ]
                if names and images:
                    _report(names, images, dtype, own, verbose)
                if re.search(only, "matmul") and matrices:
                    _report_products(matrices, dtype, own, verbose)


main()
