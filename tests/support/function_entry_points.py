"""The entry points of `parafac2`, the algebra, the diagnostics, `theory` and `datasets`."""

import numpy as np
import schatten as st
from schatten import datasets, theory
from support.entry_point_adapter import EntryPoint
from support.entry_point_arguments import (
    LAM,
    compute_frobenius_norm,
    get_valid_shape,
    identity,
    shrink_norm,
    unfold_first_mode,
)


def _make_ramp_factors(x):
    return [np.linspace(1, 2, 2 * n).reshape(n, 2) for n in get_valid_shape(x)]


def _fit_parafac2(x, _, **options):
    """Fit the slices of a tensor with 3 modes, or the unfolding of any other as a single slice."""
    slices = x if len(get_valid_shape(x)) == 3 else [unfold_first_mode(x)]
    return st.parafac2(slices, 1, **options).tensor.reshape(get_valid_shape(x))


def _adapt_function(function, call, compute_expected, traits, **fields):
    return EntryPoint(function.__name__, (function,), call, compute_expected, traits, **fields)


def _make_single_component(x):
    return [x] + [np.zeros(get_valid_shape(x))] * (len(get_valid_shape(x)) - 1)


def _compute_consistency(x, scale_factor, **options):
    """Compute the core consistency of `x` with a fixed rank-one model of linear ramps."""
    return st.core_consistency(
        x, ([scale_factor], [ramp[:, :1] for ramp in _make_ramp_factors(x)]), **options
    )


def _contract_modes(x, vectors, kept_mode_count=0):
    for vector in vectors[kept_mode_count:][::-1]:
        x = x @ vector
    return x


def _compute_expected_consistency(x):
    vectors = [ramp[:, 0] / (ramp[:, 0] @ ramp[:, 0]) for ramp in _make_ramp_factors(x)]
    return 100 * (1 - abs(_contract_modes(x, vectors) - 1) ** 2)


def _compute_expected_mttkrp(x):
    return np.transpose(
        [_contract_modes(x, [ramp[:, r] for ramp in _make_ramp_factors(x)], 1) for r in (0, 1)]
    )


def _compute_rank_one_spectrum(x, length):
    return np.pad([compute_frobenius_norm(x)], (0, length - 1))


COLUMN_MATRIX = np.array([[2], [-1]], np.float32)

FUNCTION_ENTRY_POINTS = [
    _adapt_function(
        st.parafac2,
        _fit_parafac2,
        identity,
        "missing threads progress float32 matrices",
        tolerance=1e-6,
    ),
    _adapt_function(
        st.core_consistency,
        _compute_consistency,
        _compute_expected_consistency,
        "missing mask threads complex",
        degree=0,
    ),
    _adapt_function(
        st.svt,
        lambda x, scale_factor, **options: st.svt(x, LAM * scale_factor, **options),
        lambda x: shrink_norm(x, LAM),
        "threads float32 complex",
    ),
    _adapt_function(
        st.Thresholder,
        lambda x, scale_factor, **options: st.Thresholder(-1, **options)(x, LAM * scale_factor),
        lambda x: shrink_norm(x, LAM),
        "threads float32 complex",
    ),
    _adapt_function(
        st.singular_values,
        lambda x, _, **options: st.singular_values(x, **options),
        lambda x: _compute_rank_one_spectrum(x, min(unfold_first_mode(x).shape)),
        "threads complex",
    ),
    _adapt_function(
        st.schatten_norm,
        lambda x, _, **options: st.schatten_norm(x, 1, **options),
        compute_frobenius_norm,
        "threads complex",
    ),
    _adapt_function(
        st.tucker_rank,
        lambda x, _, **options: st.tucker_rank(x, **options),
        lambda x: [int(x.any())] * x.ndim,
        "threads complex",
        degree=0,
    ),
    _adapt_function(
        st.mode_product,
        lambda x, _, **options: st.mode_product(x, _make_ramp_factors(x)[0].T, 0, **options),
        lambda x: np.tensordot(_make_ramp_factors(x)[0].T, x, 1),
        "propagates threads float32 complex",
    ),
    _adapt_function(
        st.mttkrp,
        lambda x, _, **options: st.mttkrp(x, _make_ramp_factors(x), 0, **options),
        _compute_expected_mttkrp,
        "threads float32 complex",
    ),
    _adapt_function(
        st.unfold,
        lambda x, _: st.unfold(x, 1),
        lambda x: unfold_first_mode(np.swapaxes(x, 0, 1)),
        "propagates float32 view complex",
    ),
    _adapt_function(
        st.fold,
        lambda x, _: st.fold(unfold_first_mode(x), 0, get_valid_shape(x)),
        identity,
        "propagates float32 matrices view complex",
    ),
    _adapt_function(
        st.kronecker,
        lambda x, _: st.kronecker([COLUMN_MATRIX, unfold_first_mode(x)]),
        lambda x: np.vstack([2 * unfold_first_mode(x), -unfold_first_mode(x)]),
        "propagates float32 matrices complex",
    ),
    _adapt_function(
        st.khatri_rao,
        lambda x, _: st.khatri_rao(
            [np.repeat(COLUMN_MATRIX, np.prod(get_valid_shape(x)[1:]), 1), unfold_first_mode(x)]
        ),
        lambda x: np.vstack([2 * unfold_first_mode(x), -unfold_first_mode(x)]),
        "propagates float32 matrices complex",
    ),
    _adapt_function(
        st.hadamard,
        lambda x, _: st.hadamard([x, x]),
        np.square,
        "propagates float32 vectors complex",
        degree=2,
    ),
    _adapt_function(
        st.outer,
        lambda x, _: st.outer([COLUMN_MATRIX[:, 0], x]),
        lambda x: [2 * x, -x],
        "propagates float32 vectors complex",
    ),
    _adapt_function(
        theory.latent_rank,
        lambda x, _: sum(theory.latent_rank(x)),
        lambda x: int(x.any()),
        "slow",
        degree=0,
    ),
    _adapt_function(
        theory.incoherence,
        lambda x, _: theory.incoherence(_make_single_component(x)),
        compute_frobenius_norm,
        "",
    ),
    _adapt_function(
        theory.identifiability,
        lambda x, _: theory.identifiability(_make_single_component(x)).ranks,
        lambda x: [int(x.any())] + [0] * (x.ndim - 1),
        "",
        degree=0,
    ),
    _adapt_function(
        datasets.add_noise,
        lambda x, scale_factor: datasets.add_noise(x, 1e-12 * scale_factor),
        identity,
        "propagates float32",
    ),
    _adapt_function(
        datasets.add_outliers,
        lambda x, scale_factor: datasets.add_outliers(x, 0.5, 1e-12 * scale_factor),
        identity,
        "propagates float32",
    ),
    _adapt_function(
        datasets.hide, lambda x, _: datasets.hide(x, 0), identity, "propagates float32"
    ),
]
