"""One Tucker fit by the core's truncated HOSVD and higher-order orthogonal iteration (HOOI)."""

from collections.abc import Sequence

import numpy as np

from .._core import (
    TuckerResult,
    compute_mode_product,
    decompose_tucker_at_ranks,
    decompose_tucker_from_model,
    decompose_tucker_to_error,
)
from .._validation.arrays import Array
from .data import FactorData
from .stopping import StoppingCriteria
from .tucker_model import TuckerModel


def fit_tucker_at_ranks(
    data: FactorData, ranks: Sequence[int], criteria: StoppingCriteria, min_tol: float = 0
) -> TuckerModel:
    """Fit a model with `ranks` from the truncated HOSVD, to a tolerance of at least `min_tol`.

    A mode of rank 0 is not compressed, and has the identity as its factor.
    """
    with criteria.open_fit(min_tol) as stopping:
        result = decompose_tucker_at_ranks(data.native, ranks, stopping, data.thread_count)
    return _create_model(data, result)


def fit_tucker_to_error(
    data: FactorData, max_error: float, criteria: StoppingCriteria
) -> TuckerModel:
    """Fit complete data with the ranks at which the HOSVD's relative error meets `max_error`."""
    with criteria.open_fit() as stopping:
        result = decompose_tucker_to_error(data.native, max_error, stopping, data.thread_count)
    return _create_model(data, result)


def fit_tucker_from_model(
    data: FactorData, core: Array | None, factors: Sequence[Array], criteria: StoppingCriteria
) -> TuckerModel:
    """Fit a model that starts from `core` and `factors` and keeps their ranks.

    A factor without entries stands for the identity, and is not updated.
    """
    core = None if core is None else data.convert_model_array(core, "init")
    factors = [data.convert_model_array(factor, "init") for factor in factors]
    with criteria.open_fit() as stopping:
        result = decompose_tucker_from_model(
            data.native, core, factors, stopping, data.thread_count
        )
    return _create_model(data, result)


def _create_model(data: FactorData, result: TuckerResult) -> TuckerModel:
    """Give the slices without an observed entry the mean row, and convert to the data's dtype."""
    core, factors = result.core, list(result.factors)
    for mode in data.fill_empty_rows(
        factors, [k for k, factor in enumerate(factors) if factor.size]
    ):
        factors[mode], triangle = np.linalg.qr(factors[mode])
        core = compute_mode_product(core, triangle, mode, data.thread_count)
    core = data.fill_empty_core_slices(core, [k for k, f in enumerate(factors) if not f.size])
    factors = [
        factor.astype(data.dtype, order="C") if factor.size else np.eye(length, dtype=data.dtype)
        for factor, length in zip(factors, data.shape, strict=True)
    ]
    return TuckerModel(core, factors, result.relative_error, result.converged, result.n_iter)
