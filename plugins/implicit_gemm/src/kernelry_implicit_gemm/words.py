"""Solvers for narrow types, whose instructions multiply several values of a 32-bit word at once."""

import abc
import itertools
from collections.abc import Iterator

import attrs

from kernelry.planning import costs, instructions, tiles
from kernelry.planning.costs import ceil_div, cpu_of, target_for
from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.panels import share_work
from kernelry.planning.products import flat_geometry, is_matrix
from kernelry.planning.solver import ChannelsLastSolver
from kernelry.problems import ConvProblem
from kernelry.solvers import (
    Context,
    Kernel,
    NativeStep,
    Refusal,
    Solution,
    Verdict,
    hookimpl,
    private,
)
from kernelry_implicit_gemm.lines import Bands
from kernelry_implicit_gemm.packing import fold_of, leaves_w_zero, pack_words, packing_seconds

_SIDE = 16  # of the matrix unit's registers, in words
_MOST_LINE_BYTES = 1 << 20


@attrs.frozen
class WordConfig:
    vectors: int
    """The tile's width."""

    pixels: int
    """Output pixels in a task, at most."""


class WordSolver(ChannelsLastSolver[WordConfig]):
    """Copies a band of x to lines of whole words, and so takes any geometry and channel count."""

    factory = "kernelry_implicit_gemm.words_kernel:dot_kernel"
    side = 1
    """The pixels, and the words of a sum, that one instruction takes."""

    def word(self, problem: ConvProblem) -> str:
        return "uint8" if problem.integers else "bfloat16"

    @abc.abstractmethod
    def widths(self, problem: ConvProblem, context: Context) -> list[int]:
        """The vectors that are worth timing, the likeliest first."""

    @abc.abstractmethod
    def tile(self, problem: ConvProblem, context: Context, vectors: int) -> dict[str, int]:
        """As the kernel's options."""

    @abc.abstractmethod
    def cycles(self, problem: ConvProblem, context: Context, vectors: int, pixels: int) -> float:
        """For the products of one band and one group."""

    def steps(self, problem: ConvProblem) -> int:
        """The words in a row of the window."""
        g = Geometry.of(problem)
        words = ceil_div(g.window[2] * g.channels, fold_of(self.word(problem)))
        return ceil_div(words, self.side) * self.side

    @hookimpl
    def get_default_config(self, problem: ConvProblem, context: Context) -> WordConfig:
        return WordConfig(self.widths(problem, context)[0], 384)

    @hookimpl
    def get_search_space(self, problem: ConvProblem, context: Context) -> Iterator[WordConfig]:
        g = Geometry.of(problem)
        pixels = [384, *(n for n in (96, 192, 768) if n < 2 * g.batch * g.y_pixels)]
        return itertools.starmap(
            WordConfig, itertools.product(self.widths(problem, context), pixels)
        )

    def _bands(self, problem: ConvProblem, context: Context, pixels: int) -> Bands:
        room = min(cpu_of(context).l2_bytes // 2, _MOST_LINE_BYTES) // (4 * self.steps(problem))
        return Bands.of(flat_geometry(problem), pixels, room, 2 * self.side)

    def _in_place(self, problem: ConvProblem) -> bool:
        """Whether x is made of such lines already."""
        g, word = Geometry.of(problem), self.word(problem)
        whole = g.channels == self.steps(problem) * fold_of(word)
        return is_matrix(g) and whole and word == problem.dtype

    def seconds(self, problem: ConvProblem, context: Context, config: WordConfig) -> float:
        g, lanes, word = (
            Geometry.of(problem),
            target_for(problem, context).lanes,
            self.word(problem),
        )
        bands, steps = self._bands(problem, context, config.pixels), self.steps(problem)
        depth, pixels = (
            g.window[0] * g.window[1] * steps,
            ceil_div(g.batch * g.y_pixels, bands.count),
        )
        copies = 1 if g.groups == g.dilation[2] == 1 else g.window[2]
        cell = copies * (3 + 40 / lanes * ceil_div(steps, 16 * copies))
        band = self.cycles(problem, context, config.vectors, pixels) + 200
        band += 0 if self._in_place(problem) else bands.cells * cell
        band += pixels * (10 + 2 * depth / lanes) * leaves_w_zero(problem, word)
        seconds = costs.streaming_seconds(problem, context, g.groups * bands.count * band)
        if context.prepared:
            return seconds
        vectors = g.groups * ceil_div(g.filters, config.vectors * lanes) * config.vectors
        return seconds + packing_seconds(vectors * depth, word, context)

    def solve(self, problem: ConvProblem, context: Context, config: WordConfig) -> Solution:
        word, steps = self.word(problem), self.steps(problem)
        weights, pack = pack_words(problem, context, word, config.vectors, steps)
        g = flat_geometry(problem)
        total, panels = g.batch * g.y_pixels, g.groups * weights["panels"]
        blocks, _ = share_work(total, config.pixels, panels, context.threads)
        bands = self._bands(problem, context, max(ceil_div(total, blocks), 2 * self.side))
        # An odd number of cache lines, so that the rows of a register fall in different sets.
        pitch = steps | _SIDE if self.side > 1 else steps
        arguments = {
            **({"x_zero": zeros(1, "int32")} if problem.integers else {}),
            **g.arguments(problem),
            **weights,
            **bands.arguments(),
            "blocks": bands.count,
            "splits": share_work(bands.count, 1, panels, context.threads)[1],
            "segments": g.window[0] * g.window[1],
            "steps": steps,
            "pitch": pitch,
            "in_place": self._in_place(problem),
            "lines": private("lines", (bands.cells + self.side - 1) * pitch + 32, "int32"),
            "places": private("places", bands.pixels + 8, "int64"),
            "window_sums": private("window_sums", bands.pixels, "int32"),
        }
        options = {"word": word, "activation": problem.activation}
        tile = self.tile(problem, context, config.vectors)
        seconds = self.seconds(problem, attrs.evolve(context, prepared=True), config)
        kernel = Kernel(self.factory, options | tile, problem.sum_dtype)
        return Solution(
            [NativeStep(kernel, arguments, bands.count * arguments["splits"], seconds)], [pack]
        )


class Dot(WordSolver):
    """On VNNI for integers, and on AVX-512 BF16 for bfloat16."""

    name = "implicit_gemm.dot"
    spare_registers = 0

    @hookimpl
    def is_applicable(self, problem: ConvProblem, context: Context) -> Verdict:
        return _is_narrow(problem) and instructions.has_dot_product(self.word(problem), context)

    def widths(self, problem: ConvProblem, context: Context) -> list[int]:
        filters, target = Geometry.of(problem).filters, target_for(problem, context)
        return list(
            dict.fromkeys(
                [tiles.best_width(filters, target), *tiles.likely_widths(filters, target)]
            )
        )

    def tile(self, problem: ConvProblem, context: Context, vectors: int) -> dict[str, int]:
        rows = tiles.tile_rows(vectors, target_for(problem, context), self.spare_registers)
        return {"rows": rows, "vectors": vectors}

    def cycles(self, problem: ConvProblem, context: Context, vectors: int, pixels: int) -> float:
        g, target = Geometry.of(problem), target_for(problem, context)
        steps = g.window[0] * g.window[1] * self.steps(problem)
        depth = round(steps * instructions.dot_cycles(self.word(problem), context)) + 4
        return tiles.product_cycles(pixels, g.filters, depth, vectors, target)


class Pairs(Dot):
    """Widens 8-bit integers to pairs of int16, which any processor multiplies exactly."""

    name = "implicit_gemm.pairs"
    spare_registers = 1  # for a product on its way to its sum

    def word(self, problem: ConvProblem) -> str:
        return "int16"

    @hookimpl
    def is_applicable(self, problem: ConvProblem) -> Verdict:  # type: ignore[override]
        return True if problem.integers else Refusal(f"needs int8 or uint8, got {problem.dtype}")


class Amx(WordSolver):
    """On Intel's matrix unit, for integers and bfloat16."""

    name = "implicit_gemm.amx"
    factory = "kernelry_implicit_gemm.words_kernel:matrix_kernel"
    side = _SIDE

    @hookimpl
    def is_applicable(self, problem: ConvProblem, context: Context) -> Verdict:
        return _is_narrow(problem) and instructions.has_matrix_unit(self.word(problem), context)

    def widths(self, problem: ConvProblem, context: Context) -> list[int]:
        registers = 2 if Geometry.of(problem).filters > _SIDE else 1
        return [registers * _SIDE // target_for(problem, context).lanes]

    def tile(self, problem: ConvProblem, context: Context, vectors: int) -> dict[str, int]:
        return {"vectors": vectors}

    def cycles(self, problem: ConvProblem, context: Context, vectors: int, pixels: int) -> float:
        g = Geometry.of(problem)
        depth = g.window[0] * g.window[1] * self.steps(problem)
        return ceil_div(pixels, _SIDE) * ceil_div(g.filters, _SIDE) * (2 * depth + 80) + 300


def _is_narrow(problem: ConvProblem) -> Verdict:
    if problem.integers or problem.dtype == "bfloat16":
        return True
    return Refusal(f"needs bfloat16, int8 or uint8, got {problem.dtype}")
