"""The latent norm on COO entries: its weights, its lam, and refits with less shrinkage."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..._convex.norms import Latent
from ..._convex.sparse_problem import ScaledCooEntries, SparseProblem
from ..._convex.sparse_solution import FactoredComponents
from ..._model_selection.stacking import compute_rms
from ..._validation.arrays import Array
from ..options import SPARSE, SPARSE_LATENT
from .model import Terms, convert_to_terms


def select_predictive_modes(entries: ScaledCooEntries, modes: Iterable[int]) -> list[int]:
    """Return the `modes` whose fibres have enough entries. A matrix needs only one mode."""
    min_size = SPARSE_LATENT.min_fibre_size
    selected = [k for k in modes if entries.get_unfolding(k).fibre_size >= min_size]
    return selected[:1] if len(entries.shape) == 2 else selected


def build_pattern_norm(entries: ScaledCooEntries, modes: list[int]) -> Latent:
    """Return the norm under which noise on `entries` vanishes in all `modes` at the same lam."""
    edges = {k: entries.get_unfolding(k).noise_edge for k in modes}
    mean_edge = sum(edges.values()) / len(edges)
    return Latent(weights=[edges.get(k, math.inf) / mean_edge for k in range(len(entries.shape))])


def compute_sparse_noise_lam(entries: ScaledCooEntries, norm: Latent, sigma: float) -> float:
    """Return the lam at which noise of standard deviation `sigma` on `entries` vanishes."""
    weights = norm.mode_weights(entries.shape)
    modes = entries.select_modes(weights)
    return sigma * max(entries.get_unfolding(k).noise_edge / weights[k] for k in modes)


def has_complementary_predictions(predictions: Array, values: Array) -> bool:
    """Return whether two rows of `predictions` explain different components of `values`.

    Two estimates of the same component have a correlation of at least the product of their
    correlations with `values`.
    """
    rows = np.array([row / (compute_rms(row) or 1) for row in (values, *predictions)])
    correlations = rows @ rows.T / len(values)
    with_values = correlations[0, 1:] * (correlations[0, 1:] > SPARSE.min_correlation)
    products = np.outer(with_values, with_values)
    is_uncorrelated = correlations[1:, 1:] < SPARSE.max_mixture_overlap * products
    return bool(np.any((products > 0) & is_uncorrelated))


@dataclass(frozen=True)
class LatentFit:
    """The components at one lam, and their holdout RMSE."""

    norm: Latent
    lam: float
    components: FactoredComponents
    error: float = math.inf
    is_refit: bool = False

    def refit_components(self, entries: ScaledCooEntries, lam: float) -> FactoredComponents:
        """Return the nearest local minimum at `lam` whose ranks are no higher."""
        tol, max_iter = SPARSE_LATENT.refit_tol, SPARSE_LATENT.refit_max_iter
        weights = self.norm.mode_weights(entries.shape)
        return entries.refit_components(weights, lam, self.components, tol, max_iter)


class LatentSearch:
    """A search over lam that keeps the `convex` fit and the `refit` of lowest holdout RMSE."""

    def __init__(
        self,
        entries: ScaledCooEntries,
        compute_error: Callable[[Terms], float],
        norm: Latent,
        refine: bool,
    ) -> None:
        self._entries, self._norm, self._refine = entries, norm, refine
        self._compute_error = compute_error
        self._weights, tol = norm.mode_weights(entries.shape), SPARSE_LATENT.search_tol
        self._problem = SparseProblem(
            entries, norm, tol=tol, max_iter=SPARSE_LATENT.search_max_iter
        )
        max_lam = (1 + tol) * entries.compute_lambda_max(self._weights, tol)
        self.convex = self.refit = self._score_components(max_lam, (None,) * len(entries.shape))

    @property
    def best(self) -> LatentFit:
        return _select_better_fit(self.convex, self.refit)

    def fit_fixed_lam(self, lam: float) -> None:
        """Solve and refit at a requested `lam`."""
        solution, _ = self._problem.try_solve(lam, None, False)
        self.convex = self._score_components(lam, solution.factored)
        self._reduce_shrinkage(self.convex)

    def search_lam(self, reference_error: float, report_progress: Callable[[], None]) -> None:
        """Lower lam to the noise edge, and further while the holdout RMSE falls enough.

        The noise level is bounded by the lowest holdout RMSE, which starts at `reference_error`.
        """
        options, current, rejected_lam = SPARSE_LATENT, self.convex, 0.0
        min_ratio, max_ratio = options.min_lam_ratio, options.max_lam_ratio
        min_lam, zero_fit_error = options.min_lam_fraction * current.lam, current.error
        while current.lam > max(min_lam, rejected_lam / max_ratio**2):
            report_progress()
            lam = max(self._compute_edge_lam(reference_error), min_ratio * current.lam)
            lam = float(
                max(min(lam, max_ratio * current.lam), math.sqrt(rejected_lam * current.lam))
            )
            max_rank = self._compute_max_rank()
            solution, _ = self._problem.try_solve(lam, current.components, False, max_rank)
            if not solution.converged:
                rejected_lam = lam
                continue
            previous_error = self.convex.error
            current = self._score_components(lam, solution.factored)
            self.convex = _select_better_fit(self.convex, current)
            gain = 1 - current.error / previous_error if previous_error > 0 else 0
            if lam * max_ratio > self._compute_edge_lam(reference_error):
                if gain < 4 * SPARSE.min_gain and previous_error < zero_fit_error:
                    break
                continue
            self._reduce_shrinkage(current)
            # Below the edge the ranks grow fast. If a refit has a large gain, they fit only noise.
            has_large_refit_gain = self.refit.error < (1 - options.large_gain) * current.error
            is_competitive = self.best.error < (1 + options.large_gain / 2) * reference_error
            has_gain = gain > (2 * SPARSE.min_gain if is_competitive else options.large_gain)
            is_at_edge = lam * max_ratio <= self._compute_edge_lam(reference_error)
            if is_at_edge and (has_large_refit_gain or not has_gain):
                return
        self._reduce_shrinkage(self.convex)

    def _compute_edge_lam(self, reference_error: float) -> float:
        sigma = min(reference_error, self.best.error)
        return compute_sparse_noise_lam(self._entries, self._norm, sigma)

    def _compute_max_rank(self) -> float:
        """Return the rank limit, which leaves a typical fibre two entries for each unknown."""
        modes = self._entries.select_modes(self._weights)
        fibre_size = max(self._entries.get_unfolding(k).fibre_size for k in modes)
        return SPARSE_LATENT.rank_oversampling + min(fibre_size / 2, SPARSE_LATENT.max_rank)

    def _score_components(self, lam: float, components: FactoredComponents) -> LatentFit:
        error = self._compute_error(convert_to_terms(components))
        return LatentFit(self._norm, lam, components, error)

    def _reduce_shrinkage(self, convex: LatentFit) -> None:
        """Refit at the ranks of `convex` with decreasing lam, while the holdout RMSE falls."""
        fit = replace(convex, components=_prune_weak_columns(convex.components))
        for _ in range(SPARSE_LATENT.max_refits if self._refine and any(fit.components) else 0):
            lam, previous_error = SPARSE_LATENT.refit_lam_ratio * fit.lam, fit.error
            fit = self._score_components(lam, fit.refit_components(self._entries, lam))
            self.refit = _select_better_fit(self.refit, replace(fit, is_refit=True))
            if fit.error > (1 - 10 * SPARSE.min_gain) * previous_error:
                break


def _select_better_fit(first: LatentFit, second: LatentFit) -> LatentFit:
    return second if second.error < first.error else first


def _prune_weak_columns(components: FactoredComponents) -> FactoredComponents:
    """Remove the factor columns along which a component fits little of the data.

    A column's squared norm, times the observed fraction of a fibre, is the ratio of the fitted
    signal to the remaining signal along that column.
    """
    pruned = []
    for component in components:
        if component:
            observed_fraction = len(component.rows) / len(component.fibres) / len(component.slices)
            strengths = observed_fraction * np.square(component.factor).sum(0)
            factor = component.factor[:, strengths > SPARSE_LATENT.min_column_strength]
            component = replace(component, factor=factor) if factor.size else None
        pruned.append(component)
    return tuple(pruned)
