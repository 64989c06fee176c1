"""Plans products of words: 32 bits of a narrow type, which one instruction multiplies at once."""

import abc
import itertools
import math
from collections.abc import Iterator

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, cpu_of, target_for
from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.instructions import SIDE
from kernelry.planning.panels import share_work, wish_arguments
from kernelry.planning.products import flat_geometry, is_matrix
from kernelry.planning.solver import ChannelsLastSolver
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Kernel, NativeStep, Solution, hookimpl, private
from kernelry_implicit_gemm.lines import Bands
from kernelry_implicit_gemm.packing import fold_of, leaves_w_zero, pack_words, packing_seconds

_MOST_LINE_BYTES = 1 << 20
_ENOUGH_BANDS = 8  # for each thread


@attrs.frozen
class WordConfig:
    vectors: int
    """The tile's width."""

    pixels: int
    """Output pixels in a task, at most."""


class WordSolver(ChannelsLastSolver[WordConfig]):
    """Copies a band of x to lines of whole words, and so takes any geometry and channel count."""

    margin = 1.0  # With these instructions, the gain is clear at any size.
    factory: str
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

    def depth(self, problem: ConvProblem) -> int:
        """The words in a whole window."""
        return math.prod(Geometry.of(problem).window[:2]) * self.steps(problem)

    @hookimpl
    def get_default_config(self, problem: ConvProblem, context: Context) -> WordConfig:
        sharing_lines = Geometry.of(problem).window[1] > 1
        return WordConfig(self.widths(problem, context)[0], 768 if sharing_lines else 192)

    @hookimpl
    def get_search_space(self, problem: ConvProblem, context: Context) -> Iterator[WordConfig]:
        g = Geometry.of(problem)
        pixels = [n for n in (192, 384, 768) if n < 2 * g.batch * g.y_pixels]
        space = itertools.product(self.widths(problem, context), pixels)
        return itertools.starmap(WordConfig, space)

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

    def _copying_cycles(self, problem: ConvProblem, context: Context, bands: Bands) -> float:
        """For all that a task does with one group before it can multiply."""
        g, lanes = bands.g, target_for(problem, context).lanes
        copies = 1 if bands.contiguous else g.window[2]
        cell = copies * (3 + 40 / lanes * ceil_div(self.pitch(problem), 16 * copies))
        cycles = 200 + (0 if self._in_place(problem) else bands.cells * cell)
        if leaves_w_zero(problem, self.word(problem)):
            cycles += bands.pixels * (10 + 2 * self.depth(problem) / lanes)
        return cycles

    def _share(
        self, problem: ConvProblem, context: Context, config: WordConfig, panels: int
    ) -> tuple[Bands, int]:
        """Bands, and splits of each group's `panels`, with which the threads finish soonest."""
        groups, threads, pixels, ways = problem.groups, context.threads, config.pixels, {}
        while True:
            bands = self._bands(problem, context, pixels)
            _, splits = share_work(bands.count, 1, groups * panels, threads)
            # Each band reads the weights again, which takes as long as some more pixels.
            products = self.cycles(problem, context, config.vectors, bands.pixels + 4 + self.side)
            task = ceil_div(groups * panels, splits) / panels * products
            task += ceil_div(groups, splits) * self._copying_cycles(problem, context, bands)
            ways[bands, splits] = ceil_div(bands.count * splits, threads) * task
            pixels = pixels * 4 // 5
            if threads == 1 or bands.count >= _ENOUGH_BANDS * threads or pixels < 2 * self.side:
                return min(ways, key=ways.__getitem__)

    def seconds(self, problem: ConvProblem, context: Context, config: WordConfig) -> float:
        bands = self._bands(problem, context, config.pixels)
        g, lanes = bands.g, target_for(problem, context).lanes
        pixels = ceil_div(g.batch * g.y_pixels, bands.count)
        band = self.cycles(problem, context, config.vectors, pixels)
        band += self._copying_cycles(problem, context, bands)
        seconds = costs.streaming_seconds(problem, context, g.groups * bands.count * band)
        if context.prepared:
            return seconds
        vectors = g.groups * ceil_div(g.filters, config.vectors * lanes) * config.vectors
        return seconds + packing_seconds(vectors * self.depth(problem), self.word(problem), context)

    def solve(self, problem: ConvProblem, context: Context, config: WordConfig) -> Solution:
        g, word, steps = Geometry.of(problem), self.word(problem), self.steps(problem)
        weights, pack = pack_words(problem, context, word, config.vectors, steps)
        bands, splits = self._share(problem, context, config, weights["panels"])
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
        tile = self.tile(problem, context, config.vectors)
        options = {"word": word, "activation": problem.activation, **tile}
        seconds = self.seconds(problem, attrs.evolve(context, prepared=True), config)
        kernel = Kernel(self.factory, options, problem.sum_dtype)
        return Solution([NativeStep(kernel, arguments, bands.count * splits, seconds)], [pack])
