import numpy as np
import pytest
import schatten as st
from support.copy_functions import parametrize_copy_functions
from support.samples import make_layouts, make_noisy_tensor
from verifier import compute_lp_norm, compute_relative_error, compute_spectrum

SHAPES = [(30, 20), (1, 6, 5), (40, 100, 3), (7, 33, 90), (900, 4, 5), (4, 900, 5), (4, 5, 900)]


def compute_reference_svt(x, threshold, mode):
    u, s, vt = np.linalg.svd(st.unfold(x.astype(float), mode), full_matrices=False)
    return st.fold(u * np.maximum(s - threshold, 0) @ vt, mode, x.shape)


def create_matrix_with_spectrum(values, shape=(60, 500)):
    rng = np.random.default_rng(0)
    u, v = (np.linalg.qr(rng.standard_normal((n, len(values))))[0] for n in shape)
    return u * values @ v.T


@pytest.mark.parametrize("route", ["auto", "gram", "truncated", "accurate"])
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-8), (np.float32, 3e-5)])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_route_equals_the_svd(shape, dtype, tol, route):
    x = make_noisy_tensor(shape, 3).astype(dtype)
    for mode in range(x.ndim):
        for fraction in (0, 0.02, 0.4):
            threshold = fraction * compute_spectrum(x, mode)[0]
            result = st.svt(x, threshold, mode, route=route)
            assert result.dtype == dtype
            assert compute_relative_error(result, compute_reference_svt(x, threshold, mode)) < tol
        assert not st.svt(x, 1.01 * compute_spectrum(x, mode)[0], mode, route=route).any()


def test_results_are_independent_of_layout_and_scale():
    x = make_noisy_tensor((9, 8, 7))
    expected = compute_reference_svt(x, 2, 1)
    for argument in make_layouts(x).values():
        assert compute_relative_error(st.svt(argument, 2, 1), expected) < 1e-10
        assert st.schatten_norm(argument, 1) == pytest.approx(compute_spectrum(x, 1).sum())
    for scale in (1e-300, 1e-150, 1e150, 1e300):
        assert compute_relative_error(st.svt(scale * x, 2 * scale, 1) / scale, expected) < 1e-10
        assert st.schatten_norm(scale * x, 1, 3) / scale == pytest.approx(
            compute_lp_norm(compute_spectrum(x, 1), 3)
        )
    assert not st.svt(0 * x, 1).any()
    assert not st.svt(x, np.inf).any()


def test_threshold_below_gram_precision_selects_accurate_route():
    x, thresholder = (
        create_matrix_with_spectrum(np.geomspace(0.9, 0.9e-13, 40)),
        st.Thresholder(tol=1e-13),
    )
    assert np.abs(thresholder(x, 1e-10) - compute_reference_svt(x, 1e-10, 0)).max() < 1e-14
    assert (thresholder.route, thresholder.rank) == ("accurate", 30)


def test_warm_call_on_long_mode_is_truncated_and_adapts_rank():
    x, thresholder = make_noisy_tensor((500, 30, 20), 4), st.Thresholder()
    thresholder(x, 30)
    assert thresholder.route == "gram"
    perturbed = x + 0.01 * make_noisy_tensor(x.shape, 1, seed=1)
    assert (
        compute_relative_error(thresholder(perturbed, 30), compute_reference_svt(perturbed, 30, 0))
        < 1e-5
    )
    assert (thresholder.route, thresholder.rank) == ("truncated", 4)
    for other, threshold in [
        (make_noisy_tensor(x.shape, 12, seed=2), 30),
        (1e12 * x, 3e13),
        (x, 8),
        (x[:50], 9),
    ]:
        assert (
            compute_relative_error(
                thresholder(other, threshold), compute_reference_svt(other, threshold, 0)
            )
            < 1e-5
        )


@pytest.mark.parametrize("p", [1, 1.5, 2, 7, np.inf])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_schatten_norm_matches_svd(shape, p):
    for x in (
        make_noisy_tensor(shape),
        make_noisy_tensor(shape, sigma=0),
        make_noisy_tensor(shape).astype(np.float32),
    ):
        for mode in range(x.ndim):
            assert st.schatten_norm(x, mode, p) == pytest.approx(
                compute_lp_norm(compute_spectrum(x, mode), p), rel=1e-11
            )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tucker_rank_matches_known_ranks(dtype):
    x = st.datasets.random_tucker((60, 50, 40), (7, 3, 5)).astype(dtype)
    assert st.tucker_rank(x) == (7, 3, 5)
    assert st.tucker_rank(0 * x) == (0, 0, 0)
    assert st.tucker_rank(np.ones((50, 60, 70), dtype)) == (1, 1, 1)
    assert st.tucker_rank(st.datasets.add_noise(x, 1e-4)) == x.shape
    assert st.tucker_rank(st.datasets.add_noise(x, 1e-4), tol=0.01) == (7, 3, 5)


def test_tucker_rank_resolves_small_singular_values():
    assert st.tucker_rank(create_matrix_with_spectrum([1, 1e-6, 1e-11])) == (3, 3)


@pytest.mark.parametrize(
    "call", [lambda x: st.svt(x, 1), st.schatten_norm, st.tucker_rank, st.Overlapped(), st.Latent()]
)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_rejects_nonfinite_entry_with_its_index(call, value):
    x = np.ones((3, 4, 5), order="F")
    x[1, 2, 3] = x[2, 0, 0] = value
    with pytest.raises(ValueError, match=rf"x has {value} at index \(1, 2, 3\)"):
        call(x)


def test_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="threshold=-1"):
        st.svt(np.eye(2), -1)
    with pytest.raises(ValueError, match=r"p=0\.5"):
        st.schatten_norm(np.eye(2), p=0.5)
    with pytest.raises(MemoryError, match="GiB"):
        st.svt(np.broadcast_to(1.0, (10**5,) * 3), 1)


@parametrize_copy_functions
def test_thresholder_copy_keeps_options_and_has_no_warm_start(copy_function):
    x, thresholder = make_noisy_tensor((30, 500, 20), 4), st.Thresholder(1)
    expected = thresholder(x, 30)
    restored = copy_function(thresholder)
    np.testing.assert_array_equal(restored(x, 30), expected)
    thresholder(x, 30)
    assert (restored.route, thresholder.route) == ("gram", "truncated")
    accurate = copy_function(st.Thresholder(route="accurate"))
    accurate(x, 30)
    assert accurate.route == "accurate"
