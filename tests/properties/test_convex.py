"""For random problems, the certificate is valid and the optimum is equivariant.

Minimisers need not be unique, so two solves agree if their objective intervals overlap.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import schatten as st
from support.factor_samples import to_sparse_tensor
from support.random_problems import draw_convex_problem, draw_data_problem, given_problems
from verifier import verify_solution

pytestmark = pytest.mark.filterwarnings("ignore::schatten.EmptySliceWarning")


def solve_and_verify(data, options):
    original_data = data.copy()
    solution = st.solve(data, **options, certificate=True)
    np.testing.assert_array_equal(data, original_data)
    assert solution.converged and solution.tensor.itemsize == data.itemsize
    verify_solution(solution, data, **options)
    return solution


def assert_same_optimum(first, second, factor=1):
    slack = 1 + 1e-5
    assert factor * first.lower_bound <= slack * second.objective
    assert second.lower_bound <= slack * factor * first.objective


@given_problems(draw_convex_problem, 400)
def test_certificate_is_valid(problem):
    solve_and_verify(problem.data, problem.options)


@given_problems(draw_convex_problem, 100)
def test_solution_is_equivariant_under_mode_permutation(problem):
    data, options, order = problem.data, problem.options, problem.order
    weights = np.take(options["norm"].mode_weights(data.shape), order)
    permuted = options | {"norm": replace(options["norm"], weights=weights)}
    if "entry_weights" in options:
        permuted["entry_weights"] = options["entry_weights"].transpose(order)
    assert_same_optimum(
        solve_and_verify(data, options), solve_and_verify(data.transpose(order).copy(), permuted)
    )


@given_problems(partial(draw_convex_problem, losses=["squared", "absolute"]), 100)
def test_objective_scales_with_data(problem):
    options, scale_factor = problem.options, problem.scale_factor
    degree = 2 if options["loss"] == "squared" and options["lam"] else 1
    scaled = options | {"lam": options["lam"] * scale_factor ** (degree - 1)}
    if "bounds" in options:
        scaled["bounds"] = [bound and bound * scale_factor for bound in options["bounds"]]
    if "alpha" in options:
        scaled["alpha"] = options["alpha"] * scale_factor
    assert_same_optimum(
        solve_and_verify(problem.data, options),
        solve_and_verify(problem.scaled, scaled),
        scale_factor**degree,
    )


@given_problems(draw_convex_problem, 60)
def test_every_point_of_a_path_is_certified(problem):
    options = dict(problem.options)
    lams = options.pop("lam") * np.array([3, 1.5, 1])
    for solution in st.path(problem.data, lams=lams, **options, certificate=True):
        assert solution.converged
        verify_solution(solution, problem.data, lam=solution.lam, **options)


@given_problems(draw_data_problem, 40)
def test_sparse_and_dense_data_have_same_optimum(problem):
    options = {"norm": "latent", "lam": 0.2 * (st.vanishing_point(problem.data, "latent") or 1)}
    solution = st.solve(to_sparse_tensor(problem.data), **options)
    assert solution.converged
    assert_same_optimum(solution, solve_and_verify(problem.data, options))
