"""Forward convolution beside cuDNN: `python contrib/cuda/benchmark.py`. Needs a GPU.

A ratio is cuDNN's time over ours. cuDNN searches its algorithms, gets its faster layout, and has
TF32 off. Everything is timed in CUDA graphs, in alternating rounds, and checked against float64.
"""

import argparse
import functools
import math
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import attrs
import torch

import kernelry as kr
from kernelry.problems import ConvProblem
from kernelry.runtime.devices import device_named
from kernelry.runtime.loading import load_prepared
from kernelry.solvers import Solution
from kernelry.tuning.choose import choose, context_for

Run = Callable[[], torch.Tensor]

_ROUNDS, _RUNS_PER_GRAPH = 7, 20
_LAYOUTS = (torch.channels_last, torch.contiguous_format)

# Batch, channels, filters, image size, window, stride: ResNet-50, and one layer of a U-Net.
_KNOWN = [
    (32, 3, 64, 224, 7, 2), (8, 320, 320, 64, 3, 1),
    (32, 64, 64, 56, 3, 1), (32, 128, 128, 28, 3, 1), (32, 256, 256, 14, 3, 1),
    (32, 512, 512, 7, 3, 1), (32, 128, 128, 56, 3, 2), (32, 256, 256, 28, 3, 2),
    (32, 512, 512, 14, 3, 2), (32, 64, 64, 56, 1, 1), (32, 64, 256, 56, 1, 1),
    (32, 256, 64, 56, 1, 1), (32, 256, 128, 56, 1, 1), (32, 128, 512, 28, 1, 1),
    (32, 512, 128, 28, 1, 1), (32, 512, 256, 28, 1, 1), (32, 256, 1024, 14, 1, 1),
    (32, 1024, 256, 14, 1, 1), (32, 1024, 512, 14, 1, 1), (32, 512, 2048, 7, 1, 1),
    (32, 2048, 512, 7, 1, 1), (32, 256, 512, 56, 1, 2), (32, 512, 1024, 28, 1, 2),
    (32, 1024, 2048, 14, 1, 2),
]  # fmt: skip


def layer(
    batch: int, channels: int, filters: int, size: int, window: int, stride: int
) -> ConvProblem:
    return ConvProblem.of(
        (batch, channels, size, size),
        (filters, channels, window, window),
        stride=stride,
        padding=window // 2,
        channels_last=True,
        w_channels_last=True,
        device="cuda",
    )


def fresh_layers(seed: int) -> Iterator[ConvProblem]:
    """Batch 1 to 64, 1 to 1000 channels, odd sizes. Half have their channels in multiples of 8."""
    random = Random(seed)
    while True:
        for multiple in 1, 8:
            flops = math.inf
            while flops > 50e9:
                widths = [math.ceil(1000 * random.random() ** 2 / multiple) for _ in range(2)]
                problem = layer(
                    round(64 ** random.random()),
                    widths[0] * multiple,
                    widths[1] * multiple,
                    int(7 * 16 ** random.random()) | 1,
                    random.choice([1, 1, 3, 3, 3, 5]),
                    random.choice([1, 1, 1, 2]),
                )
                flops = problem.flops
            yield problem


def microseconds(runs: dict[str, Run]) -> dict[str, float]:
    graphs = {}
    for name, run in runs.items():
        run()
        graphs[name] = torch.cuda.CUDAGraph()
        with torch.cuda.stream(capture_stream()):
            graphs[name].capture_begin()
            for _ in range(_RUNS_PER_GRAPH):
                run()
            graphs[name].capture_end()
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(_ROUNDS):
        for name, graph in graphs.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            graph.replay()  # Warms the caches, and hides the launch of the next replay.
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times[name].append(1e3 * start.elapsed_time(end) / _RUNS_PER_GRAPH)
    return {name: statistics.median(values) for name, values in times.items()}


@functools.cache
def capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def cudnn(x: torch.Tensor, w: torch.Tensor, *, tf32: bool, **options: Any) -> torch.Tensor:
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=tf32):
        return torch.conv2d(x, w, **options)


def candidates(problem: ConvProblem) -> list[Solution]:
    """What `kr.tune` tries for a prepared layer."""
    context = context_for(problem, prepared=True)
    solver = choose(problem, context).solver
    return [solver.solution(problem, context, c) for c in solver.search_space(problem, context)]


def tuned(problem: ConvProblem, x: torch.Tensor, w: torch.Tensor) -> Run:
    """The fastest candidate. `kr.tune` would spend minutes on checking them all on the CPU."""
    context = context_for(problem, prepared=True)

    def layer_of(solution: Solution) -> Run:
        program = load_prepared(solution, ["y", "x"], {"w": w}, context)

        def run() -> torch.Tensor:
            program((y := context.device.empty(problem.outputs["y"]), x))
            return y

        return run

    return min(map(layer_of, candidates(problem)), key=lambda run: context.device.time(run, 50))


def compare(problem: ConvProblem, tune: bool) -> dict[str, float]:
    """Prints a line of the table, and returns its ratios."""
    dtype = getattr(torch, problem.dtype)
    options: dict[str, Any] = {"stride": problem.stride, "padding": problem.padding[0][0]}
    x, w = (torch.randn(shape, device="cuda", dtype=dtype) for shape in (problem.x, problem.w))
    last, first = ([t.contiguous(memory_format=layout) for t in (x, w)] for layout in _LAYOUTS)
    with torch.backends.cudnn.flags(enabled=False):
        exact = torch.conv2d(x.double(), w.double(), **options)

    def error(run: Run) -> float:
        return float((run() - exact).abs().max() / exact.abs().max())

    ours: dict[str, Run] = {
        "Conv": functools.partial(kr.Conv(last[1], **options), last[0]),
        "conv": functools.partial(kr.conv, *last, **options),
        "NCHW": functools.partial(kr.conv, *first, **options),
    }
    if tune:
        ours["tuned"] = tuned(problem, *last)
    peers: dict[str, Run] = {
        f"{'tf32' if tf32 else 'exact'} {name}": functools.partial(
            cudnn, *arrays, tf32=tf32, **options
        )
        for tf32 in ([False, True] if dtype is torch.float32 else [False])
        for name, arrays in {"last": last, "first": first}.items()
    }
    errors = [error(run) for run in ours.values()]
    if not all(found <= problem.tolerance(exact=True) for found in errors):
        raise SystemExit(f"{problem}: the results are off by {errors}")
    times = microseconds(ours | peers)
    peer = min("exact last", "exact first", key=times.__getitem__)
    ratios = {name: times[peer] / times[name] for name in ("Conv", "conv")}
    ratios["NCHW"] = times["exact first"] / times["NCHW"]
    if dtype is torch.float32:
        ratios["TF32"] = min(times["tf32 last"], times["tf32 first"]) / times["Conv"]
    if tune:
        ratios["tuned"] = times[peer] / times["tuned"]

    shapes = " ".join(f"{name}={problem.fields()[name]}" for name in "xw")
    print(
        f"{shapes:40} /{problem.stride[0]} {times['Conv']:7.1f} us, cuDNN {times[peer]:7.1f} ",
        *(f"{name} {ratio:4.2f} " for name, ratio in ratios.items()),
        f"error {max(errors):.1e}, cuDNN {error(peers[peer]):.1e}",
        flush=True,
    )
    torch.cuda.empty_cache()
    return ratios


def compile_ahead(problems: list[ConvProblem], tune: bool) -> None:
    """All at once, which changes no figure and saves minutes."""
    solutions = [
        choose(variant, context_for(variant, prepared=prepared)).solution
        for problem in problems
        for variant, prepared in [
            (attrs.evolve(problem, w_channels_last=False), True),
            (problem, False),
            (attrs.evolve(problem, channels_last=False, w_channels_last=False), False),
        ]
    ]
    solutions += [solution for problem in problems if tune for solution in candidates(problem)]
    device_named("cuda").precompile(solutions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--sets", nargs="+", choices=["known", "fresh"], default=["known", "fresh"])
    parser.add_argument("--seed", type=int, default=Random().randrange(10**6))
    parser.add_argument("--tune", action="store_true", help="add a column for the best configs")
    arguments = parser.parse_args()

    known = [layer(*sizes) for sizes in _KNOWN]
    sets = {"known": known, "fresh": [p for _, p in zip(known, fresh_layers(arguments.seed))]}
    print(f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()},", end=" ")
    print(f"torch {torch.__version__}, seed {arguments.seed}")
    summary = []
    for dtype in arguments.dtypes:
        for name in arguments.sets:
            print(f"\n{dtype}, {name} layers")
            problems = [attrs.evolve(problem, dtype=dtype) for problem in sets[name]]
            compile_ahead(problems, arguments.tune)
            rows = [compare(problem, arguments.tune) for problem in problems]
            columns = {column: [row[column] for row in rows] for column in rows[0]}
            figures = (
                f"{column} {statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})"
                for column, ratios in columns.items()
            )
            summary.append(f"{dtype:8} {name}:  {'  '.join(figures)}")
    print("\nGeometric mean (worst case)", *summary, sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["KERNELRY_HOME"]:  # An empty database.
        main()
