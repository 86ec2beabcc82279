"""Recompute both objective bounds of a Solution in NumPy, from its arrays and the raw data."""

import numpy as np
import schatten as st
from scipy.special import xlogy
from support.tubal_reference import (
    compute_tubal_norm,
    compute_tubal_values,
    sum_difference_adjoints,
)

NORM_BY_NAME = {"overlapped": st.Overlapped(), "latent": st.Latent(), "tubal": st.Tubal()}


def widen_precision(x):
    return np.asarray(x, np.result_type(x, np.float64))


def compute_spectrum(x, mode):
    matrix = np.moveaxis(widen_precision(x), mode, 0).reshape(x.shape[mode], -1)
    return np.linalg.svd(matrix, compute_uv=False)


def compute_lp_norm(values, p):
    max_value = np.max(values)
    return max_value * np.linalg.norm(np.divide(values, max_value), p) if max_value else 0.0


def compute_relative_error(x, truth):
    scale = np.abs(truth).max()
    return np.linalg.norm((x - truth) / scale) / np.linalg.norm(truth / scale)


def compute_entry_losses(loss, x, y):
    difference = np.abs(x - y)
    match loss.name:
        case "squared":
            return difference**2 / 2
        case "absolute":
            return difference
        case "huber":
            clipped_difference = np.minimum(difference, loss.delta)
            return clipped_difference * (difference - clipped_difference / 2)
        case "logistic":
            return np.logaddexp(0, x) - y * x + xlogy(y, y) + xlogy(1 - y, 1 - y)
        case "poisson":
            return np.exp(x) - y * x + xlogy(y, y) - y


def invert_loss_derivative(loss, slope, y):
    """Return the x at which the loss has derivative `slope`, or +-inf if there is none."""
    infinite_value = np.copysign(np.inf, slope.real)
    match loss.name:
        case "squared":
            return y + slope
        case "absolute":
            return np.where(np.abs(slope) <= 1, y, infinite_value)
        case "huber":
            return np.where(np.abs(slope) <= loss.delta, y + slope, infinite_value)
        case "logistic":
            mean = y + slope
            log_odds = np.clip(np.log(mean) - np.log1p(-mean), -700, 700)
            return np.where((mean >= 0) & (mean <= 1), log_odds, infinite_value)
        case "poisson":
            return np.where(y + slope >= 0, np.maximum(np.log(y + slope), -700), infinite_value)


def compute_dual_objective(loss, point, y, weights, lower, upper, lam):
    """Compute the minimum of loss(x) + <point, x> over lower <= x <= upper."""
    with np.errstate(all="ignore"):
        missing_minimizer = np.where(point == 0, 0, np.copysign(np.inf, -point.real))
        observed_minimizer = invert_loss_derivative(loss, -point / weights, y) if lam else y
        x = np.where(weights > 0, observed_minimizer, missing_minimizer)
        x = x if np.iscomplexobj(x) else np.clip(x, lower, upper)
    assert np.isfinite(x).all(), "the dual point is infeasible"
    losses = weights * compute_entry_losses(loss, np.where(weights > 0, x, 0), y) if lam else 0
    return np.sum(losses + (point.conj() * x).real)


def get_included_weights(norm, shape):
    return {k: weight for k, weight in enumerate(norm.mode_weights(shape)) if 0 < weight < np.inf}


def recompute_norm(solution, norm):
    """Assert that latent components decompose the tensor, and return the value of the norm."""
    x = widen_precision(solution.tensor)
    if isinstance(norm, st.Tubal):
        return compute_tubal_norm(x, norm)
    weights, components = get_included_weights(norm, x.shape), [x] * x.ndim
    if isinstance(norm, st.Latent):
        components = list(solution.components)
        magnitude = sum(np.abs(component).max() for component in components)
        atol = 500 * np.finfo(solution.tensor.dtype).eps * magnitude
        np.testing.assert_allclose(sum(map(widen_precision, components)), x, rtol=0, atol=atol)
        assert not any(components[k].any() for k in range(x.ndim) if k not in weights)
    mode_norms = [
        weight * compute_lp_norm(compute_spectrum(components[k], k), norm.p)
        for k, weight in weights.items()
    ]
    return compute_lp_norm(mode_norms, norm.q)


def recompute_dual_norm(solution, norm, alpha):
    """Assert that the blocks of each component have equal sums, and that `alpha` is satisfied.

    Return that sum, the dual norm of the blocks, and the term that `alpha` subtracts from the
    lower bound.
    """
    blocks, shape = solution.certificate.blocks, solution.tensor.shape
    if isinstance(norm, st.Tubal):
        dual_norm = len(blocks) * max(compute_tubal_values(block, norm).max() for block in blocks)
        return sum_difference_adjoints(blocks, norm), dual_norm, 0
    weights, order, constraint_cost = get_included_weights(norm, shape), len(shape), 0
    groups = [[block] for block in blocks] if isinstance(norm, st.Latent) else [blocks]
    if alpha is not None:
        groups = [blocks[k * order : (k + 1) * order] for k in range(order)]
        blocks = [group[k] for k, group in enumerate(groups)]
        for k, mode in ((k, m) for k in weights for m in range(order) if m != k):
            assert compute_spectrum(solution.components[k], mode)[0] <= alpha * (1 + 1e-9)
            constraint_cost += alpha * compute_spectrum(groups[k][mode], mode).sum()
    for group in groups:
        magnitude = sum(np.abs(block).max() for block in group)
        np.testing.assert_allclose(sum(group), sum(groups[0]), rtol=0, atol=1e-11 * magnitude)
    dual = norm.dual()
    mode_norms = [
        compute_lp_norm(compute_spectrum(blocks[k], k), dual.p) / weight
        for k, weight in weights.items()
    ]
    return sum(groups[0]), compute_lp_norm(mode_norms, dual.q), constraint_cost


def compute_bound_term(solution, block_sum, operator, lower, upper):
    """Assert that the blocks decompose the adjoint image of the dual point.

    With an operator, the remainder is the multiplier of the bounds: return its dual objective.
    """
    point = solution.certificate.point
    magnitude = sum(np.abs(block).max() for block in solution.certificate.blocks)
    if operator is None:
        np.testing.assert_allclose(block_sum, point, rtol=0, atol=1e-11 * magnitude)
        return 0
    remainder = block_sum - (operator.conj().T @ point.ravel()).reshape(block_sum.shape)
    rounding_error = 1e-14 * (solution.lam + np.max(np.abs(operator).T @ np.abs(point.ravel())))
    is_active = np.abs(remainder) > 1e-11 * magnitude + rounding_error
    limits = np.where(remainder.real > 0, lower, upper)[is_active]
    assert np.isfinite(limits).all(), "the blocks do not sum to the adjoint image"
    return np.sum(remainder[is_active].real * limits)


def verify_solution(
    solution,
    data,
    norm,
    lam,
    *,
    loss="squared",
    mask=True,
    entry_weights=1.0,
    bounds=(None, None),
    alpha=None,
    operator=None,
    tol=1e-4,
):
    """Assert that the objective and gap are correct, and return the recomputed bounds.

    `operator` must be a dense matrix.
    """
    norm = NORM_BY_NAME.get(norm, norm)
    loss, x = st.losses.as_loss(loss), widen_precision(solution.tensor)
    weights = np.where(mask & ~np.isnan(data), entry_weights, 0.0)
    y = np.where(weights > 0, data, 0).astype(x.dtype)
    lower, upper = (
        np.asarray(unbounded if bound is None else bound, solution.tensor.real.dtype).astype(float)
        for bound, unbounded in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    assert np.all((lower <= x.real) & (x.real <= upper))
    if operator is not None:
        x = (operator @ x.ravel()).reshape(y.shape)

    objective = recompute_norm(solution, norm)
    if lam:
        losses = compute_entry_losses(loss, np.where(weights > 0, x, 0), y)
        objective = lam * objective + np.sum(weights * losses)
    else:
        np.testing.assert_array_equal(x[weights > 0], y[weights > 0])

    block_sum, dual_norm, constraint_cost = recompute_dual_norm(solution, norm, alpha)
    bound = compute_bound_term(solution, block_sum, operator, lower, upper) - constraint_cost
    data_bounds = (lower, upper) if operator is None else (-np.inf, np.inf)
    bound += compute_dual_objective(loss, solution.certificate.point, y, weights, *data_bounds, lam)
    slack = max(0.05 * tol, 1e-13)
    assert dual_norm <= (lam or 1) * (1 + slack)

    assert abs(solution.objective - objective) <= slack * objective
    assert abs(solution.lower_bound - bound) <= slack * objective
    if solution.converged:
        assert solution.gap <= tol
        assert objective - bound <= (tol + 1e-13) * objective
    return objective, bound


def solve_and_verify(
    data,
    norm,
    lam,
    *,
    solver="auto",
    start=None,
    shape=None,
    convert_operator=np.asarray,
    **problem,
):
    """Solve, and assert that the certificate is valid and that `data` is unmodified."""
    original_data, options = data.copy(), {"solver": solver, "start": start, **problem}
    if "operator" in problem:
        options |= {"operator": convert_operator(problem["operator"]), "shape": shape}
    solution = st.solve(data, norm, lam, certificate=True, **options)
    np.testing.assert_array_equal(data, original_data)
    assert solution.converged
    verify_solution(solution, data, norm, lam, **problem)
    return solution
