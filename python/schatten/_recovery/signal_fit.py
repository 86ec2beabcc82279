"""Estimates the signal and the noise model together, for `denoise` and `robust_pca`."""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from .._model_selection.noise_level import estimate_initial_ranks, get_full_ranks
from .._model_selection.stacking import compute_rms
from .._validation.arrays import Array
from .candidates.base import Candidate, Fit, FitProblem
from .candidates.patches import PatchCandidate
from .candidates.tucker import TuckerCandidate
from .candidates.unscaled import add_unscaled_candidates
from .context import RecoveryContext
from .ensemble import fit_ensemble, refit_members
from .noise.estimation import estimate_sigma, estimate_whitening, has_structure, is_residual_white
from .noise.model import NoiseModel, multiply_entries
from .noise.modulation import fit_level_dependence, fit_variance_map, modulate_noise
from .patch_screening import PatchScreener
from .patches.layout import PatchLayout
from .patches.neighbours import compute_local_means
from .stein_stack import (
    Fits,
    FullyObservedProblem,
    choose_stein_weights,
    fit_candidates,
    race_candidates,
)
from .tucker_fit import fit_tucker


@dataclass(frozen=True)
class SignalFitOptions:
    """When a fit is unnecessary, and when it is repeated."""

    min_noise_in_epsilons: float = 1000
    """Machine epsilons of the largest entry. A lower noise level is rounding error."""
    max_equalization_count: int = 3
    """Corrections of the slice factors from the residuals of a coarse Tucker model."""
    max_refit_count: int = 2
    """Fits after the residuals of the previous one have corrected the slice factors."""
    min_scale_change: float = 0.1
    """The standard deviation of that correction's logarithm, below which it gains under 2%."""


_OPTIONS = SignalFitOptions()


@dataclass(frozen=True, eq=False)
class SignalFit:
    """An estimate of the signal at every entry, in the units of the problem's values."""

    signal: Array
    """It is the problem's array itself if the data are their own best estimate."""
    noise: NoiseModel
    description: str
    """A sentence on the chosen models."""
    problem: FitProblem
    """The whitened problem that the members were fitted to."""
    members: Mapping[Candidate, tuple[float, Fit]]
    """The weight and the fit of each stacked model. The data have the remaining weight."""
    prediction_error: float = 0
    """The RMSE at held-out entries, after division by `noise.scales`; 0 if none was held out."""
    has_full_ranks: bool = False
    """Whether the data were kept because they have no structure."""

    @property
    def deviations(self) -> float | Array:
        """The standard deviation of the noise: a float, or an array that broadcasts."""
        return self.noise.compute_deviations()

    @property
    def ranks(self) -> tuple[int, ...] | None:
        """The ranks of the member with the largest weight, of those that have ranks."""
        if self.has_full_ranks:
            return get_full_ranks(self.signal)
        ranked = sorted(self.members.values(), key=lambda member: -member[0])
        return next((fit.ranks for _, fit in ranked if fit.ranks), None)

    def update(self, values: Array) -> Self:
        """Return the fit to `values`, which have NaN at another set of entries.

        This costs one warm-started refit of each member. The weights and the form of the noise
        model stay, and the noise level follows the RMS of the residual.
        """
        thread_count, previous = self.problem.thread_count, self.problem.values
        if isinstance(self.problem, FullyObservedProblem):
            observed_mask = ~np.isnan(values)
            whitened = self.noise.whiten(np.where(observed_mask, values, self.signal), thread_count)
        else:
            whitened = self.noise.whiten(values, thread_count)
        problem = dataclasses.replace(
            self.problem, values=whitened.astype(previous.dtype, copy=False)
        )
        members = {c: (w, c.refit(problem, fit)) for c, (w, fit) in self.members.items()}
        signal = _stack_members(problem, members, self.noise).astype(values.dtype, copy=False)
        before = self.noise.restore(previous, thread_count) - self.signal
        powers = [_compute_residual_power(r, self.noise) for r in (before, values - signal)]
        ratio = math.sqrt(powers[1] / powers[0]) if min(powers) > 0 else 1
        noise = dataclasses.replace(self.noise, sigma=(self.noise.sigma or 0) * ratio)
        sigma = None if problem.sigma is None else problem.sigma * ratio
        problem = dataclasses.replace(problem, sigma=sigma)
        return type(self)(signal, noise, self.description, problem, members, self.prediction_error)


def _compute_residual_power(residual: Array, noise: NoiseModel) -> float:
    scaled = multiply_entries(residual, 1 / noise.scales)
    scaled = scaled[~np.isnan(scaled)]
    return float(np.square(scaled, out=scaled).mean(dtype=float))


def _stack_members(
    problem: FitProblem, members: Mapping[Candidate, tuple[float, Fit]], noise: NoiseModel
) -> Array:
    data_weight = 1 - sum(weight for weight, _ in members.values())
    terms = [(weight, fit.tensor) for weight, fit in members.values()]
    terms += [(data_weight, problem.values)] if data_weight > 1e-9 else []
    signal = terms[0][1] if len(terms) == 1 else terms[0][0] * terms[0][1]
    for weight, tensor in terms[1:]:
        signal += weight * tensor
    return noise.restore(signal.astype(problem.values.dtype, copy=False), problem.thread_count)


@dataclass(frozen=True)
class SignalEstimator:
    """Fits `candidates`, of which the first is the baseline, under a tested noise model."""

    context: RecoveryContext
    candidates: Sequence[Candidate]
    initial_noise: NoiseModel = dataclasses.field(default_factory=NoiseModel)
    """The noise model, if it is known. Without a `sigma`, it is estimated."""
    may_depend_on_level: bool = True
    """Whether to test for a variance that depends on the signal level."""
    compute_variances: Callable[[Array], Array] | None = None
    """The noise variance, up to a factor, as a function of the signal, if it is known."""
    may_whiten: bool = True
    """Whether data with missing entries may be fitted again after whitening their noise."""
    ignored_mask: Array | None = None
    """True for the missing entries that need no estimate, such as those outside the domain."""

    def fit(self, problem: FitProblem) -> SignalFit:
        """Return the signal and the noise of `problem`, whose values may have NaN."""
        self.context.report_progress("estimating the noise")
        patches = next((c for c in self.candidates if isinstance(c, PatchCandidate)), None)
        if patches is None or not isinstance(problem.values, np.ndarray):
            return self._fit_all_candidates(problem)
        screening = PatchScreener(
            self.context, self._get_known_noise, self.ignored_mask, self.may_depend_on_level
        ).screen(problem)
        if (fit := screening.fit) is not None and (noise := screening.noise) is not None:
            note = f"Estimate: {fit.description}, which beat the other models on a sample."
            members: dict[Candidate, tuple[float, Fit]] = {patches: (1, fit)}
            return SignalFit(fit.tensor, noise, note, problem, members, screening.prediction_error)
        candidates = [c for c in self.candidates if screening.is_useful or c is not patches]
        return dataclasses.replace(self, candidates=candidates)._fit_all_candidates(problem)

    def _get_known_noise(self, values: Array, layout: PatchLayout) -> NoiseModel | None:
        if self.compute_variances is not None:
            signal = compute_local_means(values, layout.spatial_modes)
            return self._modulate_by_counts(self.initial_noise, signal)
        return self.initial_noise if self._is_noise_known else None

    def _fit_all_candidates(self, problem: FitProblem) -> SignalFit:
        if problem.has_missing:
            return self._fit_with_missing_entries(problem)
        problem = FullyObservedProblem.create(problem, problem.values)
        noise, fits = self.initial_noise, {}
        if noise.is_white and self.context.noise_mode is None:
            # A Tucker model that leaves white noise makes every other test and fit unnecessary.
            white = dataclasses.replace(problem, sigma=noise.sigma)
            tuckers = [c for c in self.candidates if isinstance(c, TuckerCandidate)]
            fits = fit_candidates(self.context, white, tuckers, {})
            for tucker, fit in fits.items():
                if fit.is_conclusive and self._is_final(problem, fit):
                    noise = dataclasses.replace(noise, sigma=fit.sigma)
                    note = f"Estimate: {fit.description}, well above the noise."
                    return SignalFit(fit.tensor, noise, note, white, {tucker: (1, fit)})
        if not self._is_noise_known:
            noise = estimate_whitening(problem, self.context.noise_mode, None)
            if self.may_depend_on_level and not noise.spectra and not noise.is_white:
                noise = self._equalize_levels(problem, noise)
        return self._fit_by_stein_risk(problem, noise, fits if noise.is_white else {})

    @property
    def _is_noise_known(self) -> bool:
        return self.initial_noise.sigma is not None

    def _is_final(self, problem: FitProblem, fit: Fit) -> bool:
        """Return whether `fit` is more than the mean, and leaves only white noise."""
        sigma = fit.sigma or 0
        if self._is_noise_known or _is_rounding_error(sigma, fit.tensor):
            return True
        return (
            (max(fit.ranks or (1,)) > 1 or has_structure(problem.values, sigma, problem))
            and is_residual_white(problem.values - fit.tensor)
            and not self._modulate(NoiseModel(), problem, fit.tensor, ()).notes
        )

    def _modulate(
        self, noise: NoiseModel, problem: FitProblem, signal: Array, ordered_modes: Collection[int]
    ) -> NoiseModel:
        """Add the terms that only the residuals of `signal` show."""
        if self.compute_variances is not None:
            return self._modulate_by_counts(noise, signal)
        if self._is_noise_known:
            return noise
        if self.may_depend_on_level:
            noise = fit_level_dependence(noise, problem.values, signal)
        return fit_variance_map(noise, problem.values, signal, ordered_modes)

    def _modulate_by_counts(self, noise: NoiseModel, signal: Array) -> NoiseModel:
        assert self.compute_variances is not None
        variances = multiply_entries(self.compute_variances(signal), noise.scales**-2)
        return modulate_noise(noise, variances, "The variance of each count is its mean.")

    def _correct_scales(self, noise: NoiseModel) -> NoiseModel | None:
        """Return the whitening that `noise.modulation` implies, or None if it changes little."""
        if self._is_noise_known or noise.spectra or np.ndim(noise.modulation) == 0:
            return None
        scales = noise.equalize_slices().scales
        is_changed = np.log(scales / noise.scales).std() > _OPTIONS.min_scale_change
        return NoiseModel(None, scales, noise.spectra) if is_changed else None

    def _equalize_levels(self, problem: FitProblem, noise: NoiseModel) -> NoiseModel:
        """Correct the slice factors of `noise` for a variance that depends on the signal level.

        The candidates would fit the noisiest entries, and so hide that dependence. A Tucker model
        of only the strongest directions does not.
        """
        thread_count = problem.thread_count
        for _ in range(_OPTIONS.max_equalization_count):
            values = noise.whiten(problem.values, thread_count)
            ranks = estimate_initial_ranks(values, problem.modes, thread_count)
            pilot = noise.restore(
                fit_tucker(values, ranks, thread_count).expand_core(), thread_count
            )
            modulated = fit_level_dependence(noise, problem.values, pilot)
            if (corrected := self._correct_scales(modulated)) is None:
                break
            noise = corrected
        return noise

    def _fit_by_stein_risk(
        self,
        problem: FitProblem,
        noise: NoiseModel,
        known_fits: Fits,
        refit_count: int = _OPTIONS.max_refit_count,
    ) -> SignalFit:
        """Fit `problem`, which has no NaN. `known_fits` are to its values as they are."""
        context, thread_count = self.context, problem.thread_count
        values = noise.whiten(problem.values, thread_count)
        guess = next((fit.sigma for fit in known_fits.values()), None)
        sigma = noise.sigma or estimate_sigma(values, noise, problem.modes, thread_count, guess)
        noise = dataclasses.replace(noise, sigma=sigma)
        if _is_rounding_error(sigma, values):
            return _keep_data(problem, noise, "No noise was detected")
        if not (self._is_noise_known or has_structure(values, sigma, problem)):
            return _keep_data(
                problem, noise, "No low-rank structure was found", has_full_ranks=True
            )
        whitened = dataclasses.replace(problem, values=values, sigma=sigma)
        survivors = race_candidates(
            context, whitened, add_unscaled_candidates(self.candidates, problem, noise.scales)
        )
        fits = fit_candidates(context, whitened, survivors, known_fits if sigma == guess else {})
        if not fits:
            return _keep_data(problem, noise, "No model suits the data")
        stack = self._stack_by_risk(whitened, fits, noise)
        noise = self._modulate(noise, problem, stack.signal, problem.coordinates)
        if noise is stack.noise:
            return stack
        fits = {candidate: fits[candidate] for candidate in stack.members} or fits
        del stack
        if refit_count and (corrected := self._correct_scales(noise)):
            # Other slice factors can change the ranks, but do not help a useless smooth model.
            has_local = any(candidate.is_local for candidate in fits)
            candidates = [c for c in self.candidates if has_local or not c.is_local]
            estimator = dataclasses.replace(self, candidates=candidates)
            del fits, whitened, values
            return estimator._fit_by_stein_risk(problem, corrected, {}, refit_count - 1)
        return self._stack_by_risk(whitened, fits, noise)

    def _stack_by_risk(self, whitened: FitProblem, fits: Fits, noise: NoiseModel) -> SignalFit:
        weights, note = [1.0], f"Estimate: {next(iter(fits.values())).description}."
        if len(self.candidates) > 1:
            weights, note = choose_stein_weights(self.context, whitened, fits, noise)
        members = {c: (w, fits[c]) for c, w in zip(fits, weights, strict=True) if w}
        return SignalFit(_stack_members(whitened, members, noise), noise, note, whitened, members)

    def _fit_with_missing_entries(self, problem: FitProblem) -> SignalFit:
        """Fit by holdout validation, and again if that fit shows that the noise is not white."""
        fitted = self._fit_by_validation(problem, self.initial_noise)
        if self.may_whiten and not self._is_noise_known:
            imputed = FullyObservedProblem.create(problem, problem.impute(fitted.signal))
            noise = estimate_whitening(imputed, self.context.noise_mode, ~problem.missing_mask)
            if noise.spectra:
                del fitted
                # Held-out entries would reward a model for predicting their neighbours' noise.
                return self._fit_by_stein_risk(imputed, noise, {})
            del imputed
            if not noise.is_white:
                del fitted
                fitted = self._fit_by_validation(problem, noise)
        noise = self._modulate(fitted.noise, problem, fitted.signal, problem.coordinates)
        if self.may_whiten and (corrected := self._correct_scales(noise)):
            del fitted, noise
            fitted = self._fit_by_validation(problem, corrected)
            noise = self._modulate(fitted.noise, problem, fitted.signal, problem.coordinates)
        return dataclasses.replace(fitted, noise=noise)

    def _fit_by_validation(
        self, problem: FitProblem, noise: NoiseModel, dtype: DTypeLike = np.float32
    ) -> SignalFit:
        """Fit in `dtype`, or in the precision of `problem` if the errors are near its rounding."""
        values = noise.whiten(problem.values, problem.thread_count).astype(dtype, copy=False)
        whitened = dataclasses.replace(problem, values=values, sigma=noise.sigma)
        candidates = add_unscaled_candidates(self.candidates, problem, noise.scales)
        ensemble = fit_ensemble(self.context, whitened, candidates)
        description, error = ensemble.describe(), compute_rms(ensemble.compute_errors())
        if values.dtype != problem.values.dtype and _is_rounding_error(error, values):
            del ensemble, whitened, values
            return self._fit_by_validation(problem, noise, problem.values.dtype)
        candidates, weights = list(ensemble.validation.fits), ensemble.mean_weights.tolist()
        members = {
            candidates[position]: (weights[position], fit)
            for position, fit in refit_members(self.context, ensemble, whitened)
        }
        del ensemble
        signal = _stack_members(whitened, members, noise).astype(problem.values.dtype, copy=False)
        if noise.sigma is None:
            # For a Gaussian posterior mean with leverage h, the residual has the variance
            # sigma^2 (1 - h), and the holdout error has sigma^2 / (1 - h).
            residual = math.sqrt(_compute_residual_power(problem.values - signal, noise))
            noise = dataclasses.replace(noise, sigma=math.sqrt(residual * (error or residual)))
        return SignalFit(signal, noise, description, whitened, members, error)


def _keep_data(
    problem: FitProblem, noise: NoiseModel, reason: str, has_full_ranks: bool = False
) -> SignalFit:
    note = f"{reason}, so the data are returned unchanged."
    return SignalFit(
        problem.values, NoiseModel(noise.sigma, noise.scales), note, problem, {}, 0, has_full_ranks
    )


def _is_rounding_error(sigma: float, values: Array) -> bool:
    magnitude = max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None))
    return bool(sigma <= _OPTIONS.min_noise_in_epsilons * np.finfo(values.dtype).eps * magnitude)
