"""Sample data and reference computations for the tests of the factor models."""

import numpy as np
import schatten as st
import tensorly


def make_cp_sample(
    shape=(14, 12, 10), rank=3, sigma=0.0, missing_rate=0.0, seed=0, nonnegative=False
):
    """Return data with entries of magnitude about 1, and their true (weights, factors)."""
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal((length, rank)) for length in shape]
    truth = (np.full(rank, rank**-0.5), [np.abs(f) for f in factors] if nonnegative else factors)
    data = tensorly.cp_to_tensor(truth) + sigma * rng.standard_normal(shape)
    return st.datasets.hide(data, missing_rate, seed=seed), truth


def make_factor_data(missing_rate=0.0, shape=(14, 12, 10), seed=0):
    return make_cp_sample(shape, 2, sigma=0.1, missing_rate=missing_rate, seed=seed)[0]


def to_sparse_tensor(data, absent="missing"):
    is_stored = ~np.isnan(data) if absent == "missing" else data != 0
    return st.SparseTensor(np.argwhere(is_stored), data[is_stored], data.shape, absent)


def compute_observed_error(estimate, data):
    observed_mask = ~np.isnan(data)
    return np.linalg.norm((estimate - data)[observed_mask]) / np.linalg.norm(data[observed_mask])


def compute_cp_gradients(data, factors):
    """Compute, with TensorLy, the gradient of |data - model|^2 / 2 for each factor."""
    residual = np.nan_to_num(tensorly.cp_to_tensor((None, factors)) - data)
    return [
        tensorly.unfold(residual, k) @ tensorly.tenalg.khatri_rao(factors, skip_matrix=k)
        for k in range(data.ndim)
    ]


def make_spectra(sample_count=20):
    """Return noisy fluorescence spectra of four components, their model, and the mask of the
    region in which scatter hides the signal."""
    rng = np.random.default_rng(0)
    emission, excitation = np.arange(280, 600, 8)[:, None], np.arange(240, 460, 10)[:, None]
    factors = [
        rng.lognormal(0, 0.7, (sample_count, 4)),
        np.exp(-0.5 * ((emission - [330, 410, 450, 510]) / [22, 35, 40, 40]) ** 2),
        np.exp(-0.5 * ((excitation - [278, 315, 350, 390]) / [14, 22, 26, 30]) ** 2),
    ]
    truth = st.CPModel(np.ones(4), factors)
    return (
        truth.tensor + 0.01 * rng.standard_normal(truth.shape),
        truth,
        emission < excitation.T + 15,
    )
