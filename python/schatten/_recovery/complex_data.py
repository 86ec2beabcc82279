"""Complex data in the recovery calls, which fit a real representation of them."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from .._model_selection.stacking import compute_rms
from .._runtime.memory import require_memory
from .._tensor.random_matrix import count_values_above_noise
from .._tensor.sparse_tensor import SparseTensor, is_scipy_sparse
from .._tensor.spectral import singular_values
from .._validation.arrays import (
    Array,
    as_mask,
    as_observations,
    as_real_array,
    broadcast_argument,
    validate_entries,
)
from .._validation.containers import split_mask
from .._validation.scalars import validate_mode
from .complex_estimate import ComplexEstimate
from .complex_parts import PartsLayout, find_large_offset
from .estimate import Estimate

type Options = dict[str, Any]

# The parameters that name modes: by a number, by numbers, or by the keys of a mapping.
_MODE_PARAMETERS = ("modes", "noise_mode", "ordered")
_COPY_COUNT = 5  # Arrays of the data's size that exist besides those of the real call.


def extend_to_complex[**Parameters](
    recover: Callable[Parameters, Estimate],
) -> Callable[Parameters, Estimate]:
    """Wrap `denoise`, `complete` or `robust_pca` so that it also accepts complex data."""

    @functools.wraps(recover)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Estimate:
        options: Options = dict(kwargs)
        data = args[0] if len(args) == 1 and "data" not in options else options.pop("data", None)
        if len(args) + ("data" in kwargs) == 1 and _is_complex(data):
            return _recover_complex(recover, data, options)
        return recover(*args, **kwargs)

    return wrapper


def _is_complex(data: Any) -> bool:
    if isinstance(data, SparseTensor) or is_scipy_sparse(data):
        return False
    dtype = getattr(data, "dtype", None)
    return (dtype if isinstance(dtype, np.dtype) else split_mask(data, "data")[0].dtype).kind == "c"


def _recover_complex(recover: Callable[..., Estimate], data: Any, options: Options) -> Estimate:
    array, observed_mask = as_observations(data, options.pop("mask", None), allow_complex=True)
    _reject_real_options(options, array.dtype)
    require_memory(_COPY_COUNT * array.nbytes, f"a real representation of shape {array.shape}")
    is_missing = np.isnan(array) if observed_mask is None else np.isnan(array) | ~observed_mask
    is_fitted = ~is_missing
    if options.get("domain") is not None:
        options["domain"] = as_mask(options["domain"], array.shape, "domain")
        is_missing, is_fitted = is_missing & options["domain"], is_fitted & options["domain"]
    array = np.where(is_missing, complex(np.nan, np.nan), array)
    fitted = np.where(is_fitted, array, np.nan)
    validate_entries(fitted, ~np.isinf(fitted), "data", "every observed entry must be finite")
    for name in options.keys() & _MODE_PARAMETERS:
        options[name] = _normalize_modes(options[name], array.ndim, name)
    layout = PartsLayout.select(fitted, _list_excluded_modes(options, array.ndim))
    if options.get("domain") is not None:
        options["domain"] = layout.repeat_argument(options["domain"])
    if options.get("sigma") is not None:
        sigma = as_real_array(options["sigma"], "sigma")
        validate_entries(
            sigma, (sigma > 0) & (sigma < np.inf), "sigma", "it must be positive and finite"
        )
        broadcast_argument(sigma, array.shape, "sigma")
        options["sigma"] = layout.repeat_argument(sigma / math.sqrt(2))
    centered = array - (offset := find_large_offset(fitted))
    parts = recover(layout.join_parts(centered.real, centered.imag), **options)
    estimate = _combine_estimate(parts, layout, fitted - offset, options)
    # Adding the offset must not round the entries that the call returns unchanged.
    estimate.tensor[...] = np.where(estimate.tensor == centered, array, estimate.tensor + offset)
    return estimate


def _reject_real_options(options: Options, dtype: np.dtype[Any]) -> None:
    """Raise ValueError for an option that has no meaning for complex data."""
    requirement = f"requires real data, but data has dtype {dtype}"
    if options.get("bounds") is not None:
        raise ValueError(f"bounds {requirement}")
    if options.get("noise") in ("poisson", "rician"):
        raise ValueError(f"noise={options['noise']!r} {requirement}")
    convex_options = [name for name in ("norm", "lam") if options.get(name) is not None]
    if convex_options or not options.get("refine", True):
        name = [*convex_options, "refine"][0]
        raise ValueError(f"{name}={options[name]!r} {requirement}; solve takes complex data")


def _normalize_modes(value: Any, order: int, name: str) -> Any:
    """Return `value` with nonnegative mode numbers, which a further last mode does not change."""
    if isinstance(value, Mapping):
        items = {validate_mode(mode, order, name): item for mode, item in value.items()}
        return type(value)(items) if isinstance(value, dict) else items
    if isinstance(value, Iterable):
        return [validate_mode(mode, order, name) for mode in value]
    return None if value is None else validate_mode(value, order, name)


def _list_excluded_modes(options: Options, order: int) -> set[int]:
    """Return the modes that must keep their length: those that the caller has described."""

    def list_modes(name: str, default: Iterable[int] = ()) -> set[int]:
        value = options.get(name)
        return {value} if isinstance(value, int) else set(default if value is None else value)

    full_rank_modes = set(range(order)) - list_modes("modes", range(order))
    return list_modes("ordered") | list_modes("noise_mode") | full_rank_modes


def _combine_estimate(
    parts: Estimate, layout: PartsLayout, data: Array, options: Options
) -> ComplexEstimate:
    """Convert the estimate of the parts of `data`, which has NaN where it was not fitted."""
    tensor, sigma = (
        layout.combine_parts(parts.tensor),
        layout.compute_moduli(np.asarray(parts.sigma)),
    )
    is_regular = ~np.isnan(data)
    unsupported = outliers = scores = expected_error = None
    if parts.unsupported is not None:
        unsupported = np.logical_or(*layout.split_parts(parts.unsupported))
    if parts.outliers is not None:
        is_outlier = np.logical_or(*layout.split_parts(parts.outliers != 0))
        outliers, is_regular = np.where(is_outlier, data - tensor, 0), is_regular & ~is_outlier
    if parts.outlier_scores is not None:
        scores = layout.compute_moduli(parts.outlier_scores) / math.sqrt(2)
    if parts.expected_error is not None:
        expected_error = _compute_expected_error(parts, layout, options.get("noise_mode"))
    where = "a new last mode" if layout.mode == layout.order else f"mode {layout.mode}"
    return ComplexEstimate(
        tensor=tensor,
        ranks=_count_ranks(
            np.where(is_regular, data, tensor), is_regular, sigma, options.get("n_threads")
        ),
        sigma=sigma.item() if sigma.size == 1 else sigma,
        summary=f"The real and imaginary parts are joined along {where}. {parts.summary}",
        unsupported=unsupported,
        expected_error=expected_error,
        outliers=outliers,
        outlier_scores=scores,
        parts=parts,
        parts_mode=layout.mode,
    )


def _compute_expected_error(
    parts: Estimate, layout: PartsLayout, noise_mode: int | None
) -> float | Array:
    """Return the RMS modulus of the errors: one value, or one for each slice of `noise_mode`."""
    errors = np.asarray(parts.expected_error)
    if errors.ndim == 0 or noise_mode is not None:
        return math.sqrt(2) * (errors if errors.ndim else float(errors))
    return math.sqrt(2) * compute_rms(errors)


def _count_ranks(
    filled: Array, is_regular: Array, sigma: Array, n_threads: int | None
) -> tuple[int, ...]:
    """Count the complex singular values of each unfolding of `filled` above those of the noise.

    The entries outside `is_regular` are estimates, and have no noise.
    """
    level = float(sigma.max())
    weights = np.divide(level, sigma, out=np.ones(sigma.shape), where=sigma > 0)
    whitened = np.where(np.isfinite(filled), filled, 0) * weights.astype(filled.real.dtype)
    level *= math.sqrt(is_regular.mean())
    spectra = (singular_values(whitened, k, n_threads=n_threads) for k in range(filled.ndim))
    return tuple(
        count_values_above_noise(values, filled.size, level, filled.dtype) for values in spectra
    )
