"""What a vector's lanes hold."""

from typing import Any

import attrs
import numpy as np

from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import Geometry
from kernelry.solvers import table

_FOLDING = 6  # Adding up a vector's lanes takes as long as so many multiplications.


@attrs.frozen
class Lanes:
    """A vector of sums is complete after some `passes` over each tap. There are three kinds.

    groups    The filters of several groups. A pass shuffles one channel of each into place.
    filters   Some filters of one group. A pass broadcasts one channel.
    channels  One filter. A pass takes some channels, and in the end the lanes are added up.
    """

    kind: str
    g: Geometry
    width: int
    vectors: int
    passes: int
    together: int = 1
    """The groups in a vector."""

    @classmethod
    def of(cls, g: Geometry, width: int) -> "Lanes":
        """The kind that needs the fewest multiplications."""
        together = width // max(g.channels, g.filters)
        if min(together, g.groups) > 1:
            kind = cls("groups", g, width, ceil_div(g.groups, together), g.channels, together)
        else:
            kind = cls("filters", g, width, g.groups * ceil_div(g.filters, width), g.channels)
        across = cls("channels", g, width, g.groups * g.filters, ceil_div(g.channels, width))
        folded = across.vectors * (across.passes + _FOLDING / g.taps)
        return across if folded < kind.vectors * kind.passes else kind

    @property
    def depth(self) -> int:
        """The vectors of weights for one vector of sums."""
        return self.passes * self.g.taps

    @property
    def shuffles(self) -> bool:
        return self.kind == "groups" and self.g.channels * self.g.filters > 1

    @property
    def option(self) -> tuple[Any, ...]:
        """For `lanes_kernel.vector_kind`. It ends with whether vectors of x and of y are whole:
        those need no masks, which keep the hardware from fetching ahead."""
        g, width = self.g, self.width
        if self.kind == "groups":
            whole = (min(g.groups, self.together) * n == width for n in (g.channels, g.filters))
            return self.kind, self.together, g.channels, g.filters, tuple(whole)
        if self.kind == "filters":
            return self.kind, (False, g.filters >= width)
        return self.kind, (g.channels % width == 0, False)

    def arguments(self) -> dict[str, Any]:
        g, (group, first, _, groups, filters) = self.g, self.contents()
        spans = group * g.channels, groups * g.channels, group * g.filters + first, filters
        return {
            "spans": table(np.stack(np.broadcast_arrays(*spans), 1)),
            "vectors": self.vectors,
            "passes": self.passes,
            "depth": self.depth,
        }

    def contents(self) -> tuple[Any, ...]:
        """Each one's first group, its first filter in that, and the lanes that it shares with the
        one before it; and the groups and filters that all have. The last moves back to be full."""
        g, number = self.g, np.arange(self.vectors)
        if self.kind == "groups":
            groups = min(g.groups, self.together)
            group = np.minimum(number * groups, g.groups - groups)
            return group, 0, (number * groups - group) * g.filters, groups, groups * g.filters
        filters = min(g.filters, self.width) if self.kind == "filters" else 1
        group, panel = divmod(number, self.vectors // g.groups)
        first = np.minimum(panel * filters, g.filters - filters)
        return group, first, panel * filters - first, 1, filters
