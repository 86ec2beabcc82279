"""An `EntryPoint` for each public call that takes a tensor, for the contract tests."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import schatten as st
from schatten import estimators
from support.entry_point_adapter import EntryPoint, make_small_sample
from support.entry_point_arguments import (
    LAM,
    compute_frobenius_norm,
    get_valid_shape,
    identity,
    select_rank,
    shrink_norm,
    to_coo_tensor,
)
from support.extension_entry_points import TUBAL_AND_OPERATOR_ENTRY_POINTS
from support.factor_samples import make_factor_data
from support.function_entry_points import FUNCTION_ENTRY_POINTS
from support.recommendation_entry_points import RECOMMENDATION_ENTRY_POINTS
from support.samples import NORMS, make_noisy_tensor

MEDIUM_SHAPE = (24, 22, 20)  # large enough to iterate in float32


def _make_convex_entry_points(norm):
    def count_terms(x):
        return x.ndim if norm == "overlapped" else 1

    def compute_expected(x):
        return shrink_norm(x, count_terms(x) * LAM)

    def solve_path(x, scale_factor, **options):
        return list(st.path(x, norm, [2 * LAM * scale_factor, LAM * scale_factor], **options))[-1]

    family = st.Latent if norm == "latent" else st.Overlapped
    make_solver_entry_point = partial(
        EntryPoint,
        compute_expected=compute_expected,
        tolerance=1e-3,
        make_sample=partial(make_noisy_tensor, MEDIUM_SHAPE),
    )
    return [
        make_solver_entry_point(
            f"solve-{norm}",
            (st.solve,),
            lambda x, scale_factor, **options: st.solve(x, norm, LAM * scale_factor, **options),
            traits="missing mask threads progress float32 complex",
        ),
        make_solver_entry_point(
            f"path-{norm}",
            (st.path,),
            solve_path,
            traits="missing mask threads progress float32 complex",
        ),
        make_solver_entry_point(
            f"Prox-{norm}",
            (st.Prox,),
            lambda x, scale_factor, **options: st.Prox(norm, get_valid_shape(x), **options)(
                x, LAM * scale_factor
            ),
            traits="threads float32 complex",
        ),
        EntryPoint(
            f"vanishing_point-{norm}",
            (st.vanishing_point,),
            lambda x, _, **options: st.vanishing_point(x, norm, **options),
            lambda x: compute_frobenius_norm(x) / count_terms(x),
            "missing mask threads complex",
        ),
        EntryPoint(
            family.__name__,
            (family,),
            lambda x, _, **options: family()(x, **options),
            lambda x: compute_frobenius_norm(x) * count_terms(x),
            "threads complex" + " slow" * (norm == "latent"),
            tolerance=2e-6,
        ),
    ]


def _make_sparse_entry_points():
    """Return the latent entry points, with their input converted to a SparseTensor."""

    def adapt_to_sparse(entry_point):
        traits = " ".join({*entry_point.traits.split(), "sparse", "slow"} - {"mask", "complex"})

        def call(x, scale_factor, **options):
            return entry_point(to_coo_tensor(x), scale_factor, **options)

        name = f"{entry_point.name}-sparse"
        # The sparse solver stops at its tolerance, even where a dense solver is exact in one step.
        exact_tolerance = 1e-6 if st.vanishing_point in entry_point.covers else 2e-4
        return replace(
            entry_point,
            name=name,
            call=call,
            traits=traits,
            make_sample=make_small_sample,
            exact_tolerance=exact_tolerance,
        )

    return [
        adapt_to_sparse(entry_point)
        for entry_point in _make_convex_entry_points("latent")
        if entry_point.has_trait("missing")
    ]


def _complete_sparse(x, _, **options):
    """Complete `x` as the leading block of a sparse tensor that is too large to densify."""
    entries, shape = to_coo_tensor(x), get_valid_shape(x)
    oversized = st.SparseTensor(entries.coords, entries.values, (*shape[:-1], 2**27))
    estimate = st.complete(oversized, **options)
    return estimate.predict(np.argwhere(np.ones(shape))).reshape(shape)


def _adapt_recovery_call(function):
    return EntryPoint(
        function.__name__,
        (function,),
        lambda x, _, **options: function(x, **options),
        identity,
        "missing mask threads progress float32 slow complex"
        + " denoises" * (function is not st.complete),
        tolerance=1e-2,
        make_sample=partial(make_noisy_tensor, (18, 16, 14), sigma=0.1),
    )


def _fit_coupled_cp(x, scale_factor, mask=None, **options):
    names = [f"factor {k}" for k in range(len(get_valid_shape(x)))]
    return st.coupled_cp([st.DataTerm(x, names, mask=mask)], select_rank(x), **options)


def _adapt_factor_model(name, covers, call, traits="mask"):
    traits += " factors missing threads progress float32"
    return EntryPoint(name, covers, call, identity, traits, make_sample=make_factor_data)


def _adapt_transformer(estimator, tolerance, **parameters):
    def call(x, _, **options):
        fitted = estimator(**parameters, **options).fit(x)
        features = fitted.transform(x)
        return fitted.inverse_transform(features) if parameters else features

    traits = "missing threads float32 sklearn slow" + " denoises" * (
        estimator is estimators.TensorDenoiser
    )
    return EntryPoint(
        estimator.__name__,
        (estimator,),
        call,
        identity,
        traits,
        1,
        tolerance,
        make_factor_data,
    )


ENTRY_POINTS = [
    *(entry_point for norm in NORMS for entry_point in _make_convex_entry_points(norm)),
    *map(_adapt_recovery_call, (st.denoise, st.complete, st.robust_pca)),
    *_make_sparse_entry_points(),
    *TUBAL_AND_OPERATOR_ENTRY_POINTS,
    replace(
        _adapt_recovery_call(st.complete),
        name="complete-sparse",
        call=_complete_sparse,
        traits="missing threads progress float32 slow sparse",
        make_sample=partial(make_noisy_tensor, (9, 8, 7), sigma=0.1),
    ),
    _adapt_factor_model(
        "cp", (st.cp,), lambda x, _, **options: st.cp(x, select_rank(x), **options), "mask complex"
    ),
    _adapt_factor_model(
        "tucker",
        (st.tucker,),
        lambda x, _, **options: st.tucker(x, select_rank(x), **options),
        "mask complex",
    ),
    _adapt_factor_model("coupled_cp", (st.coupled_cp, st.DataTerm), _fit_coupled_cp),
    _adapt_factor_model(
        "cp-sparse",
        (st.SparseTensor,),
        lambda x, _, **options: st.cp(to_coo_tensor(x), select_rank(x), **options),
        "sparse",
    ),
    _adapt_transformer(estimators.TensorDenoiser, 1e-2),
    _adapt_transformer(estimators.TensorImputer, 1e-2),
    _adapt_transformer(estimators.CPTransformer, 1e-8, rank=1),
    _adapt_transformer(estimators.TuckerTransformer, 1e-8, ranks=1),
    *FUNCTION_ENTRY_POINTS,
    *RECOMMENDATION_ENTRY_POINTS,
]


def parametrize_entry_points(*traits, without=""):
    """Parametrize a test over the entry points with all of `traits` and none of `without`."""
    selected = [
        candidate
        for candidate in ENTRY_POINTS
        if all(map(candidate.has_trait, traits))
        and not any(map(candidate.has_trait, without.split()))
    ]
    return pytest.mark.parametrize("entry_point", selected, ids=lambda item: item.name)


parametrize_norms = pytest.mark.parametrize("norm", NORMS)
parametrize_recovery_calls = pytest.mark.parametrize(
    "estimate", [st.denoise, st.complete, st.robust_pca]
)
parametrize_fits = pytest.mark.parametrize("fit", [st.cp, st.tucker])
