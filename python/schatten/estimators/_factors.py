"""Transformers that describe each sample by its coefficients in a CP or Tucker model."""

import abc
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from scipy.optimize import nnls
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_array, check_is_fitted

from .._api import cp, tucker
from .._tensor.algebra import khatri_rao, kronecker
from .._validation.arrays import Array
from .._validation.scalars import validate_integer
from ._prior import multiply_modes
from ._samples import SampleTransformer, convert_real_input


def _solve_least_squares(samples: Array, basis: Array, nonnegative: bool) -> Array:
    """Fit each sample's observed entries to the columns of `basis`; without any, return zeros."""
    coefficients = np.zeros((len(samples), basis.shape[1]))
    pseudoinverse = np.linalg.pinv(basis)
    for i, row in enumerate(samples.reshape(len(samples), -1)):
        observed_mask = ~np.isnan(row)
        if nonnegative and observed_mask.any():
            coefficients[i] = nnls(basis[observed_mask], row[observed_mask])[0]
        elif observed_mask.all():
            coefficients[i] = pseudoinverse @ row
        elif observed_mask.any():
            coefficients[i] = np.linalg.lstsq(basis[observed_mask], row[observed_mask], rcond=None)[
                0
            ]
    return coefficients


class _FactorTransformer(ClassNamePrefixFeaturesOutMixin, SampleTransformer):  # type: ignore[misc]
    @abc.abstractmethod
    def _compute_coefficients(self, samples: Array) -> Array:
        """Return the features of `samples`, of shape (sample_count, feature_count)."""

    @abc.abstractmethod
    def _expand_coefficients(self, coefficients: Array) -> Array:
        """Return the samples with these `coefficients`, stacked along mode 0."""

    def _store_model(self, model: Any) -> None:
        self.model_ = model
        _, factors = model
        self.factors_ = [factor for k, factor in enumerate(factors) if k != self._mode]

    def _reconstruct_samples(self, samples: Array) -> Array:
        return self._expand_coefficients(self._compute_coefficients(samples))

    def transform(self, X: Any) -> Array:
        """Return each sample's least-squares coefficients over its observed entries."""
        samples = self._validate_samples(X)
        return self._compute_coefficients(samples).astype(samples.dtype, copy=False)

    def inverse_transform(self, X: Any) -> Array:
        """Return the samples with the coefficients X, as rows if `sample_shape` is set."""
        check_is_fitted(self)
        coefficients = check_array(convert_real_input(X), dtype=[np.float64, np.float32])
        if coefficients.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has shape {coefficients.shape}; it needs {self._n_features_out} columns"
            )
        samples = self._expand_coefficients(coefficients)
        if self.sample_shape is not None:
            return samples.reshape(len(samples), -1)
        return np.moveaxis(samples, 0, self._mode)


class CPTransformer(_FactorTransformer):
    """Transforms each sample to its scores on the `rank` components of a CP model.

    The samples are the slices along `sample_mode`, and NaN marks a missing entry. `sample_shape`
    reshapes each row of a table to a tensor, and `nonnegative` constrains every factor and the
    scores. The other parameters are those of `schatten.cp`. After `fit`, `model_` is the `CPModel`,
    and `factors_` lists the factors of the modes of a sample.
    """

    def __init__(
        self,
        rank: int | Literal["auto"] = "auto",
        *,
        sample_mode: int | str = 0,
        sample_shape: Sequence[int] | None = None,
        nonnegative: bool = False,
        ridge: float | None = None,
        n_starts: int = 1,
        seed: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.rank, self.sample_mode, self.sample_shape = rank, sample_mode, sample_shape
        self.nonnegative, self.ridge, self.n_starts = nonnegative, ridge, n_starts
        self.seed, self.n_threads = seed, n_threads

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit the CP model to X."""
        model = cp(
            self._validate_training_tensor(X),
            self.rank,
            nonnegative=bool(self.nonnegative),
            ridge=self.ridge,
            n_starts=self.n_starts,
            seed=self.seed,
            n_threads=self.n_threads,
            progress=False,
        )
        self._store_model(model)
        self._n_features_out = model.rank
        return self

    def _compute_coefficients(self, samples: Array) -> Array:
        return _solve_least_squares(samples, khatri_rao(self.factors_), self.nonnegative)

    def _expand_coefficients(self, coefficients: Array) -> Array:
        return np.reshape(coefficients @ khatri_rao(self.factors_).T, (-1, *self.sample_shape_))


class TuckerTransformer(_FactorTransformer):
    """Transforms each sample to its flattened core in the bases of a Tucker model.

    The samples are the slices along `sample_mode`, and NaN marks a missing entry. `ranks` has one
    number for each mode of a sample, or one for all; by default they are estimated from the data.
    `sample_shape` reshapes each row of a table to a tensor. After `fit`, `model_` is the
    `TuckerModel`, and `factors_` lists the bases of the modes of a sample.
    """

    def __init__(
        self,
        ranks: int | Sequence[int] | None = None,
        *,
        sample_mode: int | str = 0,
        sample_shape: Sequence[int] | None = None,
        seed: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.ranks, self.sample_mode, self.sample_shape = ranks, sample_mode, sample_shape
        self.seed, self.n_threads = seed, n_threads

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit the Tucker model to X."""
        tensor = self._validate_training_tensor(X)
        ranks = self._resolve_ranks(tensor.shape[self._mode])
        self._store_model(
            tucker(tensor, ranks, seed=self.seed, n_threads=self.n_threads, progress=False)
        )
        self._n_features_out = math.prod(factor.shape[1] for factor in self.factors_)
        return self

    def _resolve_ranks(self, sample_count: int) -> list[int] | None:
        """Return the ranks of all modes. The sample mode gets the largest possible rank."""
        if self.ranks is None:
            return None
        order = len(self.sample_shape_)
        given_ranks: Any = self.ranks if np.ndim(self.ranks) else [self.ranks] * order
        ranks = [validate_integer(rank, "ranks") for rank in given_ranks]
        if len(ranks) != order:
            raise ValueError(
                f"ranks={self.ranks} needs one entry for each mode of a sample, "
                f"whose shape is {self.sample_shape_}"
            )
        ranks.insert(self._mode, min(sample_count, math.prod(ranks)))
        return ranks

    def _compute_coefficients(self, samples: Array) -> Array:
        is_complete = ~np.isnan(samples).reshape(len(samples), -1).any(axis=1)
        cores = np.empty((len(samples), self._n_features_out))
        if is_complete.any():  # The bases are orthonormal, so least squares is a projection.
            projected = multiply_modes(samples[is_complete], [basis.T for basis in self.factors_])
            cores[is_complete] = projected.reshape(len(projected), -1)
        if not is_complete.all():
            cores[~is_complete] = _solve_least_squares(
                samples[~is_complete], kronecker(self.factors_), False
            )
        return cores

    def _expand_coefficients(self, coefficients: Array) -> Array:
        ranks = [basis.shape[1] for basis in self.factors_]
        return multiply_modes(coefficients.reshape(-1, *ranks), self.factors_)
