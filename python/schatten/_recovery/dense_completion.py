"""`complete` on a dense tensor."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from .._convex.norms import Norm, Overlapped
from .._model_selection.error_tables import Calibration
from .._model_selection.missing_patterns import Pieces, make_single_pieces
from .._model_selection.noise_level import estimate_ranks_and_noise
from .._model_selection.slices import get_other_modes
from .._model_selection.stacking import compute_rms
from .._validation.arrays import Array
from .calibration import (
    EntryErrors,
    compute_normal_quantiles,
    compute_spread,
    estimate_empty_slice_errors,
    predict_entry_errors,
)
from .candidates.base import Candidate, FitProblem
from .candidates.registry import list_candidates
from .context import RecoveryContext
from .convex_stage import ConvexProblem, compute_noise_lam, select_norm
from .domain import find_domain
from .ensemble import Ensemble, find_variables, fit_ensemble, refit_members
from .estimate import Estimate
from .missing_fibres import find_unobserved_regions
from .preparation import PreparedData, prepare_data
from .rank_count import defer_rank_count
from .summary import UNREFINED_IMPUTATION_NOTE, format_count, format_summary

_LOG_ERROR_STEP = 0.05  # between the rows of the table of error quantiles
# Imputed values are left negative if that part of them exceeds this multiple of their error.
_MAX_CLIPPED_ERROR_RATIO = 1


def complete_dense(context: RecoveryContext) -> Estimate:
    """Impute the NaN of `context.data`."""
    domain, values = find_domain(context.data, context.excluded_mask)
    context.notes += domain.describe()
    target_mask = np.isnan(values)
    if context.excluded_mask is not None:
        target_mask &= ~domain.reduce(context.excluded_mask)
    prepared = prepare_data(context, domain, values, needs_signal=False)
    del values
    norm, lam = _select_norm_and_lam(context, prepared)
    # The convex problem copies the data, so it is created after the fits release their memory.
    create_convex_problem = functools.partial(_create_convex_problem, context, prepared, norm, lam)
    if not context.refine:
        return _impute_from_solution(context, prepared, create_convex_problem())

    indices, imputed, errors, ranks, sigma = _impute_targets(
        context, prepared, target_mask, norm, lam
    )
    standardized = prepared.problem.values.copy()
    standardized.flat[indices] = imputed
    np.copyto(standardized, 0, where=np.isnan(standardized))
    if sigma is None:
        estimate = estimate_ranks_and_noise(standardized, context.modes, context.thread_count)
        ranks, sigma = estimate.ranks, estimate.sigma
    tensor = prepared.restore(context, standardized)
    log_errors, unsupported_mask = _expand_errors(prepared, indices, errors, standardized)
    bounds = _apply_bounds(context, prepared, tensor, log_errors)
    if count := np.count_nonzero(unsupported_mask):
        entries = format_count(int(count), "imputed entry is", "imputed entries are")
        context.notes.append(f"{entries} too isolated for an error estimate.")
    return Estimate(
        tensor,
        ranks or defer_rank_count(standardized, context.modes, sigma),
        prepared.restore_sigma(context, sigma),
        " ".join([*context.notes, "The estimate is not certified."]),
        create_convex_problem().solve,
        unsupported_mask,
        _compute_expected_error(log_errors, unsupported_mask, prepared.variable_mode),
        calibration=_tabulate_errors(log_errors, errors.quantiles, bounds),
    )


def _select_norm_and_lam(context: RecoveryContext, prepared: PreparedData) -> tuple[Norm, float]:
    data, lam = context.mask_excluded(context.data), context.lam
    standardizer = prepared.expand_standardizer()
    norm = select_norm(context.norm, Overlapped, [1] * data.ndim, context.modes)
    if lam is None and context.sigma is not None:
        sigma = np.median(context.sigma / standardizer.slice_scales)
        lam = compute_noise_lam(norm, data.shape, float(sigma * np.sqrt(1 - np.isnan(data).mean())))
    return norm, lam or 0


def _create_convex_problem(
    context: RecoveryContext, prepared: PreparedData, norm: Norm, lam: float
) -> ConvexProblem:
    data, standardizer = context.mask_excluded(context.data), prepared.expand_standardizer()
    return ConvexProblem.create(data, standardizer, norm, lam, context.n_threads)


class _Imputation(NamedTuple):
    """Standardised values and their errors at the flat `indices`."""

    indices: Array
    values: Array
    errors: EntryErrors
    ranks: tuple[int, ...] | None = None
    sigma: float | None = None


def _impute_targets(
    context: RecoveryContext, prepared: PreparedData, target_mask: Array, norm: Norm, lam: float
) -> _Imputation:
    if not target_mask.any():
        errors = EntryErrors(np.zeros(0), np.zeros(0, bool), compute_normal_quantiles())
        return _Imputation(np.zeros(0, np.intp), np.zeros(0), errors)
    region_mask = (
        None if context.excluded_mask is not None else find_unobserved_regions(target_mask)
    )
    if region_mask is not None:
        target_mask = target_mask & ~region_mask
        context.notes.append("A large region is never observed; `domain` can exclude it.")
    candidates = list_candidates(context, norm, lam / prepared.standardizer.scale_factor)
    ensemble, problem = _fit_in_sufficient_precision(context, prepared, candidates, target_mask)
    context.notes.append(ensemble.describe())
    context.report_progress("calibrating the errors")
    errors, targets = predict_entry_errors(ensemble, problem), ensemble.validation.missing
    if region_mask is not None:  # it gets the weights of the largest pieces
        region = make_single_pieces(np.flatnonzero(region_mask), targets.size_classes.max())
        targets = Pieces.concatenate([targets, region])
        errors = errors.append_unsupported(len(region.indices), compute_spread(problem))
    imputed, ranks = _impute_from_ensemble(context, ensemble, problem, targets)
    return _Imputation(targets.indices, imputed, errors, ranks, ensemble.estimate_sigma())


def _fit_in_sufficient_precision(
    context: RecoveryContext,
    prepared: PreparedData,
    candidates: list[Candidate],
    target_mask: Array,
) -> tuple[Ensemble, FitProblem]:
    """Fit in float32, which halves the memory, and again in float64 if the data are exact."""
    problem, mode = prepared.problem, prepared.variable_mode
    rounded = dataclasses.replace(problem, values=problem.values.astype(np.float32, copy=False))
    ensemble = fit_ensemble(context, rounded, candidates, target_mask, mode)
    if rounded.values is problem.values or not ensemble.reaches_rounding_error():
        return ensemble, rounded
    del ensemble, rounded
    return fit_ensemble(context, problem, candidates, target_mask, mode), problem


def _impute_from_ensemble(
    context: RecoveryContext, ensemble: Ensemble, problem: FitProblem, missing: Pieces
) -> tuple[Array, tuple[int, ...] | None]:
    """Return the stacked refits at the missing entries, and the ranks if one fit has all weight."""
    ranks = None
    imputed = np.zeros(len(missing.indices), problem.values.dtype)
    variables = find_variables(missing.indices, problem.values.shape, ensemble.variable_mode)
    for position, fit in refit_members(context, ensemble, problem):
        weights = ensemble.weights[missing.size_classes, variables, position]
        imputed += weights.astype(imputed.dtype) * fit.tensor.take(missing.indices)
        ranks = fit.ranks if ensemble.mean_weights[position] > 0.5 else ranks
        del fit, weights  # before the next refit
    return imputed, ranks


def _expand_errors(
    prepared: PreparedData, indices: Array, errors: EntryErrors, standardized: Array
) -> tuple[Array, Array]:
    """Return the logarithm of each entry's error in data units, and the unsupported entries.

    The logarithm is NaN where nothing is imputed.
    """
    values, domain = prepared.problem.values, prepared.domain
    log_errors, unsupported_mask = (
        np.full(values.shape, np.nan, np.float32),
        np.zeros(values.shape, bool),
    )
    log_errors.flat[indices], unsupported_mask.flat[indices] = (
        errors.log_errors,
        errors.unsupported_mask,
    )
    log_errors, unsupported_mask = (
        domain.expand(log_errors, np.nan),
        domain.expand(unsupported_mask, False),
    )
    if (empty_mask := domain.find_empty_entries()).any():
        for k, mode in enumerate(domain.slices):
            slices, coordinates = np.moveaxis(standardized, k, 0), prepared.coordinates.get(k)
            logs = np.full(len(mode.sources), np.nan)
            logs[mode.empty_mask] = np.log(estimate_empty_slice_errors(slices, mode, coordinates))
            logs = np.expand_dims(logs, get_other_modes(values.ndim, k))
            np.fmax(log_errors, logs, out=log_errors, where=empty_mask)
    standardizer = prepared.expand_standardizer()
    log_errors += np.log(standardizer.scale_factor * standardizer.slice_scales)
    return log_errors, unsupported_mask | empty_mask


def _apply_bounds(
    context: RecoveryContext, prepared: PreparedData, tensor: Array, log_errors: Array | None
) -> tuple[Array, Array]:
    """Clip the imputed entries of `tensor`, restore the observed ones, and return the bounds.

    By default a variable that is never negative has the lower bound 0, unless the model predicts
    negative values by more than their errors, as when those values are the missing ones.
    """
    data, mode = context.data, prepared.variable_mode
    if (bounds := context.bounds) is None:
        axes = None if mode is None else get_other_modes(data.ndim, mode)
        is_signed = np.fmin.reduce(data, axes, keepdims=True) < 0
        if (
            log_errors is not None
            and (is_clipped := (tensor < 0) & ~is_signed & np.isfinite(log_errors)).any()
        ):
            ratios = np.exp(np.log(-tensor[is_clipped], dtype=float) - log_errors[is_clipped])
            if (
                compute_rms(ratios) ** 2 * len(ratios)
                > _MAX_CLIPPED_ERROR_RATIO * np.isfinite(log_errors).sum()
            ):
                is_signed = np.ones_like(is_signed)
        bounds = np.where(is_signed, -np.inf, 0).astype(data.dtype), np.array(np.inf, data.dtype)
    np.clip(tensor, *bounds, out=tensor)
    np.copyto(tensor, data, where=~np.isnan(data))
    return bounds


def _compute_expected_error(
    log_errors: Array, unsupported_mask: Array, variable_mode: int | None
) -> float | Array:
    """Return the RMS error of each variable's supported entries, or of all if none is supported."""

    def compute_error(logs: Array, is_unsupported: Array) -> float:
        is_imputed = np.isfinite(logs)
        is_supported = is_imputed & ~is_unsupported
        return compute_rms(
            np.exp(logs[is_supported if is_supported.any() else is_imputed], dtype=float)
        )

    if variable_mode is None:
        return compute_error(log_errors, unsupported_mask)
    slices = (np.moveaxis(array, variable_mode, 0) for array in (log_errors, unsupported_mask))
    return np.array([compute_error(*pair) for pair in zip(*slices, strict=True)])


def _tabulate_errors(
    log_errors: Array, quantiles: Array, bounds: tuple[Array, Array]
) -> Calibration:
    """Return a table with a row of zeros, then `quantiles` for each step of `log_errors`."""
    lowest = np.nan_to_num(np.fmin.reduce(log_errors, None))
    rows = np.fmax((log_errors - lowest) / _LOG_ERROR_STEP + 1.5, 0).astype(np.uint16)
    errors = np.exp(float(lowest) + _LOG_ERROR_STEP * np.arange(rows.max()))
    lower, upper = (
        bound.copy() if all(bound.strides) else _copy_unbroadcast(bound) for bound in bounds
    )
    return Calibration(rows, np.outer(np.r_[0, errors], quantiles), lower, upper)


def _copy_unbroadcast(array: Array) -> Array:
    return array[tuple(slice(None if stride else 1) for stride in array.strides)].copy()


def _impute_from_solution(
    context: RecoveryContext, prepared: PreparedData, convex: ConvexProblem
) -> Estimate:
    context.report_progress("solving the convex problem")
    solution, standardizer = convex.solve(), prepared.expand_standardizer()
    tensor = np.array(
        standardizer.drop_scale_factor().inverse_transform(solution.tensor), context.data.dtype
    )
    _apply_bounds(context, prepared, tensor, None)
    estimate = estimate_ranks_and_noise(
        standardizer.transform(tensor), context.modes, context.thread_count
    )
    context.restore_excluded(tensor)
    return Estimate(
        tensor,
        estimate.ranks,
        prepared.restore_sigma(context, estimate.sigma),
        format_summary([*context.notes, UNREFINED_IMPUTATION_NOTE], solution, is_refined=False),
        solution,
        prepared.domain.find_empty_entries(),
    )
