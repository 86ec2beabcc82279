"""Every public function and an instance of every public class survive pickling and deep copying."""

import dataclasses
import functools
import inspect
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pytest
import schatten as st
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support.copy_functions import parametrize_copy_functions

SHAPE = (8, 7, 6)
COMPLETE_DATA = st.datasets.add_noise(5 + st.datasets.random_tucker(SHAPE, 1, rms=1), 0.05)
DATA = st.datasets.hide(COMPLETE_DATA, 0.2)
TIMES = pd.date_range("2024-10-27", periods=SHAPE[0], freq="h", tz="Europe/Berlin")
LABELLED_DATA = xr.DataArray(DATA, {"time": TIMES}, ("time", "y", "x"), "heat", {"units": "K"})
COORDS = np.argwhere(~np.isnan(DATA))
MODULES = [st, st.losses, st.theory, st.datasets, st.plot, st.estimators]
PUBLIC_OBJECTS = [getattr(module, name) for module in MODULES for name in module.__all__]


def make_sparse_tensor(shape=SHAPE):
    return st.SparseTensor(COORDS, DATA[tuple(COORDS.T)], shape)


def record_sweep():
    sweeps = []
    st.cp(DATA, 1, progress=sweeps.append)
    return sweeps[0]


DENSE_RESULTS = {
    st.Solution: lambda data: st.solve(data, "latent", 1, certificate=True),
    st.Estimate: st.complete,
    st.CPModel: lambda data: st.cp(data, 1),
    st.TuckerModel: lambda data: st.tucker(data, 2),
}
RECORDS = {kind: functools.partial(fit, DATA) for kind, fit in DENSE_RESULTS.items()} | {
    st.CoupledModel: lambda: st.coupled_cp([st.DataTerm(DATA, "abc")], 1),
    st.Parafac2Model: lambda: st.parafac2(DATA, 1),
    st.FoldedInModel: lambda: st.cp(DATA, 1).fold_in(DATA[:2], 0),
    st.ComplexEstimate: lambda: st.complete(DATA * (1 + 2j)),
    st.SparseTensor: make_sparse_tensor,
    st.SparseSolution: lambda: st.solve(make_sparse_tensor(), "latent", 1, certificate=True),
    st.SparseEstimate: lambda: st.complete(make_sparse_tensor((8, 7, 600))),
    st.Certificate: lambda: st.solve(DATA, "overlapped", 1, certificate=True).certificate,
    st.Record: lambda: st.solve(DATA, "overlapped", 1).history[-1],
    st.Sweep: record_sweep,
    st.Latent: lambda: st.Latent(2, 1, [1, 2, np.inf]),
    st.Overlapped: lambda: st.Overlapped(weights="scaled"),
    st.Tubal: lambda: st.Tubal("fft", differences=(0, 1)),
    st.DataTerm: lambda: st.DataTerm(DATA, "abc", 2, COMPLETE_DATA > 4),
    st.HierarchyTerm: lambda: st.HierarchyTerm("a", [-1, 0], 2),
    st.GroupMeanTerm: lambda: st.GroupMeanTerm("a", "b", [0, 0, 1]),
    st.theory.Identifiability: lambda: st.theory.identifiability([COMPLETE_DATA] * 3),
    st.losses.Huber: lambda: st.losses.Huber(2),
    **{loss: loss for loss in (st.losses.Loss, st.losses.Squared, st.losses.Absolute)},
    **{loss: loss for loss in (st.losses.Logistic, st.losses.Poisson)},
}
OPERATORS = {
    st.Prox: lambda: st.Prox("overlapped", SHAPE, tol=1e-12),
    st.Thresholder: lambda: st.Thresholder(1, tol=1e-12),
}
ESTIMATORS = [getattr(st.estimators, name) for name in st.estimators.__all__]
TRANSFORMERS = [kind for kind in ESTIMATORS if hasattr(kind, "transform")]
WARNINGS = [st.ConvergenceWarning, st.EmptySliceWarning]


def assert_fields_equal(actual, expected):
    if dataclasses.is_dataclass(expected):
        assert type(actual) is type(expected)
        for field in dataclasses.fields(expected):
            if (type(expected), field.name) == (st.ComplexEstimate, "solution"):
                continue  # It raises ValueError.
            assert_fields_equal(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, Sequence) and not isinstance(expected, str):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_fields_equal(actual_item, expected_item)
    else:
        assert_array_equal(actual, expected, strict=True)


def test_every_public_class_is_covered():
    public_classes = set(filter(inspect.isclass, PUBLIC_OBJECTS))
    assert public_classes == {*RECORDS, *OPERATORS, *ESTIMATORS, *WARNINGS}


@parametrize_copy_functions
def test_functions_and_classes_are_copied_by_reference(copy_function):
    assert [v for v in filter(callable, PUBLIC_OBJECTS) if copy_function(v) is not v] == []


@parametrize_copy_functions
@pytest.mark.parametrize("kind", RECORDS)
def test_copy_has_equal_fields(kind, copy_function):
    value = RECORDS[kind]()
    assert type(value) is kind
    assert_fields_equal(copy_function(value), value)


@parametrize_copy_functions
@pytest.mark.parametrize("kind", DENSE_RESULTS)
def test_copy_of_labelled_result_has_labels(kind, copy_function):
    result = DENSE_RESULTS[kind](LABELLED_DATA)
    result_copy = copy_function(result)
    assert isinstance(result_copy, kind)
    xr.testing.assert_identical(result_copy.tensor, result.tensor)
    assert_array_equal(np.asarray(result_copy), result.unlabelled.tensor, strict=True)
    assert_fields_equal(result_copy.unlabelled, result.unlabelled)


@parametrize_copy_functions
@pytest.mark.parametrize("kind", OPERATORS)
def test_copy_of_used_operator_returns_same_result(kind, copy_function):
    operator = OPERATORS[kind]()
    expected = operator(COMPLETE_DATA, 1)
    assert_allclose(copy_function(operator)(COMPLETE_DATA, 1), expected, atol=1e-4)


@parametrize_copy_functions
@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_copy_of_fitted_estimator_transforms_new_samples(kind, copy_function):
    estimator = kind().fit(LABELLED_DATA[:6])
    expected = estimator.transform(LABELLED_DATA[6:])
    assert_array_equal(copy_function(estimator).transform(LABELLED_DATA[6:]), expected)


@parametrize_copy_functions
@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if kind not in TRANSFORMERS])
def test_copy_of_fitted_linear_model_predicts_the_same(kind, copy_function):
    model = kind(lam=0.1).fit(COMPLETE_DATA, np.arange(SHAPE[0]) % 2)
    assert_array_equal(copy_function(model).predict(COMPLETE_DATA), model.predict(COMPLETE_DATA))


@parametrize_copy_functions
@pytest.mark.parametrize("kind", WARNINGS)
def test_copy_of_warning_has_message(kind, copy_function):
    assert repr(copy_function(kind("message"))) == repr(kind("message"))


@parametrize_copy_functions
def test_copy_of_sparse_tensor_is_read_only(copy_function):
    tensor = copy_function(make_sparse_tensor())
    assert not tensor.coords.flags.writeable
    assert not tensor.values.flags.writeable
