"""CP models, for signals whose Tucker core has far more entries than their components need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._core import compute_frobenius_norm, compute_inner_product
from ..._factor.cp_fit import CPOptions, fit_cp
from ..._factor.data import FactorData
from ..._factor.stopping import StoppingCriteria
from ..._model_selection.noise_level import compute_spectrum, count_fitted_values
from ..._model_selection.stacking import compute_rms
from ..._validation.arrays import Array
from ..masked_cp import Factors, MaskedCPFitter, evaluate_cp, expand_cp
from ..masked_tucker import refit_tucker
from ..tucker_fit import TuckerFit, count_tucker_parameters
from ..tucker_rank_search import RANK_SEARCH, find_spectral_drops, fit_tucker_above_noise
from .base import Candidate, Fit, FitProblem


@dataclass(frozen=True)
class CPCandidateOptions:
    """Settings of CP fits to a Tucker core, and limits of the rank search with missing entries."""

    min_parameter_saving: float = 0.15
    """Fraction of the Tucker model's parameters that CP must save to justify a fit."""
    min_rank_ratio: float = 0.7
    """Fraction of the largest Tucker rank. CP gives all sufficiently long modes the same rank."""
    rank_oversampling: float = 1.15
    """Components per detected direction. Too many do far less harm than too few."""
    max_sweeps: int = 60
    """ALS sweeps on a core. It bounds the time of a fit that converges slowly."""
    tol: float = 1e-3
    """Relative decrease in the error. A smaller one does not affect model selection."""
    max_residual_per_parameter: float = 1.5
    """Noise variances. By Mallows' Cp, removing a parameter reduces the risk below 2."""
    initial_rank: int = 14
    """Components of the first fit with missing entries. Each later fit adds half as many again."""
    initial_sweeps: int = 8
    """Sweeps without a mask that initialize components."""
    max_error_ratio: float = 1.5
    """Of their holdout RMSE to the guess's, above which more components seldom catch up."""
    max_rank: int = 48
    """Components. A masked sweep costs rank**2 operations for each entry."""
    max_rank_increases: int = 4
    """Fits after the first. It bounds the time."""
    min_rank_gain: float = 0.03
    """Relative decrease in the holdout RMSE that justifies adding components again."""
    max_masked_sweeps: int = 40
    """Sweeps at one rank. It bounds the time."""
    min_sweep_gain: float = 0.005
    """Relative decrease in the holdout RMSE over two sweeps that justifies another."""
    initial_scale: float = 0.5
    """Of new components over the holdout RMSE, so that the fit changes little."""
    warm_up_sweeps: int = 4
    """Sweeps with a lower ridge after components are added."""
    warm_up_noise_ratio: float = 0.3
    """Of the noise level in those sweeps to the holdout RMSE."""
    refit_sweeps: int = 4
    """Sweeps of a refit, which starts near its solution."""


_OPTIONS = CPCandidateOptions()


@dataclass(frozen=True)
class MaskedCP:
    """A fit to data with missing entries, with its holdout RMSE."""

    factors: Factors
    error: float

    @property
    def rank(self) -> int:
        return len(self.factors[0])


@dataclass(frozen=True)
class CoreCP:
    """A CP model of `rank` components within the factors of a Tucker fit."""

    model: TuckerFit
    rank: int


def fit_cp_to_core(problem: FitProblem, fit: TuckerFit, sigma: float) -> CoreCP | None:
    """Return `fit` with a CP model as its core, or None unless that lowers the estimated risk."""
    if not (min_rank := _infer_cp_rank(fit.shape, fit.ranks, problem.modes)):
        return None
    for rank in (min_rank, math.ceil(_OPTIONS.rank_oversampling * min_rank)):
        model = _replace_core(problem, fit, rank)
        residual = fit.core - model.core
        saved_count = residual.size - _count_cp_parameters(fit.ranks, rank)
        squared_norm = compute_inner_product(residual, residual, fit.thread_count)
        if squared_norm < _OPTIONS.max_residual_per_parameter * sigma**2 * saved_count:
            return CoreCP(model, rank)
    return None


def _fit_dense_cp(tensor: Array, rank: int, max_sweeps: int, problem: FitProblem) -> Factors:
    options = CPOptions(StoppingCriteria("cp", max_sweeps, _OPTIONS.tol, None))
    data = FactorData(tensor, None, problem.thread_count)
    model = fit_cp(data, rank, options, np.random.default_rng(problem.seed))
    factors = [model.factors[0] * model.weights, *model.factors[1:]]
    return [np.asarray(factor.T, float) for factor in factors]


def _replace_core(problem: FitProblem, fit: TuckerFit, rank: int) -> TuckerFit:
    core = fit.core[tuple(np.indices(fit.ranks))]  # gathers a distributed core
    factors = _fit_dense_cp(core, rank, _OPTIONS.max_sweeps, problem)
    return replace(
        fit, core=np.zeros_like(fit.core) + expand_cp(factors, core.dtype, fit.thread_count)
    )


def _count_cp_parameters(shape: Sequence[int], rank: int) -> int:
    return rank * (sum(shape) - len(shape) + 1)


def _infer_cp_rank(shape: Sequence[int], tucker_ranks: Sequence[int], modes: Sequence[int]) -> int:
    """Return the CP rank that would give `tucker_ranks`, or 0 if CP does not justify a fit."""
    rank = max(tucker_ranks)
    has_similar_ranks = all(
        r >= _OPTIONS.min_rank_ratio * min(rank, n)
        for r, n in zip(tucker_ranks, shape, strict=True)
    )
    max_count = (1 - _OPTIONS.min_parameter_saving) * count_tucker_parameters(shape, tucker_ranks)
    is_smaller = _count_cp_parameters(shape, rank) < max_count
    return rank if has_similar_ranks and is_smaller and len(modes) == len(shape) > 2 else 0


def _fit_with_early_stopping(
    problem: FitProblem, factors: Factors, warm_up_sigma: float | None = None
) -> MaskedCP:
    """Return the best iterate from `factors`, once two sweeps barely lower the holdout RMSE.

    That RMSE serves as the noise level, so the ridge falls as the fit improves.
    """
    assert problem.holdout is not None
    coords, values = (
        np.unravel_index(problem.holdout.indices, problem.values.shape),
        problem.holdout.values,
    )
    fitter = MaskedCPFitter(problem.values, problem.thread_count)
    if warm_up_sigma is not None:
        factors = fitter.run_sweeps(factors, warm_up_sigma, _OPTIONS.warm_up_sweeps)
    iterates = [MaskedCP(factors, compute_rms(evaluate_cp(factors, coords) - values))]
    for _ in range(_OPTIONS.max_masked_sweeps):
        factors = fitter.run_sweeps(factors, iterates[-1].error, sweep_count=1)
        iterates.append(MaskedCP(factors, compute_rms(evaluate_cp(factors, coords) - values)))
        if (
            len(iterates) > 3
            and iterates[-1].error >= (1 - _OPTIONS.min_sweep_gain) * iterates[-3].error
        ):
            break
    return min(iterates[1:], key=lambda iterate: iterate.error)


def _add_components(problem: FitProblem, previous: MaskedCP, count: int) -> MaskedCP:
    """Return the fit with `count` more components, which start at random.

    Their entries have a nonzero mean: such a start extrapolates positive data far better than one
    from singular vectors. The first sweeps have a lower ridge, or they would fade before they fit.
    """
    rng = np.random.default_rng([problem.seed, previous.rank])
    scale = (_OPTIONS.initial_scale * previous.error / math.sqrt(count)) ** (
        1 / len(previous.factors)
    )
    factors = [
        np.vstack([factor, scale * rng.normal(1, 0.5, (count, factor.shape[1]))])
        for factor in previous.factors
    ]
    return _fit_with_early_stopping(problem, factors, _OPTIONS.warm_up_noise_ratio * previous.error)


def _is_residual_noise(problem: FitProblem, tensor: Array, sigma: float) -> bool:
    """Return whether the residual of `tensor` has no direction above noise of level `sigma`."""
    residual = problem.impute(tensor) - tensor
    sigma *= math.sqrt(problem.observed_count / tensor.size)
    return not any(
        count_fitted_values(
            compute_spectrum(residual, k, problem.thread_count), tensor.size, sigma, tensor.dtype
        )
        for k in problem.modes
    )


def _fit_first_components(problem: FitProblem, guess: Array, max_rank: int) -> MaskedCP | None:
    """Return a first fit, or None if CP is unlikely to approach the accuracy of `guess`.

    Fits to the imputed tensor decide this at a small fraction of the cost of a masked fit. One
    that has the rank of the spectra and improves on `guess` is also the start.
    """
    imputed, guess_error = problem.impute(guess), problem.compute_holdout_error(guess)
    drop_rank = min(max(find_spectral_drops(imputed, problem)), max_rank)
    initial_rank = min(max(_OPTIONS.initial_rank, drop_rank), max_rank)
    for rank in sorted({drop_rank, initial_rank} - {0}):
        factors = _fit_dense_cp(imputed, rank, _OPTIONS.initial_sweeps, problem)
        tensor = expand_cp(factors, imputed.dtype, problem.thread_count)
        error = problem.compute_holdout_error(tensor)
        if rank == drop_rank > 1 and error < guess_error:
            return _fit_with_early_stopping(problem, factors)
    if error > _OPTIONS.max_error_ratio * guess_error:
        return None
    if error >= guess_error and _is_residual_noise(problem, tensor, guess_error):
        return None
    return _add_components(problem, MaskedCP([f[:0] for f in factors], guess_error), initial_rank)


def _search_ranks(problem: FitProblem, guess: Array) -> MaskedCP | None:
    """Add components while the holdout RMSE falls fast enough to approach that of `guess`."""
    max_count = RANK_SEARCH.max_parameter_fraction * problem.observed_count
    max_rank = min(int(max_count / _count_cp_parameters(guess.shape, 1)), _OPTIONS.max_rank)
    guess_error = problem.compute_holdout_error(guess)
    if not (max_rank and guess_error) or not (
        best := _fit_first_components(problem, guess, max_rank)
    ):
        return None
    for _ in range(_OPTIONS.max_rank_increases):
        count = min(max(best.rank, _OPTIONS.initial_rank) // 2, max_rank - best.rank)
        if count <= 0 or (trial := _add_components(problem, best, count)).error >= best.error:
            break
        ratio, best = trial.error / best.error, trial
        if ratio > 1 - _OPTIONS.min_rank_gain or ratio**2 * best.error > guess_error:
            break
    return best


class CPCandidate(Candidate):
    """Ridge CP if entries are missing, and otherwise a CP model of the Tucker core."""

    name = "CP model"

    def is_applicable(self, problem: FitProblem) -> bool:
        return len(problem.modes) == problem.values.ndim > 2

    def estimate_cost(self, problem: FitProblem) -> float:
        return (20000 if problem.has_missing else 3000) * problem.values.size

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        if problem.has_missing:
            return self._fit_with_holdout(problem, guess)
        if (found := fit_tucker_above_noise(problem)) is None:
            return None
        model, sigma = found
        if not model.exceeds_noise_margin(sigma, problem.modes):
            return None
        if (cp := fit_cp_to_core(problem, model, sigma)) is None:
            return None
        description = f"{self.name} of rank {cp.rank}"
        return Fit(cp.model.expand_core(), description, sigma, model.ranks, True, cp)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        if isinstance(cp := previous.state, CoreCP):
            model = _replace_core(problem, refit_tucker(problem, cp.model), cp.rank)
            return replace(previous, tensor=model.expand_core(), state=CoreCP(model, cp.rank))
        fitter = MaskedCPFitter(problem.values, problem.thread_count)
        factors = fitter.run_sweeps(cp.factors, cp.error, _OPTIONS.refit_sweeps)
        tensor = expand_cp(factors, problem.values.dtype, problem.thread_count)
        return replace(previous, tensor=tensor, state=MaskedCP(factors, cp.error))

    def _fit_with_holdout(self, problem: FitProblem, guess: Array) -> Fit | None:
        if (cp := _search_ranks(problem, guess)) is None:
            return None
        tensor = expand_cp(cp.factors, problem.values.dtype, problem.thread_count)
        residual_count = problem.observed_count - _count_cp_parameters(tensor.shape, cp.rank)
        residual_norm = compute_frobenius_norm(
            problem.impute(tensor) - tensor, problem.thread_count
        )
        sigma = residual_norm / math.sqrt(residual_count)
        return Fit(tensor, f"{self.name} of rank {cp.rank}", sigma, state=cp)
