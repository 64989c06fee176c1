"""Solvers for narrow types, whose instructions multiply several values of a 32-bit word at once."""

import abc
import itertools
from collections.abc import Iterator

import attrs

from kernelry.planning import costs, instructions, tiles
from kernelry.planning.costs import ceil_div, cpu_of, target_for
from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.instructions import SIDE
from kernelry.planning.panels import share_work, wish_arguments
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
from kernelry_implicit_gemm.lines import Bands, idle_columns
from kernelry_implicit_gemm.packing import fold_of, leaves_w_zero, pack_words, packing_seconds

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
        sharing_lines = Geometry.of(problem).window[1] > 1
        return WordConfig(self.widths(problem, context)[0], 768 if sharing_lines else 192)

    @hookimpl
    def get_search_space(self, problem: ConvProblem, context: Context) -> Iterator[WordConfig]:
        g = Geometry.of(problem)
        pixels = [n for n in (192, 384, 768) if n < 2 * g.batch * g.y_pixels]
        return itertools.starmap(
            WordConfig, itertools.product(self.widths(problem, context), pixels)
        )

    def overlaps(self, problem: ConvProblem) -> bool:
        """Whether the cells of a line do."""
        return False

    def pitch(self, problem: ConvProblem) -> int:
        """The words from one cell to the next."""
        return self.steps(problem)

    def _bands(self, problem: ConvProblem, context: Context, pixels: int) -> Bands:
        room = min(cpu_of(context).l2_bytes // 2, _MOST_LINE_BYTES) // (4 * self.pitch(problem))
        return Bands.of(flat_geometry(problem), self.overlaps(problem), pixels, room, 2 * self.side)

    def _in_place(self, problem: ConvProblem) -> bool:
        """Whether x is made of such lines already."""
        g, word = Geometry.of(problem), self.word(problem)
        whole = g.channels == self.steps(problem) * fold_of(word)
        return is_matrix(g) and whole and word == problem.dtype

    def seconds(self, problem: ConvProblem, context: Context, config: WordConfig) -> float:
        bands, word = self._bands(problem, context, config.pixels), self.word(problem)
        g, lanes = bands.g, target_for(problem, context).lanes
        depth = g.window[0] * g.window[1] * self.steps(problem)
        pixels = ceil_div(g.batch * g.y_pixels, bands.count)
        band = self.cycles(problem, context, config.vectors, pixels) + 200
        if not self._in_place(problem):
            copies = 1 if bands.contiguous else g.window[2]
            band += (
                bands.cells * copies * (3 + 40 / lanes * ceil_div(self.pitch(problem), 16 * copies))
            )
        band += pixels * (10 + 2 * depth / lanes) * leaves_w_zero(problem, word)
        seconds = costs.streaming_seconds(problem, context, g.groups * bands.count * band)
        if context.prepared:
            return seconds
        vectors = g.groups * ceil_div(g.filters, config.vectors * lanes) * config.vectors
        return seconds + packing_seconds(vectors * depth, word, context)

    def solve(self, problem: ConvProblem, context: Context, config: WordConfig) -> Solution:
        g, word, steps = Geometry.of(problem), self.word(problem), self.steps(problem)
        weights, pack = pack_words(problem, context, word, config.vectors, steps)
        bands, panels = self._bands(problem, context, config.pixels), g.groups * weights["panels"]
        if context.threads > 1:
            total = g.batch * bands.g.y_pixels
            blocks, _ = share_work(total, config.pixels, panels, context.threads)
            bands = self._bands(problem, context, max(ceil_div(total, blocks), 2 * self.side))
        _, splits = share_work(bands.count, 1, panels, context.threads)
        lines = (bands.cells + self.side) * self.pitch(problem) + steps + 32
        arguments = {
            **({"x_zero": zeros(1, "int32")} if problem.integers else {}),
            **g.arguments(problem),
            **weights,
            **bands.arguments(),
            **wish_arguments(problem, cpu_of(context).l2_bytes),
            "splits": splits,
            "steps": steps,
            "pitch": self.pitch(problem),
            "in_place": self._in_place(problem),
            "lines": private("lines", lines, "int32"),
            "places": private("places", bands.pixels + 2 * SIDE, "int64"),
            "window_sums": private("window_sums", bands.pixels, "int32"),
        }
        options = {"word": word, "activation": problem.activation}
        options |= self.tile(problem, context, config.vectors)
        seconds = self.seconds(problem, attrs.evolve(context, prepared=True), config)
        kernel = Kernel(self.factory, options, problem.sum_dtype)
        return Solution([NativeStep(kernel, arguments, bands.count * splits, seconds)], [pack])


class Dot(WordSolver):
    """On VNNI for integers, and on AVX-512 BF16 for bfloat16."""

    name = "implicit_gemm.dot"
    spare_registers = 0

    @hookimpl
    def is_applicable(self, problem: ConvProblem, context: Context) -> Verdict:
        return _is_narrow(problem) and instructions.has_dot_product(self.word(problem), context)

    def widths(self, problem: ConvProblem, context: Context) -> list[int]:
        return tiles.likely_widths(Geometry.of(problem).filters, target_for(problem, context))

    def tile(self, problem: ConvProblem, context: Context, vectors: int) -> dict[str, int]:
        rows = tiles.tile_rows(vectors, target_for(problem, context), self.spare_registers)
        return {"rows": rows, "vectors": vectors}

    def cycles(self, problem: ConvProblem, context: Context, vectors: int, pixels: int) -> float:
        g, target = Geometry.of(problem), target_for(problem, context)
        steps = g.window[0] * g.window[1] * self.steps(problem)
        depth = round(steps * instructions.dot_cycles(self.word(problem), target)) + 4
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
    side = SIDE

    @hookimpl
    def is_applicable(self, problem: ConvProblem, context: Context) -> Verdict:
        return _is_narrow(problem) and instructions.has_matrix_unit(self.word(problem), context)

    def overlaps(self, problem: ConvProblem) -> bool:
        """The unit is so quick that some idle columns cost less than the copies that they save."""
        g = Geometry.of(problem)
        whole_lines = g.channels % (SIDE * fold_of(self.word(problem))) == 0
        return whole_lines and g.dilation[2] == 1 and 0 < 10 * idle_columns(g) <= g.y_size[2]

    def pitch(self, problem: ConvProblem) -> int:
        """If it can be, an odd number of cache lines: a register's rows then fall in many sets."""
        g = Geometry.of(problem)
        if self.overlaps(problem):
            return g.stride[2] * g.channels // fold_of(self.word(problem))
        return self.steps(problem) | SIDE

    def widths(self, problem: ConvProblem, context: Context) -> list[int]:
        registers = 2 if Geometry.of(problem).filters > SIDE else 1
        return [registers * SIDE // target_for(problem, context).lanes]

    def tile(self, problem: ConvProblem, context: Context, vectors: int) -> dict[str, int]:
        return {"vectors": vectors}

    def cycles(self, problem: ConvProblem, context: Context, vectors: int, pixels: int) -> float:
        g = Geometry.of(problem)
        depth = g.window[0] * g.window[1] * self.steps(problem)
        return instructions.matrix_cycles(pixels, g.filters, depth)


def _is_narrow(problem: ConvProblem) -> Verdict:
    if problem.integers or problem.dtype == "bfloat16":
        return True
    return Refusal(f"needs bfloat16, int8 or uint8, got {problem.dtype}")
