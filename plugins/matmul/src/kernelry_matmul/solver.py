"""The hooks that all solvers for products have in common."""

import abc
from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

from kernelry.planning import costs
from kernelry.problems import Matmul
from kernelry.solvers import Context, Solution, Verdict, hookimpl
from kernelry_matmul.product import Product, product_of

_OUTSIDER = 1.5  # times the best estimate
_WORTH_TUNING = 5e-5  # seconds


class Oriented(Protocol):
    @property
    def transposed(self) -> bool: ...


Config = TypeVar("Config", bound=Oriented)


class ProductSolver(abc.ABC, Generic[Config]):
    """A config says whether the product is computed as it stands, or as its transpose."""

    primitive = "matmul"
    extras = ("strides",)

    @abc.abstractmethod
    def likely(self, p: Product, transposed: bool, context: Context) -> Iterator[Config]:
        """The few configs among which the estimate chooses."""

    @abc.abstractmethod
    def variations(self, p: Product, config: Config, context: Context) -> Iterator[Config]:
        """Those near a likely one that are worth timing."""

    @abc.abstractmethod
    def cycles(self, p: Product, config: Config, context: Context) -> float: ...

    @abc.abstractmethod
    def solve(self, p: Product, config: Config, context: Context, seconds: float) -> Solution: ...

    @hookimpl
    def is_applicable(self, problem: Matmul, context: Context) -> Verdict:
        return True

    @hookimpl
    def get_default_config(self, problem: Matmul, context: Context) -> Config:
        return self._ranked(problem, context)[0]

    @hookimpl
    def get_search_space(self, problem: Matmul, context: Context) -> Iterator[Config]:
        ranked = self._ranked(problem, context)
        yield from ranked
        if self.estimate_seconds(problem, context, ranked[0]) >= _WORTH_TUNING:
            for config in ranked:
                yield from self.variations(_oriented(problem, config.transposed), config, context)

    @hookimpl
    def estimate_seconds(self, problem: Matmul, context: Context, config: Config) -> float:
        cycles = self.cycles(_oriented(problem, config.transposed), config, context)
        return costs.streaming_seconds(problem, context, cycles)

    @hookimpl
    def get_solution(self, problem: Matmul, context: Context, config: Config) -> Solution:
        seconds = self.estimate_seconds(problem, context, config)
        return self.solve(_oriented(problem, config.transposed), config, context, seconds)

    def _ranked(self, problem: Matmul, context: Context) -> list[Config]:
        """The likely configs that have a chance, the likeliest first."""
        cycles = {
            config: self.cycles(p, config, context)
            for transposed in (False, True)
            for p in [_oriented(problem, transposed)]
            for config in self.likely(p, transposed, context)
        }
        ranked = sorted(cycles, key=cycles.__getitem__)
        return [config for config in ranked if cycles[config] <= _OUTSIDER * cycles[ranked[0]]]


def _oriented(problem: Matmul, transposed: bool) -> Product:
    return product_of(problem).transposed if transposed else product_of(problem)
