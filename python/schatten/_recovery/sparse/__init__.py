"""The problem, the candidates and the result of `complete` on COO entries."""
