"""The convex problem of `robust_pca`: a Schatten norm with the absolute loss or Huber's."""

import numpy as np

from ..._convex.norms import Overlapped
from ..._model_selection.standardization import Standardizer
from ...losses import Huber
from ..context import RecoveryContext
from ..convex_stage import ConvexProblem, compute_noise_lam, select_norm
from .standardization import clip_extremes, fit_robust_standardizer

# Of the lam that removes dense noise. A larger one marks large entries of the signal as outliers.
_LAM_FRACTION = 0.75
# Typical magnitudes. The loss depends only on an outlier's sign, but its magnitude would dominate
# the relative duality gap.
_MAX_MAGNITUDE = 100


def define_convex_problem(context: RecoveryContext) -> tuple[ConvexProblem, Standardizer]:
    """Return the problem, and the standardizer that centres its data and scales their slices."""
    data, sigma = context.mask_excluded(context.data), 0.0
    standardizer = fit_robust_standardizer(data, context.noise_mode, context.sigma)
    standardizer = standardizer.drop_scale_factor()
    if context.sigma is not None:
        sigma = float(np.median(context.sigma / standardizer.slice_scales))
    norm, lam = select_norm(context.norm, Overlapped, [1] * data.ndim, context.modes), context.lam
    if lam is None:
        # The signs of outliers and noise act as noise of standard deviation 1. As in matrix
        # robust PCA, lam depends only on the longer side of each unfolding.
        observed_fraction = 1 - np.count_nonzero(np.isnan(data)) / data.size
        edges = np.sqrt([max(n, data.size / n) * observed_fraction for n in data.shape])
        lam = compute_noise_lam(norm, data.shape, _LAM_FRACTION * (sigma or 1), edges)
    data = clip_extremes(standardizer.transform(data), _MAX_MAGNITUDE)
    loss = Huber(sigma) if sigma else "absolute"
    return ConvexProblem(data, norm, lam, loss, context.n_threads), standardizer
