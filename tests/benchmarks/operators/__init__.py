"""Every operator but convolution, beside PyTorch and beside a copy of its bytes."""
