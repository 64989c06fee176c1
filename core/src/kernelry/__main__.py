"""`python -m kernelry`."""

from kernelry.cli import main

main(prog_name="kernelry")
