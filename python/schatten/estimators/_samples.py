"""The base class of the transformers: X as a stack of samples, and a holdout score."""

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._interop.alignment import get_tensor
from .._interop.labels import Labels
from .._model_selection.holdout import DEFAULT_HOLDOUT_FRACTION, select_holdout_indices
from .._runtime.optional_imports import is_instance
from .._validation.arrays import Array, as_float_array, fill_masked
from .._validation.axis_labels import Axes, get_axes
from .._validation.containers import split_mask
from .._validation.scalars import validate_integer, validate_mode


class SampleTransformer(TransformerMixin, BaseEstimator, abc.ABC):  # type: ignore[misc]
    """A transformer whose samples are the slices of X along `sample_mode`."""

    sample_mode: int | str
    sample_shape: Sequence[int] | None
    seed: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _validate_training_tensor(self, X: Any) -> Any:
        """Return X as a float array or DataArray in its own mode order, and record its layout."""
        X = get_tensor(X)
        self._labels = Labels.from_data_array(X) if is_instance(X, "xarray", "DataArray") else None
        self._axes = get_axes(X)
        tensor, self._mode = self._validate_tensor(X, reset=True)
        self.sample_shape_ = np.moveaxis(tensor, self._mode, 0).shape[1:]
        if self._labels is None or self.sample_shape is not None:
            return tensor
        return self._labels.label_tensor(tensor)

    def _validate_samples(self, X: Any) -> Array:
        """Return the samples of X along mode 0, after checking them against those of `fit`."""
        check_is_fitted(self)
        X = get_tensor(X)
        tensor, mode = self._validate_tensor(X, reset=False)
        samples = np.moveaxis(tensor, mode, 0)
        if samples.shape[1:] != self.sample_shape_:
            raise ValueError(
                f"the samples have shape {samples.shape[1:]}; in fit they had {self.sample_shape_}"
            )
        if self._axes and (axes := get_axes(X)):
            _validate_feature_labels(axes, self._axes, mode)
        return samples

    def _validate_tensor(self, X: Any, *, reset: bool) -> tuple[Array, int]:
        """Return X as a float tensor with NaN at missing entries, and its sample mode."""
        # In fit, the solver rejects an infinite entry and reports its index.
        tensor = check_array(
            convert_real_input(X),
            dtype=[np.float64, np.float32],
            ensure_all_finite=False if reset else "allow-nan",
            allow_nd=True,
        )
        labels = Labels.from_data_array(X) if is_instance(X, "xarray", "DataArray") else None
        if labels := labels or self._labels:
            mode = labels.get_mode(self.sample_mode, "sample_mode")
        else:
            mode = validate_mode(self.sample_mode, tensor.ndim, "sample_mode")
        # scikit-learn counts and names the features of a table with one row for each sample.
        feature_count = tensor.size // tensor.shape[mode]
        has_column_names = tensor.ndim == 2 and mode == 0 and hasattr(X, "columns")
        table = X if has_column_names else np.empty((0, feature_count))
        validate_data(self, table, reset=reset, skip_check_array=True)
        if self.sample_shape is None:
            return tensor, mode
        if mode != 0 or math.prod(self.sample_shape) != feature_count:
            raise ValueError(
                f"sample_shape={self.sample_shape} needs samples of that size along mode 0; "
                f"X has shape {tensor.shape}"
            )
        return tensor.reshape(-1, *self.sample_shape), mode

    def _restore_layout(self, X: Any, samples: Array) -> Any:
        """Return `samples` with the shape, the mode order and any xarray labels of X."""
        X, tensor = get_tensor(X), np.moveaxis(samples, 0, self._mode)
        if self.sample_shape is not None:
            tensor = tensor.reshape(np.shape(X))
        return X.copy(data=tensor) if is_instance(X, "xarray", "DataArray") else tensor

    @abc.abstractmethod
    def _reconstruct_samples(self, samples: Array) -> Array:
        """Return the fitted model's estimate of each sample, given its observed entries."""

    def score(self, X: Any, y: object = None) -> float:
        """Return the negative mean squared error on a random 10% holdout of the entries of X."""
        return self._compute_holdout_score(self._validate_samples(X), self._reconstruct_samples)

    def _compute_holdout_score(self, values: Array, reconstruct: Callable[[Array], Array]) -> float:
        observed_indices = np.flatnonzero(~np.isnan(values))
        if (observed_count := len(observed_indices)) < 2:
            raise ValueError(f"X has {observed_count} observed entries; a score needs at least 2")
        rng = np.random.default_rng(validate_integer(self.seed, "seed", minimum=0))
        holdout_indices = observed_indices[
            select_holdout_indices(observed_count, DEFAULT_HOLDOUT_FRACTION, rng)
        ]
        training_values = values.copy()
        training_values.flat[holdout_indices] = np.nan
        errors = reconstruct(training_values).flat[holdout_indices] - values.flat[holdout_indices]
        return -float(np.mean(errors**2))


def convert_real_input(X: Any) -> Any:
    """Convert real X to floats with NaN at masked entries. scikit-learn handles other dtypes."""
    values, missing_mask = split_mask(X, "X")
    if values.dtype.kind in "biuf":
        return as_float_array(fill_masked(values, missing_mask, np.nan, "X"), "X")
    return X if missing_mask is None else np.where(missing_mask, np.nan, values.astype(object))


def _validate_feature_labels(axes: Axes, training_axes: Axes, sample_mode: int) -> None:
    dims, training_dims = (tuple(axis.name for axis in group) for group in (axes, training_axes))
    if axes[0].is_dim and training_axes[0].is_dim and dims != training_dims:
        raise ValueError(f"X has dims {dims}; in fit it had {training_dims}")
    for mode, (axis, training_axis) in enumerate(zip(axes, training_axes, strict=False)):
        if mode != sample_mode and axis.conflicts_with(training_axis):
            description = f"mode {mode}" if axis.name is None else repr(axis.name)
            raise ValueError(
                f"X has other labels along {description} than in fit; they must be equal and in "
                "the same order"
            )
