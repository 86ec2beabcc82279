"""Observed entries in coordinate (COO) format, as a problem for the ensemble."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._convex.sparse_problem import ScaledCooEntries
from ..._model_selection.holdout import DEFAULT_HOLDOUT_FRACTION, select_holdout_indices
from ..._model_selection.missing_patterns import Pieces, make_single_pieces
from ..._model_selection.slices import CropIndex, choose_crop_shape
from ..._model_selection.stacking import compute_rms
from ..._tensor.sparse_unfolding import compute_fibre_keys, search_sorted_indices
from ..._validation.arrays import Array
from ..candidates.base import FitProblem, Holdout
from ..options import SPARSE
from .model import FactoredTensor, Terms, evaluate_terms
from .variational_cp import Posterior, SparseCPFitter

_PROBE_COUNT = 1000  # entries whose fibres are probed, which gives their observed fraction to 1%


@dataclass(frozen=True, eq=False, kw_only=True)
class CooProblem(FitProblem):
    """A problem whose `values` are a vector of the observed entries, in C order."""

    first_crop_size = SPARSE.first_crop_size

    coords: Array
    """Of shape (entry_count, mode_count)."""
    tensor_shape: tuple[int, ...]
    slices: tuple[Array, ...]
    """For each mode, the indices of the slices that have an entry or a held-out entry."""
    scale_factor: float
    """The RMS of the values before any was held out, so that all fits have the same unit."""
    rank_offset: float
    """The subtracted constant that counts towards the ranks."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor_shape

    @functools.cached_property
    def offsets(self) -> Posterior:
        """The fit of an offset for each slice, from which the other models start."""
        return self.create_cp_fitter().fit_offsets()

    @functools.cached_property
    def offset_terms(self) -> Terms:
        """The terms of `offsets` if they lower the holdout RMSE enough, and otherwise none."""
        terms: Terms = ((1.0, self.offsets.build_model(self.slices, self.scale_factor)),)
        max_error = (1 - SPARSE.min_offset_gain) * self.compute_error(())
        return terms if self.compute_error(terms) < max_error else ()

    def create_cp_fitter(self) -> SparseCPFitter:
        return SparseCPFitter(
            self.coords, self.values, self.slices, self.scale_factor, self.thread_count
        )

    @property
    def has_sufficient_holdout(self) -> bool:
        return self.holdout is not None and len(self.holdout.values) >= SPARSE.min_holdout_count

    def compute_residuals(self, terms: Terms, unit: float = 1) -> ScaledCooEntries:
        """Return the entries minus `terms`, times `unit`, as the convex solvers take them."""
        values = unit * (self.values - evaluate_terms(terms, self.coords))
        return ScaledCooEntries(self.coords, values, self.shape, self.thread_count)

    def compute_errors(self, terms: Terms) -> Array:
        """Return the errors of the sum of `terms` at the held-out entries."""
        assert self.holdout is not None
        return self.holdout.compute_errors(FactoredTensor(self.shape, terms))

    def compute_error(self, terms: Terms) -> float:
        """Return the holdout RMSE of the sum of `terms`."""
        return compute_rms(self.compute_errors(terms))

    def create_zeros(self) -> FactoredTensor:
        return FactoredTensor(self.shape, ())

    def split_holdout(
        self, target_mask: Array | None = None, fixed_mode: int | None = None
    ) -> tuple[Self, Pieces, Pieces]:
        """Hold out whole fibres if the data consist of such, and otherwise single entries.

        The entries to predict are unknown, so the holdout stands for them too.
        """
        rng, indices = np.random.default_rng(self.seed), self._compute_flat_indices(self.coords)
        pieces = np.arange(len(indices))
        if (mode := self._find_whole_fibres(indices)) is not None:
            keys = compute_fibre_keys(self.coords, self.shape, mode)
            pieces = np.unique(keys, return_inverse=True)[1]
        piece_count = int(pieces.max()) + 1
        max_count = min(-(-SPARSE.max_holdout_count * piece_count // len(indices)), piece_count - 1)
        is_chosen = np.zeros(piece_count, bool)
        is_chosen[
            select_holdout_indices(piece_count, DEFAULT_HOLDOUT_FRACTION, rng, max_count=max_count)
        ] = True
        is_held_out = is_chosen[pieces]
        holdout = Holdout(indices[is_held_out], self.values[is_held_out])
        entries = make_single_pieces(holdout.indices)
        entries = dataclasses.replace(entries, labels=pieces[is_held_out])
        targets = entries if max_count else make_single_pieces(indices)
        return self._select_entries(~is_held_out, holdout), targets, entries

    def extract_crop(self, fraction: float, centre: int) -> tuple[Self, CropIndex]:
        """Return at most about `fraction` of the entries, in the slices that have the most."""
        lengths = tuple(map(len, self.slices))
        positions = [
            search_sorted_indices(slices, indices)[0]
            for slices, indices in zip(self.slices, self.coords.T, strict=True)
        ]
        orders = [np.argsort(-np.bincount(p), kind="stable") for p in positions]
        size, count = fraction * math.prod(lengths), fraction * len(self.values)
        while True:
            kept = [o[:n] for o, n in zip(orders, choose_crop_shape(lengths, size), strict=True)]
            flags = (np.isin(p, k, kind="table") for p, k in zip(positions, kept, strict=True))
            is_kept = functools.reduce(np.logical_and, flags)
            if (excess := np.count_nonzero(is_kept) / count) < 1.5:
                break
            size /= excess
        slices = tuple(s[np.sort(k)] for s, k in zip(self.slices, kept, strict=True))
        crop = dataclasses.replace(self._select_entries(is_kept, None), slices=slices)
        return crop, np.ix_(*slices)

    def _select_entries(self, mask: Array, holdout: Holdout | None) -> Self:
        coords, values = self.coords.compress(mask, 0), self.values[mask]
        return dataclasses.replace(self, coords=coords, values=values, holdout=holdout)

    def _compute_flat_indices(self, coords: Array) -> Array:
        return np.asarray(np.ravel_multi_index(tuple(coords.T), self.shape))

    def _find_whole_fibres(self, indices: Array) -> int | None:
        """Return the longest mode whose nonempty fibres are nearly full, unless they are slices."""
        rng, modes = np.random.default_rng(self.seed), np.flatnonzero(np.greater(self.shape, 1))
        for mode in sorted(modes.tolist(), key=lambda k: -self.shape[k]) if len(modes) > 2 else ():
            probes, length = rng.choice(self.coords, _PROBE_COUNT), self.shape[mode]
            probes[:, mode] = (probes[:, mode] + rng.integers(1, length, _PROBE_COUNT)) % length
            is_observed = search_sorted_indices(indices, self._compute_flat_indices(probes))[1]
            if is_observed.mean() > SPARSE.min_fibre_fraction:
                return int(mode)
        return None
