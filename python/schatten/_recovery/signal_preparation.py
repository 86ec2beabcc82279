"""The preparation of the calls that estimate observed entries: `denoise` and `robust_pca`."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

import numpy as np

from .._model_selection.stacking import compute_rms
from .._model_selection.standardization import fit_global_standardizer
from .._validation.arrays import Array
from .candidates.base import FitProblem
from .context import RecoveryContext
from .domain import Domain, ModeSlices, find_domain_without_regions
from .noise.model import NoiseModel
from .ordered_modes import resolve_ordered_modes
from .preparation import PreparedData, prepare_data
from .preprocessing import correct_offset
from .summary import describe_offset


class _DetectedCoordinates(Mapping[int, Array]):
    """The ordered modes, which are detected on first use, since a low-rank fit needs none."""

    def __init__(self, values: Array, domain: Domain, seed: int) -> None:
        self._values, self._domain, self._seed = values, domain, seed

    @functools.cached_property
    def _coordinates(self) -> dict[int, Array]:
        modes = resolve_ordered_modes(self._values, self._values.shape, None, self._seed)
        return {k: self._domain.slices[k].kept.astype(float) for k in modes}

    def __getitem__(self, mode: int) -> Array:
        return self._coordinates[mode]

    def __iter__(self) -> Iterator[int]:
        return iter(self._coordinates)

    def __len__(self) -> int:
        return len(self._coordinates)


def prepare_signal_data(context: RecoveryContext) -> PreparedData:
    """Set aside constant slices, constant regions and duplicates, and standardise the rest."""
    if not isinstance(context.data, np.ndarray):
        return _prepare_distributed_data(context)
    domain, values = find_domain_without_regions(context.data, context.excluded_mask)
    context.notes += domain.describe()
    if context.has_missing or context.ordered is not None:
        return prepare_data(context, domain, values, needs_signal=True)
    prepared = prepare_data(dataclasses.replace(context, ordered=()), domain, values, True)
    coordinates = _DetectedCoordinates(prepared.problem.values, domain, context.seed)
    problem = dataclasses.replace(prepared.problem, coordinates=coordinates)
    return dataclasses.replace(prepared, problem=problem)


def _prepare_distributed_data(context: RecoveryContext) -> PreparedData:
    """Only standardise. The other steps would move slices between processes, or insert NaN."""
    if context.excluded_mask is not None:
        raise ValueError("domain must be None, because distributed denoise needs every entry")
    data, thread_count = context.data, context.thread_count
    standardizer = correct_offset(fit_global_standardizer(data), data, thread_count)
    context.notes += describe_offset(standardizer.offset)
    slices = [ModeSlices(np.arange(n), np.arange(n), np.full(n, np.nan)) for n in data.shape]
    values = standardizer.transform(data)
    problem = FitProblem(values, {}, context.modes, True, None, context.seed, thread_count)
    return PreparedData(Domain(slices, None), standardizer, None, {}, problem)


def create_known_noise(prepared: PreparedData, sigma: Array | None) -> NoiseModel:
    """Return the standardised noise model for `sigma` in data units, or the default for None."""
    if sigma is None:
        return NoiseModel()
    standardizer = prepared.standardizer
    sigma = prepared.domain.reduce(sigma) / (standardizer.scale_factor * standardizer.slice_scales)
    if sigma.size == 1:
        return NoiseModel(sigma.item())
    rms = compute_rms(sigma)
    modulation = (sigma / rms).astype(prepared.problem.values.dtype)
    return NoiseModel(rms, modulation=modulation).equalize_slices()


def find_ignored_entries(domain: Domain) -> Array | None:
    """Return True for the modelled entries that are excluded or in a constant region, or None."""
    masks = [domain.excluded_mask, None if domain.region is None else domain.region[0]]
    if not (present := [mask for mask in masks if mask is not None]):
        return None
    shape = [len(mode.sources) for mode in domain.slices]
    return domain.reduce(np.broadcast_to(functools.reduce(np.logical_or, present), shape))
