import numpy as np
import pytest
import schatten as st
import tensorly
from numpy.testing import assert_allclose
from schatten.datasets import add_noise, hide, random_tucker
from support.factor_samples import compute_observed_error
from support.samples import make_noisy_tensor
from tensorly.decomposition import tucker


@pytest.fixture(scope="module")
def indian_pines():
    return np.array(tensorly.datasets.load_indian_pines().tensor[:60, :50, ::4], float)


@pytest.mark.parametrize("shape", [(30, 20, 10), (300, 9, 8), (9, 400, 3), (10, 9, 8, 7)])
def test_error_is_at_most_that_of_tensorly(shape):
    data = make_noisy_tensor(shape, rank=3, sigma=0.5)
    model = st.tucker(data, 3)
    assert model.relative_error == pytest.approx(
        compute_observed_error(tensorly.tucker_to_tensor(model), data)
    )
    assert model.relative_error <= 1.00001 * compute_observed_error(
        tucker(data, model.ranks).to_tensor(), data
    )
    for factor in model.factors:
        assert_allclose(factor.T @ factor, np.eye(3), atol=1e-12)


def test_matches_tensorly_on_real_data_and_accepts_its_model_as_init(indian_pines):
    reference_model = tucker(indian_pines, (8, 8, 4))
    error = compute_observed_error(reference_model.to_tensor(), indian_pines)
    assert st.tucker(indian_pines, (8, 8, 4)).relative_error <= 1.0001 * error
    assert st.tucker(
        indian_pines, init=reference_model, max_iter=0
    ).relative_error == pytest.approx(error)


def test_truncated_hosvd_of_a_matrix_is_its_svd():
    data = make_noisy_tensor((200, 15))
    u, s, vt = np.linalg.svd(data, full_matrices=False)
    assert_allclose(st.tucker(data, 4, max_iter=0).tensor, u[:, :4] * s[:4] @ vt[:4], atol=1e-10)


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("max_error", [0.1, 0.05])
def test_max_error_is_met_with_small_core(indian_pines, max_error, missing_rate):
    data = hide(indian_pines, missing_rate)
    model = st.tucker(data, max_error=max_error, tol=1e-3)
    assert 0.7 * max_error < compute_observed_error(model.tensor, data) <= max_error
    assert model.core.size < data.size / 20


def test_max_error_below_gram_precision_is_met():
    data = add_noise(random_tucker((20, 18, 16), (2, 3, 4), rms=1), 1e-12)
    model = st.tucker(data, max_error=1e-10)
    assert model.ranks == (2, 3, 4) and compute_observed_error(model.tensor, data) <= 1e-10


def test_fit_with_missing_entries_is_stationary():
    data = make_noisy_tensor((20, 18, 16), rank=3, missing_rate=0.7)
    model = st.tucker(data, 3, tol=1e-13)
    assert model.relative_error == pytest.approx(compute_observed_error(model.tensor, data))
    residual = np.nan_to_num(data - model.tensor)
    for k in range(3):
        gradient = tensorly.tenalg.multi_mode_dot(residual, model.factors, skip=k, transpose=True)
        assert np.abs(tensorly.unfold(gradient, k) @ tensorly.unfold(model.core, k).T).max() < 1e-3
    assert st.tucker(data, init=model).n_iter == 1


@pytest.mark.parametrize(("sigma", "missing_rate"), [(0, 0), (0.5, 0), (0, 0.5), (0.2, 0.5)])
def test_rank_search_finds_true_ranks(sigma, missing_rate):
    truth = random_tucker((30, 25, 20), (5, 4, 3), rms=1)
    model = st.tucker(hide(add_noise(truth, sigma), missing_rate))
    assert model.ranks == (5, 4, 3)
    assert compute_observed_error(model.tensor, truth) < 1e-9 + sigma / 3


def test_rank_above_product_of_other_ranks_gives_orthonormal_factor():
    model = st.tucker(make_noisy_tensor(), (9, 2, 2))
    assert model.relative_error == pytest.approx(
        st.tucker(make_noisy_tensor(), (4, 2, 2)).relative_error
    )
    assert_allclose(model.factors[0].T @ model.factors[0], np.eye(9), atol=1e-12)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: st.tucker(x, (2, 11, 2)), ValueError, r"ranks\[1\]=11.*largest possible is 10"),
        (lambda x: st.tucker(x, (2, 2)), ValueError, "one entry for each mode"),
        (lambda x: st.tucker(x, 2, max_error=0.1), ValueError, "max_error=0.1 chooses"),
        (lambda x: st.tucker(x, max_error=-1), ValueError, "max_error=-1"),
        (lambda x: st.tucker(x, 3, init=st.tucker(x, 2)), ValueError, "those of init"),
        (lambda x: st.tucker(x, init=st.tucker(x[:5], 2)), ValueError, "factors of init"),
        (
            lambda x: st.tucker(st.SparseTensor([[0, 0]], [1], (10**5,) * 2), 1),
            ValueError,
            "to_dense",
        ),
        (lambda x: st.tucker(x, 2, modes=(0, 0)), ValueError, "none twice"),
        (lambda x: st.tucker(x, max_error=0.1, modes=0), ValueError, "requires modes=None"),
        (lambda x: st.tucker(x, modes=0, init=st.tucker(x, 2)), ValueError, "must be the identity"),
        (lambda x: st.tucker(x + 1j, 2, nonnegative=True), ValueError, "requires real data"),
    ],
)
def test_rejects_invalid_options(call, error, message):
    with pytest.raises(error, match=message):
        call(make_noisy_tensor())
