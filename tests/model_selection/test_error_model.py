import numpy as np
import pytest
from schatten._model_selection.error_model import fit_error_model
from scipy.stats import norm


def test_recovers_power_law_and_normal_quantiles():
    rng = np.random.default_rng(0)
    covariates = rng.uniform(-1, 1, (2, 20_000))
    errors = 3 * np.exp(0.7 * covariates[0]) * rng.standard_normal(20_000)
    model = fit_error_model(errors, covariates, len(errors))
    np.testing.assert_allclose(model.slopes, [0.7, 0], atol=0.03)
    assert np.exp(model.predict_log_errors(np.zeros((2, 1)))) == pytest.approx(3, rel=0.03)
    assert model.quantiles[190] == pytest.approx(norm.ppf(0.975), rel=0.03)
