"""Prints the peer's time over ours for each set of layers: the geometric mean and the worst."""

import functools
import os
import random
import tempfile
from pathlib import Path

import click
import torch

import kernelry as kr
from kernelry.runtime.devices import cpu
from tests.benchmarks import convolution, layers, overheads
from tests.benchmarks.timing import summary

_CONTESTS = {
    "prepared": {"kr.Conv / oneDNN": convolution.prepared},
    "plain": {
        "kr.conv / torch, NCHW": functools.partial(convolution.plain, channels_last=False),
        "kr.conv / torch, NHWC": functools.partial(convolution.plain, channels_last=True),
    },
    "tuning": {
        f"untuned / tuned, {name}": functools.partial(
            convolution.untuned, channels_last=last, budget=3
        )
        for last, name in ((False, "NCHW"), (True, "NHWC"))
    },
}


def _report(title, contest, problems, verbose):
    ratios = {}
    for problem in problems:
        ratios[problem] = contest(problem)
        if verbose:
            print(f"    {ratios[problem]:6.2f}x  {title}  {problem}", flush=True)
    kinds = {"": ratios}
    if contest is convolution.prepared:
        kinds = {
            kind: {layer: r for layer, r in ratios.items() if layers.is_dense_3x3(layer) == dense}
            for kind, dense in ((", dense 3x3", True), (", others", False))
        }
    for kind, some in kinds.items():
        if some:
            print(f"  {title + kind:28}{summary(some)}", flush=True)


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--batch", "batches", multiple=True, default=[1, 8], show_default=True)
@click.option("--threads", "thread_counts", multiple=True, default=[1, 2], show_default=True)
@click.option("--fresh", default=40, show_default=True, help="How many layers to draw.")
@click.option(
    "--seed", default=lambda: random.randrange(10**6), type=int, help="Default: a new one."
)
@click.option(
    "--part",
    "parts",
    multiple=True,
    type=click.Choice([*_CONTESTS, "overheads"]),
    default=["prepared", "plain", "overheads"],
    show_default=True,
)
@click.option("--verbose", is_flag=True, help="Show every layer's ratio.")
def main(files, batches, thread_counts, fresh, seed, parts, verbose):
    fixed = layers.from_files(files) if files else layers.typical()
    sets = {
        "layers from files" if files else "typical layers": layers.at_batches(fixed, batches),
        f"fresh layers, seed {seed}": layers.fresh(fresh, seed),
    }
    print(f"{cpu().identity}; torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as home:
        os.environ["KERNELRY_HOME"] = home  # an empty database; "tuning" fills it, so it is last
        for part in (part for part in _CONTESTS if part in parts):
            for threads in thread_counts:
                kr.set_num_threads(threads)
                torch.set_num_threads(threads)
                for name, problems in sets.items():
                    print(f"{name}, {threads} thread{'s' * (threads > 1)}")
                    for title, contest in _CONTESTS[part].items():
                        _report(title, contest, problems, verbose)
        if "overheads" in parts:
            print(*overheads.starts(), *overheads.compilations(), *overheads.tiny_calls(), sep="\n")


main()
