"""Matrix products, beside the faster of NumPy and PyTorch."""

import math
import random

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import kernelry as kr
from tests.benchmarks.operators.cases import Pair, as_array, check
from tests.benchmarks.timing import best_times, pause_for_threads

# The batch, M, K and N, and whether b is stored transposed, as a linear layer's weights are.
TYPICAL = [
    *((1, size, size, size, False) for size in (16, 64, 128, 256, 512, 1024, 2048)),
    *(
        (1, rows, k, n, t)
        for rows in (1, 8)
        for k, n in ((512, 1000), (4096, 4096))
        for t in (0, 1)
    ),
    (1, 2048, 2048, 1, False),
    (1, 197, 192, 768, True),
    (1, 128, 1536, 384, True),
    (1, 64, 25088, 64, False),
    (12, 197, 64, 197, True),
    (12, 197, 197, 64, False),
    (1000, 8, 8, 8, False),
]


def fresh(count, seed):
    draw = random.Random(seed)

    def size(most):
        return round(math.exp(draw.uniform(0, math.log(most))))

    batches = (draw.choice([1, 1, size(32)]) for _ in range(count))
    return [
        (batch, *(size(2048 // math.isqrt(batch)) for _ in range(3)), draw.random() < 0.5)
        for batch in batches
    ]


def label(product):
    batch, m, k, n, transposed = product
    return f"{batch} x {m}x{k} @ {k}x{n}{'.T' * transposed}"


def ratio(product, dtype, own):
    batch, m, k, n, transposed = product
    lead = [batch] * (batch > 1)
    a = torch.randn(*lead, m, k, dtype=dtype)
    b = (
        torch.randn(*lead, n, k, dtype=dtype).mT
        if transposed
        else torch.randn(*lead, k, n).to(dtype)
    )
    mine, arrays = (own(a), own(b)), (as_array(a), as_array(b))
    contest = Pair(lambda: kr.matmul(*mine), lambda: torch.matmul(a, b), (a, b))
    check(label(product), contest)
    peers = [contest.theirs, *[lambda: np.matmul(*arrays)] * (a.itemsize > 2)]  # NumPy's BLAS types
    with threadpool_limits(kr.get_num_threads(), "blas"):
        ours, *theirs = best_times([contest.ours, *peers], 3 * pause_for_threads())
    return min(theirs) / ours
