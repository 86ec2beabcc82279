"""Structured Schatten norms and their certified convex solvers."""
