"""What a call costs apart from its arithmetic: starting, compiling and dispatching."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import torch

import kernelry as kr

_OURS = """
import numpy as np, kernelry as kr
w = np.random.rand(64, 64, 3, 3).astype("float32")
kr.conv(np.ones((1, 64, 56, 56), "float32"), w, padding=1)
"""
_TORCH = """
import torch
torch.nn.functional.conv2d(torch.ones(1, 64, 56, 56), torch.rand(64, 64, 3, 3), padding=1)
"""
_MORE_SIZES = """
for size in range(9, 209, 5):
    kr.conv(np.ones((1, 64, size, size + 1), "float32"), w, padding=1)
"""


def _process_seconds(code, home):
    start = time.perf_counter()
    # Leaving at once keeps the interpreter's clean-up, which is long with torch, out of the time.
    command = [sys.executable, "-c", f"{code}\nimport os; os._exit(0)"]
    # An installed package has its bytecode compiled, so a checkout may keep its own too.
    environment = os.environ | {"KERNELRY_HOME": home, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(command, env=environment, check=True)
    return time.perf_counter() - start


def starts():
    rounds = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as home:
            rounds.append([_process_seconds(code, home) for code in (_TORCH, _OURS, _OURS)])
    peer, cold, warm = map(min, zip(*rounds))
    yield f"new process to first result: torch {peer:.2f} s"
    yield f"  warm cache {warm:.2f} s, {warm / peer:.2f} of torch's time"
    yield f"  cold cache {cold:.2f} s, {cold / peer:.2f} of torch's time"


def compilations():
    with tempfile.TemporaryDirectory() as home:
        counts = []
        for code in _OURS, _OURS + _MORE_SIZES:
            _process_seconds(code, home)
            counts.append(len(list(Path(home, "kernels").iterdir())))
    yield f"forty new image sizes for one layer: {counts[1] - counts[0]} compilations"


def tiny_calls():
    x, w = np.ones((1, 4, 8, 8), np.float32), np.ones((4, 4, 3, 3), np.float32)
    tx, tw, layer = torch.from_numpy(x), torch.from_numpy(w), kr.Conv(w, padding=1)
    conv2d = torch.nn.functional.conv2d
    calls = {
        "torch": lambda: conv2d(tx, tw, padding=1),
        "kr.Conv, NumPy arrays": lambda: layer(x),
        "kr.Conv, torch tensors": lambda: layer(tx),
        "kr.conv, NumPy arrays": lambda: kr.conv(x, w, padding=1),
        "kr.conv, torch tensors": lambda: kr.conv(tx, tw, padding=1),
    }
    rounds = [[timeit.timeit(call, number=1000) for call in calls.values()] for _ in range(20)]
    micros = dict(zip(calls, (1000 * min(times) for times in zip(*rounds))))
    yield f"a tiny call: torch {(peer := micros.pop('torch')):.1f} µs"
    yield from (
        f"  {name} {t:.1f} µs, {t / peer:.2f} of torch's time" for name, t in micros.items()
    )
