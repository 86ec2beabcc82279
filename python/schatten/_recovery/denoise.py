"""Denoising without tuning."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from .._convex.norms import Latent, Norm, NormLike
from .._model_selection.noise_level import estimate_ranks_and_noise
from .._model_selection.standardization import Standardizer
from .._runtime.progress import Progress
from .._validation.arrays import Array, Bounds, validate_entries
from .arguments import Ordered, RecoveryOptions
from .candidates.patches import PatchCandidate
from .candidates.registry import list_candidates
from .context import RecoveryContext, create_context
from .convex_stage import ConvexProblem, compute_noise_lam, select_norm
from .count_data import fit_if_rare_counts, fit_poisson_rates
from .estimate import Estimate
from .noise.distributions import estimate_rician_sigma, invert_rician_mean
from .noise.model import NoiseModel
from .preparation import PreparedData
from .rank_count import count_ranks, defer_rank_count
from .signal_fit import SignalEstimator, SignalFit
from .signal_preparation import create_known_noise, find_ignored_entries, prepare_signal_data
from .stein_stack import FullyObservedProblem
from .summary import format_summary

type NoiseKind = Literal["auto", "gaussian", "poisson", "rician"]


def denoise(
    data: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    domain: ArrayLike | None = None,
    bounds: Bounds | None = None,
    noise: NoiseKind = "auto",
    sigma: ArrayLike | None = None,
    modes: Iterable[int] | int | None = None,
    ordered: Ordered = None,
    noise_mode: int | None = None,
    norm: NormLike | None = None,
    lam: float | None = None,
    refine: bool = True,
    seed: int = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Estimate:
    """Estimate the signal in noisy data, selecting the ranks and `lam` automatically.

    The call sets aside constant and duplicate parts of the data, estimates a model of the noise,
    fits low-rank and smooth models, and combines them by their estimated error. Data with no
    missing entry and no structure are returned unchanged, and `summary` reports that.

    Parameters
    ----------
    data
        A tensor with at least 2 modes. NaN marks a missing entry. Missing entries are imputed,
        and the risk is then measured on holdout entries.
    mask
        True where an entry is observed. It broadcasts against `data`.
    domain
        False where an entry is outside the problem, and is returned unchanged. It broadcasts
        against `data`.
    bounds
        ``(lower, upper)`` bounds on the entries of the result. Either may be None.
    noise
        With "auto" the variance may depend on the slice, the position and the signal level, and
        the noise may be correlated along a mode. "gaussian" excludes a dependence on the level.
        "poisson" is for counts, whose variance is their mean. "rician" is for the magnitudes of
        complex data, such as MRI, and removes their upward bias; `sigma` is then that of the real
        and of the imaginary part.
    sigma
        The standard deviation of the noise, if known. It broadcasts against `data`. An array that
        varies along several modes is approximated by an outer product of one vector per mode.
    modes
        The modes in which the signal has low rank. The default is all modes.
    ordered
        The modes along which adjacent slices are similar, or a mapping from each such mode to its
        coordinates. By default they are detected.
    noise_mode
        A mode whose slices have different noise levels. By default it is detected.
    norm, lam
        The norm and the regularization weight of the convex problem. If either is given, the
        refit of its solution is the estimate. The default is the latent norm at the noise edge.
    refine
        If False, return the solution of the convex problem as the estimate.
    seed
        The seed of the holdout set and of the random perturbations.
    n_threads
        The number of threads, as for `solve`.
    progress
        As for `solve`. A function is called with each `Stage`.

    Returns
    -------
    Estimate
        The signal in `tensor`, with `ranks`, `sigma` and `summary`. `sigma` is a float if the noise
        level is uniform, and otherwise an array that broadcasts against `data`.
    """
    if noise not in (kinds := get_args(NoiseKind.__value__)):
        raise ValueError(f"noise={noise!r}: it must be one of {kinds}")
    if noise == "poisson" and sigma is not None:
        raise ValueError("sigma must be None with noise='poisson', whose variance is the mean")
    options = RecoveryOptions(
        mask=mask,
        domain=domain,
        bounds=bounds,
        sigma=sigma,
        modes=modes,
        ordered=ordered,
        noise_mode=noise_mode,
        norm=norm,
        lam=lam,
        refine=refine,
        seed=seed,
        n_threads=n_threads,
        progress=progress,
    )
    with create_context("denoise", data, options) as context:
        if noise in ("poisson", "rician"):
            data = context.mask_excluded(context.data)
            validate_entries(
                data, ~(data < 0), "data", f"noise={noise!r} needs nonnegative entries"
            )
        return _denoise_tensor(context, noise)


def _denoise_tensor(context: RecoveryContext, kind: NoiseKind) -> Estimate:
    prepared = prepare_signal_data(context)
    context.noise_mode = (
        prepared.variable_mode if context.noise_mode is None else context.noise_mode
    )
    weights = Latent(weights="scaled").mode_weights(context.data.shape)
    norm = select_norm(context.norm, Latent, weights, context.modes)
    fitted = _fit_default_candidates(context, prepared, norm, kind)
    noise = fitted.noise
    context.notes += noise.notes
    standardizer, unit = _scale_by_noise(prepared, noise)
    convex = _define_convex_problem(context, norm, standardizer, (noise.sigma or 0) * unit)
    sigma = _restore_sigma(context, prepared, noise)
    unsupported_mask = prepared.domain.find_empty_entries() if context.has_missing else None
    if not context.refine:
        context.report_progress("solving the convex problem")
        solution = convex.solve()
        tensor = standardizer.drop_scale_factor().inverse_transform(solution.tensor)
        notes = [*context.notes, "The estimate is the convex solution."]
        summary = format_summary(notes, solution, is_refined=False)
        tensor = _finalize_tensor(context, tensor.copy())
        return Estimate(tensor, solution.ranks, sigma, summary, solution, unsupported_mask)

    if context.norm is not None or context.lam is not None:
        candidates = list_candidates(context, norm, convex.lam / unit)
        known_noise = dataclasses.replace(noise, spectra={})
        fitted = SignalEstimator(context, candidates, known_noise).fit(prepared.problem)
    ranks = _define_ranks(fitted, convex, unit, prepared.problem.has_missing)
    is_unchanged = fitted.signal is prepared.problem.values
    tensor = context.data.copy() if is_unchanged else prepared.restore(context, fitted.signal)
    if is_unchanged and context.has_missing:  # empty slices are imputed nevertheless
        np.copyto(tensor, prepared.restore(context, fitted.signal), where=np.isnan(tensor))
    if kind == "rician":
        tensor, sigma = _remove_rician_bias(context, prepared, tensor, sigma)
    notes = [*context.notes, fitted.description, "`solution` does not certify this estimate."]
    return Estimate(
        _finalize_tensor(context, tensor),
        ranks,
        sigma,
        " ".join(notes),
        # A distributed solve is collective, so it cannot wait for one process to ask for it.
        convex.solve if isinstance(tensor, np.ndarray) else convex.solve(),
        unsupported_mask,
    )


def _fit_default_candidates(
    context: RecoveryContext, prepared: PreparedData, norm: Norm, kind: NoiseKind
) -> SignalFit:
    """Return the signal and the noise model, on which the caller's convex problem depends too."""
    candidates = list_candidates(dataclasses.replace(context, norm=None, lam=None), norm, 0)
    if not context.refine or context.norm is not None or context.lam is not None:
        # The convex problem needs the slice factors of a low-rank model's noise.
        candidates = [c for c in candidates if not isinstance(c, PatchCandidate)]
    if kind == "poisson":
        return fit_poisson_rates(context, prepared, candidates)
    may_be_counts = kind == "auto" and context.sigma is None
    if may_be_counts and (fitted := fit_if_rare_counts(context, prepared, candidates)):
        return fitted
    # A magnitude varies by less than the `sigma` of its complex noise.
    noise = create_known_noise(prepared, None if kind == "rician" else context.sigma)
    estimator = SignalEstimator(
        context,
        candidates,
        noise,
        may_depend_on_level=kind != "gaussian",
        ignored_mask=find_ignored_entries(prepared.domain),
    )
    return estimator.fit(prepared.problem)


def _scale_by_noise(prepared: PreparedData, noise: NoiseModel) -> tuple[Standardizer, float]:
    """Return the standardizer of the convex problem, and its unit for one whitened unit.

    If the slices differ in noise, the convex problem has noise of unit variance.
    """
    standardizer = prepared.expand_standardizer()
    if not (np.ndim(noise.scales) and noise.sigma):
        return standardizer, standardizer.scale_factor
    scales = prepared.domain.expand(np.asarray(noise.sigma * noise.scales))
    scales = scales * standardizer.scale_factor * standardizer.slice_scales
    return standardizer.replace_scales(scales), 1 / noise.sigma


def _define_convex_problem(
    context: RecoveryContext, norm: Norm, standardizer: Standardizer, sigma: float
) -> ConvexProblem:
    data, lam = context.mask_excluded(context.data), context.lam
    if lam is None:
        observed_fraction = 1 - np.isnan(data).mean() if context.has_missing else 1
        lam = compute_noise_lam(norm, data.shape, sigma * math.sqrt(observed_fraction))
    return ConvexProblem.create(data, standardizer, norm, lam, context.n_threads)


def _restore_sigma(
    context: RecoveryContext, prepared: PreparedData, noise: NoiseModel
) -> float | Array:
    deviations = noise.compute_deviations()
    if isinstance(deviations, np.ndarray):
        deviations = prepared.domain.expand(deviations)
    return prepared.restore_sigma(context, deviations)


def _remove_rician_bias(
    context: RecoveryContext, prepared: PreparedData, means: Array, sigma: float | Array
) -> tuple[Array, float | Array]:
    """Return the amplitudes with the mean magnitudes `means`, and the complex noise's sigma."""
    if context.sigma is None:
        sigma = estimate_rician_sigma(means, sigma)
    amplitudes = invert_rician_mean(means, sigma)
    prepared.domain.restore_constants(amplitudes)
    context.notes.append("The bias of Rician magnitudes was removed.")
    return amplitudes, sigma


def _finalize_tensor(context: RecoveryContext, tensor: Array) -> Array:
    tensor = context.finalize_tensor(tensor)
    context.restore_excluded(tensor)
    return tensor


def _define_ranks(
    fitted: SignalFit, convex: ConvexProblem, unit: float, has_missing: bool
) -> tuple[int, ...] | Callable[[], tuple[int, ...]]:
    """Return the ranks of the fit, or else count the directions above the noise."""
    problem, noise, thread_count = fitted.problem, fitted.noise, fitted.problem.thread_count
    if fitted.ranks is not None:
        return fitted.ranks
    is_local = any(candidate.is_local for candidate in fitted.members)
    if is_local and noise.is_white and not has_missing and convex.data.shape == problem.shape:
        # The convex problem has a private copy of the data already.
        return functools.partial(count_ranks, convex.data, problem.modes, (noise.sigma or 0) * unit)
    is_whitened = isinstance(problem, FullyObservedProblem)
    values = problem.values if is_whitened else noise.whiten(fitted.signal, thread_count)
    if is_local:
        return defer_rank_count(values, problem.modes, noise.sigma)
    return estimate_ranks_and_noise(values, problem.modes, thread_count, noise.sigma).ranks
