"""Behaviour that CP and Tucker models share."""

import pickle

import numpy as np
import pytest
import schatten as st
import xarray as xr
from support.entry_points import parametrize_fits
from support.factor_samples import make_factor_data


@parametrize_fits
def test_predictions_equal_the_tensor_and_models_pickle(fit):
    model = pickle.loads(pickle.dumps(fit(make_factor_data(shape=(9, 8, 7, 6)), 2)))
    coords = np.argwhere(np.ones(model.shape))
    np.testing.assert_allclose(model.predict(coords), model.tensor.ravel(), atol=1e-12)
    assert model.predict(coords[:0]).shape == (0,)
    assert "(9, 8, 7, 6)" in repr(model)


@parametrize_fits
def test_model_indexes_like_pair(fit):
    model = fit(make_factor_data(), 2)
    assert len(model) == 2 and model[-1] is model.factors and model[0] is next(iter(model))
    assert np.asarray([model, model]).shape == (2, *model.shape)


def test_match_score_skips_sample_mode_of_split_halves():
    data = xr.DataArray(
        make_factor_data(shape=(21, 12, 10)), {"sample": range(21), "b": range(12), "c": range(10)}
    )
    halves = st.cp(data[:9], 2), st.cp(-data[9:, ::-1], 2)
    assert st.factor_match_score(*halves, use_weights=False, skip_mode="sample") > 0.99
    with pytest.raises(ValueError, match="skip_mode=3"):
        st.factor_match_score(*halves, skip_mode=3)
