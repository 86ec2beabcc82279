"""The design matrix of a linear model with a tensor of coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from .._validation.arrays import Array, as_unmasked_array, validate_entries
from .._validation.scalars import validate_integer


@dataclass(frozen=True)
class Design:
    """Samples, each of which is multiplied by the coefficients of its task."""

    features: Array
    """Shape (sample_count, feature_count)."""
    task_indices: Array | None
    """The flat index of each sample's task, or None if there is a single task."""
    task_count: int = 1

    def select_samples(self, indices: Array) -> Self:
        """Return the design of the samples with these `indices`."""
        task_indices = None if self.task_indices is None else self.task_indices[indices]
        return replace(self, features=self.features[indices], task_indices=task_indices)

    def apply_coefficients(self, coefficients: Array) -> Array:
        """Return the inner product of each sample with the `coefficients` of its task."""
        if self.task_indices is None:
            return np.asarray(self.features @ coefficients.ravel())
        by_task = coefficients.reshape(-1, self.task_count).T
        return np.vecdot(self.features, by_task[self.task_indices])  # type: ignore[no-any-return]

    def create_operator(self, *, center: bool) -> tuple[Any, Array]:
        """Return the design matrix, minus its column means if `center`, and the subtracted means.

        With tasks, the matrix is block diagonal. It is stored with one entry for each entry of
        `features`, and is centred implicitly.
        """
        sample_count, feature_count = self.features.shape
        matrix: Any = self.features
        if self.task_indices is not None:
            columns = self.task_count * np.arange(feature_count) + self.task_indices[:, None]
            matrix = csr_array(
                (matrix.ravel(), columns.ravel(), feature_count * np.arange(sample_count + 1)),
                shape=(sample_count, feature_count * self.task_count),
            )
        if not center:
            return matrix, np.zeros(matrix.shape[1])
        means = matrix.mean(axis=0)
        if self.task_indices is None:
            return matrix - means, means
        transposed = matrix.T
        centred = LinearOperator(
            matrix.shape,
            matvec=lambda w: matrix @ w - means @ w,
            rmatvec=lambda r: transposed @ (r - r.mean()),
            dtype=float,
        )
        return centred, means


def as_task_indices(tasks: ArrayLike, sample_count: int) -> Array:
    """Convert `tasks` to nonnegative integers of shape (sample_count, task_mode_count)."""
    array = as_unmasked_array(tasks, "tasks")
    if array.dtype.kind not in "iu":
        raise TypeError(f"tasks has dtype {array.dtype}; it must contain integers")
    if array.ndim not in (1, 2) or len(array) != sample_count or array.size == 0:
        raise ValueError(
            f"tasks has shape {array.shape}; it must be ({sample_count},) or "
            f"({sample_count}, task_mode_count), with one row for each sample of X"
        )
    validate_entries(array, array >= 0, "tasks", "each index must be at least 0")
    return array.reshape(sample_count, -1).astype(np.int64)


def infer_task_shape(indices: Array, task_shape: Sequence[int] | None) -> tuple[int, ...]:
    """Return the validated `task_shape`, or if it is None the smallest that contains `indices`."""
    if task_shape is None:
        return tuple((indices.max(axis=0) + 1).tolist())
    if not isinstance(task_shape, Sequence):
        raise TypeError(f"task_shape={task_shape!r}: it must be a sequence of lengths")
    return tuple(validate_integer(n, f"task_shape[{k}]") for k, n in enumerate(task_shape))


def create_design(samples: Array, indices: Array | None, task_shape: tuple[int, ...]) -> Design:
    """Return the design of `samples`, whose tasks have the `indices` of `as_task_indices`."""
    features = samples.reshape(len(samples), -1)
    if indices is None:
        return Design(features, None)
    if indices.shape[1] != len(task_shape):
        raise ValueError(
            f"tasks has {indices.shape[1]} columns; it needs one for each mode of the task shape "
            f"{task_shape}"
        )
    is_inside = indices < task_shape
    validate_entries(indices, is_inside, "tasks", f"it is outside the task shape {task_shape}")
    flat_indices = np.ravel_multi_index(tuple(indices.T), task_shape)
    return Design(features, flat_indices, math.prod(task_shape))
