"""NumPy and TensorLy equivalents of the calls that no other library offers, for `api_speedup`."""

import numpy as np
import tensorly as tl
from tensorly import decomposition

from .baseline_admm import CHECK_INTERVAL, MAX_ITERATIONS, RELAXATION


def compute_singular_values(tensor, mode):
    return np.linalg.svd(tl.unfold(tensor, mode).T, compute_uv=False)


def compute_gram_spectrum(tensor, mode):
    """Return ascending singular values. Those below sqrt(eps) times the largest are inaccurate."""
    matrix = tl.unfold(tensor, mode)
    return np.sqrt(np.maximum(np.linalg.eigvalsh(matrix @ matrix.T), 0))


def compute_overlapped_norm(tensor):
    tensor = tensor.astype(float, copy=False)
    return sum(compute_gram_spectrum(tensor, mode).sum() for mode in range(tensor.ndim))


def threshold_unfolding(tensor, threshold, mode):
    """Return the thresholded tensor and its nuclear norm, computed from the Gram matrix."""
    matrix = tl.unfold(tensor, mode)
    eigenvalues, basis = np.linalg.eigh(matrix @ matrix.T)
    keep_mask = eigenvalues > threshold**2
    singular_values, basis = np.sqrt(eigenvalues[keep_mask]), basis[:, keep_mask]
    scaled_basis = basis * (1 - threshold / singular_values)
    is_thin = 2 * len(singular_values) < len(matrix)
    result = scaled_basis @ (basis.T @ matrix) if is_thin else (scaled_basis @ basis.T) @ matrix
    return tl.fold(result, mode, tensor.shape), float(np.sum(singular_values - threshold))


def solve_to_objective(data, norm, lam, target_objective, loss="squared", states=None):
    """Run over-relaxed ADMM until the objective is at most `target_objective`.

    Unlike `baseline_admm`, it computes no duality gap, chooses its step size by a heuristic and
    keeps the precision of `data`. Returns its states, which can warm-start another call.
    """
    order, modes, is_latent = data.ndim, range(data.ndim), norm == "latent"
    observed_mask = ~np.isnan(data)
    data = np.ascontiguousarray(np.where(observed_mask, data, 0))
    weights = np.ascontiguousarray(observed_mask, data.dtype)
    threshold = float(np.median(compute_gram_spectrum(data, 0))) * (order if is_latent else 1)
    if loss == "squared":
        threshold = max(threshold, lam if is_latent else lam * order)
    step_size = threshold / lam * (order if is_latent else 1 / order)
    prox_weight = weights * (step_size / (1 + step_size) if loss == "squared" else step_size)
    states = states or [data / (order if is_latent else 1) for _ in modes]
    for iteration in range(MAX_ITERATIONS):
        components, nuclear_norms = zip(
            *(threshold_unfolding(states[k], threshold, k) for k in modes), strict=True
        )
        component_sum = sum(components)
        reflected = (2 * component_sum - sum(states)) / (1 if is_latent else order)
        if loss == "squared":
            update = prox_weight * (data - reflected)
        else:
            update = np.clip(data - reflected, -prox_weight, prox_weight)
        estimate = component_sum if is_latent else reflected + update
        if iteration % CHECK_INTERVAL == 0:
            residual = (weights * (data - estimate)).astype(float, copy=False)
            fit = np.vdot(residual, residual) / 2 if loss == "squared" else np.abs(residual).sum()
            penalty = sum(nuclear_norms) if is_latent else compute_overlapped_norm(estimate)
            if fit + lam * penalty <= target_objective:
                return states
        for state, component in zip(states, components, strict=True):
            state += RELAXATION * (
                component - state + update / order if is_latent else estimate - component
            )
    raise RuntimeError(
        f"ADMM did not reach target_objective={target_objective} in {MAX_ITERATIONS} iterations"
    )


def solve_path(data, norm, lams, target_objectives):
    states = None
    for lam, target_objective in zip(lams, target_objectives, strict=True):
        states = solve_to_objective(data, norm, lam, target_objective, states=states)


def denoise_by_tucker(data):
    """Fit a Tucker model whose ranks count the singular values above the noise spectrum."""
    ranks = []
    for mode in range(data.ndim):
        spectrum = compute_gram_spectrum(data, mode)
        noise_edge = np.median(spectrum) * (1.05 + len(spectrum) / np.sqrt(data.size))
        ranks.append(max(int(np.sum(spectrum > noise_edge)), 1))
    return decomposition.tucker(data, ranks)


def complete_by_tucker(data):
    """Fit a masked Tucker model at the one of four ranks that best predicts a 10% holdout."""
    observed_mask, values = ~np.isnan(data), np.nan_to_num(data)
    holdout_mask = observed_mask & (np.random.default_rng(0).random(data.shape) < 0.1)

    def fit_tucker(rank, mask):
        ranks = [min(rank, length) for length in data.shape]
        return decomposition.tucker(values * mask, ranks, mask=mask.astype(data.dtype)).to_tensor()

    def compute_holdout_error(rank):
        estimate = fit_tucker(rank, observed_mask & ~holdout_mask)
        return np.linalg.norm((estimate - values)[holdout_mask])

    return fit_tucker(min((2, 4, 8, 16), key=compute_holdout_error), observed_mask)


def fit_coupled_cp(tensor, matrix, rank, sweep_count):
    """Run alternating least squares for a `tensor` and a `matrix` that share the first factor."""
    rng = np.random.default_rng(0)
    factors = [rng.random((length, rank), tensor.dtype) for length in tensor.shape]
    for _ in range(sweep_count):
        matrix_factor = np.linalg.solve(factors[0].T @ factors[0], factors[0].T @ matrix).T
        for mode in range(tensor.ndim):
            grams = [factor.T @ factor for k, factor in enumerate(factors) if k != mode]
            gram = np.prod(grams, axis=0)
            right_side = tl.tenalg.unfolding_dot_khatri_rao(tensor, (None, factors), mode)
            if mode == 0:
                gram = gram + matrix_factor.T @ matrix_factor
                right_side = right_side + matrix @ matrix_factor
            factors[mode] = np.linalg.solve(gram, right_side.T).T
    return factors


def _gather_rows(factors, coords):
    return [factor[column] for factor, column in zip(factors, coords.T, strict=True)]


def predict_cp(weights, factors, coords):
    first, second, third = _gather_rows(factors, coords)
    return (first * second * third) @ weights


def predict_tucker(core, factors, coords):
    first, second, third = _gather_rows(factors, coords)
    return np.einsum("ejk,ej,ek->e", np.tensordot(first, core, 1), second, third)
