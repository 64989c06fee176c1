"""Running solutions: devices, machine code, threads and workspace."""
