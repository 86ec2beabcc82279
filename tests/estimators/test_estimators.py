import numpy as np
import pandas as pd
import pytest
import schatten as st
import xarray as xr
from schatten.datasets import add_noise, hide, random_tucker
from schatten.estimators import (
    CPTransformer,
    TensorDenoiser,
    TensorImputer,
    TuckerTransformer,
    _prior,
)
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support.table_samples import make_labelled_array, make_long_tables

ESTIMATOR_CLASSES = [TensorImputer, TensorDenoiser, CPTransformer, TuckerTransformer]
TABLE_COLUMNS = {"keys": ["site", "day"], "values": ["x", "y", "z"]}


def compute_rmse(x, y):
    return np.sqrt(np.mean((x - y) ** 2))


def make_cp_samples(sample_count=60):
    """Return samples along mode 0, and a target that is linear in their scores."""
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((length, 3)) for length in (sample_count, 9, 8)]
    return st.CPModel(np.ones(3), factors).tensor, factors[0] @ [1, 2, 3]


@pytest.mark.filterwarnings("ignore::schatten.ConvergenceWarning")
@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_passes_scikit_learn_checks(estimator_class):
    results = check_estimator(estimator_class(), on_skip=None)
    passed = [result["check_name"] for result in results if result["status"] == "passed"]
    assert len(passed) >= 40
    assert {"check_transformer_general", "check_methods_subset_invariance"} <= set(passed)


@pytest.mark.parametrize("estimator_class", [TensorImputer, TensorDenoiser])
def test_new_samples_are_recovered_independently(estimator_class):
    truth = random_tucker((15, 50, 12), 3, rms=1) + 5
    data = hide(add_noise(truth, 0.2), 0.3)
    fitted, new = estimator_class(sample_mode=1).fit(data[:, :40]), data[:, 40:]
    result, missing_mask = fitted.transform(new), np.isnan(new)
    assert compute_rmse(result[missing_mask], truth[:, 40:][missing_mask]) < 0.1
    assert np.array_equal(result[~missing_mask], new[~missing_mask]) == (
        estimator_class is TensorImputer
    )
    np.testing.assert_allclose(fitted.transform(new[:, 3:4]), result[:, 3:4], rtol=1e-7)


@pytest.mark.parametrize(
    ("estimator_class", "call"), [(TensorImputer, st.complete), (TensorDenoiser, st.denoise)]
)
def test_training_samples_get_function_result_with_labels(estimator_class, call):
    data, estimator = make_labelled_array(missing_rate=0.2), estimator_class(sample_mode="time")
    xr.testing.assert_identical(estimator.fit_transform(data), call(data).tensor)
    xr.testing.assert_identical(estimator.transform(data), call(data).tensor)
    with pytest.raises(ValueError, match="other labels along 'site'"):
        estimator.transform(data[::-1])


@pytest.mark.parametrize(
    "estimator", [CPTransformer(3, sample_mode=2), TuckerTransformer(3, sample_mode=-1)]
)
def test_inverse_transform_reconstructs_incomplete_samples(estimator):
    x = np.moveaxis(make_cp_samples()[0], 0, 2)
    features = estimator.fit(x[..., :40]).transform(hide(x[..., 40:], 0.3))
    assert features.shape == (20, len(estimator.get_feature_names_out()))
    assert compute_rmse(estimator.inverse_transform(features), x[..., 40:]) < 1e-3
    with pytest.raises(ValueError, match=r"shape \(8, 9\); in fit they had \(9, 8\)"):
        estimator.transform(x.swapaxes(0, 1))


def test_scores_are_nonnegative_and_zero_without_observations():
    x = np.abs(make_cp_samples()[0])
    new = np.stack([x[0], -x[1], np.full((9, 8), np.nan)])
    scores = CPTransformer(2, nonnegative=True).fit(x).transform(new)
    assert scores[0].min() >= 0 < scores[0].max()
    assert not scores[1:].any()


def test_grid_search_over_pipeline_selects_rank():
    x, y = make_cp_samples()
    pipeline = make_pipeline(TensorImputer(), CPTransformer(), Ridge(1e-3))
    search = GridSearchCV(pipeline, {"cptransformer__rank": [1, 3]}, cv=2, error_score="raise")
    search.fit(hide(add_noise(x, 0.1), 0.2), y)
    assert search.best_params_ == {"cptransformer__rank": 3}
    assert search.best_score_ > 0.99


def test_score_selects_true_ranks_of_flat_rows():
    rows = add_noise(make_cp_samples()[0], 0.5).reshape(60, -1)
    search = GridSearchCV(TuckerTransformer(sample_shape=(9, 8)), {"ranks": [1, 3, 7]}, cv=2)
    assert search.fit(rows).best_params_ == {"ranks": 3}
    features = search.best_estimator_.set_output(transform="pandas").transform(rows)
    assert features.columns[-1] == "tuckertransformer8"


def test_long_table_rows_are_preserved_in_fit_and_transform():
    table, truth = make_long_tables()
    is_late = table.day > "2024-01-22"
    imputer = TensorImputer(**TABLE_COLUMNS).set_output(transform="pandas")
    imputed = pd.concat([imputer.fit_transform(table[~is_late]), imputer.transform(table[is_late])])
    given = pd.concat([table[~is_late], table[is_late]])
    pd.testing.assert_frame_equal(imputed.where(given.notna()), given)
    for part in (is_late, ~is_late):
        assert (imputed.x - truth.x)[table.index[part & table.x.isna()]].abs().median() < 0.1


def test_long_table_works_in_grid_search():
    table, truth = make_long_tables()
    numbers = make_column_transformer(("passthrough", TABLE_COLUMNS["values"]))
    pipeline = make_pipeline(TensorImputer(**TABLE_COLUMNS), numbers, Ridge())
    search = GridSearchCV(pipeline, {"ridge__alpha": [0.1]}, cv=2, error_score="raise")
    assert search.fit(table, truth.x + truth.y).best_score_ > 0.8
    assert -0.5 < search.best_estimator_[0].score(table) < 0


def test_accepts_long_table_as_plain_array():
    table = make_long_tables()[0]
    imputed = TensorImputer(keys=[0, 1], values=[2, 3, 4]).fit_transform(table.to_numpy())
    np.testing.assert_array_equal(
        imputed, TensorImputer(**TABLE_COLUMNS).fit_transform(table).to_numpy()
    )


def test_iterative_and_direct_posterior_means_agree(monkeypatch):
    samples = make_cp_samples()[0]
    prior = _prior.SamplePrior(samples[:40], np.full((9, 8), 0.1))
    new_samples = hide(add_noise(samples[40:], 0.1), 0.3)
    new_samples[0] = np.nan
    direct = prior.compute_posterior_mean(new_samples)
    monkeypatch.setattr(_prior, "_OPTIONS", _prior.PriorOptions(max_direct_entry_count=0))
    np.testing.assert_allclose(prior.compute_posterior_mean(new_samples), direct, atol=1e-6)
    np.testing.assert_allclose(direct[0], samples[:40].mean(axis=0))
    assert compute_rmse(direct[1:], samples[41:]) < 0.1


def test_long_table_as_list_of_masked_rows():
    rows = np.column_stack([*np.indices((8, 6)).reshape(2, -1), np.arange(48.0)])
    rows[5::7, 2] = -999
    imputer = TensorImputer(keys=[0, 1], values=2)
    expected = imputer.fit_transform(np.where(rows == -999, np.nan, rows))
    actual = imputer.fit_transform(list(np.ma.masked_equal(rows, -999)))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("estimator_class", [TensorImputer, TensorDenoiser])
def test_entries_outside_the_domain_are_ignored_and_unchanged(estimator_class):
    truth = random_tucker((60, 12, 10), 2, rms=1)
    domain = np.random.default_rng(0).random((12, 10)) < 0.8
    X = hide(np.where(domain, add_noise(truth, 0.05), -999), 0.2)
    estimator = estimator_class(domain=domain)
    result = np.concatenate([estimator.fit_transform(X[:50]), estimator.transform(X[50:])])
    np.testing.assert_array_equal(result[:, ~domain], X[:, ~domain])
    assert compute_rmse(result[50:, domain], truth[50:, domain]) < 0.06
    assert 0.04 < np.sqrt(-estimator.score(X[50:])) < 0.075
    with pytest.raises(ValueError, match="domain varies along sample_mode=0"):
        estimator_class(domain=~np.isnan(X)).fit(X)


def test_denoiser_forwards_the_noise_distribution():
    counts = np.random.default_rng(0).poisson(np.exp(random_tucker((20, 12, 10), 1, rms=0.5)))
    expected = st.denoise(counts, noise="poisson").tensor
    np.testing.assert_array_equal(TensorDenoiser(noise="poisson").fit_transform(counts), expected)
