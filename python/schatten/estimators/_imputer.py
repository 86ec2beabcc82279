"""The transformer that imputes missing entries in tensors and in long tables."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from .._api import complete
from .._convex.norms import NormLike
from .._interop.tables import Aggregate, Columns, as_name_list, from_table, to_table
from .._runtime.optional_imports import require_extra
from .._validation.arrays import Array, Bounds
from .._validation.containers import split_mask
from ._recovery import RecoveryTransformer


class TensorImputer(RecoveryTransformer):
    """Imputes missing entries and keeps the others. `fit_transform` equals `schatten.complete`.

    With `keys` and `values`, X is a long table as in `from_table`, and the result has the same rows
    in the same order. `transform` completes new rows together with those of `fit`, so any key may
    have new labels, and `domain` must be None. The other parameters are those of `TensorDenoiser`,
    without `noise`.
    """

    def __init__(
        self,
        *,
        sample_mode: int | str = 0,
        sample_shape: Sequence[int] | None = None,
        keys: Columns | None = None,
        values: Columns | None = None,
        aggregate: Aggregate = None,
        domain: ArrayLike | None = None,
        bounds: Bounds | None = None,
        sigma: float | None = None,
        modes: Sequence[int | str] | None = None,
        ordered: Sequence[int | str] | None = None,
        noise_mode: int | str | None = None,
        norm: NormLike | None = None,
        lam: float | None = None,
        refine: bool = True,
        seed: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.sample_mode, self.sample_shape = sample_mode, sample_shape
        self.keys, self.values, self.aggregate, self.domain = keys, values, aggregate, domain
        self.bounds, self.sigma, self.modes, self.ordered = bounds, sigma, modes, ordered
        self.noise_mode, self.norm, self.lam, self.refine = noise_mode, norm, lam, refine
        self.seed, self.n_threads = seed, n_threads

    def _expects_long_table(self) -> bool:
        if (self.keys is None) != (self.values is None):
            raise ValueError(f"keys={self.keys}, values={self.values}: a long table needs both")
        if self.keys is not None and self.domain is not None:
            raise ValueError(f"keys={self.keys}: domain must be None for a long table")
        return self.keys is not None

    def fit(self, X: Any, y: object = None) -> Self:
        """Complete X, and store the `Estimate` as `estimate_`."""
        if not self._expects_long_table():
            self._fit_samples(complete, X)
            estimates = self._training_estimates[:, self._domain_mask]
            self._is_nonnegative = self.bounds is None and estimates.min() >= 0
            return self
        columns = as_name_list(self.keys) + as_name_list(self.values)
        self._training_rows = self._validate_table(X, reset=True)[columns].copy()
        self._training_tensor = self._build_tensor(self._training_rows)
        self.estimate_ = self._run_recovery(complete, self._training_tensor)
        return self

    def fit_transform(self, X: Any, y: object = None) -> Any:
        """Fit to X, and return X with its missing entries imputed."""
        return self.fit(X).transform(X) if self._expects_long_table() else super().fit_transform(X)

    def transform(self, X: Any) -> Any:
        """Return X with its missing entries imputed."""
        if self._expects_long_table():
            imputed_rows = self._impute_rows(self._validate_table(X, reset=False))
            return imputed_rows if hasattr(X, "columns") else imputed_rows.to_numpy()
        samples = self._validate_samples(X).copy()
        missing_mask = np.isnan(samples)
        is_incomplete = missing_mask.reshape(len(missing_mask), -1).any(axis=1)
        if is_incomplete.any():
            imputed_values = self._reconstruct_samples(samples[is_incomplete])[
                missing_mask[is_incomplete]
            ]
            samples[missing_mask] = (
                np.maximum(imputed_values, 0) if self._is_nonnegative else imputed_values
            )
        return self._restore_layout(X, samples)

    def score(self, X: Any, y: object = None) -> float:
        """Return the negative mean squared error on a random 10% holdout of the values of X."""
        if not self._expects_long_table():
            return super().score(X)
        rows, value_columns = self._validate_table(X, reset=False).copy(), as_name_list(self.values)

        def impute_values(numbers: Array) -> Any:
            rows[value_columns] = numbers
            return self._impute_rows(rows)[value_columns].to_numpy(float)

        return self._compute_holdout_score(
            rows[value_columns].to_numpy(float, na_value=np.nan), impute_values
        )

    def _validate_table(self, X: Any, *, reset: bool) -> Any:
        """Return X as a DataFrame. The columns of a plain array are named by position."""
        with require_extra("labels"):
            import pandas as pd

        if not reset:
            check_is_fitted(self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, pd.DataFrame):
            return X
        if not hasattr(X, "columns"):
            values, missing_mask = split_mask(X, "X")
            X = X if missing_mask is None else np.ma.array(values, mask=missing_mask)
        return pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None)).infer_objects()

    def _build_tensor(self, rows: Any) -> Any:
        return from_table(rows, self.keys, self.values, aggregate=self.aggregate)

    def _impute_rows(self, rows: Any) -> Any:
        import pandas as pd

        # Building the tensor also rejects duplicate keys.
        is_training_table = self._build_tensor(rows).equals(self._training_tensor)
        if not rows[as_name_list(self.values)].isna().any(axis=None):
            return rows.copy()
        if is_training_table:
            return to_table(self.estimate_.tensor, rows, only_missing=True)
        key_columns = as_name_list(self.keys)
        training_keys = pd.MultiIndex.from_frame(self._training_rows[key_columns])
        is_replaced = training_keys.isin(pd.MultiIndex.from_frame(rows[key_columns]))
        all_rows = pd.concat(
            [self._training_rows[~is_replaced], rows[self._training_rows.columns]],
            ignore_index=True,
        )
        estimate = self._run_recovery(complete, self._build_tensor(all_rows))
        return to_table(estimate.tensor, rows, only_missing=True)
