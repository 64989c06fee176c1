"""Times contestants side by side, and sums ratios up."""

import math
import statistics
import time

ROUNDS = 3
_SECONDS_PER_ROUND = 0.015


def best_times(contestants, pause=0.0):
    """Each one's best call, over alternating rounds. In the pause, spinning threads fall asleep."""
    best = [math.inf] * len(contestants)
    for _ in range(ROUNDS):
        for at, call in enumerate(contestants):
            time.sleep(pause)
            calls, end = 0, time.perf_counter() + _SECONDS_PER_ROUND
            while calls < 2 or time.perf_counter() < end:
                start = time.perf_counter()
                call()
                best[at] = min(best[at], time.perf_counter() - start)
                calls += 1
    return best


def summary(ratios):
    """`ratios` maps each layer to the peer's time over ours."""
    worst = min(ratios, key=ratios.get)
    mean = statistics.geometric_mean(ratios.values())
    return f"{len(ratios):4} layers  mean {mean:5.2f}x  worst {ratios[worst]:5.2f}x  {worst}"
