import numpy as np
import pytest
import schatten as st
from schatten.estimators import TensorClassifier, TensorRegressor
from sklearn import config_context
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator
from support.cvxpy_oracle import solve_with_cvxpy

ESTIMATOR_CLASSES = [TensorRegressor, TensorClassifier]


def make_samples(shape, sample_count, rank=2, sigma=0.5):
    """Return samples with a nonzero mean, targets with the intercept 2, and the coefficients."""
    rng, truth = np.random.default_rng(0), st.datasets.random_tucker(shape, rank, rms=1)
    X = rng.standard_normal((sample_count, *shape)) + 0.3
    return X, np.tensordot(X, truth, len(shape)) + 2 + sigma * rng.standard_normal(len(X)), truth


def make_tasks(shape, samples_per_task):
    """Return samples of every task but the last, and the coefficients of all."""
    rng, truth = np.random.default_rng(0), st.datasets.random_tucker(shape, 2, rms=1)
    tasks = np.repeat(np.argwhere(np.ones(shape[1:]))[:-1], samples_per_task, axis=0)
    X = rng.standard_normal((len(tasks), shape[0])) + 0.3
    return X, np.vecdot(X, truth[:, *tasks.T].T) + 2 + 0.1 * rng.normal(size=len(X)), tasks, truth


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_passes_scikit_learn_checks(estimator_class):
    results = check_estimator(estimator_class(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) >= 45


@pytest.mark.parametrize("has_intercept", [False, True])
@pytest.mark.parametrize("has_tasks", [False, True])
@pytest.mark.parametrize(
    "norm", [st.Latent(), st.Overlapped(), st.Tubal(differences=(1, 2))], ids=str
)
@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_objective_matches_cvxpy(estimator_class, norm, has_tasks, has_intercept):
    shape, tasks = (3, 3, 2), None
    X, y, _ = make_samples(shape, 60, sigma=3)
    matrix = X.reshape(len(X), -1)
    if has_tasks:
        X, y, tasks, _ = make_tasks(shape, 20)
        y = y + 3 * np.random.default_rng(1).standard_normal(len(y))
        indicators = np.eye(6)[np.ravel_multi_index(tasks.T, shape[1:])]
        matrix = (X[:, :, None] * indicators[:, None]).reshape(len(X), -1)
    is_classifier = estimator_class is TensorClassifier
    y, loss = ((y > 3).astype(float), "logistic") if is_classifier else (y, "squared")
    model = estimator_class(norm, 1.0, fit_intercept=has_intercept, tol=1e-8).fit(X, y, tasks)
    scores = (model.decision_function if is_classifier else model.predict)(X, tasks)
    np.testing.assert_allclose(scores, matrix @ model.coef_.ravel() + model.intercept_)
    losses = np.logaddexp(0, scores) - y * scores if is_classifier else (scores - y) ** 2 / 2
    expected = solve_with_cvxpy(
        y, norm, 1.0, loss=loss, operator=matrix, shape=shape, has_intercept=has_intercept
    )
    assert losses.sum() + norm(model.coef_) == pytest.approx(expected, rel=2e-6)
    assert model.solution_.objective == pytest.approx(expected, rel=1e-6)
    assert model.solution_.lower_bound == pytest.approx(expected, rel=1e-6)


def test_cross_validation_recovers_low_rank_coefficients():
    X, y, truth = make_samples((8, 7, 6), 250)
    model = TensorRegressor("overlapped").fit(X, y)
    assert np.linalg.norm(model.coef_ - truth) < 0.1 * np.linalg.norm(truth)
    assert model.intercept_ == pytest.approx(2, abs=0.3)
    assert model.lam_ == model.lams_[np.argmin(model.validation_losses_)]


def test_validation_losses_are_those_of_the_given_splits():
    X, y, _ = make_samples((4, 3), 40, sigma=3)
    splits = list(GroupKFold(4).split(X, groups=np.arange(40) % 4))
    model = TensorRegressor(cv=splits).fit(X, y)
    scores = cross_val_score(
        TensorRegressor(lam=0.75 * model.lam_), X, y, cv=splits, scoring="neg_mean_squared_error"
    )
    assert model.validation_losses_.min() == pytest.approx(-scores.mean(), rel=1e-2)


def test_path_stops_early_for_pure_noise():
    X, _, _ = make_samples((5, 4), 60)
    model = TensorRegressor().fit(X, np.random.default_rng(1).standard_normal(60))
    assert len(model.lams_) < 10 and model.lam_ > 0.1 * model.lams_[0]


@pytest.mark.parametrize("norm", ["overlapped", st.Latent(weights=(np.inf, 1, 1))], ids=str)
def test_task_without_samples_borrows_from_the_others(norm):
    X, y, tasks, truth = make_tasks((6, 12, 14), 6)
    model = TensorRegressor(norm).fit(X, y, tasks=tasks)
    assert model.coef_.shape == truth.shape
    error = np.linalg.norm((model.coef_ - truth)[:, -1, -1])
    assert error < 0.3 * np.linalg.norm(truth[:, -1, -1])
    assert model.score(X, y, tasks=tasks) > 0.99


def test_tasks_are_routed_through_cross_validation():
    X, y, tasks, _ = make_tasks((4, 5, 3), 12)
    with config_context(enable_metadata_routing=True):
        model = TensorClassifier(lam=0.5, task_shape=(5, 4))
        model.set_fit_request(tasks=True).set_score_request(tasks=True)
        cv = KFold(3, shuffle=True, random_state=0)
        assert cross_val_score(model, X, y > 2, params={"tasks": tasks}, cv=cv).mean() > 0.7
    assert model.fit(X, y > 2, tasks).coef_.shape == (4, 5, 4)


def test_classifier_fits_each_of_several_classes():
    X, y, _ = make_samples((4, 3), 300)
    labels = np.where(X[:, 0, 0] > 1, "c", np.where(y > np.median(y), "a", "b"))
    model = TensorClassifier().fit(X, labels)
    assert model.coef_.shape == (3, 4, 3) and model.intercept_.shape == model.lam_.shape == (3,)
    assert model.score(X, labels) > 0.85
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("parameters", "tasks", "error", "message"),
    [
        ({"lam": 0}, None, ValueError, "lam=0"),
        ({"lam": "auto"}, None, ValueError, "lam='auto'"),
        ({"cv": 1}, None, ValueError, "cv=1"),
        ({"task_shape": (2,)}, None, ValueError, "requires tasks"),
        ({"task_shape": (2,)}, np.arange(10), ValueError, "outside the task shape"),
        ({"task_shape": (2, 2)}, np.zeros(10, int), ValueError, "tasks has 1 columns"),
        ({}, np.zeros(10), TypeError, "must contain integers"),
        ({}, np.arange(9), ValueError, r"tasks has shape \(9,\)"),
        ({}, np.arange(10) - 1, ValueError, "at least 0"),
    ],
)
def test_rejects_invalid_arguments(parameters, tasks, error, message):
    X, y, _ = make_samples((3, 2), 10)
    with pytest.raises(error, match=message):
        TensorRegressor(**parameters).fit(X, y, tasks)


def test_prediction_requires_the_layout_of_fit():
    X, y, _ = make_samples((3, 2), 10)
    model = TensorRegressor(lam=1).fit(X, y, np.arange(10) % 2)
    with pytest.raises(ValueError, match="tasks is missing"):
        model.predict(X)
    with pytest.raises(ValueError, match=r"samples have shape \(3, 1\)"):
        model.predict(X[..., :1], np.zeros(10, int))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.ma.masked_greater(X, 1), np.zeros(10, int))
