"""The steps of `robust_pca`: the domain, a robust start, and its refit."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from ..._convex.solution import Solution
from ..._model_selection.stacking import compute_rms
from ..._model_selection.standardization import Standardizer
from ..._validation.arrays import Array
from ..context import RecoveryContext
from ..domain import Domain, find_domain, find_domain_without_regions
from ..estimate import Estimate
from ..ordered_modes import resolve_ordered_modes
from ..summary import describe_offset
from .background import refit_background
from .convex_start import define_convex_problem
from .dead_lines import find_dead_lines
from .low_rank_start import EXACT_SCALE_RATIO, RobustFit, StartProblem, fit_low_rank_start
from .refit import FirstOutliers, refit_without_outliers
from .report import Decomposition, OutlierReport
from .scale import (
    compute_resolution,
    compute_typical_scale,
    estimate_local_variances,
    find_count_unit,
)
from .shapes import Outliers, find_outliers
from .standardization import clip_extremes, find_unit_mode, fit_robust_standardizer
from .start_selection import select_start
from .stuck_values import find_stuck_entries

_MAX_MAGNITUDE = 1e9  # typical magnitudes; it keeps the scores of gross outliers within float32
_MIN_SHARP_VARIANCE = 2  # the mean local variance of the scores; noise alone gives little over 1
# Of the outliers, beyond which the others are mostly sharp features, and need a higher threshold.
_MIN_STUCK_SHARE, _FEATURE_THRESHOLD_FACTOR = 0.8, 4
_CONVEX_ERROR_RATIO = (
    0.3  # of a convex solution's RMS: the residual scale at which its refit starts
)


def decompose_tensor(context: RecoveryContext, threshold: float, searches_modes: bool) -> Estimate:
    """Separate `context.data` into a signal, outliers beyond `threshold` deviations, and noise."""
    context.report_progress("finding the domain")
    dead_mask = find_dead_lines(context)
    domain, values = _find_live_domain(context, dead_mask)
    context.notes += domain.describe()
    find_coordinates = functools.cache(
        lambda: resolve_ordered_modes(values, context.data.shape, context.ordered, context.seed)
    )
    has_coordinates = context.ordered is not None or any(m.empty_mask.any() for m in domain.slices)
    coordinates = find_coordinates() if has_coordinates else {}
    decomposer = _Decomposer(context, domain, values, threshold)
    solution: Solution | Callable[[], Solution]
    if context.refine and context.norm is None and context.lam is None:
        result = decomposer.refit_best_start(find_coordinates, searches_modes)
        solution = define_convex_problem(context)[0].solve
    else:
        result, solution = decomposer.refit_convex_solution()
    report = OutlierReport(context, domain, coordinates, dead_mask, threshold)
    return report.create_estimate(result, solution)


def _find_live_domain(context: RecoveryContext, dead_mask: Array | None) -> tuple[Domain, Array]:
    """Return the domain and its values, with NaN at `dead_mask` and in a constant background.

    A background surrounds the data or consists of whole fibres. Another constant region, such as
    an opaque object that moves, may be an outlier.
    """
    data = context.data if dead_mask is None else np.where(dead_mask, np.nan, context.data)
    domain, values = find_domain_without_regions(data, context.excluded_mask)
    if domain.region is None:
        return domain, values
    mask = domain.reduce(np.broadcast_to(domain.region[0], data.shape))
    corners = mask[np.ix_(*[(0, -1)] * mask.ndim)]
    has_fibres = any(
        length > 3 and np.array_equal(mask.any(k), mask.all(k))
        for k, length in enumerate(mask.shape)
    )
    is_background = has_fibres or corners.mean() >= 0.5 or not mask.any()
    return (domain, values) if is_background else find_domain(data, context.excluded_mask)


class _Decomposer:
    """Decomposes the `values` of `domain`."""

    def __init__(
        self, context: RecoveryContext, domain: Domain, values: Array, threshold: float
    ) -> None:
        self._context, self._domain, self._values = context, domain, values
        self._threshold, self._count_unit = threshold, find_count_unit(values)
        self._sigma = None if context.sigma is None else domain.reduce(context.sigma)
        mode = context.noise_mode
        if mode is None and not self._count_unit:
            mode = find_unit_mode(values)
        self._standardizer: Standardizer = fit_robust_standardizer(values, mode, self._sigma)
        self._unit = np.asarray(self._standardizer.scale_factor * self._standardizer.slice_scales)

    def refit_best_start(
        self, find_coordinates: Callable[[], Mapping[int, Array]], searches_modes: bool
    ) -> Decomposition:
        """Choose a robust start, and refit the ensemble unless that start is the whole model."""
        context, problem, modes = self._context, self._define_problem(), self._context.modes

        def find_ordered_modes() -> tuple[int, ...]:
            return tuple(k for k in find_coordinates() if self._values.shape[k] > 1)

        context.report_progress("fitting a robust start")
        start = select_start(
            problem,
            modes,
            modes if searches_modes or len(modes) == 1 else (),
            find_ordered_modes,
            context.seed,
        )
        if problem.is_exact(start):
            return self._accept_fit(problem, start)
        if start.outliers.region_mask is not None:
            # A flexible model would fit the parts of the objects that resemble the background.
            context.report_progress("refitting the background")
            mode = start.background_mode
            assert mode is not None and start.ranks is not None
            context.notes.append(
                f"Estimate: a background of rank {start.ranks[mode]} in mode {mode}."
            )
            return self._accept_fit(problem, refit_background(problem, start))
        first = self._confirm_outliers(
            problem, start, {k: find_coordinates()[k] for k in find_ordered_modes()}
        )
        del start, problem
        return refit_without_outliers(context, self._domain, self._values, first, self._threshold)

    def _confirm_outliers(
        self, problem: StartProblem, start: RobustFit, coordinates: Mapping[int, Array]
    ) -> FirstOutliers:
        """Return the outliers of `start` that its local errors do not explain."""
        scores = np.abs(problem.values - start.signal) / start.scale
        deviations, limits = np.array(problem.resolution), np.array(self._threshold)
        has_sharp_features, ordered_modes = False, tuple(coordinates)
        if self._count_unit:
            # The variance of a count is its mean, which the start underestimates at the peaks.
            deviations, limits = self._count_unit / 2 / self._unit, 2 * limits
        elif len(ordered_modes) > 1:
            factors = np.sqrt(estimate_local_variances(scores, ordered_modes, self._threshold))
            deviations = np.where(factors > 1, factors * start.scale, problem.resolution)
            limits = self._threshold * factors
            has_sharp_features = bool(np.mean(factors**2) > _MIN_SHARP_VARIANCE)
        entry_mask = scores > limits
        stuck_mask = find_stuck_entries(self._values, entry_mask, ordered_modes)
        if stuck_mask is not None and stuck_mask[entry_mask].mean() > _MIN_STUCK_SHARE:
            entry_mask = scores > _FEATURE_THRESHOLD_FACTOR * limits
        outliers = Outliers(entry_mask, start.outliers.line_mask, None, stuck_mask)
        deviations = np.asarray(deviations, start.signal.dtype)
        return FirstOutliers(outliers, deviations, self._unit, has_sharp_features, coordinates)

    def refit_convex_solution(self) -> tuple[Decomposition, Solution]:
        """Solve the convex problem, and refit its solution within its ranks if `refine` is set."""
        context, (convex, standardizer) = self._context, define_convex_problem(self._context)
        context.notes += describe_offset(standardizer.offset)
        context.report_progress("solving the convex problem")
        solution, problem = convex.solve(), self._define_problem()
        signal = self._domain.reduce(standardizer.inverse_transform(solution.tensor))
        signal = np.array(self._standardizer.transform(signal), self._values.dtype, order="C")
        context.report_progress("refitting the convex solution")
        # The solution interpolates many entries, so its median residual understates its error.
        min_scale = _CONVEX_ERROR_RATIO * compute_rms(signal)
        max_ranks = {k: max(solution.ranks[k], 1) for k in context.modes}
        fit = fit_low_rank_start(problem, max_ranks, signal, min_scale=min_scale)
        if context.refine and any(solution.ranks[k] for k in context.modes):
            context.notes.append("Estimate: the convex solution, refitted without shrinkage.")
        else:
            context.notes.append("The estimate is the convex solution.")
            scores, scale = problem.score_residual(signal, compute_typical_scale(fit.scale))
            outliers = find_outliers(scores, signal, self._threshold)
            fit = RobustFit(signal, scale, outliers, solution.ranks)
        return self._accept_fit(problem, fit), solution

    def _define_problem(self) -> StartProblem:
        with np.errstate(over="ignore"):
            values = clip_extremes(self._standardizer.transform(self._values), _MAX_MAGNITUDE)
        resolution = compute_resolution(values)
        # A count is uncertain by half a unit, however rare the counts are.
        noise = self._count_unit / 2 if self._sigma is None else self._sigma
        min_scale = max(resolution, float(np.median(noise / self._unit)))
        return StartProblem(
            values, self._threshold, resolution, min_scale, self._context.thread_count
        )

    def _accept_fit(self, problem: StartProblem, fit: RobustFit) -> Decomposition:
        sigma, deviations, outliers = fit.scale, fit.scale, fit.outliers
        if problem.is_exact(fit):
            self._context.notes.append(f"A model of ranks {fit.ranks} fits the inliers exactly.")
            sigma = np.array(problem.resolution)
            deviations = EXACT_SCALE_RATIO * sigma
            outliers = Outliers(outliers.entry_mask, region_mask=outliers.region_mask)
        signal = self._standardizer.inverse_transform(fit.signal)
        return Decomposition(
            signal, sigma * self._unit, deviations * self._unit, outliers, fit.ranks
        )
