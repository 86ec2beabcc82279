"""Linear models whose coefficients form a tensor with a low-rank penalty."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._convex.norms import SolverNormLike, as_solver_norm
from .._convex.problem_base import DEFAULT_MAX_ITER, DEFAULT_TOL
from .._convex.solution import Solution
from .._convex.solve import compute_lam_fractions
from .._validation.arrays import Array
from .._validation.scalars import validate_choice, validate_integer, validate_positive
from ._design import Design, as_task_indices, create_design, infer_task_shape
from ._linear_path import LinearModelSpec, LinearPath, Split, create_splits, cross_validate
from ._samples import convert_real_input


@dataclass(frozen=True)
class _LinearFit:
    """The fit to one vector of targets."""

    solution: Solution
    intercept: float
    lams: Array
    validation_losses: Array


class _TensorLinearModel(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        norm: SolverNormLike = "latent",
        lam: float | Literal["cv"] = "cv",
        *,
        fit_intercept: bool = True,
        task_shape: Sequence[int] | None = None,
        cv: Any = 5,
        n_lams: int = 20,
        lam_ratio: float = 1e-3,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        seed: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.norm, self.lam, self.fit_intercept, self.task_shape = (
            norm,
            lam,
            fit_intercept,
            task_shape,
        )
        self.cv, self.n_lams, self.lam_ratio = cv, n_lams, lam_ratio
        self.tol, self.max_iter, self.seed, self.n_threads = tol, max_iter, seed, n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _validate_samples(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        """Return the result of `validate_data`, which rejects NaN and masked entries."""
        samples = X if hasattr(X, "columns") else convert_real_input(X)
        return validate_data(self, samples, y, dtype=np.float64, allow_nd=True, **options)

    def _create_training_design(self, samples: Array, tasks: ArrayLike | None) -> Design:
        self.sample_shape_, self.task_shape_ = samples.shape[1:], tuple[int, ...]()
        if tasks is None and self.task_shape is not None:
            raise ValueError(f"task_shape={self.task_shape} requires tasks in fit")
        indices = None if tasks is None else as_task_indices(tasks, len(samples))
        if indices is not None:
            self.task_shape_ = infer_task_shape(indices, self.task_shape)
        return create_design(samples, indices, self.task_shape_)

    def _create_design(self, X: Any, tasks: ArrayLike | None) -> Design:
        """Validate the arguments of a prediction against those of `fit`."""
        check_is_fitted(self)
        samples = self._validate_samples(X, reset=False)
        if samples.shape[1:] != self.sample_shape_:
            raise ValueError(
                f"the samples have shape {samples.shape[1:]}; in fit they had {self.sample_shape_}"
            )
        if (tasks is None) != (self.task_shape_ == ()):
            given, fitted = ("is missing", "with") if tasks is None else ("is given", "without")
            raise ValueError(f"tasks {given}, but the model was fitted {fitted} tasks")
        indices = None if tasks is None else as_task_indices(tasks, len(samples))
        return create_design(samples, indices, self.task_shape_)

    def _create_splits(self, design: Design, y: Array, *, is_classifier: bool) -> list[Split]:
        if not isinstance(self.cv, numbers.Integral):
            return list(check_cv(self.cv, y, classifier=is_classifier).split(design.features, y))
        if len(y) < 2:
            raise ValueError("lam='cv' needs at least 2 samples, but X has 1 sample")
        fold_count = min(validate_integer(self.cv, "cv", minimum=2), len(y))
        strata = design.task_count * y if is_classifier else np.zeros(len(y), int)
        if design.task_indices is not None:
            strata = strata + design.task_indices
        return create_splits(strata, fold_count, validate_integer(self.seed, "seed", minimum=0))

    def _fit_targets(
        self,
        design: Design,
        y: Array,
        columns: Sequence[Array],
        loss: Literal["squared", "logistic"],
    ) -> list[_LinearFit]:
        """Fit one model to each vector of targets in `columns`. `y` determines the folds."""
        shape = (*self.sample_shape_, *self.task_shape_)
        spec = LinearModelSpec(
            as_solver_norm(self.norm),
            loss,
            shape if len(shape) > 1 else (*shape, 1),
            bool(self.fit_intercept),
            self.tol,
            {"max_iter": self.max_iter, "n_threads": self.n_threads},
        )
        if not isinstance(self.lam, str):
            lam, empty = validate_positive(self.lam, "lam"), np.empty(0)
            paths = (LinearPath(spec, design, targets, self.tol) for targets in columns)
            return [_LinearFit(*path.fit_model(lam), empty, empty) for path in paths]
        validate_choice(self.lam, "lam", ("cv",))
        fractions = compute_lam_fractions(self.n_lams, self.lam_ratio)
        splits, fits = self._create_splits(design, y, is_classifier=loss == "logistic"), []
        for targets in columns:
            path = LinearPath(spec, design, targets, self.tol)
            lams = path.compute_lambda_max() * fractions
            losses = cross_validate(spec, design, targets, lams, splits)
            model = path.fit_model(lams[np.argmin(losses)])
            fits.append(_LinearFit(*model, lams[: len(losses)], losses))
        return fits

    def _store_fits(self, fits: Sequence[_LinearFit]) -> None:
        """Set the fitted attributes. With several fits, each has one item for each fit."""

        def collect(values: list[Any], combine: Any = np.array) -> Any:
            return values[0] if len(values) == 1 else combine(values)

        shape = (*self.sample_shape_, *self.task_shape_)
        self.coef_ = collect([fit.solution.tensor.reshape(shape) for fit in fits])
        self.intercept_ = collect([fit.intercept for fit in fits])
        self.lam_ = collect([fit.solution.lam for fit in fits])
        self.n_iter_ = max(fit.solution.n_iter for fit in fits)
        self.solution_ = collect([fit.solution for fit in fits], list)
        self.lams_ = collect([fit.lams for fit in fits], list)
        self.validation_losses_ = collect([fit.validation_losses for fit in fits], list)


class TensorRegressor(RegressorMixin, _TensorLinearModel):  # type: ignore[misc]
    """Least-squares regression on tensors, with a penalty that promotes low-rank coefficients.

    It minimises ``sum_i (<X[i], coef_> + intercept_ - y[i])^2 / 2 + lam * norm(coef_)``.

    Parameters
    ----------
    norm
        As for `solve`.
    lam
        Positive weight of the norm, or ``"cv"`` to select it by cross-validation.
    fit_intercept
        Whether to fit an unpenalised intercept, which all tasks share.
    task_shape
        Number of tasks along each task mode. None selects the smallest shape that contains the
        `tasks` of `fit`.
    cv
        Number of random folds, or a scikit-learn splitter or iterable of splits.
    n_lams, lam_ratio
        The values that ``lam="cv"`` tries, as for `path`. It stops once the validation loss rises.
    tol, max_iter, n_threads
        As for `solve`.
    seed
        Seed of the random folds.

    Attributes
    ----------
    coef_ : ndarray of shape (*sample_shape_, *task_shape_)
        The coefficients.
    intercept_ : float
        The intercept, or 0 if `fit_intercept` is False.
    lam_ : float
        The weight of the norm in the final fit.
    lams_, validation_losses_ : ndarray
        The values that cross-validation tried, and the mean squared error of each.
    solution_ : Solution
        The final solve, with its duality gap, ranks and components.
    """

    def fit(self, X: Any, y: ArrayLike, tasks: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (sample_count, *sample_shape)
            The samples.
        y : array-like of shape (sample_count,)
            The targets.
        tasks : array-like of int, of shape (sample_count,) or (sample_count, task_mode_count)
            The index of each sample's task in each task mode. Every task has its own coefficients.
        """
        samples, targets = self._validate_samples(X, y, y_numeric=True)
        design, targets = self._create_training_design(samples, tasks), targets.astype(float)
        self._store_fits(self._fit_targets(design, targets, [targets], "squared"))
        return self

    def predict(self, X: Any, tasks: ArrayLike | None = None) -> Array:
        """Return the predicted target of each sample. `tasks` is as in `fit`."""
        predictions: Array = self._create_design(X, tasks).apply_coefficients(self.coef_)
        return predictions + float(self.intercept_)

    def score(
        self, X: Any, y: ArrayLike, sample_weight: Any = None, tasks: ArrayLike | None = None
    ) -> float:
        """Return the coefficient of determination of the predictions."""
        return float(r2_score(y, self.predict(X, tasks), sample_weight=sample_weight))


class TensorClassifier(ClassifierMixin, _TensorLinearModel):  # type: ignore[misc]
    """Logistic regression on tensors, with a penalty that promotes low-rank coefficients.

    The parameters and attributes are those of `TensorRegressor`, and `validation_losses_` are log
    losses. With two classes, ``<X[i], coef_> + intercept_`` is the log-odds of ``classes_[1]``.
    With more, each class is fitted against the others, and the attributes have one item for each.
    """

    def fit(self, X: Any, y: ArrayLike, tasks: ArrayLike | None = None) -> Self:
        """Fit the model to the class labels `y`. The arguments are those of the regressor's."""
        samples, labels = self._validate_samples(X, y)
        check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if (class_count := len(self.classes_)) < 2:
            raise ValueError(f"y has 1 class, {self.classes_[0]}; it needs at least 2")
        design = self._create_training_design(samples, tasks)
        fitted_classes = [1] if class_count == 2 else range(class_count)
        columns = [(indices == k).astype(float) for k in fitted_classes]
        self._store_fits(self._fit_targets(design, indices, columns, "logistic"))
        return self

    def decision_function(self, X: Any, tasks: ArrayLike | None = None) -> Array:
        """Return log-odds of shape (sample_count,), or (sample_count, class_count) beyond 2."""
        design = self._create_design(X, tasks)
        if len(self.classes_) == 2:
            return design.apply_coefficients(self.coef_) + float(self.intercept_)
        scores = np.column_stack([design.apply_coefficients(coef) for coef in self.coef_])
        return np.asarray(scores + self.intercept_)

    def predict_proba(self, X: Any, tasks: ArrayLike | None = None) -> Array:
        """Return the probability of each class, of shape (sample_count, class_count)."""
        scores = self.decision_function(X, tasks)
        if scores.ndim == 1:
            return np.column_stack([expit(-scores), expit(scores)])
        return np.asarray(softmax(log_expit(scores), axis=1))

    def predict(self, X: Any, tasks: ArrayLike | None = None) -> Array:
        """Return the most probable class of each sample."""
        scores = self.decision_function(X, tasks)
        indices = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def score(
        self, X: Any, y: ArrayLike, sample_weight: Any = None, tasks: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of the predictions."""
        return float(accuracy_score(y, self.predict(X, tasks), sample_weight=sample_weight))
