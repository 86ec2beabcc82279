"""The problems of `st.solve` formulated in CVXPY, as an independent reference."""

import cvxpy as cp
import numpy as np
import schatten as st
from scipy.special import xlogy
from support.tubal_reference import list_tubal_arguments, transform_to_matrices


def unfold_expression(vector, shape, mode):
    index = np.moveaxis(np.arange(np.prod(shape)).reshape(shape), mode, 0).reshape(shape[mode], -1)
    return cp.reshape(vector[index.ravel()], index.shape, order="C")


def build_schatten_norm(matrix, p, constraints):
    if p in (1, 2, np.inf):
        return cp.norm(matrix, {1: "nuc", 2: "fro", np.inf: 2}[p])
    # A decreasing vector that weakly majorises the singular values has at least their l_p norm.
    rows, cols = matrix.shape
    dilation = cp.bmat([[np.zeros((rows, rows)), matrix], [matrix.T, np.zeros((cols, cols))]])
    bound = cp.Variable(min(rows, cols), nonneg=True)
    constraints.append(cp.diff(bound) <= 0)
    for k in range(1, bound.size + 1):
        constraints.append(cp.lambda_sum_largest(dilation, k) <= cp.sum(bound[:k]))
    return cp.pnorm(bound, p)


def build_tubal_norm(x, shape, norm):
    """Return the norm of the vector `x`, from the images of the unit tensors."""
    unit_tensors = np.eye(x.size).reshape(x.size, *shape)
    images = [list_tubal_arguments(unit_tensor, norm) for unit_tensor in unit_tensors]
    terms = []
    for arguments in zip(*images, strict=True):
        maps = np.stack([transform_to_matrices(argument, norm) for argument in arguments], axis=-1)
        for slice_map in maps:
            matrix = cp.reshape(slice_map.reshape(-1, x.size) @ x, slice_map.shape[:2], order="C")
            terms.append(cp.norm(matrix, "nuc"))
    return sum(terms) / len(images[0])


def build_structured_norm(shape, norm, alpha, is_complex, constraints):
    """Return the variable and its norm."""
    size = np.prod(shape)
    if isinstance(norm, st.Tubal):
        x = cp.Variable(size, complex=is_complex)
        return x, build_tubal_norm(x, shape, norm)
    included_weights = {k: w for k, w in enumerate(norm.mode_weights(shape)) if 0 < w < np.inf}
    if isinstance(norm, st.Latent):
        components = {k: cp.Variable(size, complex=is_complex) for k in included_weights}
        x = sum(components.values())
    else:
        x = cp.Variable(size, complex=is_complex)
        components = dict.fromkeys(included_weights, x)
    mode_norms = cp.Variable(len(included_weights))
    for mode_norm, (k, weight) in zip(mode_norms, included_weights.items(), strict=True):
        value = build_schatten_norm(unfold_expression(components[k], shape, k), norm.p, constraints)
        constraints.append(weight * value <= mode_norm)
        for other_mode in range(len(shape)):
            if alpha is not None and other_mode != k:
                constraints.append(
                    cp.norm(unfold_expression(components[k], shape, other_mode), 2) <= alpha
                )
    return x, cp.pnorm(mode_norms, norm.q)


def build_entry_losses(loss, x, y):
    if x.is_complex():
        x, y = cp.abs(x - y), 0
    match loss.name:
        case "squared":
            return cp.square(x - y) / 2
        case "absolute":
            return cp.abs(x - y)
        case "huber":
            return cp.huber(x - y, loss.delta) / 2
        case "logistic":
            return cp.logistic(x) - cp.multiply(y, x) + xlogy(y, y) + xlogy(1 - y, 1 - y)
        case "poisson":
            return cp.exp(x) - cp.multiply(y, x) + xlogy(y, y) - y


def solve_with_cvxpy(
    data,
    norm,
    lam,
    *,
    loss="squared",
    entry_weights=1.0,
    bounds=(None, None),
    alpha=None,
    operator=None,
    shape=None,
    has_intercept=False,
):
    """Return the optimal objective of the problem that `st.solve` has for these arguments."""
    shape, constraints = shape or data.shape, []
    x, objective = build_structured_norm(shape, norm, alpha, np.iscomplexobj(data), constraints)
    for bound, sign in zip(bounds, (-1, 1), strict=True):
        if bound is not None:
            constraints.append(sign * (x - np.broadcast_to(bound, shape).ravel()) <= 0)
    if operator is not None:
        x = operator @ x + (cp.Variable() if has_intercept else 0)

    observed_indices = np.flatnonzero(~np.isnan(data))
    y, weights = (
        data.ravel()[observed_indices],
        np.broadcast_to(entry_weights, data.shape).ravel()[observed_indices],
    )
    if lam:
        objective = lam * objective + weights @ build_entry_losses(
            st.losses.as_loss(loss), x[observed_indices], y
        )
    else:
        constraints.append(x[observed_indices] == y)
    return cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL)
