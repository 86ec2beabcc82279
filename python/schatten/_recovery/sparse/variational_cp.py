"""Variational CP with slice offsets on COO entries, with its rank selected by holdout error."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._core import FactorData, compute_sparse_leading_vectors, refine_posterior
from ..._core import Posterior as NativePosterior
from ..._model_selection.stacking import compute_rms
from ..._runtime.memory import require_memory
from ..._tensor.sparse_unfolding import SparseUnfolding, search_sorted_indices
from ..._validation.arrays import Array
from ..options import SPARSE, SPARSE_CP
from .model import OffsetCP

type ErrorFunction = Callable[[Posterior], float]


class Posterior(NamedTuple):
    """Factor means and variances of shape (rank + 1, slice_count), with the offsets last."""

    means: Sequence[Array]
    variances: Sequence[Array]
    noise_variance: float

    @property
    def rank(self) -> int:
        return len(self.means[0]) - 1

    def build_model(self, slices: tuple[Array, ...], scale_factor: float) -> OffsetCP:
        """Return the posterior mean times `scale_factor`, on these `slices`."""
        factors = [np.vstack([means.T, means.mean(1)]) for means in self.means]
        factors[0][:, :-1] *= scale_factor
        for factor in factors:
            factor[:, -1] *= scale_factor
        return OffsetCP(slices, tuple(factors))

    def prune_components(self, max_rank: int | None = None) -> Posterior:
        """Return the posterior without the components that have shrunk to nearly zero.

        Only the `max_rank` strongest remain.
        """
        squares = math.prod(np.mean(np.square(means[:-1]), 1) for means in self.means)
        is_kept = np.r_[squares > SPARSE_CP.min_component_variance * self.noise_variance, True]
        if max_rank is not None:
            is_kept[np.argsort(-squares)[max_rank:]] = False
        return Posterior(
            [means[is_kept] for means in self.means],
            [variances[is_kept] for variances in self.variances],
            self.noise_variance,
        )

    def append_components(self, directions: Sequence[Array]) -> Posterior:
        """Add small components along `directions`: for each mode, rows with an RMS near 1."""
        variance = SPARSE_CP.initial_variance_fraction * self.noise_variance / len(directions[0])
        scale = variance ** (0.5 / len(directions))
        return Posterior(
            [
                np.vstack([scale * new, old])
                for new, old in zip(directions, self.means, strict=True)
            ],
            [
                np.vstack([0 * new, old])
                for new, old in zip(directions, self.variances, strict=True)
            ],
            self.noise_variance,
        )

    def scale_values(self, scale: float) -> Posterior:
        """Return the posterior for the data times `scale`, applied to mode 0 and all offsets."""
        scales = np.ones((len(self.means), self.rank + 1, 1))
        scales[0] = scales[:, -1] = scale
        return Posterior(
            [means * s for means, s in zip(self.means, scales, strict=True)],
            [variances * s**2 for variances, s in zip(self.variances, scales, strict=True)],
            self.noise_variance * scale**2,
        )


class CropResult(NamedTuple):
    """The best fit to a crop of the entries. The default stands for no crop."""

    rank: int = 0
    error: float = 0
    """The holdout RMSE."""
    noise_variance: float = 0


class SparseCPFitter:
    """Fits the `values` at `coords`, which all lie in `slices`.

    Posteriors refer to the values divided by `scale_factor`, so that one fitter can warm-start
    another.
    """

    def __init__(
        self,
        coords: Array,
        values: Array,
        slices: tuple[Array, ...],
        scale_factor: float,
        thread_count: int,
    ) -> None:
        self._coords, self._values, self._slices = coords, values, slices
        self._scale_factor, self._thread_count = scale_factor, thread_count
        positions = np.empty(coords.shape, np.uint32)
        for k, indices in enumerate(slices):
            positions[:, k] = search_sorted_indices(indices, coords[:, k])[0]
        self._shape, scaled = tuple(map(len, slices)), values / scale_factor
        self._data = FactorData.from_entries(self._shape, positions, scaled, False, thread_count)
        extents = tuple(int(indices[-1]) + 1 for indices in slices)
        self._get_unfolding = functools.cache(functools.partial(SparseUnfolding, coords, extents))

    def update_posterior(
        self, posterior: Posterior, variance_weights: Sequence[float] = SPARSE_CP.variance_weights
    ) -> Posterior:
        """Run one variational sweep for each element of `variance_weights`."""
        scaled = posterior.scale_values(1 / self._data.scale_factor)
        updated = refine_posterior(
            self._data, NativePosterior(*scaled), variance_weights, self._thread_count
        )
        posterior = Posterior(updated.means, updated.variances, updated.noise_variance)
        return posterior.scale_values(self._data.scale_factor)

    def fit_offsets(self) -> Posterior:
        """Fit the model of rank 0."""
        means = [np.zeros((1, length)) for length in self._shape]
        variances = [np.full((1, length), 1 / len(means)) for length in self._shape]
        return self.update_posterior(Posterior(means, variances, 1), 2 * SPARSE_CP.variance_weights)

    def search_ranks(
        self,
        start: Posterior,
        compute_error: ErrorFunction,
        crop: CropResult,
        rng: np.random.Generator,
    ) -> Iterator[Posterior]:
        """Yield fits of increasing rank, until neither initialization lowers the holdout RMSE.

        New components are random. After a failure, they are initialized from the residual.
        The search starts above the rank of `crop`. It ends if more entries lower the holdout RMSE
        but not the noise level, since they then show no further component.
        """
        best, min_error, failure_count = start, compute_error(start), 0
        target_error, ranks = SPARSE_CP.negligible_error * self._scale_factor, SPARSE_CP.ranks
        while failure_count < 2 and min_error > target_error and best.rank + 2 <= ranks[-1]:
            rank = next(
                rank for rank in ranks if rank >= min(max(best.rank, crop.rank) + 2, ranks[-1])
            )
            factor_bytes = 8.0 * (rank + 2) * sum(self._shape)
            require_memory(SPARSE_CP.peak_memory_factor * factor_bytes, f"CP of rank {rank}")
            directions = self._draw_directions(rank - best.rank, rng)
            if failure_count:
                self._align_with_residual(directions, best)
            posterior = best.append_components(directions)
            posterior = self.update_posterior(posterior, SPARSE_CP.warm_up_variance_weights)
            posterior, error = self._fit_with_early_stopping(posterior, compute_error)
            yield posterior
            min_variance = SPARSE_CP.min_noise_ratio * crop.noise_variance
            if error < crop.error and posterior.noise_variance > min_variance:
                yield from self._remove_spare_components(posterior, crop.rank)
                return
            has_improved = error < (1 - 2 * SPARSE.min_gain) * min_error
            failure_count = 0 if has_improved else failure_count + 1
            if error < min_error:
                best, min_error = posterior, error

    def _remove_spare_components(self, posterior: Posterior, rank: int) -> Iterator[Posterior]:
        """Yield a fit with the `rank` strongest components of `posterior`, if that has more."""
        if posterior.rank > rank:
            yield self.update_posterior(
                posterior.prune_components(rank), 2 * SPARSE_CP.variance_weights
            )

    def _draw_directions(self, count: int, rng: np.random.Generator) -> list[Array]:
        """Draw rows with a nonzero mean, so that an interaction of only two modes can be fitted."""
        return [
            (rng.standard_normal((count, length)) + rng.choice([-1, 1], (count, 1))) / math.sqrt(2)
            for length in self._shape
        ]

    def _align_with_residual(self, directions: list[Array], posterior: Posterior) -> None:
        """Overwrite `directions` with the leading singular vectors of the residual's unfoldings.

        They detect structure whose mean is zero along every mode. Large values, long fibres and
        long slices would dominate them, and are scaled down.
        """
        model = posterior.build_model(self._slices, self._scale_factor)
        residual = self._values - model.evaluate_entries(self._coords)
        residual = np.tanh(residual / (compute_rms(residual) or 1))
        for k, mode_directions in enumerate(directions):
            unfolding = self._get_unfolding(k)
            fibre_sizes = np.diff(unfolding.starts)
            values = residual[unfolding.entry_order] / np.repeat(np.sqrt(fibre_sizes), fibre_sizes)
            values /= np.sqrt(np.bincount(unfolding.rows, values * values) + 1e-300)[unfolding.rows]
            vectors = compute_sparse_leading_vectors(
                unfolding.create_fibre_index(is_sorted=True),
                values,
                len(mode_directions),
                self._thread_count,
            ).T
            indices = search_sorted_indices(self._slices[k], unfolding.slices)[0]
            vectors = np.clip(vectors * math.sqrt(len(indices)), -3, 3)
            mode_directions[: len(vectors), indices] = vectors

    def _fit_with_early_stopping(
        self, posterior: Posterior, compute_error: ErrorFunction
    ) -> tuple[Posterior, float]:
        """Return the best iterate and its holdout RMSE, once two rounds bring little gain."""
        best, errors = posterior, [compute_error(posterior)]
        for _ in range(SPARSE_CP.max_rounds):
            posterior = self.update_posterior(posterior).prune_components()
            errors.append(compute_error(posterior))
            if errors[-1] == min(errors):
                best = posterior
            is_stalled = len(errors) > 2 and errors[-1] > (1 - SPARSE.min_gain) * errors[-3]
            if is_stalled or errors[-1] < SPARSE_CP.negligible_error * self._scale_factor:
                break
        return best, min(errors)
