"""Concatenation and shuffling of short rows, such as the channels of a pixel.

The way from the inputs to the result repeats after a few rows. So each vector of that period is
planned once, as the lanes to pick from a few windows, which are whole vectors of the inputs.
"""

import abc
import functools
import math
from typing import Any

import attrs
import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.planning.maps import is_streamed
from kernelry.problems import Concat, Shuffle
from kernelry.solvers import (
    Context,
    Kernel,
    NativeStep,
    Refusal,
    Solution,
    Verdict,
    hookimpl,
    table,
)
from kernelry_elementwise.views import Matrices

PERIODS_TOGETHER = 4

_LONGEST = 4096  # units in a period, so that its tables stay in L1
_MEMBER = 2 * _LONGEST  # between the labels of two inputs: no window spans both
_WINDOW_CYCLES = 3


@attrs.frozen
class _Rows:
    """Dense arrays as matrices. Widths count units: elements, or halves of 64-bit ones."""

    count: int
    widths: tuple[int, ...]
    lanes: int

    @property
    def period(self) -> int:
        """Enough rows for a window in each input; if it can be, the result's vectors are whole."""
        least = ceil_div(self.lanes, min(self.widths))
        step = self.lanes // math.gcd(sum(self.widths), self.lanes)
        whole = ceil_div(least, step) * step
        return whole if whole <= min(self.count, _LONGEST // sum(self.widths)) else least

    def labels(self) -> list[np.ndarray]:
        """A number for each unit in a period of each input."""
        return [
            member * _MEMBER + np.arange(self.period * width).reshape(self.period, width)
            for member, width in enumerate(self.widths)
        ]


def _windows(rows: _Rows, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The kernel's tables, from the labels in the result's order."""
    lanes, widths = rows.lanes, np.array(rows.widths)
    starts = np.minimum(np.arange(0, labels.size, lanes), labels.size - lanes)
    wanted = labels.ravel()[starts[:, None] + np.arange(lanes)]
    left, rounds = np.ones(wanted.shape, bool), []
    while (vectors := np.flatnonzero(left.any(1))).size:
        lowest = wanted[vectors].min(1, where=left[vectors], initial=wanted.max())
        member, offset = np.divmod(lowest, _MEMBER)
        offset = np.minimum(offset, rows.period * widths[member] - lanes)
        places = wanted[vectors] - (member * _MEMBER + offset)[:, None]
        taken = left[vectors] & (places < lanes)
        left[vectors] &= ~taken
        rounds.append((vectors, member, offset, np.where(taken, places, -1)))
    vectors, member, offset, places = map(np.concatenate, zip(*rounds))
    order = np.argsort(vectors, kind="stable")
    return {
        "vectors": np.stack([starts, np.bincount(vectors).cumsum()], 1),
        "windows": np.stack([member, widths[member], offset], 1)[order],
        "places": places[order],
    }


class _Picking(abc.ABC):
    @abc.abstractmethod
    def arrange(self, problem: Any, labels: list[np.ndarray]) -> np.ndarray:
        """Do to matrices what the problem does to its arrays."""

    def _rows(self, problem: Concat | Shuffle, context: Context) -> _Rows:
        matrices, lanes = Matrices.of(problem), costs.cpu_of(context).target.lanes
        units = ceil_div(matrices.y.tensor.itemsize, 4)
        return _Rows(matrices.rows, tuple(units * width for width in matrices.widths), lanes)

    @functools.lru_cache(maxsize=1)  # noqa: B019
    def _tables(self, problem: Concat | Shuffle, rows: _Rows) -> dict[str, np.ndarray]:
        return _windows(rows, self.arrange(problem, rows.labels()))

    @hookimpl
    def is_applicable(self, problem: Concat | Shuffle, context: Context) -> Verdict:
        rows = self._rows(problem, context)
        if rows.count < rows.period:
            return Refusal(f"needs {rows.period} rows outside the axis, got {rows.count}")
        if (length := rows.period * sum(rows.widths)) > _LONGEST:
            return Refusal(f"needs a period of at most {_LONGEST} words, got {length}")
        return True

    @hookimpl
    def estimate_seconds(self, problem: Concat | Shuffle, context: Context) -> float:
        rows = self._rows(problem, context)
        tables = self._tables(problem, rows)
        window = _WINDOW_CYCLES if costs.cpu_of(context).target.has("avx2") else 2 * rows.lanes
        period = window * len(tables["windows"]) + 2 * len(tables["vectors"])
        return costs.streaming_seconds(problem, context, period * rows.count / rows.period)

    @hookimpl
    def get_solution(self, problem: Concat | Shuffle, context: Context) -> Solution:
        rows, matrices = self._rows(problem, context), Matrices.of(problem)
        tables, seconds = self._tables(problem, rows), self.estimate_seconds(problem, context)
        groups = ceil_div(rows.count, rows.period * PERIODS_TOGETHER)
        per_task = ceil_div(groups, costs.task_count(seconds))
        whole_lines = rows.period * sum(rows.widths) % rows.lanes == 0
        arguments = {
            **matrices.slots,
            **{
                name: table(t, "int8" if name == "places" else "int64")
                for name, t in tables.items()
            },
            "y": matrices.y,
            "vector_count": len(tables["vectors"]),
            "rows": rows.count,
            "width": sum(rows.widths),
            "period": rows.period,
            "streaming": int(whole_lines and is_streamed(matrices.members, [matrices.y])),
            "rows_per_task": per_task * rows.period * PERIODS_TOGETHER,
        }
        unit, slots = f"int{8 * min(matrices.y.tensor.itemsize, 4)}", len(matrices.slots)
        kernel = Kernel("kernelry_elementwise.picking_kernel:pick", {"unit": unit, "slots": slots})
        return Solution([NativeStep(kernel, arguments, ceil_div(groups, per_task), seconds)])


class ConcatRows(_Picking):
    name, primitive = "elementwise.concat_rows", "concat"

    def arrange(self, problem: Concat, labels: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(labels, 1)


class ShuffleRows(_Picking):
    name, primitive = "elementwise.shuffle_rows", "shuffle"

    def arrange(self, problem: Shuffle, labels: list[np.ndarray]) -> np.ndarray:
        (x,) = labels
        return x.reshape(len(x), problem.groups, problem.group_size, -1).swapaxes(1, 2)
