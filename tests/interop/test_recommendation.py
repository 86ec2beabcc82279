"""From a table of ids to ranked ids: labelled sparse tensors and their results."""

import dataclasses
import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import schatten as st
from numpy.testing import assert_allclose, assert_array_equal

KEYS = ["user", "item"]
RNG = np.random.default_rng(0)
TRUTH = 3 + 0.5 * RNG.standard_normal((301, 2)) @ RNG.standard_normal((2, 200))
ITEMS = np.array([f"i{j}" for j in range(200)])


def create_table(users, items):
    ids = {"user": [f"u{i}" for i in users], "item": ITEMS[items]}
    return pd.DataFrame(ids | {"rating": TRUTH[users, items]})


def convert_table(table, keys=KEYS, **options):
    return st.from_table(table, keys, "rating", sparse=True, **options)


TABLE = create_table(*np.nonzero(RNG.random((300, 200)) < 0.08)).sample(frac=1, random_state=0)
TABLE["rating"] += 0.05 * RNG.standard_normal(len(TABLE))
RATINGS = convert_table(TABLE)
NEW_TABLE = create_table([300] * 10, np.arange(5, 200, 20))
FITS = {
    "complete": lambda: st.complete(RATINGS),
    "cp": lambda: st.cp(RATINGS, 3, tol=1e-5),
    "coupled_cp": lambda: st.coupled_cp([st.DataTerm(RATINGS, KEYS)], 3, ridge=0.3, tol=1e-4),
    "solve": lambda: st.solve(RATINGS, st.Latent(weights=(1, np.inf)), 1),
}
parametrize_fits = pytest.mark.parametrize("name", FITS)


@functools.cache
def get_result(name):
    return FITS[name]()


def save_and_load(value, directory):
    st.save(directory / "value.npz", value, overwrite=True)
    return st.load(directory / "value.npz")


def test_sparse_tensor_has_entries_and_labels_of_dense_one():
    table = TABLE.assign(other=-TABLE["rating"])
    sparse, dense = (st.from_table(table, KEYS, ["rating", "other"], sparse=s) for s in (1, 0))
    assert_array_equal(sparse.to_dense(), dense.values)
    assert tuple(sparse.labels) == dense.dims
    assert all(labels.equals(dense.get_index(dim)) for dim, labels in sparse.labels.items())


def test_table_with_huge_shape_stays_sparse():
    table = pd.DataFrame({key: np.arange(20_000) for key in "abcde"} | {"rating": 1.0})
    assert convert_table(table, list("abcde")).shape == (20_000,) * 5


def test_duplicate_rows_require_aggregate():
    table = pd.DataFrame({"user": "a", "item": ["x", "y", "x"], "rating": [1, 2, 5]})
    with pytest.raises(ValueError, match="user=a, item=x"):
        convert_table(table)
    assert convert_table(table, aggregate="last").values.tolist() == [5, 2]


@pytest.mark.parametrize(
    ("labels", "message"),
    [({"a": ["x"]}, "lengths"), ({"a": ["x"], "b": ["y", "y"]}, "repeats 'y'")],
)
def test_invalid_labels_are_rejected(labels, message):
    with pytest.raises(ValueError, match=message):
        st.SparseTensor([[0, 0]], [1], (1, 2), labels=labels)


@parametrize_fits
def test_top_k_by_label_matches_dense_argsort(name):
    result, rows = get_result(name), TABLE[TABLE["user"] == "u7"]
    fibre = result.tensor.sel(user="u7").to_series().drop(rows["item"])
    expected = fibre.sort_values(ascending=False, kind="stable")
    transposed_subset = convert_table(TABLE[TABLE["user"] >= "u7"], KEYS[::-1])
    dense = st.from_table(TABLE, KEYS, "rating")
    for exclude in (RATINGS, TABLE, transposed_subset, dense, [*rows["item"], "unknown"]):
        for index in (("u7", None), {"user": "u7"}):
            ids, values = result.top_k(index, 1000, exclude=exclude)
            assert ids.tolist() == expected.index.tolist()
            assert_allclose(values, expected)


@parametrize_fits
def test_predict_takes_table_of_labels(name):
    result = get_result(name)
    expected = [result.tensor.sel(user=u, item=i) for u, i in TABLE[KEYS].values[:5]]
    assert_allclose(result.predict(TABLE.head()), expected)


@parametrize_fits
def test_new_user_is_folded_in_from_ten_ratings(name):
    new_ratings = convert_table(NEW_TABLE, KEYS[::-1])
    model = get_result(name).fold_in(new_ratings, "user")
    errors = model.tensor.sel(user="u300").values - TRUTH[300]
    assert np.sqrt(np.mean(errors**2)) < 0.5 * np.std(TRUTH[300] - TRUTH.mean(0))
    ids, _ = model.top_k({"user": "u300"}, 1000, exclude=new_ratings)
    assert set(ids) == set(ITEMS) - set(NEW_TABLE["item"])


@parametrize_fits
def test_labels_survive_save_and_pickle(name, tmp_path):
    result = get_result(name)
    new_user = result.fold_in(convert_table(NEW_TABLE), "user")
    for value, table, user in ((result, TABLE, "u7"), (new_user, NEW_TABLE, "u300")):
        for restored in (save_and_load(value, tmp_path), pickle.loads(pickle.dumps(value))):
            assert_array_equal(restored.top_k((user, None), 5)[0], value.top_k((user, None), 5)[0])
            assert_allclose(restored.predict(table), value.predict(table))


@pytest.mark.parametrize(
    "ids",
    [
        ["b", "a", "é"],
        [30, 2, 1],
        pd.Categorical(["x", "z", "y"], ["z", "y", "x"]),
        pd.to_datetime(["2024-01-01", "2024-01-02", "2024-03-01"]).tz_localize("Europe/Oslo"),
    ],
    ids=["text", "integers", "categorical", "times"],
)
def test_ids_of_any_type_are_labels(ids, tmp_path):
    table = pd.DataFrame({"user": ids, "item": ids}).iloc[[0, 1, 2] * 3].reset_index(drop=True)
    table["user"] = table["user"].array[np.repeat([0, 1, 2], 3)]
    table["rating"] = np.outer([1, 2, 3], [1, 3, 2]).ravel()
    original = convert_table(table)
    for data in (save_and_load(original, tmp_path), pickle.loads(pickle.dumps(original))):
        assert all(data.labels[dim].tolist() == original.labels[dim].tolist() for dim in KEYS)
        model = st.cp(data, 1)
        assert model.top_k((ids[1], None), 2)[0].tolist() == [ids[1], ids[2]]
        assert model.top_k((ids[1], None), 3, exclude=table[:5])[0].tolist() == [ids[2]]
        assert_allclose(model.predict(table), table["rating"])


def test_table_file_has_labels_as_keys(tmp_path):
    st.save(tmp_path / "ratings.parquet", RATINGS)
    table = pd.read_parquet(tmp_path / "ratings.parquet").merge(TABLE, on=KEYS)
    assert len(table) == len(TABLE)
    assert_array_equal(table["value"], table["rating"])


def test_uneven_time_labels_keep_data_sparse():
    times = pd.to_datetime(np.arange(200) ** 2, unit="D")
    data = RATINGS.with_labels({"user": range(300), "time": times})
    assert isinstance(st.complete(data, refine=False), st.SparseEstimate)


def test_clipped_scores_keep_order_of_model():
    estimate = get_result("complete").unlabelled
    indices, values = estimate.top_k((7, None), 20, exclude=RATINGS)
    model = dataclasses.replace(estimate.model, upper=values[-1:])
    clipped = dataclasses.replace(estimate, model=model)
    clipped_indices, clipped_values = clipped.top_k((7, None), 10, exclude=RATINGS)
    assert_array_equal(clipped_values, values[-1])
    assert_array_equal(clipped_indices, indices[:10])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.top_k(("nobody", None), 1), ValueError, "index.*'nobody'.*'user'"),
        (lambda m: m.top_k((7, None), 1), ValueError, "unknown label 7"),
        (lambda m: m.top_k({"person": "u7"}, 1), ValueError, "all but one"),
        (lambda m: m.top_k(("u7", None), 1, candidates=["x"]), ValueError, "candidates.*'x'"),
        (lambda m: m.top_k(("u7", None), 1, exclude="i1"), TypeError, "collection"),
        (lambda m: m.top_k(("u7", None), 1, exclude=TABLE[["user"]]), ValueError, "columns"),
        (lambda m: m.predict(NEW_TABLE), ValueError, "coords.*'u300'"),
        (lambda m: m.fold_in(convert_table(NEW_TABLE), "item"), ValueError, "data.*'u300'"),
        (lambda m: m.fold_in(NEW_TABLE, "user"), TypeError, "from_table"),
    ],
)
def test_invalid_labels_in_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(get_result("cp"))


def test_cp_of_data_array_takes_labels_or_positions():
    model = st.cp(st.from_table(TABLE, KEYS, "rating"), 1)
    positions, _ = model.top_k((7, None), 3)
    assert_array_equal(model.top_k(("u7", None), 3)[0], ITEMS[positions])


def test_coupled_terms_are_joined_by_label():
    side_table = pd.DataFrame({"item": ["new", "i3", "i1"], "genre": "g", "rating": [3, 2, 1]})
    side = convert_table(side_table, ["genre", "item"])
    groups = pd.Series({item: None for item in ITEMS[::-1]} | {"new": "g", "i3": "g"})
    terms = [st.DataTerm(RATINGS, KEYS), st.DataTerm(side, ["genre", "item"])]
    options = {"ridge": 1, "tol": 0, "max_iter": 5}
    model = st.coupled_cp([*terms, st.GroupMeanTerm("genre", "item", groups)], 2, **options)

    side_entries = st.SparseTensor([[0, 200], [0, 3], [0, 1]], [3, 2, 1], (1, 201))
    plain_terms = [
        st.DataTerm(st.SparseTensor(RATINGS.coords, RATINGS.values, (300, 201)), KEYS),
        st.DataTerm(side_entries, ["genre", "item"]),
        st.GroupMeanTerm("genre", "item", np.isin(np.arange(201), [3, 200]) - 1),
    ]
    expected = st.coupled_cp(plain_terms, 2, **options)
    assert model["item"].get_index("item").tolist() == [*ITEMS, "new"]
    assert_allclose(model["item"], expected["item"])
    assert_allclose(
        model.predict(side_table, term=1), expected.predict(side_entries.coords[::-1], 1)
    )
    assert "new" in model.top_k(("u7", None), 1000, exclude=RATINGS)[0].tolist()
    assert model.to_cp(1).tensor.dims == ("genre", "item")
