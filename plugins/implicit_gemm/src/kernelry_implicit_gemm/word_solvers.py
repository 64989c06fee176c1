"""The solvers for 8-bit integers and bfloat16, by the instructions that they use."""

from kernelry.planning import instructions, tiles
from kernelry.planning.costs import target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.instructions import SIDE
from kernelry.problems import ConvProblem
from kernelry.solvers import (
    Context,
    Refusal,
    Verdict,
    hookimpl,
)
from kernelry_implicit_gemm.lines import idle_columns
from kernelry_implicit_gemm.packing import fold_of
from kernelry_implicit_gemm.words import WordSolver


class Dot(WordSolver):
    """On VNNI for integers, and on AVX-512 BF16 for bfloat16."""

    name = "implicit_gemm.dot"
    factory = "kernelry_implicit_gemm.words_kernel:dot_kernel"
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
        depth = round(self.depth(problem) * instructions.dot_cycles(self.word(problem), target)) + 4
        return tiles.product_cycles(pixels, g.filters, depth, vectors, target)


class Pairs(Dot):
    """Widens 8-bit integers to pairs of int16, which any processor multiplies exactly."""

    name = "implicit_gemm.pairs"
    spare_registers = 1  # for a product on its way to its sum

    def word(self, problem: ConvProblem) -> str:
        return "int16"

    @hookimpl
    def is_applicable(self, problem: ConvProblem, context: Context) -> Verdict:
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
        return instructions.matrix_cycles(pixels, Geometry.of(problem).filters, self.depth(problem))


def _is_narrow(problem: ConvProblem) -> Verdict:
    if problem.integers or problem.dtype == "bfloat16":
        return True
    return Refusal(f"needs bfloat16, int8 or uint8, got {problem.dtype}")
