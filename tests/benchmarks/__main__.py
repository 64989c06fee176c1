"""Prints the peer's time over ours for each set of layers: the geometric mean and the worst."""

import os
import random
import tempfile
from functools import partial
from pathlib import Path

import click
import torch

import kernelry as kr
from kernelry.runtime.devices import cpu
from tests.benchmarks import convolution, layers, overheads, quantized, signals, training
from tests.benchmarks.timing import summary


def _by_direction(title, contest, **options):
    return {
        f"{title}, {direction}": partial(contest, direction=direction, **options)
        for direction in training.DIRECTIONS
    }


_CONTESTS = {
    "prepared": {"kr.Conv / oneDNN": convolution.prepared},
    "plain": {
        "kr.conv / torch, NCHW": partial(convolution.plain, channels_last=False),
        "kr.conv / torch, NHWC": partial(convolution.plain, channels_last=True),
    },
    **{
        dtype: _by_direction(f"{dtype} / torch", training.against_torch, dtype=dtype)
        for dtype in ("float32", "float64", "float16", "bfloat16")
    },
    "int8": {"kr.Conv / ONNX Runtime": quantized.against_onnxruntime},
    "signals": {"kr.conv / SciPy": signals.against_scipy},
    "threads": _by_direction("two threads / one", training.two_threads),
    "growth": _by_direction("tenfold", training.tenfold),
    "tuning": {
        f"untuned / tuned, {name}": partial(convolution.untuned, channels_last=last, budget=3)
        for last, name in ((False, "NCHW"), (True, "NHWC"))
    },
}
_OWN_SETS = {"signals": signals.problems, "growth": layers.tenfold_pairs}
_PLANE_ONLY = "prepared", "plain"


def _kinds(part, ratios):
    """The layers that have targets of their own."""
    if part == "prepared":
        dense = {layer: r for layer, r in ratios.items() if layers.is_dense_3x3(layer)}
        return {", dense 3x3": dense, ", others": {k: ratios[k] for k in ratios.keys() - dense}}
    narrow = {k: r for k, r in ratios.items() if part == "float32" and layers.is_narrow(k)}
    return {"": ratios, ", grouped and stems": narrow}


def _report(part, problems, verbose):
    everything = {}
    for title, contest in _CONTESTS[part].items():
        ratios = {}
        for problem in problems:
            if (part not in _PLANE_ONLY or problem.rank == 2) and (ratio := contest(problem)):
                ratios[problem] = everything[f"{problem}, {title}"] = ratio
                if verbose:
                    print(f"    {ratio:6.2f}x  {title}  {problem}", flush=True)
        for kind, some in _kinds(part, ratios).items():
            if some:
                print(f"  {title + kind:54}{summary(some)}", flush=True)
    if everything and len(_CONTESTS[part]) == len(training.DIRECTIONS):
        print(f"  {'all directions':54}{summary(everything)}", flush=True)


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--batch", "batches", multiple=True, default=[1, 8], show_default=True)
@click.option("--threads", "thread_counts", multiple=True, default=[1, 2], show_default=True)
@click.option("--fresh", default=40, show_default=True, help="How many layers to draw.")
@click.option(
    "--seed", default=lambda: random.randrange(10**6), type=int, help="Default: a new one."
)
@click.option("--every", default=1, help="Take only every so many of the other layers.")
@click.option(
    "--part",
    "parts",
    multiple=True,
    type=click.Choice([*_CONTESTS, "overheads"]),
    default=["prepared", "plain", "float32", "overheads"],
    show_default=True,
    help="int8 needs onnx and onnxruntime, and signals needs SciPy.",
)
@click.option("--verbose", is_flag=True, help="Show every layer's ratio.")
def main(files, batches, thread_counts, fresh, seed, every, parts, verbose):
    fixed = layers.at_batches(layers.from_files(files) if files else layers.typical(), batches)
    sets = {
        "layers from files" if files else "typical layers": fixed[::every],
        f"fresh layers, seed {seed}": layers.fresh(fresh, seed),
    }
    print(f"{cpu().identity}; torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as home:
        os.environ["KERNELRY_HOME"] = home  # an empty database; "tuning" fills it, so it is last
        for part in (part for part in _CONTESTS if part in parts):
            chosen = {part: _OWN_SETS[part]()} if part in _OWN_SETS else sets
            for threads in [2] if part == "threads" else thread_counts:
                kr.set_num_threads(threads)
                torch.set_num_threads(threads)
                for name, problems in chosen.items():
                    print(f"{name}, {threads} thread{'s' * (threads > 1)}")
                    _report(part, problems, verbose)
        if "overheads" in parts:
            print(*overheads.starts(), *overheads.compilations(), *overheads.tiny_calls(), sep="\n")


main()
