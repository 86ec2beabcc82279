"""Benchmarks: asv suites, and commands that run as ``python -m benchmarks.NAME``."""
