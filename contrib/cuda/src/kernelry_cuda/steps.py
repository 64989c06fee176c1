"""The launches that make up a tiled convolution."""

import math
from typing import Any

from kernelry.planning.costs import ceil_div
from kernelry.solvers import Buffer, PythonStep, Solution, operands, packed, shared
from kernelry_cuda.card import Card
from kernelry_cuda.launch import divisor, launch
from kernelry_cuda.tiling import WIDEST_LOAD, Tiling

_NARROW = 2**31 - 2**16  # Offsets below this fit 32 bits, with a tile's overhang.
_ARRANGE_TILE, _ADD_TILE = 2048, 512  # elements


def solution_of(tiling: Tiling, card: Card) -> Solution:
    problem, steps = tiling.problem, _Steps(tiling, card)
    buffers = operands(problem)
    x, w = buffers["x"], buffers["w"]
    prepare, run = [], []
    if tiling.arranges_w:
        w = packed("filters", problem.w[0] * tiling.w_pitch, problem.dtype)
        prepare.append(steps.arrange(w, buffers["w"], 1, split=tiling.splits))
    if tiling.arranges_x:
        x = shared("images", tiling.x_elements, problem.dtype)
        run.append(steps.arrange(x, buffers["x"], problem.groups))

    ending = {
        "y": buffers["y"],
        "bias": buffers.get("bias"),
        "residual": buffers.get("residual"),
        "ACTIVATION": problem.activation,
        "RUN": _run_in(buffers["y"]),
    }
    if tiling.config.parts == 1:
        run.append(steps.multiply(ending, x, w))
    else:
        sums = shared("sums", tiling.sum_elements)
        unfinished = dict.fromkeys(ending) | {"y": sums}
        run += [steps.multiply(unfinished, x, w), steps.add_parts(ending, sums)]
    return Solution(run, prepare)


class _Steps:
    def __init__(self, tiling: Tiling, card: Card) -> None:
        self._tiling, self._problem, self._config = tiling, tiling.problem, tiling.config
        self._vector = WIDEST_LOAD // tiling.itemsize
        self._pixels = divisor(math.prod(self._problem.y[2:]))
        # From Hopper on, a kernel can be launched while the one before it is still running.
        self._early = card.capability >= (9, 0)

    def arrange(
        self, target: Buffer, source: Buffer, groups: int, split: bool = False
    ) -> PythonStep:
        count, channels, *sizes = source.tensor.shape
        rows, columns = count * math.prod(sizes), groups * self._tiling.channels
        vector = math.gcd(self._tiling.channels, self._vector)
        width = min(_power_of_two(columns), 64)
        height = _ARRANGE_TILE // width
        return self._launch(
            "arrange:arrange",
            (ceil_div(rows, height) * ceil_div(columns, width), 1),
            target.tensor.size,
            target=target,
            source=source,
            rows=rows,
            pixels=divisor(math.prod(sizes)),
            groups=groups,
            channels=channels // groups,
            vectors=divisor(self._tiling.channels // vector),
            pitch_vectors=target.tensor.size // count // vector,
            column_tiles=divisor(ceil_div(columns, width)),
            ROWS=height,
            COLUMNS=width,
            VECTOR=vector,
            RUN=_run_in(source),
            SPLIT=split,
        )

    def multiply(self, ending: dict[str, Any], x: Buffer, w: Buffer) -> PythonStep:
        tiling, problem, config = self._tiling, self._problem, self._config
        whole_steps = tiling.channels % config.depth == 0
        vector = config.depth if whole_steps else math.gcd(tiling.channels, self._vector)
        filter_vector = math.gcd(tiling.filters, WIDEST_LOAD // ending["y"].tensor.itemsize)
        # Where each row reads just its own pixel, the kernel need not know of axes at all.
        pointwise = problem.x[2:] == problem.padded == problem.y[2:]
        axes = [] if pointwise else range(problem.rank - 1, -1, -1)
        padded_x = problem.x[0] * math.prod(problem.padded) * problem.groups * tiling.channels
        sizes = padded_x, ending["y"].tensor.size, w.tensor.size
        return self._launch(
            "conv:multiply",
            (tiling.tiles, config.parts),
            max(*sizes, *problem.stride, *problem.dilation),
            num_warps=config.warps,
            num_stages=config.stages,
            maxnreg=tiling.most_registers,
            **ending,
            x=x,
            w=w,
            rows=tiling.rows,
            pixels=self._pixels,
            groups=divisor(problem.groups),
            column_tiles=divisor(tiling.column_tiles),
            filter_vectors=tiling.filters // filter_vector,
            vectors=divisor(tiling.channels // vector),
            w_vectors=tiling.w_pitch // vector,
            taps=math.prod(problem.window),
            steps=tiling.steps,
            x_size=tuple(problem.x[2 + axis] for axis in axes),
            y_size=tuple(divisor(problem.y[2 + axis]) for axis in axes),
            stride=tuple(problem.stride[axis] for axis in axes),
            dilation=tuple(problem.dilation[axis] for axis in axes),
            before=tuple(problem.padding[axis][0] for axis in axes),
            WINDOW=tuple(problem.window[axis] for axis in axes),
            PADDED=problem.padded != problem.x[2:],
            OVERHANG=tiling.filters % config.columns != 0,
            ROWS=config.rows,
            COLUMNS=config.columns,
            DEPTH=config.depth,
            VECTOR=vector,
            FILTER_VECTOR=filter_vector,
        )

    def add_parts(self, ending: dict[str, Any], sums: Buffer) -> PythonStep:
        rows, columns = self._tiling.rows, self._problem.w[0]
        vector, width = math.gcd(columns, 4), 32
        height = _ADD_TILE // width
        return self._launch(
            "conv:add_parts",
            (ceil_div(rows, height) * ceil_div(columns, width), 1),
            sums.tensor.size,
            **ending,
            sums=sums,
            parts=self._config.parts,
            rows=rows,
            pixels=self._pixels,
            column_tiles=divisor(ceil_div(columns, width)),
            column_vectors=columns // vector,
            ROWS=height,
            COLUMNS=width,
            VECTOR=vector,
        )

    def _launch(
        self,
        kernel: str,
        grid: tuple[int, int],
        largest: int,
        num_warps: int = 4,
        num_stages: int = 1,
        maxnreg: int | None = None,
        **arguments: Any,
    ) -> PythonStep:
        """`largest` bounds the kernel's numbers and offsets."""
        options = (
            ("num_warps", num_warps),
            ("num_stages", num_stages),
            ("maxnreg", maxnreg),
            ("launch_pdl", self._early),
        )
        arguments |= {"WIDE": largest >= _NARROW, "EARLY": self._early}
        return launch(f"kernelry_cuda.kernels.{kernel}", grid, options, **arguments)


def _run_in(images: Buffer) -> int | None:
    """The pixels that can be moved at once, unless channels are last. Each value is a kernel."""
    pixels = math.prod(images.tensor.shape[2:])
    return None if images.tensor.strides[1] == 1 else 1 if pixels % 4 else 4


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
