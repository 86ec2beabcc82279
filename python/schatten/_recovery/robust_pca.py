"""Separation of a low-rank signal from outliers and noise, without tuning."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from .._convex.norms import NormLike
from .._runtime.progress import Progress
from .._validation.arrays import Bounds
from .._validation.scalars import validate_positive
from .arguments import Ordered, RecoveryOptions
from .context import create_context
from .estimate import Estimate
from .outliers.decomposition import decompose_tensor


def robust_pca(
    data: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    domain: ArrayLike | None = None,
    bounds: Bounds | None = None,
    sigma: ArrayLike | None = None,
    modes: Iterable[int] | int | None = None,
    ordered: Ordered = None,
    noise_mode: int | None = None,
    norm: NormLike | None = None,
    lam: float | None = None,
    threshold: float = 4.0,
    refine: bool = True,
    seed: int = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Estimate:
    """Decompose a tensor into a low-rank signal, sparse outliers and dense noise.

    A robust fit finds the outliers: single entries, connected regions such as a moving object,
    and lines with an offset or no signal. The call then alternates between fitting the models of
    `denoise` to the other entries and detecting the outliers in their residual.

    Parameters
    ----------
    data
        A tensor with at least 2 modes. NaN marks a missing entry.
    domain
        False where an entry is outside the problem. It is returned unchanged, is never an outlier,
        and has the score 0. It broadcasts against `data`.
    sigma
        The standard deviation of the dense noise, if known. The convex problem then has the Huber
        loss instead of the absolute loss.
    modes
        The modes in which the signal has low rank. By default, all modes together and each single
        mode are compared on held-out entries.
    noise_mode
        A mode whose slices have different scales.
    norm, lam
        The norm and the regularization weight of the convex problem. The default norm is
        overlapped. If either is given, the estimate is a refit of that problem's solution.
    threshold
        The residual, in local noise deviations, above which an entry is an outlier.
    mask, bounds, ordered, refine, seed, n_threads, progress
        As for `denoise`.

    Returns
    -------
    Estimate
        The signal in `tensor`, the sparse component in `outliers`, and the residuals in local
        noise deviations in `outlier_scores`.
    """
    threshold = validate_positive(threshold, "threshold")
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
    with create_context("robust_pca", data, options) as context:
        return decompose_tensor(context, threshold, searches_modes=modes is None)
