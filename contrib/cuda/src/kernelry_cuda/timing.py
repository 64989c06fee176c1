"""Times work by the GPU's own clock."""

import math
import threading
from collections.abc import Callable

import torch

_SHORT = 1e-3  # seconds; work that takes less may wait for the host between its launches
_RUNS_PER_GRAPH = 10


class Stopwatch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stream = torch.cuda.Stream()
        self._graph: torch.cuda.CUDAGraph | None = None  # Keeps its memory for the next one.

    def time(self, run: Callable[[], object], repeats: int) -> float:
        with self._lock:
            seconds = _between_events(run, 1)
            if seconds > _SHORT:
                return seconds if repeats == 1 else _between_events(run, repeats)
            graph = self._capture(run)
            return (
                _between_events(graph.replay, math.ceil(repeats / _RUNS_PER_GRAPH))
                / _RUNS_PER_GRAPH
            )

    def _capture(self, run: Callable[[], object]) -> torch.cuda.CUDAGraph:
        # Not `torch.cuda.graph`, which empties the caller's memory cache each time.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._graph and self._graph.pool(), "thread_local")
            try:
                for _ in range(_RUNS_PER_GRAPH):
                    run()
            finally:
                graph.capture_end()
        self._graph = graph
        graph.replay()  # The first replay also uploads it, and the next is queued meanwhile.
        return graph


def _between_events(run: Callable[[], object], repeats: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(repeats):
        run()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / repeats
