import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_noise, add_outliers, hide, random_mixture, random_tucker


def test_random_tucker_has_requested_ranks_and_rms():
    x = random_tucker((30, 20, 25), (10, 8, 9))
    assert st.tucker_rank(x) == (10, 8, 9)
    assert np.sum(x**2) == pytest.approx(720, rel=0.2)
    assert np.mean(random_tucker((6, 5, 4), 2, rms=3) ** 2) == pytest.approx(9)
    with pytest.raises(ValueError, match="largest possible is 5"):
        random_tucker((6, 5), (2, 7))


def test_each_component_of_a_mixture_is_low_rank_in_its_own_mode():
    x, components = random_mixture((8, 7, 6), (2, 0, 3))
    np.testing.assert_array_equal(sum(components), x)
    assert [st.tucker_rank(component) for component in components] == [
        (2, 7, 6),
        (0, 0, 0),
        (8, 7, 3),
    ]


def test_noise_missing_entries_and_outliers_have_requested_independent_rates():
    x = np.zeros((100, 100, 10))
    assert add_noise(x, 0.5).std() == pytest.approx(0.5, rel=0.02)
    missing_mask, outlier_mask = np.isnan(hide(x, 0.3)), add_outliers(x, 0.2, 5) != 0
    assert [
        missing_mask.mean(),
        outlier_mask.mean(),
        (missing_mask & outlier_mask).mean(),
    ] == pytest.approx([0.3, 0.2, 0.06], rel=0.05)
    assert not x.any()
