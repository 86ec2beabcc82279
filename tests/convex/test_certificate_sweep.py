"""The first problems of benchmarks/certificate_sweep.py."""

from support.certificate_sweep import verify_seeded_problem


def test_converged_solutions_have_valid_certificates():
    solutions = [verify_seeded_problem(seed) for seed in range(200)]
    assert sum(solution.converged for solution in solutions) >= 190
