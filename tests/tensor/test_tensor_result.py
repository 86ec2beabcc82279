"""Every result and model converts to its tensor, and can be pickled and copied."""

import numpy as np
import pytest
import schatten as st
from numpy.testing import assert_array_equal
from support.copy_functions import parametrize_copy_functions
from support.factor_samples import make_cp_sample, to_sparse_tensor

DATA = make_cp_sample((8, 7, 6), 2, sigma=0.1)[0]
RESULT_FACTORIES = {
    "overlapped Solution": lambda: st.solve(DATA, "overlapped", 1),
    "latent Solution": lambda: st.solve(DATA, "latent", 1, certificate=True),
    "SparseSolution": lambda: st.solve(to_sparse_tensor(DATA), "latent", 1),
    "Estimate": lambda: st.denoise(DATA),
    "CPModel": lambda: st.cp(DATA, 2),
    "TuckerModel": lambda: st.tucker(DATA, 2),
    "CoupledModel": lambda: st.coupled_cp([st.DataTerm(DATA, "abc")], 2),
}


@pytest.fixture(params=RESULT_FACTORIES)
def result(request):
    return RESULT_FACTORIES[request.param]()


def test_asarray_returns_tensor_without_copy(result):
    assert np.asarray(result) is result.tensor
    assert np.asarray(result, copy=False) is result.tensor


def test_array_copies_tensor(result):
    array = np.array(result)
    assert_array_equal(array, result.tensor, strict=True)
    assert not np.shares_memory(array, result.tensor)


def test_asarray_converts_dtype_unless_copy_is_false(result):
    expected = result.tensor.astype(np.float32)
    assert_array_equal(np.asarray(result, np.float32), expected, strict=True)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(result, np.float32, copy=False)


@parametrize_copy_functions
def test_copy_has_same_tensor_and_components(result, copy_function):
    restored = copy_function(result)
    assert (type(restored), repr(restored)) == (type(result), repr(result))
    assert_array_equal(restored.tensor, result.tensor, strict=True)
    if isinstance(result, st.Solution) and isinstance(result.norm, st.Latent):
        assert_array_equal(list(restored.components), list(result.components), strict=True)
