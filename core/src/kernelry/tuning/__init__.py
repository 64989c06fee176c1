"""Choosing a solver and a config: by record, by estimate, or by timing."""
