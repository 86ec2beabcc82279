"""The part of a tensor that is modelled, without its padding, duplicates and empty slices."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._model_selection.screening import sample_observed
from .._model_selection.slices import get_other_modes
from .._validation.arrays import Array
from .constant_regions import find_constant_region
from .summary import format_count

# Equal entries are set aside if the other entries would produce them with a lower probability.
_MAX_CHANCE_PROBABILITY = 1e-9
_KEY_LENGTH = 16  # entries of each slice that are compared before whole slices are


@dataclass(frozen=True)
class ModeSlices:
    """What becomes of the slices of one mode."""

    kept: Array
    """The indices of the slices that are modelled."""
    sources: Array
    """For each slice, the position in `kept` of itself or of its duplicate; -1 if it has none."""
    constants: Array
    """For each slice, its value if it is set aside as constant, and otherwise NaN."""

    @property
    def empty_mask(self) -> Array:
        """True for the slices that have no observed entry."""
        return np.asarray((self.sources < 0) & np.isnan(self.constants))


@dataclass(frozen=True)
class Domain:
    """Maps between the caller's tensor and the smaller one that is modelled."""

    slices: list[ModeSlices]
    excluded_mask: Array | None
    """In the caller's shape: True for the entries that are outside the problem."""
    region: tuple[Array, float] | None = None
    """The mask, in the caller's shape, and the value of a constant region."""

    @property
    def is_whole(self) -> bool:
        return all(len(mode.kept) == len(mode.sources) for mode in self.slices)

    def reduce(self, array: Array) -> Array:
        """Return the kept slices of `array`, which has the data's modes or length 1 in some."""
        for k, mode in enumerate(self.slices):
            if len(mode.kept) < array.shape[k]:
                array = array.take(mode.kept, k) if array.shape[k] > 1 else array
        return array

    def expand(self, array: Array, fill_value: float | None = None) -> Array:
        """Invert `reduce`. Slices that were set aside get `fill_value`, or copy a kept slice."""
        for k, mode in enumerate(self.slices):
            if array.shape[k] == len(mode.kept) < len(mode.sources):
                array = array.take(np.maximum(mode.sources, 0), k)
                if fill_value is not None:
                    np.moveaxis(array, k, 0)[mode.sources < 0] = fill_value
        return array

    def restore(self, estimate: Array, data: Array, coordinates: Mapping[int, Array]) -> Array:
        """Return `estimate` in the shape of `data`, with all that was set aside put back.

        An empty slice is interpolated if its mode has `coordinates`, and is the mean slice if not.
        """
        for k, mode in enumerate(self.slices):
            if len(mode.kept) < len(mode.sources):
                modelled = np.moveaxis(estimate, k, 0)
                estimate = estimate.take(np.maximum(mode.sources, 0), k)
                targets = np.flatnonzero(mode.empty_mask)
                imputed = impute_slices(modelled, mode.kept, targets, coordinates.get(k))
                np.moveaxis(estimate, k, 0)[targets] = imputed
        self.restore_constants(estimate)
        if self.excluded_mask is not None:
            np.copyto(estimate, data, where=self.excluded_mask)
        return estimate

    def restore_constants(self, tensor: Array) -> None:
        """Write the constant parts into `tensor`, which has the caller's shape."""
        if self.region is not None:
            np.copyto(tensor, self.region[1], where=self.region[0])
        for k, mode in enumerate(self.slices):
            if (is_constant := ~np.isnan(mode.constants)).any():
                np.moveaxis(tensor, k, -1)[..., is_constant] = mode.constants[is_constant]

    def find_empty_entries(self) -> Array:
        """Return True for the entries of the problem that lie in empty slices."""
        mask = np.zeros([len(mode.sources) for mode in self.slices], bool)
        for k, mode in enumerate(self.slices):
            np.moveaxis(mask, k, 0)[mode.empty_mask] = True
        if self.region is not None:
            mask &= ~self.region[0]
        return mask if self.excluded_mask is None else mask & ~self.excluded_mask

    def describe(self) -> list[str]:
        """Return a sentence of the summary for each kind of slice that was set aside."""
        counts = {
            ("constant slice was left unchanged", "constant slices were left unchanged"): sum(
                np.count_nonzero(~np.isnan(mode.constants)) for mode in self.slices
            ),
            ("duplicate slice was fitted once", "duplicate slices were fitted once"): sum(
                np.count_nonzero(mode.sources >= 0) - len(mode.kept) for mode in self.slices
            ),
            ("slice has no observed entry", "slices have no observed entry"): sum(
                np.count_nonzero(mode.empty_mask) for mode in self.slices
            ),
        }
        notes = [f"{format_count(int(n), *texts)}." for texts, n in counts.items() if n]
        if self.region is not None:
            notes.append(f"A region of the constant value {self.region[1]:g} was left unchanged.")
        return notes


def impute_slices(slices: Array, kept: Array, targets: Array, coordinates: Array | None) -> Array:
    """Return the slices at the indices `targets`, given the `slices` at the indices `kept`."""
    if coordinates is None or len(kept) < 2:
        return np.asarray(slices.mean(0, keepdims=True))
    positions = np.interp(coordinates[targets], coordinates[kept], np.arange(len(kept)))
    left = np.minimum(positions.astype(int), len(kept) - 2)
    weights = np.expand_dims(positions - left, tuple(range(1, slices.ndim)))
    return np.asarray((1 - weights) * slices[left] + weights * slices[left + 1])


def _find_constants(values: Array, lows: list[Array], highs: list[Array]) -> list[Array]:
    """Return each mode's constant slices, except those that chance explains, as in rare counts."""
    constants = [np.where(low == high, low, np.nan) for low, high in zip(lows, highs, strict=True)]
    if all(np.isnan(mode_constants).all() for mode_constants in constants):
        return constants
    is_varying = [low < high for low, high in zip(lows, highs, strict=True)]
    varying = values[np.ix_(*is_varying)]
    if np.isnan(varying).all():  # nothing would remain to be modelled
        return [np.full_like(mode_constants, np.nan) for mode_constants in constants]
    sample = np.sort(sample_observed(varying))
    for k, mode_constants in enumerate(constants):
        matches = sample.searchsorted(mode_constants, "right") - sample.searchsorted(mode_constants)
        # A slice that is observed only where it crosses padding is not known to be constant.
        crossing = values[np.ix_(*((j == k) | flags for j, flags in enumerate(is_varying)))]
        counts = np.count_nonzero(~np.isnan(crossing), get_other_modes(values.ndim, k))
        chance = ((matches + 1) / (len(sample) + 2)) ** np.maximum(counts - 1, 0)
        mode_constants[chance > _MAX_CHANCE_PROBABILITY] = np.nan
    return constants


def _find_first_duplicates(values: Array, mode: int, low: Array, high: Array) -> Array:
    """Return, for each slice of `mode`, the index of the first slice with the same entries."""
    slices, firsts = np.moveaxis(values, mode, 0), np.arange(values.shape[mode])
    if (np.diff(np.sort(high)) > 0).all():  # duplicates would share their maximum
        return firsts
    positions = np.linspace(0, slices[0].size - 1, _KEY_LENGTH).astype(int)
    entries = slices[:, *np.unravel_index(positions, slices.shape[1:])]
    weights = np.random.default_rng(0).random(_KEY_LENGTH + 2) / _KEY_LENGTH
    keys = (np.nan_to_num(np.column_stack([low, high, entries])) * weights).sum(1)
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    first_by_content: dict[bytes, int] = {}
    for index in np.flatnonzero((counts[groups] > 1) & (low < high)).tolist():
        # Slices with few distinct values, such as rare counts, are often equal by chance.
        frequencies = np.unique(observed := sample_observed(slices[index]), return_counts=True)[1]
        if frequencies @ np.log(frequencies / len(observed)) < math.log(_MAX_CHANCE_PROBABILITY):
            firsts[index] = first_by_content.setdefault(slices[index].tobytes(), index)
    return firsts


def find_domain(data: Array, excluded_mask: Array | None) -> tuple[Domain, Array]:
    """Return the domain of `data`, and its entries in C order with NaN where they are excluded."""
    values = data if excluded_mask is None else np.where(excluded_mask, np.nan, data)
    lows, highs = _find_slice_ranges(values)
    constants = _find_constants(values, lows, highs)
    slices = []
    for k, (low, high) in enumerate(zip(lows, highs, strict=True)):
        firsts = _find_first_duplicates(values, k, low, high)
        is_modelled = ~np.isnan(low) & np.isnan(constants[k])
        kept = np.flatnonzero(is_modelled & (firsts == np.arange(len(firsts))))
        slices.append(
            ModeSlices(kept, np.where(is_modelled, kept.searchsorted(firsts), -1), constants[k])
        )
    return _keep_observed_slices(Domain(slices, excluded_mask), values)


def find_domain_without_regions(data: Array, excluded_mask: Array | None) -> tuple[Domain, Array]:
    """Return the result of `find_domain`, with NaN in a large constant region too."""
    domain, values = find_domain(data, excluded_mask)
    if (region := find_constant_region(values)) is None:
        return domain, values
    mask = domain.expand(np.broadcast_to(region[0], values.shape), False)
    domain, values = find_domain(data, mask if excluded_mask is None else mask | excluded_mask)
    return dataclasses.replace(
        domain, excluded_mask=excluded_mask, region=(mask, region[1])
    ), values


def _find_slice_ranges(values: Array) -> tuple[list[Array], list[Array]]:
    """Return the minimum and the maximum of each slice of each mode, ignoring NaN."""
    lows, highs = list[Array](), list[Array]()
    for function, extremes in ((np.fmin, lows), (np.fmax, highs)):
        remainder = values  # reducing one mode at a time reads all entries only twice
        while remainder.ndim:
            extremes.append(function.reduce(remainder, get_other_modes(remainder.ndim, 0)))
            remainder = function.reduce(remainder, 0)
    return lows, highs


def _keep_observed_slices(domain: Domain, values: Array) -> tuple[Domain, Array]:
    """Return `domain` and its values, without slices that only constant ones had entries in."""
    reduced = domain.reduce(values)
    if domain.is_whole or not reduced.size:
        return domain, np.ascontiguousarray(reduced)
    slices = []
    for mode, low in zip(domain.slices, _find_slice_ranges(reduced)[0], strict=True):
        positions = np.r_[np.where(np.isnan(low), -1, np.cumsum(~np.isnan(low)) - 1), -1]
        slices.append(
            ModeSlices(mode.kept[~np.isnan(low)], positions[mode.sources], mode.constants)
        )
    domain = Domain(slices, domain.excluded_mask)
    return domain, np.ascontiguousarray(domain.reduce(values))
