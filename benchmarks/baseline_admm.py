"""Over-relaxed ADMM in NumPy for ``loss(W) + lam * norm(W)``: the baseline for solver speed.

NaN marks a missing entry, and ``lam=0`` minimizes the norm subject to equality on the observed
entries. The objective is divided by `lam` internally, so that this limit needs no separate code.
The state is one tensor for each mode (the Douglas-Rachford form of ADMM). Nuclear norms come from
Gram matrices, so the duality gap is inaccurate on noiseless data and on data with a large offset.
"""

import itertools
import math
import time
from dataclasses import dataclass

import numpy as np

from .numpy_linalg import compute_singular_values, threshold_singular_values

RELAXATION = 1.7
# Iterations between evaluations of the stopping rule, each of which costs about one iteration.
CHECK_INTERVAL = 3
MAX_ITERATIONS = 5000


@dataclass(frozen=True)
class BaselineResult:
    objective: float
    iteration_count: int


def solve_baseline(data, norm, lam, loss, step_size, tol, timeout_seconds=math.inf):
    """Iterate to a relative duality gap of `tol`. Return None on timeout or at `MAX_ITERATIONS`.

    `step_size` is the singular value threshold in units of the data's median singular value. The
    latent norm supports only ``loss="squared"``; the overlapped norm also "absolute".
    """
    deadline = time.perf_counter() + timeout_seconds
    observed_mask = ~np.isnan(data)
    initial = np.where(observed_mask, data, data[observed_mask].mean())
    medians = [np.median(compute_singular_values(initial, mode)) for mode in range(data.ndim)]
    problem = np.where(observed_mask, data, 0), observed_mask, lam, step_size * np.mean(medians)
    if norm == "latent":
        bounds = _iterate_latent(initial, *problem)
    else:
        bounds = _iterate_overlapped(initial, *problem, loss)
    best_lower_bound = -math.inf
    for iteration_count, upper_bound, lower_bound in bounds:
        best_lower_bound = max(best_lower_bound, lower_bound)
        if upper_bound - best_lower_bound <= tol * upper_bound:
            return BaselineResult(upper_bound * (lam or 1), iteration_count)
        if iteration_count >= MAX_ITERATIONS or time.perf_counter() > deadline:
            return None


def _iterate_overlapped(initial, data, observed_mask, lam, threshold, loss):
    """Yield (iteration count, upper bound, lower bound) every `CHECK_INTERVAL` iterations."""
    order, modes = data.ndim, range(data.ndim)
    states = [initial.copy() for _ in modes]
    prox_weight = observed_mask * (threshold / (threshold + lam * order))
    clip_radius = observed_mask * (threshold / (lam * order)) if loss == "absolute" else None
    for iteration_count in itertools.count(1):
        low_rank = [threshold_singular_values(states[k], k, threshold)[0] for k in modes]
        estimate = (2 * sum(low_rank) - sum(states)) / order
        if loss == "squared":
            estimate += prox_weight * (data - estimate)
        else:
            estimate += np.clip(data - estimate, -clip_radius, clip_radius)
        if iteration_count % CHECK_INTERVAL == 0:
            duals = [(states[k] - low_rank[k]) / threshold for k in modes]
            bounds = _compute_overlapped_bounds(estimate, duals, data, observed_mask, lam, loss)
            yield iteration_count, *bounds
        for k in modes:
            states[k] += RELAXATION * (estimate - low_rank[k])


def _compute_overlapped_bounds(estimate, duals, data, observed_mask, lam, loss):
    """Return the objective at `estimate`, and the dual objective after making `duals` feasible."""
    modes, dual_sum, residual = range(data.ndim), sum(duals), observed_mask * (data - estimate)
    dual = observed_mask * (dual_sum if loss == "squared" else np.clip(dual_sum, -1 / lam, 1 / lam))
    correction = (dual - dual_sum) / data.ndim
    spectral_norm = 1
    if correction.any():
        spectral_norm = max(compute_singular_values(duals[k] + correction, k)[-1] for k in modes)
    upper_bound = sum(compute_singular_values(estimate, k).sum() for k in modes)
    if loss == "absolute":
        upper_bound += np.abs(residual).sum() / lam
        return upper_bound, np.vdot(dual, data) / max(spectral_norm, 1)
    if lam:
        upper_bound += np.vdot(residual, residual) / (2 * lam)
    return upper_bound, _compute_squared_loss_bound(dual, data, lam, spectral_norm)


def _iterate_latent(initial, data, observed_mask, lam, threshold):
    """Yield (iteration count, upper bound, lower bound) every `CHECK_INTERVAL` iterations."""
    order, modes = data.ndim, range(data.ndim)
    states = [initial / order for _ in modes]
    prox_weight = observed_mask / (lam + threshold * order)
    for iteration_count in itertools.count(1):
        components, nuclear_norms = zip(
            *(threshold_singular_values(states[k], k, threshold) for k in modes), strict=True
        )
        estimate = sum(components)
        dual = prox_weight * (data - 2 * estimate + sum(states))
        if iteration_count % CHECK_INTERVAL == 0:
            residual = observed_mask * (data - estimate)
            if lam:
                upper_bound = sum(nuclear_norms) + np.vdot(residual, residual) / (2 * lam)
            else:  # a feasible point needs the residual added to the components
                upper_bound = sum(
                    compute_singular_values(components[k] + residual / order, k).sum()
                    for k in modes
                )
            spectral_norm = max(compute_singular_values(dual, k)[-1] for k in modes)
            lower_bound = _compute_squared_loss_bound(dual, data, lam, spectral_norm)
            yield iteration_count, upper_bound, lower_bound
        dual *= threshold
        for k in modes:
            states[k] += RELAXATION * (dual + components[k] - states[k])


def _compute_squared_loss_bound(dual, data, lam, spectral_norm):
    """Return the dual objective at the best feasible multiple of `dual`."""
    inner_product, squared_norm = np.vdot(dual, data), np.vdot(dual, dual)
    scale = 1 / spectral_norm
    if lam > 0:
        scale = np.clip(inner_product / (lam * squared_norm), 0, scale)
    return scale * inner_product - lam * scale**2 * squared_norm / 2
