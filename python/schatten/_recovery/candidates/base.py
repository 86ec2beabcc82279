"""The interface between the ensemble and the models that compete in it."""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from ..._model_selection.missing_patterns import (
    Pieces,
    draw_holdout,
    find_pieces,
    make_single_pieces,
)
from ..._model_selection.slices import CropIndex, choose_crop
from ..._model_selection.stacking import compute_rms
from ..._validation.arrays import Array


class Predictor(Protocol):
    """A dense or a factored tensor."""

    def take(self, indices: Array, /) -> Array:
        """Return the entries at the flat `indices`."""


@dataclass(frozen=True)
class Holdout:
    """Entries that are NaN in the training data, with their true values."""

    indices: Array
    """Flat indices in C order."""
    values: Array

    def compute_errors(self, tensor: Predictor) -> Array:
        """Return `tensor` minus the true values at the held-out entries, in float64."""
        return np.asarray(tensor.take(self.indices) - self.values, float)


@dataclass(frozen=True, eq=False)
class FitProblem:
    """Standardised data, and what a candidate may assume about them."""

    first_crop_size: ClassVar[int] = 2**15
    """Observed entries in the first round of the selection."""

    values: Array
    """C-contiguous, of moderate magnitude, NaN where missing, and with no empty slice."""
    coordinates: Mapping[int, Array]
    """The increasing coordinates of each ordered mode, smoothest mode first."""
    modes: tuple[int, ...]
    """The modes in which the signal may have low rank."""
    needs_signal: bool
    """Whether the observed entries are to be estimated too, or only the missing ones."""
    sigma: float | None
    """The standard deviation of the noise, if it is known and the noise is white."""
    seed: int
    thread_count: int
    holdout: Holdout | None = None
    """Present in every fit without a warm start, unless no entry is missing."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @functools.cached_property
    def value_range(self) -> tuple[float, float]:
        """The lowest and the highest observed value."""
        return float(np.fmin.reduce(self.values, None)), float(np.fmax.reduce(self.values, None))

    @functools.cached_property
    def has_missing(self) -> bool:
        """Unlike `missing_mask`, this is available for distributed values."""
        return bool(np.isnan(self.values.min()))

    @functools.cached_property
    def missing_mask(self) -> Array:
        return np.asarray(np.isnan(self.values))

    @functools.cached_property
    def observed_count(self) -> int:
        return self.values.size - int(np.count_nonzero(self.missing_mask))

    def compute_holdout_error(self, tensor: Predictor) -> float:
        """Return the RMSE of `tensor` at the held-out entries."""
        assert self.holdout is not None
        return compute_rms(self.holdout.compute_errors(tensor))

    def impute(self, tensor: Array) -> Array:
        """Return `values` with the entries of `tensor` in place of NaN."""
        return np.where(self.missing_mask, tensor, self.values).astype(
            self.values.dtype, copy=False
        )

    def create_zeros(self) -> Any:
        """Return a tensor of zeros, of the type that this problem's fits have."""
        return np.broadcast_to(self.values.dtype.type(0), self.shape)

    def split_holdout(
        self, target_mask: Array | None, fixed_mode: int | None
    ) -> tuple[Self, Pieces, Pieces]:
        """Return the problem without a holdout, the entries that it imitates, and the holdout.

        It imitates `target_mask`, or else single entries, in the same slices of `fixed_mode`.
        """
        rng, size = np.random.default_rng(self.seed), self.values.size
        if target_mask is None or not target_mask.any():
            missing = make_single_pieces(rng.integers(size, size=size // 20 + 1))
        else:
            missing = find_pieces(target_mask, self.observed_count)
        pieces = draw_holdout(~self.missing_mask, missing, fixed_mode, rng)
        holdout = Holdout(pieces.indices, self.values.take(pieces.indices))
        values = self.values.copy()
        values.flat[pieces.indices] = np.nan
        return dataclasses.replace(self, values=values, holdout=holdout), missing, pieces

    def extract_crop(self, fraction: float, centre: int) -> tuple[Self, CropIndex]:
        """Return about `fraction` of the problem around the flat index `centre`, and its index."""
        index = choose_crop(self.missing_mask, fraction * self.values.size, centre)
        coordinates = {k: c[index[k].ravel()] for k, c in self.coordinates.items()}
        return dataclasses.replace(self, values=self.values[index], coordinates=coordinates), index


@dataclass(frozen=True, eq=False)
class Fit[T = Array]:
    """A candidate's estimate of the signal."""

    tensor: T
    """In the shape of the data. Its observed entries matter only if `needs_signal` is set."""
    description: str
    """A noun phrase for the summary, such as "Tucker model of ranks (4, 3, 3)"."""
    sigma: float | None = None
    """The noise level that the model implies."""
    ranks: tuple[int, ...] | None = None
    """The multilinear ranks, if the model has them."""
    is_conclusive: bool = False
    """Whether the data are this model plus white noise, so that no other candidate can gain."""
    state: Any = None
    """What the same candidate needs for a warm start."""


class Candidate[P: FitProblem = FitProblem, T = Array](abc.ABC):
    """A regularised model of the signal, which fits a tensor of type T to a problem of type P."""

    name: ClassVar[str]
    is_baseline: ClassVar[bool] = False
    """Whether it is the estimate for data without structure."""
    is_local: ClassVar[bool] = False
    """Whether its error on a crop is that on the whole tensor. Other models gain from more data."""
    needs_start: ClassVar[bool] = False
    """Whether it only improves the imputation of an earlier local model."""

    @abc.abstractmethod
    def is_applicable(self, problem: P) -> bool:
        """Return whether the model can be fitted to `problem`."""

    @abc.abstractmethod
    def estimate_cost(self, problem: P) -> float:
        """Return a rough count of the floating-point operations of `fit`."""

    @abc.abstractmethod
    def fit(self, problem: P, guess: T) -> Fit[T] | None:
        """Choose the model's parameters and fit it, or return None if the data do not suit it.

        `guess` is the best estimate of the earlier candidates, from which to start.
        """

    def fit_fold(self, problem: P, guess: T, previous: Fit[T]) -> Fit[T] | None:
        """As `fit`, for another holdout than that of `previous`.

        A model may keep parameters that are too few to have learned any held-out entry.
        """
        return self.fit(problem, guess)

    @abc.abstractmethod
    def refit(self, problem: P, previous: Fit[T]) -> Fit[T]:
        """Update `previous` for slightly different data of the same shape, at little cost.

        The data have the held-out entries too, or another set of outliers, or a perturbation that
        measures degrees of freedom. Discrete choices such as ranks stay. If no entry is missing,
        the parameters that use a noticeable part of those degrees of freedom are fitted again.
        """


type AnyCandidate = Candidate[Any, Any]
