"""The steps before any fit: the domain, gross outliers, standardisation and ordered modes."""

from dataclasses import dataclass

import numpy as np

from .._model_selection.screening import find_gross_outliers
from .._model_selection.slices import sum_slices
from .._model_selection.standardization import Standardizer, fit_variable_standardizer
from .._validation.arrays import Array
from .candidates.base import FitProblem
from .context import RecoveryContext
from .domain import Domain
from .ordered_modes import resolve_ordered_modes
from .preprocessing import correct_offset
from .summary import describe_gross_outliers, describe_offset, describe_variable_mode


@dataclass(frozen=True)
class PreparedData:
    """The standardised entries of a domain, and the way back to the caller's tensor."""

    domain: Domain
    standardizer: Standardizer
    variable_mode: int | None
    """The mode whose slices are variables in different units, if there is one."""
    coordinates: dict[int, Array]
    """Of every slice of the caller's ordered modes."""
    problem: FitProblem

    def expand_standardizer(self) -> Standardizer:
        """Return the standardizer for tensors in the shape of the data."""
        offset, scales = (
            self.domain.expand(part) if isinstance(part, np.ndarray) else part
            for part in (self.standardizer.offset, self.standardizer.slice_scales)
        )
        return Standardizer(offset, self.standardizer.scale_factor, scales)

    def restore_sigma(
        self, context: RecoveryContext, standardized_sigma: float | Array
    ) -> float | Array:
        """Return the `sigma` argument if given, or else `standardized_sigma` in data units."""
        standardizer = self.expand_standardizer()
        estimated = standardized_sigma * standardizer.scale_factor * standardizer.slice_scales
        sigma = estimated if context.sigma is None else context.sigma
        return sigma if np.size(sigma) > 1 else float(np.ravel(sigma)[0])

    def restore(self, context: RecoveryContext, standardized: Array) -> Array:
        """Return the tensor `standardized` in the shape, units and precision of the data."""
        tensor = self.standardizer.inverse_transform(standardized)
        tensor = tensor.astype(context.data.dtype, copy=tensor is self.problem.values)
        return self.domain.restore(tensor, context.data, self.coordinates)


def _remove_gross_outliers(values: Array, standardized: Array) -> tuple[Array, int]:
    if not len(indices := find_gross_outliers(standardized)):
        return values, 0
    values = values.copy()
    values.flat[indices] = np.nan
    observed_mask, coords = ~np.isnan(values), np.unravel_index(indices, values.shape)
    for mode, positions in enumerate(coords):  # a fit needs an entry in every slice
        if (is_alone := ~sum_slices(observed_mask, mode, bool)[positions]).any():
            values.flat[indices[is_alone]] = np.nanmedian(values)
    return values, len(indices)


def prepare_data(
    context: RecoveryContext, domain: Domain, values: Array, needs_signal: bool
) -> PreparedData:
    """Standardise the `values` of `domain`, with gross outliers replaced by NaN."""
    values, outlier_count = _remove_gross_outliers(values, values)
    standardizer, variable_mode = fit_variable_standardizer(values, context.noise_mode)
    if variable_mode is not None:  # an outlier of one variable may be an ordinary value of another
        context.notes.append(describe_variable_mode(variable_mode))
        values, count = _remove_gross_outliers(values, standardizer.transform(values))
        standardizer = (
            fit_variable_standardizer(values, variable_mode)[0] if count else standardizer
        )
        outlier_count += count
    standardizer = correct_offset(standardizer, values, context.thread_count)
    context.notes += describe_offset(standardizer.offset)
    context.notes += describe_gross_outliers(outlier_count)
    values = standardizer.transform(values)
    kept = [mode.kept for mode in domain.slices]
    coordinates = resolve_ordered_modes(values, context.data.shape, context.ordered, context.seed)
    problem = FitProblem(
        values,
        {k: c[kept[k]] for k, c in coordinates.items() if len(kept[k]) > 1},
        context.modes,
        needs_signal,
        sigma=None,
        seed=context.seed,
        thread_count=context.thread_count,
    )
    return PreparedData(domain, standardizer, variable_mode, coordinates, problem)
