"""Times contestants side by side, and sums ratios up."""

import math
import statistics
import time

import kernelry as kr

ROUNDS = 3
_SECONDS_PER_ROUND = 0.015
_HOPELESS = 2


def pause_for_threads():
    """Long enough for spinning threads to fall asleep."""
    return 0.05 if kr.get_num_threads() > 1 else 0


def best_times(contestants, pause=0.0, rivals=1):
    """Each one's best call, over alternating rounds.

    They come in sides of so many `rivals`, of whom only the fastest counts: one that is far behind
    after a round drops out.
    """
    best = [math.inf] * len(contestants)
    for _ in range(ROUNDS):
        for at, call in enumerate(contestants):
            side = at - at % rivals
            if math.inf > best[at] > _HOPELESS * min(best[side : side + rivals]):
                continue
            time.sleep(pause * (at == side))
            calls, end = 0, time.perf_counter() + _SECONDS_PER_ROUND
            while calls < 2 or time.perf_counter() < end:
                start = time.perf_counter()
                call()
                best[at] = min(best[at], time.perf_counter() - start)
                calls += 1
    return best


def summary(ratios, unit="layers"):
    """`ratios` maps each layer to the peer's time over ours."""
    worst = min(ratios, key=ratios.get)
    mean = statistics.geometric_mean(ratios.values())
    return f"{len(ratios):4} {unit}  mean {mean:5.2f}x  worst {ratios[worst]:5.2f}x  {worst}"
