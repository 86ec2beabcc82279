import numpy as np
import pytest
import schatten as st
from scipy.ndimage import gaussian_filter
from support.factor_samples import make_cp_sample, make_spectra


def test_ignores_scatter_that_is_not_trilinear():
    data = make_spectra()[0]
    offsets = np.arange(280, 600, 8)[:, None] - np.arange(240, 460, 10)
    assert st.cp(data + 0.1 * np.exp(-((offsets / 10) ** 2)), "auto").rank == 4


def test_finds_rank_with_missing_region():
    data, _, is_scatter = make_spectra()
    assert st.cp(np.where(is_scatter, np.nan, data), "auto").rank == 4


@pytest.mark.parametrize(
    ("shape", "rank", "sigma", "missing_rate"),
    [
        ((20, 18, 16), 5, 0, 0),
        ((24, 22, 20), 11, 0.1, 0.3),
        ((30, 20, 3), 5, 0.02, 0),
        ((40, 30), 4, 0.1, 0),
    ],
)
def test_finds_true_rank(shape, rank, sigma, missing_rate):
    assert st.cp(make_cp_sample(shape, rank, sigma, missing_rate)[0], "auto").rank == rank


def test_finds_rank_of_collinear_components():
    rng = np.random.default_rng(0)
    model = st.CPModel(np.ones(4), [4 + rng.standard_normal((30, 4)) for _ in range(3)])
    assert st.cp(model.tensor + rng.standard_normal(model.shape), "auto").rank == 4


@pytest.mark.filterwarnings("ignore::schatten.ConvergenceWarning")
def test_approximates_smooth_tensor_with_moderate_rank():
    data = gaussian_filter(np.random.default_rng(0).standard_normal((24, 24, 20)), 3)
    model = st.cp(data, "auto", max_iter=100)
    assert model.rank <= 15 and model.relative_error < 0.15
