"""Packs weights into panels of words: [panel][row of the window][word][filters side by side]."""

import math
from typing import Any

import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import Geometry, bias_of, zeros
from kernelry.planning.products import channels_adjacent
from kernelry.problems import ConvProblem
from kernelry.problems.tensor import numpy_dtype
from kernelry.solvers import Context, Kernel, NativeStep, operands, packed, private, table


def fold_of(word: str) -> int:
    """The values in a word."""
    return 4 // numpy_dtype(word).itemsize


def pack_words(
    problem: ConvProblem, context: Context, word: str, vectors: int, steps: int
) -> tuple[dict[str, Any], NativeStep]:
    """Each row of the window is filled up to `steps` words.

    Returns the arguments by which a kernel finds the panels, and the step that makes them.
    """
    g, given = Geometry.of(problem), operands(problem)
    lanes, w = costs.target_for(problem, context).lanes, given["w"].tensor
    panels, rows = ceil_div(g.filters, vectors * lanes), g.window[0] * g.window[1] * steps
    tasks, columns = g.groups * panels * vectors, 1 + ceil_div(g.depth * w.itemsize, 4) + lanes
    made = {"packed": packed("words", tasks * lanes * rows, "int32"), "panels": panels}
    arguments = {
        **made,
        "w": given["w"],
        "groups": g.groups,
        "filters": g.filters,
        "depth": g.depth,
        "panel_rows": rows,
        "columns": private("columns", (columns, lanes), "int32"),
        "recipes": table(_recipes(problem, rows, fold_of(word), lanes), "int32"),
        "whole_words": channels_adjacent(w) and 2 * rows == g.depth and not rows % lanes,
    }
    if problem.integers:
        arguments |= {
            "x_zero": given.get("x_zero") or zeros(1, "int32"),
            "x_shift": 128 * ((word, problem.dtype) == ("uint8", "int8")),
            "w_zero": given.get("w_zero") or zeros(problem.w[0], "int32"),
            "bias": bias_of(problem),
            "full_bias": packed("bias", problem.w[0], "int32"),
            "left_zero": packed("left_zero", tasks * lanes, "int32"),
        }
        made["bias"] = arguments["full_bias"]
        if leaves_w_zero(problem, word):
            made["left_zero"] = arguments["left_zero"]
    options = {"word": word, "vectors": vectors}
    kernel = Kernel("kernelry_implicit_gemm.packing_kernel:pack_kernel", options, "int32")
    return made, NativeStep(kernel, arguments, tasks, packing_seconds(tasks * rows, word, context))


def leaves_w_zero(problem: ConvProblem, word: str) -> bool:
    """Whether the packed weights have a zero point, which costs a sum over each pixel's window."""
    integers = problem.integers
    return bool(integers and word == "uint8" and (integers.w_zero or integers.w_dtype == "uint8"))


def packing_seconds(vectors: int, word: str, context: Context) -> float:
    nbytes = 2 * vectors * costs.cpu_of(context).target.vector_bytes
    cycles = (3 + 2 * fold_of(word)) * vectors + 500
    return costs.seconds(cycles, costs.memory_cycles(nbytes, nbytes, context))


def in_words(values: np.ndarray, g: Geometry, rows: int, fold: int, filler: int) -> np.ndarray:
    """A value for each [tap][channel], as the `fold` that belong to each of a panel's rows."""
    runs = values.reshape(math.prod(g.window[:2]), -1)
    words = np.full((len(runs), rows // len(runs) * fold), filler)
    words[:, : runs.shape[1]] = runs
    return words.reshape(rows, fold)


def _recipes(problem: ConvProblem, rows: int, fold: int, lanes: int) -> np.ndarray:
    """For each word: its row in a panel, and the bytes of `columns` at which its values are."""
    g, itemsize = Geometry.of(problem), problem.inputs["w"].itemsize
    order = np.arange(g.depth)
    places = order if problem.w_channels_last else order.reshape(g.channels, -1).T
    column, byte = np.divmod(itemsize * places, 4)
    words = in_words(4 * lanes * (1 + column) + byte + itemsize - 4, g, rows, fold, 0)
    turns = np.argsort(words[:, 0], kind="stable")  # so that the columns are read in their order
    return np.column_stack([turns, words[turns]])
