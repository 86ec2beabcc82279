"""Corrections to a standardizer that keep the ranks of the standardized data low."""

from dataclasses import replace

import numpy as np

from .._model_selection.noise_level import estimate_initial_ranks
from .._model_selection.slices import choose_crop_shape
from .._model_selection.standardization import Standardizer
from .._validation.arrays import Array
from .masked_tucker import MaskedTuckerFitter
from .tucker_fit import fit_tucker

_SAMPLE_SIZE = 2**15  # entries, which give the offset to under 1% of the noise level
_ROUND_COUNT = 3  # the first fit has too high ranks, from its imputed zeros, and absorbs the offset


def _sample_slices(data: Array) -> Array:
    """Return a subtensor of evenly spaced slices, which has the offset and at most the ranks."""
    lengths = choose_crop_shape(data.shape, _SAMPLE_SIZE)
    indices = (np.arange(count) * n // count for count, n in zip(lengths, data.shape, strict=True))
    return np.asarray(data[np.ix_(*indices)])


def correct_offset(standardizer: Standardizer, data: Array, thread_count: int) -> Standardizer:
    """Add the median residual of a coarse Tucker fit of a sample to a nonzero scalar offset.

    The mean of the data is the offset plus the mean of the signal. Subtracting both would leave a
    constant term that raises the rank of every mode.
    """
    if np.ndim(standardizer.offset) or not standardizer.offset:
        return standardizer
    tensor = standardizer.transform(_sample_slices(data))
    if (missing_mask := np.isnan(tensor)).all():
        return standardizer
    prediction, correction = np.zeros_like(tensor), 0.0
    for _ in range(_ROUND_COUNT):
        imputed = np.where(missing_mask, prediction, tensor)
        ranks = estimate_initial_ranks(imputed, range(tensor.ndim), thread_count)
        start = fit_tucker(imputed, ranks, thread_count, max_sweeps=0)
        prediction = MaskedTuckerFitter(tensor, thread_count).fit(start)[0].expand_core()
        median = float(np.median((tensor - prediction)[~missing_mask]))
        tensor, correction = tensor - median, correction + median
    return replace(
        standardizer, offset=standardizer.offset + standardizer.scale_factor * correction
    )
