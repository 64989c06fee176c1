"""The benchmark suite: `python -m tests.benchmarks`. It needs torch, and a quiet machine."""
