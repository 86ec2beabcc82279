"""The result of `denoise`, `complete` and `robust_pca`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from .._convex.solution import Solution
from .._factor.tucker import tucker
from .._factor.tucker_model import TuckerModel
from .._model_selection.error_tables import (
    Calibration,
    compute_half_widths,
    compute_rms_from_quantiles,
)
from .._tensor.tensor_result import TensorResult
from .._validation.arrays import Array


def require_calibration[T](calibration: T | None, method_name: str) -> T:
    """Return `calibration`, or raise a ValueError that names the method that needs it."""
    if calibration is None:
        raise ValueError(
            f"{method_name}() requires an Estimate from complete(refine=True); "
            "this Estimate has no error calibration"
        )
    return calibration


class _LazyField[T]:
    """A dataclass field that may be given as a function, which is called on first access."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:
            raise AttributeError(self._name)  # tells `dataclass` that there is no default
        if callable(value := vars(instance)[self._name]):
            value = vars(instance)[self._name] = value()
        return cast(T, value)

    def __set__(self, instance: object, value: T | Callable[[], T]) -> None:
        vars(instance)[self._name] = value


@dataclass(frozen=True, eq=False)
class Estimate(TensorResult):
    """The result of `denoise`, `complete` or `robust_pca`.

    Unlike a `Solution`, a refined estimate has no certificate of optimality.
    """

    tensor: Array
    """The estimate, with the shape and precision of the data."""
    ranks: _LazyField[tuple[int, ...]] = _LazyField()
    """The number of directions above the noise in each mode."""
    sigma: float | Array  # type: ignore[misc]  # mypy treats `_LazyField` as a default value
    """The standard deviation of the noise; an array that broadcasts if it is not uniform."""
    summary: str  # type: ignore[misc]
    """A description of the preprocessing and of the selected models."""
    solution: _LazyField[Solution] = _LazyField()
    """The solution of the convex problem, for the centered and scaled data. Unless the call
    has computed it, it is computed on first access, which includes saving the estimate."""
    unsupported: Array | None = None
    """If entries are missing: True in the slices that have no observed entry. Dense `complete`
    also marks the entries that are too isolated for an error estimate."""
    expected_error: float | Array | None = None
    """From `complete`: the RMSE of the imputed values outside `unsupported`, or of all if none is
    supported. It includes the noise, and has one value for each variable if their units differ."""
    outliers: Array | None = None
    """From `robust_pca`: the data minus `tensor` at the outliers, and 0 elsewhere."""
    calibration: Calibration | None = None
    outlier_scores: Array | None = None
    """From `robust_pca`: the signed residual of each entry in local noise deviations. It is NaN
    at the missing entries, and 0 outside `domain`."""

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Return a prediction interval for each entry of a result of `complete`.

        Parameters
        ----------
        level
            The probability that the interval of a missing entry contains its value.

        Returns
        -------
        lower, upper : ndarray with the shape of the data
            The bounds of the intervals. At an observed entry both equal its value.
        """
        calibration = require_calibration(self.calibration, "interval")
        half_widths = compute_half_widths(calibration.quantiles, level)
        half_widths = half_widths.astype(self.tensor.dtype)[calibration.row_indices]
        # An observed entry may lie outside the bounds.
        lower = np.maximum(self.tensor - half_widths, np.minimum(calibration.lower, self.tensor))
        return lower, np.minimum(
            self.tensor + half_widths, np.maximum(calibration.upper, self.tensor)
        )

    def entry_errors(self) -> Array:
        """Return the expected RMSE of each entry of a result of `complete`: 0 where observed."""
        calibration = require_calibration(self.calibration, "entry_errors")
        errors = compute_rms_from_quantiles(calibration.quantiles)
        return np.asarray(errors.astype(self.tensor.dtype)[calibration.row_indices])

    def to_tucker(self) -> TuckerModel:
        """Fit a Tucker model with `ranks` to `tensor`."""
        return tucker(self.tensor, [max(rank, 1) for rank in self.ranks])

    def __repr__(self) -> str:
        return self._format_repr(self.tensor.shape)

    def _format_repr(self, shape: tuple[int, ...]) -> str:
        return f"<Estimate of shape {shape}, ranks {self.ranks}. {self.summary}>"
