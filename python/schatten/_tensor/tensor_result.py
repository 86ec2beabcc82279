"""The base class of the results that have a `tensor` attribute, and the result of its `fold_in`."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._runtime.memory import require_memory
from .._validation.arrays import Array, as_coordinates
from .._validation.scalars import validate_mode
from .chunks import evaluate_in_chunks
from .fold_in import evaluate_slices, fit_new_slices
from .ranking import create_score_function, find_top_entries, get_result_shape
from .sparse_tensor import SparseTensor


class _HasTensor(Protocol):
    """An object whose `tensor` is either a field or a computed property."""

    @property
    def tensor(self) -> Array: ...


class TensorResult:
    """A result with a `tensor` attribute. ``numpy.asarray(result)`` returns `tensor`."""

    def predict(self: _HasTensor, coords: ArrayLike) -> Array:
        """Return entries of `tensor`.

        Parameters
        ----------
        coords
            Integer indices, of shape (n_entries, n_modes).

        Returns
        -------
        ndarray of shape (n_entries,)
            The entries at `coords`.
        """
        return np.asarray(self.tensor[tuple(as_coordinates(coords, self.tensor.shape).T)])

    def top_k(
        self, index: Sequence[Any], k: int, *, exclude: Any = None, candidates: Any = None
    ) -> tuple[Array, Array]:
        """Find the `k` largest entries of one fibre, without computing `tensor`.

        If the data had labels, they replace the indices in the arguments and in the result.

        Parameters
        ----------
        index
            One item for each mode: None for the mode of the fibre, and an index for each other.
            With labels it may be a dictionary by dim, which omits the mode of the fibre.
        k
            Number of entries. If there are fewer candidates, all are returned.
        exclude
            Entries to skip: those that a `SparseTensor` stores, those of an array that are True or
            not NaN, or a vector of indices along the fibre. With labels it may be a long table.
        candidates
            The indices along the fibre to rank. The default is all of them.

        Returns
        -------
        indices : ndarray of shape (k,)
            Indices along the fibre, by descending value. Equal values are in index order, except
            that a `SparseEstimate` first orders them by their values before clipping.
        values : ndarray of shape (k,)
            The entries at those indices.
        """
        return find_top_entries(self, index, k, exclude, candidates)

    def fold_in(
        self, data: ArrayLike | SparseTensor, mode: int | str, *, sigma: float | None = None
    ) -> FoldedInModel:
        """Estimate new slices, such as new users, from a few entries, without refitting.

        Each is the posterior mean under Gaussian noise, and under a Gaussian prior with the mean
        and covariance of the fitted slices. A slice without an entry gets their mean.

        Parameters
        ----------
        data
            The new slices: a `SparseTensor`, or an array in which NaN marks a missing entry. Its
            other modes have the lengths of this result, or any subset of its labels.
        mode
            The mode of the new slices, or its dim name.
        sigma
            The standard deviation of the noise. By default it is integrated out for each slice.

        Returns
        -------
        FoldedInModel
            A result whose slices along `mode` are the new ones.
        """
        mode = validate_mode(mode, len(get_result_shape(self)))
        return FoldedInModel(self, mode, *fit_new_slices(self, data, mode, sigma))

    def __array__(
        self: _HasTensor, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> Array:
        return np.array(self.tensor, dtype=dtype, copy=copy)


@dataclass(frozen=True, eq=False)
class FoldedInModel(TensorResult):
    """The result of `fold_in`: new slices that are affine combinations of fitted ones."""

    base: TensorResult
    """The fitted result."""
    mode: int
    """The mode of the new slices."""
    slices: Array
    """Indices of slices of `base` along `mode`, of shape (basis_size,)."""
    coefficients: Array
    """The weight of each of `slices` in each new slice, of shape (slice_count, basis_size)."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `tensor`."""
        shape = get_result_shape(self.base)
        return (*shape[: self.mode], len(self.coefficients), *shape[self.mode + 1 :])

    @functools.cached_property
    def tensor(self) -> Array:
        """The new slices as a dense array, computed and cached on first access."""
        shape = self.shape
        require_memory(8 * math.prod(shape) * (len(shape) + 2), f"a tensor of shape {shape}")
        return self.predict(np.indices(shape).reshape(len(shape), -1).T).reshape(shape)

    def predict(self, coords: ArrayLike) -> Array:
        """Evaluate entries of the new slices without computing `tensor`.

        Parameters
        ----------
        coords
            Integer indices, of shape (n_entries, n_modes).

        Returns
        -------
        ndarray of shape (n_entries,)
            The entries at `coords`. They are not clipped to the bounds of `base`.
        """
        score = create_score_function(self.base)

        def evaluate_entries(chunk: Array) -> Array:
            values = evaluate_slices(score, chunk, self.mode, self.slices)
            weights = self.coefficients[chunk[:, self.mode]]
            return np.asarray(np.vecdot(values, weights), values.dtype)

        indices = as_coordinates(coords, self.shape)
        return evaluate_in_chunks(evaluate_entries, indices, len(self.slices))

    def __repr__(self) -> str:
        return f"<FoldedInModel of shape {self.shape}, with new slices in mode {self.mode}>"
