import pickle

import numpy as np
import pandas as pd
import pytest
import schatten as st
from numpy.testing import assert_allclose, assert_array_equal
from tensorly.decomposition import parafac2
from tensorly.parafac2_tensor import parafac2_to_slices


def make_slices(sigma=0.0, row_counts=(8, 30, 12, 25, 40, 9, 17, 20), rank=3):
    """Return slices with 15 columns, and their true A and C."""
    rng = np.random.default_rng(0)
    a, b, c = (
        0.2 + rng.random((len(row_counts), rank)),
        np.eye(rank) + 0.2,
        rng.random((15, rank)) ** 2,
    )
    slices = []
    for row, count in zip(a, row_counts, strict=True):
        projection = np.linalg.qr(rng.standard_normal((count, rank)))[0]
        slices.append(projection @ (b * row) @ c.T + sigma * rng.standard_normal((count, 15)))
    return slices, (None, [a, c])


@pytest.mark.parametrize("missing_rate", [0, 0.1])
@pytest.mark.parametrize("nonnegative", [(), (0, 2)])
def test_recovers_exact_model(missing_rate, nonnegative):
    slices, truth = make_slices()
    data = [st.datasets.hide(matrix, missing_rate) for matrix in slices]
    weights, (a, _, c), projections = model = st.parafac2(
        data, 3, nonnegative=nonnegative, n_starts=2
    )
    assert model.converged and (np.diff(weights) <= 0).all()
    assert_allclose(np.vstack(model.slices), np.vstack(slices), atol=1e-6)
    assert st.factor_match_score((None, [a, c]), truth, use_weights=False) > 0.9999
    assert not nonnegative or min(a.min(), c.min()) >= 0
    for projection in projections:
        assert_allclose(projection.T @ projection, np.eye(3), atol=1e-12)


def test_matches_tensorly():
    slices, sweeps = make_slices(0.02)[0], []
    model, data = st.parafac2(slices, 3, progress=sweeps.append), np.vstack(slices)
    assert_allclose(np.vstack(parafac2_to_slices(model)), np.vstack(model.slices), atol=1e-12)
    errors = [
        np.linalg.norm(np.vstack(parafac2_to_slices(fitted)) - data) / np.linalg.norm(data)
        for fitted in (model, parafac2(slices, 3, init="svd", random_state=0))
    ]
    assert errors[0] <= 1.0001 * errors[1]
    assert model.relative_error == pytest.approx(errors[0])
    assert np.diff([sweep.relative_error for sweep in sweeps]).max() < 1e-12


def test_fits_shifted_peaks_that_cp_cannot():
    rng, times = np.random.default_rng(0), np.arange(80)[:, None]
    spectra = rng.random((12, 2))
    data = np.array([
        np.exp(-(((times - [32, 42] - shift) / 4) ** 2)) * (0.5 + rng.random(2)) @ spectra.T
        for shift in rng.uniform(-8, 8, 10)
    ])  # fmt: skip
    assert st.parafac2(data, 2, nonnegative=(0, 2), n_starts=2).relative_error < 1e-4
    assert st.cp(data, 2, tol=1e-4).relative_error > 0.3


def test_pads_tensor_and_round_trips(tmp_path):
    slices = [matrix.astype(np.float32) for matrix in make_slices(0.02)[0]]
    slices[1][:] = 0
    model = st.parafac2(slices, 3, tol=1e-4)
    assert model.tensor.dtype == np.float32 and len(model) == 3
    assert np.isnan(model.tensor[0, 8:]).all() and not model.tensor[1, :30].any()
    st.save(tmp_path / "model.npz", model)
    for copy in (st.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(np.asarray(copy), model.tensor, strict=True)


def test_aligns_columns_of_data_frames():
    frames = [
        pd.DataFrame(matrix, columns=list("abcdefghijklmno")) for matrix in make_slices(0.02)[0]
    ]
    expected = st.parafac2(frames, 2).tensor
    frames[3] = frames[3].iloc[:, ::-1]
    assert_allclose(st.parafac2(frames, 2).tensor, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("slices", "options", "message"),
    [
        ([np.ones((3, 4)), np.ones((3, 5))], {}, r"slices\[1\] has shape \(3, 5\)"),
        ([np.ones((3, 4)), np.ones((1, 4))], {}, r"rank=2 is too large: slices\[1\] has 1 rows"),
        ([], {}, "no observed entry"),
        ([np.ones((3, 4))], {"nonnegative": 1}, "only 0 and 2"),
    ],
)
def test_rejects_invalid_arguments(slices, options, message):
    with pytest.raises(ValueError, match=message):
        st.parafac2(slices, 2, **options)
