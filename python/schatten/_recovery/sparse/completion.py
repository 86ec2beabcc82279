"""`complete` on COO entries, without forming the dense tensor."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._convex.norms import Latent, as_norm
from ..._convex.sparse_solution import SparseSolution
from ..._model_selection.error_tables import ErrorTable, SliceObservationCounts
from ..._model_selection.options import STANDARDIZATION
from ..._model_selection.screening import find_sparse_gross_outliers
from ..._model_selection.stacking import compute_rms
from ..._model_selection.standardization import SparseStandardizer, fit_sparse_standardizer
from ..._tensor.sparse_tensor import SparseTensor
from ..._validation.arrays import Array, as_bounds
from ..._validation.scalars import validate_integer, validate_positive, validate_thread_count
from .. import summary
from ..arguments import RecoveryOptions
from ..candidates.base import AnyCandidate
from ..context import ProgressReporter, open_stage_reporter
from ..ensemble import Ensemble, fit_ensemble, refit_members
from ..options import SPARSE
from .calibration import tabulate_errors
from .candidates import OffsetsCandidate, SparseCPCandidate, SparseLatentCandidate
from .estimate import SparseEstimate
from .model import SparseModel, convert_to_terms
from .problem import CooProblem


def complete_sparse(data: SparseTensor, options: RecoveryOptions) -> SparseEstimate:
    """Impute the absent entries of `data`. No argument in `options` may need the dense tensor."""
    with open_stage_reporter(options.progress, "complete") as stage_reporter:
        call = _SparseCompletion(data, options, ProgressReporter(stage_reporter=stage_reporter))
        return call.impute_from_ensemble() if options.refine else call.impute_from_solution()


class _SparseCompletion:
    """The validated arguments and the standardised entries of one call."""

    def __init__(
        self, data: SparseTensor, options: RecoveryOptions, reporter: ProgressReporter
    ) -> None:
        self._data, self._options, self._reporter = data, options, reporter
        self._notes, self._sigma = ["Only the observed entries were used."], None
        if options.sigma is not None:
            self._sigma = validate_positive(np.asarray(options.sigma).item(), "sigma")
        bounds = None if options.bounds is None else as_bounds(options.bounds, data.values[:1])
        norm = as_norm(options.norm or "latent")
        # Under unit weights a short mode would interpolate the entries, so those are not kept.
        weighted_norm = norm if isinstance(norm, Latent) and norm.weights is not None else None
        reporter.report_progress("preparing the entries")
        self._counts = SliceObservationCounts.from_coords(data.coords)
        standardizer, self._problem = self._standardize_entries()
        unit = float(standardizer.scales[0]) if standardizer.mode is None else 1
        self._latent = SparseLatentCandidate(
            weighted_norm, options.lam, unit, bool(options.refine), reporter.report_progress
        )
        self._model = SparseModel(standardizer, (), *_resolve_bounds(data, standardizer, bounds))

    def impute_from_ensemble(self) -> SparseEstimate:
        """Return the stack of the candidates, refitted to all entries."""
        problem, reporter, latent = self._problem, self._reporter, self._latent
        candidates: list[AnyCandidate] = [OffsetsCandidate(), latent]
        if self._options.norm is None and self._options.lam is None:
            candidates.insert(1, SparseCPCandidate(reporter.report_progress))
        ensemble = fit_ensemble(reporter, problem, candidates)
        training = ensemble.validation.training
        assert isinstance(training, CooProblem)
        self._describe_offsets(training)
        self._notes.append(ensemble.describe())
        terms = tuple(
            (float(ensemble.mean_weights[position]) * weight, term)
            for position, fit in refit_members(reporter, ensemble, problem)
            for weight, term in fit.tensor.terms
        )
        reporter.report_progress("calibrating the errors")
        errors = self._clip_to_observed_range(ensemble)
        expected_error, table = tabulate_errors(self._model, self._counts, ensemble, errors)
        fit = ensemble.validation.fits.get(latent)
        solve = functools.partial(
            replace(latent, report_progress=None).solve_convex_problem,
            problem,
            fit.state._replace(members=[]) if fit else None,
            compute_rms(errors),
        )
        self._notes.append("The estimate is not certified.")
        model, sigma = replace(self._model, terms=terms), ensemble.estimate_sigma()
        ranks = _select_ranks(ensemble)
        return self._create_estimate(model, ranks, sigma, solve, expected_error, table)

    def impute_from_solution(self) -> SparseEstimate:
        """Return the convex solution at the lam of lowest holdout RMSE."""
        training = self._problem.split_holdout()[0]
        self._describe_offsets(training)
        state = self._latent.search_fits(training, training.compute_error(training.offset_terms))
        self._reporter.report_progress("solving the convex problem")
        solution = self._latent.solve_convex_problem(self._problem, state, 0)
        notes = [*self._notes, summary.UNREFINED_IMPUTATION_NOTE]
        self._notes = [summary.format_summary(notes, solution, is_refined=False)]
        terms = state.offset_terms + convert_to_terms(solution.factored, 1 / self._latent.unit)
        model = replace(self._model, terms=terms)
        terms = state.offset_terms + convert_to_terms(state.convex.components)
        sigma = training.compute_error(terms)
        return self._create_estimate(model, solution.ranks, sigma, solution)

    def _standardize_entries(self) -> tuple[SparseStandardizer, CooProblem]:
        data, options, coords, values = (
            self._data,
            self._options,
            self._data.coords,
            self._data.values,
        )
        if len(outliers := find_sparse_gross_outliers(coords, values)):
            coords, values = (np.delete(array, outliers, 0) for array in (coords, values))
        noise_mode = options.validate_noise_mode(data.ndim)
        standardizer = fit_sparse_standardizer(coords, values, data.shape, noise_mode)
        values = standardizer.transform(coords, values)
        if empty_count := sum(data.shape) - sum(map(len, self._counts.slices)):
            slices = summary.format_count(empty_count, "slice has", "slices have")
            self._notes.append(f"{slices} no observed entry.")
        self._notes += summary.describe_gross_outliers(len(outliers))
        rms, center = compute_rms(values), float(standardizer.centers[0] / standardizer.scales[0])
        is_offset = abs(center) >= STANDARDIZATION.min_offset_z_score * rms
        return standardizer, CooProblem(
            values,
            {},
            options.validate_modes(data.ndim),
            False,
            self._sigma and self._sigma / float(np.median(standardizer.scales)),
            validate_integer(options.seed, "seed", minimum=0),
            validate_thread_count(options.n_threads),
            coords=coords,
            tensor_shape=data.shape,
            slices=self._counts.slices,
            scale_factor=rms or 1,
            rank_offset=0 if is_offset or standardizer.mode is not None else center,
        )

    def _describe_offsets(self, training: CooProblem) -> None:
        standardizer = self._model.standardizer
        if standardizer.mode is not None:
            self._notes.append(summary.describe_variable_mode(standardizer.mode))
        if training.offset_terms:
            self._notes.append("An offset for each slice was subtracted.")
        elif standardizer.mode is None:
            self._notes += summary.describe_offset(standardizer.centers[0])

    def _clip_to_observed_range(self, ensemble: Ensemble) -> Array:
        """Narrow the bounds if that lowers the holdout RMSE, and return the errors within them."""
        model, holdout = self._model, ensemble.validation.training.holdout
        assert holdout is not None
        coords = np.column_stack(np.unravel_index(holdout.indices, self._data.shape))
        observed_range = _compute_observed_range(self._data, standardizer := model.standardizer)
        lower, upper = np.clip(observed_range, model.lower, model.upper)
        narrow_model = replace(model, lower=lower, upper=upper)
        values = standardizer.inverse_transform(coords, holdout.values + ensemble.compute_errors())
        wide_errors, narrow_errors = (
            standardizer.transform(coords, variant.clip_values(coords, values)) - holdout.values
            for variant in (model, narrow_model)
        )
        if compute_rms(narrow_errors) >= (1 - SPARSE.min_clipping_gain) * compute_rms(wide_errors):
            return np.asarray(wide_errors)
        self._notes.append("The imputed values are clipped to the observed range.")
        self._model = narrow_model
        return np.asarray(narrow_errors)

    def _create_estimate(
        self,
        model: SparseModel,
        ranks: tuple[int, ...],
        standardized_sigma: float,
        solution: SparseSolution | Callable[[], SparseSolution],
        expected_error: float | Array | None = None,
        table: ErrorTable | None = None,
    ) -> SparseEstimate:
        mode, sigmas = model.standardizer.mode, standardized_sigma * model.standardizer.scales
        shape = [-1 if k == mode else 1 for k in range(self._data.ndim)]
        return SparseEstimate(
            ranks,
            self._sigma or (float(sigmas[0]) if mode is None else sigmas.reshape(shape)),
            " ".join(self._notes),
            solution,
            expected_error=expected_error,
            observed=self._data,
            model=model,
            support=self._counts,
            errors=table,
        )


def _compute_observed_range(
    data: SparseTensor, standardizer: SparseStandardizer
) -> tuple[Array, Array]:
    """Return the minimum and maximum of each variable; infinite for one with no entry."""
    if standardizer.mode is None:
        return np.array([data.values.min()], float), np.array([data.values.max()], float)
    minima, maxima = np.full((2, len(standardizer.scales)), np.nan)
    np.fmin.at(minima, data.coords[:, standardizer.mode], data.values)
    np.fmax.at(maxima, data.coords[:, standardizer.mode], data.values)
    return np.nan_to_num(minima, nan=-np.inf), np.nan_to_num(maxima, nan=np.inf)


def _resolve_bounds(
    data: SparseTensor, standardizer: SparseStandardizer, bounds: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    """Return `bounds` for each variable, or else a lower bound of 0 if it is never negative."""
    ones = np.ones(len(standardizer.scales))
    if bounds is not None:
        return bounds[0] * ones, bounds[1] * ones
    minima = _compute_observed_range(data, standardizer)[0]
    return np.where(minima < 0, -np.inf, 0), np.inf * ones


def _select_ranks(ensemble: Ensemble) -> tuple[int, ...]:
    """Return the ranks of the first fit that is nearly the best. CP's cover every mode."""
    fits, errors = (
        ensemble.validation.fits.values(),
        list(map(compute_rms, ensemble.validation.errors)),
    )
    max_error = math.inf if ensemble.mean_weights[0] == 1 else SPARSE.rank_error_ratio * min(errors)
    return next(f.ranks for f, e in zip(fits, errors, strict=True) if e <= max_error and f.ranks)
