"""Labelled arguments are aligned with the data by label, or rejected."""

import numpy as np
import pandas as pd
import pytest
import schatten as st
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

# All modes have the same length, so that a positional match raises no shape error.
LABELS = {"site": list("abcdef"), "day": range(10, 16), "depth": np.arange(6.0)}
VALUES = st.datasets.add_noise(5 + st.datasets.random_tucker((6, 6, 6), 2, rms=1), 0.05)
DATA = xr.DataArray(VALUES, LABELS)
RANDOM = DATA.copy(data=np.random.default_rng(0).uniform(0.5, 1, DATA.shape))
FRAME, RANDOM_FRAME = DATA[..., 0].to_pandas(), RANDOM[..., 0].to_pandas()


def shuffle_axes(array):
    """Reverse the order of the dims and of the labels of each dim."""
    return array.T.isel({dim: slice(None, None, -1) for dim in array.dims})


def make_factors():
    return [
        xr.DataArray(RANDOM.values[k, :, :2], [DATA[dim], ("r", [0, 1])])
        for k, dim in enumerate(DATA.dims)
    ]


ENTRYWISE_CALLS = {
    "mask": lambda data, x: st.solve(data, "overlapped", 1, mask=x > 0.6),
    "entry_weights": lambda data, x: st.solve(data, "overlapped", 1, entry_weights=x),
    "bounds": lambda data, x: st.solve(data, "overlapped", 1, bounds=(None, 7 * x)),
    "start": lambda data, x: st.solve(data, "overlapped", 1, start=5 * x, solver="admm"),
    "sigma": lambda data, x: st.denoise(data, sigma=x / 10, refine=False),
    "DataTerm": lambda data, x: st.coupled_cp(
        [st.DataTerm(data, "abc"[: data.ndim], mask=x > 0.55)], 1
    ),
}
LABELLED_PAIRS = {
    "xarray": (DATA, RANDOM, shuffle_axes(RANDOM)),
    "pandas": (FRAME, RANDOM_FRAME, RANDOM_FRAME.iloc[::-1, ::-1].rename_axis(None)),
    "pandas_transposed": (FRAME, RANDOM_FRAME, RANDOM_FRAME.T),
    "pandas_with_xarray_data": (DATA[..., 0], RANDOM_FRAME, RANDOM_FRAME.iloc[::-1]),
    "xarray_with_pandas_data": (FRAME, RANDOM_FRAME, shuffle_axes(RANDOM[..., 0])),
}


@pytest.mark.parametrize("call", ENTRYWISE_CALLS.values(), ids=ENTRYWISE_CALLS)
@pytest.mark.parametrize(
    ("data", "ordered", "shuffled"), LABELLED_PAIRS.values(), ids=LABELLED_PAIRS
)
def test_entrywise_argument_is_aligned(call, data, ordered, shuffled):
    assert_allclose(call(data, shuffled).tensor, call(data, ordered.values).tensor, atol=1e-6)


@pytest.mark.parametrize(
    ("data", "mask", "message"),
    [
        (DATA, RANDOM[1:] > 0, "mask lacks some of the data's labels along 'site', such as 'a'"),
        (DATA, RANDOM.rename(day="hour") > 0, "mask has dims"),
        (DATA, RANDOM[[0, 0, 1, 2, 3, 4]] > 0, "mask has duplicate labels along 'site'"),
        (FRAME, pd.DataFrame(FRAME.values > 0), "mask lacks some of the data's labels"),
        (FRAME, FRAME.T.rename_axis(None) > 0, "mask has axis names"),
    ],
)
def test_rejects_mask_that_cannot_be_aligned(data, mask, message):
    with pytest.raises(ValueError, match=message):
        st.solve(data, "overlapped", 1, mask=mask)


def test_series_is_aligned_with_its_named_mode():
    weights = RANDOM[:, 0, 0].to_pandas()
    expected = st.solve(VALUES, "overlapped", 1, entry_weights=weights.values[:, None, None])
    actual = st.solve(DATA, "overlapped", 1, entry_weights=weights.iloc[::-1])
    assert_array_equal(actual.tensor, expected.tensor)


def test_ranks_are_aligned_with_dims():
    assert st.tucker(DATA, pd.Series({"depth": 1, "site": 2, "day": 2})).ranks == (2, 2, 1)


def test_ordered_positions_are_aligned():
    data, positions = DATA.where(RANDOM > 0.6), (DATA.day**2).to_pandas().sort_index()
    expected = st.complete(data, ordered={"day": positions.values})
    actual = st.complete(data, ordered={"day": positions.iloc[[1, 0, 2, 3, 5, 4]]})
    assert_array_equal(actual.tensor, expected.tensor)


def test_reordered_solution_is_aligned_as_start():
    start = st.solve(shuffle_axes(DATA), "overlapped", 1)
    expected = st.solve(DATA, "overlapped", 1, start=shuffle_axes(start.tensor).values)
    assert_array_equal(st.solve(DATA, "overlapped", 1, start=start).tensor, expected.tensor)


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x.T, lambda x: x.to_pandas()])
def test_mode_product_aligns_matrix(convert):
    matrix = xr.DataArray(RANDOM.values[0], {"site": list("fedcba")}, ("group", "site"))
    expected = xr.dot(matrix, DATA, dim="site")
    assert_allclose(st.mode_product(DATA, convert(matrix), "site"), expected)


def test_mttkrp_aligns_factors():
    factors = make_factors()
    expected = st.mttkrp(VALUES, [factor.values for factor in factors], 0)
    assert_allclose(st.mttkrp(DATA, [factor[::-1].T for factor in factors], "site"), expected)
    with pytest.raises(ValueError, match=r"factors\[1\] has rows along 'depth'"):
        st.mttkrp(DATA, [factors[0], factors[2], factors[1]], 0)
    with pytest.raises(ValueError, match=r"factors\[2\] has other column labels"):
        st.mttkrp(DATA, [*factors[:2], factors[2][:, ::-1]], 0)


def test_labelled_model_is_aligned():
    model, reversed_data = st.cp(DATA, 1), DATA[::-1, ::-1]
    assert st.core_consistency(reversed_data, model) == pytest.approx(
        st.core_consistency(DATA, model)
    )
    assert st.factor_match_score(model, st.cp(reversed_data, 1)) == pytest.approx(1)
    new_sites = reversed_data[:2].assign_coords(site=["y", "z"])
    scores = st.cp(new_sites, 1, init=model, fixed_modes=["day", "depth"])
    assert_array_equal(scores.factors[1], model.factors[1][::-1])
    with pytest.raises(ValueError, match="has rows along 'site'"):
        st.tucker(DATA.T, init=st.tucker(DATA, 2))


def test_products_align_shared_axes():
    assert_array_equal(st.hadamard([DATA, shuffle_axes(RANDOM)]), DATA * RANDOM)
    expected = st.khatri_rao([FRAME.values, RANDOM_FRAME.values])
    assert_array_equal(st.khatri_rao([FRAME, RANDOM_FRAME.iloc[:, ::-1]]), expected)


def test_rejects_list_of_slices_with_different_labels():
    assert_array_equal(st.unfold(list(DATA), 0), st.unfold(VALUES, 0))
    for other in (DATA[1].T, DATA[1, ::-1]):
        with pytest.raises(ValueError, match=r"x\[1\] and x\[0\] differ .* mode 0"):
            st.unfold([DATA[0], other], 0)


def test_coupled_terms_must_agree_on_shared_factor():
    tensor_term = st.DataTerm(DATA, "abc")
    expected = st.coupled_cp([tensor_term, st.DataTerm(FRAME.values, "ad")], 1)
    assert_array_equal(
        st.coupled_cp([tensor_term, st.DataTerm(FRAME, "ad")], 1)["a"], expected["a"]
    )
    with pytest.raises(ValueError, match=r"terms\[1\] has other labels for factor 'a'"):
        st.coupled_cp([tensor_term, st.DataTerm(FRAME.iloc[::-1], "ad")], 1)


def test_groups_are_aligned_and_reordered_parents_are_rejected():
    def fit_factor(term):
        return st.coupled_cp([st.DataTerm(DATA, "abc"), term], 1, ridge=1, tol=1e-2)["a"]

    groups = pd.Series([0, 0, 0, 1, 1, 2], LABELS["site"])
    expected = fit_factor(st.GroupMeanTerm("b", "a", groups.values))
    assert_array_equal(fit_factor(st.GroupMeanTerm("b", "a", groups.iloc[::-1])), expected)
    parents = pd.Series([-1, 0, 0, 1, 1, 2], LABELS["site"])
    expected = fit_factor(st.HierarchyTerm("a", parents.values))
    assert_array_equal(fit_factor(st.HierarchyTerm("a", parents)), expected)
    with pytest.raises(ValueError, match="labels of parents must start with those of factor 'a'"):
        fit_factor(st.HierarchyTerm("a", parents.iloc[::-1]))


def test_predict_aligns_table_columns_with_dims():
    model, coords = st.cp(DATA, 1), pd.DataFrame({"depth": [0], "site": [1], "day": [2]})
    assert_array_equal(model.predict(coords), model.predict([[1, 2, 0]]))
    with pytest.raises(ValueError, match="coords has columns"):
        model.predict(coords.rename(columns={"day": "hour"}))


def test_sparse_tensor_rejects_reordered_values():
    table = pd.DataFrame({"i": [0, 1], "j": [0, 1], "value": [1.0, 2.0]})
    with pytest.raises(ValueError, match="same row labels"):
        st.SparseTensor(table[["i", "j"]], table["value"].iloc[::-1], (2, 2))


@pytest.mark.parametrize(
    ("data", "new_data", "sample_mode"),
    [(FRAME, FRAME.iloc[:, ::-1], 0), (FRAME, FRAME.iloc[::-1], 1), (DATA, DATA[:, ::-1], 0)],
)
def test_transform_rejects_reordered_features(data, new_data, sample_mode):
    transformer = st.estimators.CPTransformer(1, sample_mode=sample_mode).fit(data)
    with pytest.raises(ValueError, match="X has other labels along"):
        transformer.transform(new_data)
