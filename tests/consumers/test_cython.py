import importlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import schatten as st
from support.factor_samples import make_factor_data
from support.operator_samples import make_regression
from support.samples import NORMS, draw_complex, make_noisy_tensor


@pytest.fixture(scope="module")
def consumer(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cython")
    shutil.copy(Path(__file__).parent / "cython" / "consumer.pyx", directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", "-O0")  # Cython's memoryviews take long to optimise
        command = [sys.executable, "-m", "Cython.Build.Cythonize", "-3", "-i", "consumer.pyx"]
        subprocess.run(command, cwd=directory, check=True)
        patch.syspath_prepend(directory)
        return importlib.import_module("consumer")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_svt_matches_python(consumer, dtype):
    x = make_noisy_tensor().astype(dtype)[::-1, :, ::2]
    out = np.empty(x.shape, dtype, order="F")
    assert consumer.threshold_mode(x, 3.0, 1, out) == 2
    np.testing.assert_array_equal(out, st.svt(x, 3.0, 1, n_threads=1))


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("norm", NORMS)
def test_concurrent_solves_match_python(consumer, norm, n_threads):
    data = np.asfortranarray(make_noisy_tensor(missing_rate=0.2))
    expected = st.solve(data, norm, 1.0, n_threads=n_threads)
    outputs = np.empty((4, *data.shape))
    with ThreadPoolExecutor(4) as pool:
        reports = list(
            pool.map(lambda out: consumer.solve(data, norm.encode(), 1.0, out, n_threads), outputs)
        )
    for out, report in zip(outputs, reports, strict=True):
        np.testing.assert_allclose(out, expected.tensor, atol=1e-6)
        assert report["converged"]
        assert report["n_iter"] == expected.n_iter
        assert report["objective"] == pytest.approx(expected.objective)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_entry_weights_alpha_and_warm_start_match_python(consumer, dtype):
    data = np.ascontiguousarray(make_noisy_tensor(), dtype)
    weights = np.broadcast_to(np.linspace(0.5, 2, data.shape[-1]), data.shape)
    options = {"entry_weights": weights, "alpha": 3.0, "n_threads": 1}
    out = st.solve(data, "latent", 1.1, **options).tensor
    expected = st.solve(data, "latent", 1.0, start=out, **options)
    assert consumer.solve_from_start(data, 1.0, weights, 3.0, out)["n_iter"] == expected.n_iter
    np.testing.assert_array_equal(out, expected.tensor)


@pytest.mark.parametrize(
    ("lam", "weight", "alpha", "start", "message"),
    [
        (1, -1, 1, 0, r"entry_weights\(1, 2, 0\)=-1"),
        (1, np.nan, 1, 0, r"entry_weights\(1, 2, 0\)=nan"),
        (1, 1, 0, 0, "alpha=0"),
        (0, 1, 1, 0, "lam > 0"),
        (1, 1, 1, np.inf, r"out\(1, 2, 0\)=inf"),
    ],
)
def test_rejects_invalid_weights_alpha_and_start(consumer, lam, weight, alpha, start, message):
    data, weights, out = np.ones((3, 2, 3, 4))
    weights[1, 2, 0], out[1, 2, 0] = weight, start
    with pytest.raises(ValueError, match=message):
        consumer.solve_from_start(data, lam, weights, alpha, out)


def test_rejects_invalid_mode(consumer):
    x = make_noisy_tensor()
    with pytest.raises(ValueError, match="mode=3: the modes are 0 to 2"):
        consumer.threshold_mode(x, 1.0, 3, x)


def test_complex_svt_matches_python(consumer):
    x = draw_complex(np.random.default_rng(0), 5, 8, 6)[::-1, :, ::2]
    out = np.empty(x.shape, complex)
    assert consumer.threshold_complex(x, 1.0, out) == 5
    np.testing.assert_array_equal(out, st.svt(x, 1.0, n_threads=1))


def test_complex_solve_matches_python(consumer):
    data = draw_complex(np.random.default_rng(0), 5, 8, 6)
    data[1, 2, 3] = np.nan
    out = np.empty_like(data)
    assert consumer.solve_complex(data, 1.0, out) == 0
    np.testing.assert_array_equal(out, st.solve(data, "overlapped", 1.0, n_threads=1).tensor)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_solve_with_matrix_matches_python(consumer, dtype):
    out = np.empty((4, 3, 3), dtype)
    matrix, data = (
        x.astype(dtype) for x in make_regression(out.shape, 30, is_complex="c" in dtype)
    )
    assert consumer.solve_regression(data, matrix, 0.1, out) == 0
    expected = st.solve(data, "overlapped", 0.1, operator=matrix, shape=out.shape, n_threads=1)
    np.testing.assert_array_equal(out, expected.tensor)


def test_solve_with_functions_matches_python_and_propagates_their_errors(consumer):
    data = make_noisy_tensor()
    out, reversed_data = np.empty(data.shape), data.ravel()[::-1].copy()
    consumer.solve_reversed(reversed_data, data.size, 1.0, out)
    np.testing.assert_allclose(out, st.solve(data, "overlapped", 1.0).tensor, atol=0.02)
    with pytest.raises(KeyError, match="negative length"):
        consumer.solve_reversed(reversed_data, -1, 1.0, out)


def make_model_data(dtype):
    data = np.asfortranarray(make_factor_data(), dtype)
    data[1, 2, 3] = np.nan
    return (
        data * np.exp(1j * np.arange(data.shape[-1])).astype(dtype)
        if data.dtype.kind == "c"
        else data
    )


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_cp_matches_python(consumer, dtype):
    data, weights = make_model_data(dtype), np.empty(2)
    factors = [np.empty((length, 2), dtype) for length in data.shape]
    report = consumer.fit_cp(data, weights, *factors, 0.1)
    expected = st.cp(data, 2, ridge=0.1)
    assert report["converged"]
    assert report["relative_error"] == pytest.approx(expected.relative_error, rel=1e-2)
    np.testing.assert_allclose(weights, expected.weights, rtol=1e-2)
    assert st.factor_match_score((weights, factors), expected) > 0.99


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_tucker_matches_python(consumer, dtype):
    data, core = make_model_data(dtype), np.empty((2, 1, 2), dtype)
    factors = [np.empty(shape, dtype) for shape in zip(data.shape, core.shape, strict=True)]
    assert consumer.fit_tucker(data, core, *factors) == 0
    expected = st.tucker(data, core.shape, n_threads=1)
    for array, expected_array in zip(
        [core, *factors], [expected.core, *expected.factors], strict=True
    ):
        np.testing.assert_array_equal(array, expected_array)


def test_rejects_rank_above_length(consumer):
    with pytest.raises(ValueError, match=r"core.shape\[0\]=3: it must be at most 2"):
        consumer.fit_tucker(np.ones((2, 2, 2)), np.ones((3, 3, 3)), *np.ones((3, 2, 3)))
