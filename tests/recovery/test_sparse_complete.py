"""`complete` on COO entries, and the other calls when they receive a sparse tensor."""

import pickle

import numpy as np
import pytest
import schatten as st
import scipy.sparse
from schatten._recovery.sparse.problem import CooProblem
from support.sparse_samples import (
    OVERSIZED_SHAPE,
    compute_rms,
    dilate_coordinates,
    make_cp_evaluator,
    make_mixture_evaluator,
    make_sparse_sample,
)

BASIC = make_sparse_sample((150, 120, 6), 9000)
SAMPLES = {
    "a short mode": (BASIC, 0.06),
    "a matrix": (make_sparse_sample((400, 300), 11_000), 0.07),
    "4 modes": (make_sparse_sample((40, 30, 20, 10), 8000), 0.03),
    "a mode of length 1": (make_sparse_sample((400, 1, 300), 11_000), 0.07),
    "one entry per fibre": (make_sparse_sample((300, 300, 200), 25_000), 0.05),
    "a power law": (
        make_sparse_sample((400, 300, 10), 20_000, make_cp_evaluator(3, 0.5), skew=0.7),
        0.08,
    ),
    "no noise": (make_sparse_sample((150, 120, 6), 9000, sigma=0), 1e-5),
}


@pytest.fixture(scope="module")
def basic_estimate():
    return st.complete(BASIC.data)


@pytest.mark.parametrize("name", SAMPLES)
def test_error_is_below_noise_level(name):
    sample, max_error = SAMPLES[name]
    estimate = st.complete(sample.data)
    assert isinstance(estimate, st.SparseEstimate)
    assert sample.compute_rmse(estimate) < max_error
    assert estimate.solution.converged


def test_selects_latent_norm_for_mixture():
    sample = dilate_coordinates(
        make_sparse_sample((40, 40, 30), 14_000, make_mixture_evaluator((1, 1, 0)), sigma=0.05)
    )
    estimate = st.complete(sample.data)
    assert "refitted latent norm" in estimate.summary
    assert estimate.ranks == (1, 1, 0)
    assert sample.compute_rmse(estimate) < 0.2


def test_reports_ranks_noise_and_expected_error(basic_estimate):
    assert basic_estimate.ranks == (3, 3, 3)
    assert basic_estimate.sigma == pytest.approx(0.1, rel=0.1)
    assert basic_estimate.expected_error == pytest.approx(
        np.hypot(0.1, BASIC.compute_rmse(basic_estimate)), rel=0.1
    )
    assert "held-out entries" in repr(basic_estimate)


def test_excludes_mode_with_one_entry_per_fibre(basic_estimate):
    assert basic_estimate.solution.norm.weights[2] == np.inf


def test_observed_entries_are_unchanged_and_have_zero_error(basic_estimate):
    coords, values = BASIC.data.coords, BASIC.data.values
    for result in (
        basic_estimate.predict(coords),
        basic_estimate.tensor[tuple(coords.T)],
        *basic_estimate.interval(0.9, coords),
    ):
        np.testing.assert_array_equal(result, values)
    assert not basic_estimate.entry_errors(coords).any()
    np.testing.assert_allclose(
        basic_estimate.tensor[tuple(BASIC.coords.T)], basic_estimate.predict(BASIC.coords)
    )


def test_intervals_cover_new_observations_in_rare_and_frequent_slices():
    sample = SAMPLES["a power law"][0]
    estimate = st.complete(sample.data)
    new_values = sample.truth + 0.1 * np.random.default_rng(5).standard_normal(len(sample.truth))
    lower, upper = estimate.interval(0.9, sample.coords)
    is_rare = sample.coords[:, 0] > 250
    for mask in (is_rare, ~is_rare):
        assert np.mean(((lower <= new_values) & (new_values <= upper))[mask]) == pytest.approx(
            0.9, abs=0.05
        )
    errors = estimate.entry_errors(sample.coords)
    assert compute_rms(errors) == pytest.approx(
        compute_rms(estimate.predict(sample.coords) - new_values), rel=0.15
    )


def test_empty_slices_are_marked_and_imputed_by_mean_slice():
    sample = make_sparse_sample((150, 120, 6), 9000, make_cp_evaluator(2, 2))
    is_kept = sample.data.coords[:, 0] != 7
    data = st.SparseTensor(
        sample.data.coords[is_kept], sample.data.values[is_kept], sample.data.shape
    )
    estimate = st.complete(data)
    assert estimate.unsupported[7].all()
    assert estimate.unsupported.sum() == 120 * 6
    assert estimate.supported([[7, 0, 0], [8, 0, 0]]).tolist() == [False, True]
    assert compute_rms(estimate.tensor[7] - estimate.tensor.mean(0)) < 0.1
    errors = estimate.entry_errors()
    assert errors[7].min() > 3 * errors[8].max()


def test_detects_no_structure_in_noise():
    sample = make_sparse_sample((150, 120, 6), 9000, sigma=100)
    estimate = st.complete(sample.data)
    assert "No low-rank structure" in estimate.summary
    assert compute_rms(estimate.predict(sample.coords)) < 10


def test_huge_shape_gives_same_estimate_after_saving_and_pickling(basic_estimate, tmp_path):
    huge = dilate_coordinates(BASIC)
    estimate = st.complete(huge.data)
    st.save(tmp_path / "estimate.npz", estimate)
    for copy in (
        estimate,
        st.load(tmp_path / "estimate.npz"),
        pickle.loads(pickle.dumps(estimate)),
    ):
        np.testing.assert_array_equal(
            copy.predict(huge.coords), basic_estimate.predict(BASIC.coords)
        )
        np.testing.assert_array_equal(
            copy.interval(0.5, huge.coords), basic_estimate.interval(0.5, BASIC.coords)
        )
    for densify in (lambda: estimate.tensor, estimate.interval, estimate.to_tucker):
        with pytest.raises(MemoryError, match="GiB"):
            densify()


def test_memory_is_independent_of_empty_slices(basic_estimate):
    wide = dilate_coordinates(BASIC, (10**12, 120, 6))
    assert wide.compute_rmse(st.complete(wide.data)) == BASIC.compute_rmse(basic_estimate)


@pytest.mark.parametrize("scale", [1e-150, 1e-6, 1e150])
def test_result_is_scale_equivariant(basic_estimate, scale):
    estimate = st.complete(BASIC.map_values(lambda x: scale * x).data)
    assert (
        compute_rms(estimate.predict(BASIC.coords) / scale - basic_estimate.predict(BASIC.coords))
        < 0.01
    )
    assert estimate.expected_error / scale == pytest.approx(basic_estimate.expected_error, rel=0.02)
    assert estimate.ranks == basic_estimate.ranks


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e5), (np.float32, 100)])
def test_offset_does_not_increase_error(basic_estimate, dtype, offset):
    sample = BASIC.map_values(lambda x: (x + offset).astype(dtype))
    estimate = st.complete(sample.data)
    assert estimate.predict(sample.coords).dtype == estimate.entry_errors().dtype == dtype
    assert sample.compute_rmse(estimate) < 1.1 * BASIC.compute_rmse(basic_estimate)


def test_standardizes_variables_in_different_units(basic_estimate):
    units = 10.0 ** np.arange(-6, 12, 3)
    coords = BASIC.data.coords
    values = (BASIC.data.values + 5) * units[coords[:, 2]]
    estimate = st.complete(st.SparseTensor(coords, values, BASIC.data.shape))
    imputed_values = estimate.predict(BASIC.coords) / units[BASIC.coords[:, 2]] - 5
    assert compute_rms(imputed_values - BASIC.truth) < 1.3 * BASIC.compute_rmse(basic_estimate)
    np.testing.assert_allclose(estimate.expected_error / units, 0.11, rtol=0.4)


@pytest.mark.parametrize("count", [1, 2, 10, 500])
@pytest.mark.parametrize("value", [0.0, 0.1, -3e8])
def test_constant_entries_give_constant_predictions(value, count):
    data = st.SparseTensor(BASIC.data.coords[:count], np.full(count, value), OVERSIZED_SHAPE)
    np.testing.assert_array_equal(st.complete(data).predict(BASIC.coords), value)


@pytest.mark.parametrize("count", [2, 3, 12, 40])
def test_few_entries_give_bounded_predictions(count):
    data = st.SparseTensor(BASIC.data.coords[:count], BASIC.data.values[:count], OVERSIZED_SHAPE)
    estimate = st.complete(data)
    assert np.abs(estimate.predict(BASIC.coords)).max() <= 2 * np.abs(data.values).max()
    assert np.isfinite(estimate.interval(0.9, BASIC.coords)).all()


def test_imputed_values_respect_bounds_and_sign_of_data():
    imputed_values = st.complete(BASIC.data, bounds=(-0.5, None)).predict(BASIC.coords)
    assert imputed_values.min() == -0.5
    assert st.complete(BASIC.map_values(lambda x: np.maximum(x, 0)).data).tensor.min() == 0


def test_convex_problem_uses_arguments():
    norm = st.Latent(weights=(1, 2, np.inf))
    estimate = st.complete(BASIC.data, norm=norm, lam=1.5, refine=False)
    assert (estimate.solution.norm, estimate.solution.lam) == (norm, 1.5)
    expected = st.solve(BASIC.data, norm, 1.5).predict(BASIC.coords)
    assert compute_rms(estimate.predict(BASIC.coords) - expected) < 0.02
    with pytest.raises(ValueError, match="refine=True"):
        estimate.interval()
    estimate = st.complete(BASIC.data, modes=[1], sigma=0.1)
    assert (estimate.sigma, estimate.solution.ranks[::2]) == (0.1, (0, 0))
    assert BASIC.compute_rmse(st.complete(BASIC.data, refine=False)) < 0.3


def test_small_well_observed_tensor_uses_dense_models():
    data = make_sparse_sample((14, 12, 10), 900).data
    np.testing.assert_array_equal(st.complete(data).tensor, st.complete(data.to_dense()).tensor)


@pytest.mark.parametrize(
    "options",
    [{"norm": "overlapped"}, {"ordered": [0]}, {"mask": True}, {"sigma": [1, 2]}, {"lam": 0}],
    ids=lambda options: next(iter(options)),
)
def test_rejects_dense_only_option_for_huge_shape(options):
    with pytest.raises(ValueError, match=r"needs the dense tensor.*16,763.8 GiB"):
        st.complete(dilate_coordinates(BASIC).data, **options)


@pytest.mark.parametrize(
    "options", [{"sigma": -1}, {"lam": -1}, {"modes": [3]}, {"bounds": (1, 0)}, {"seed": -1}]
)
def test_rejects_invalid_option_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        st.complete(BASIC.data, **options)


@pytest.mark.parametrize("estimate", [st.denoise, st.robust_pca])
def test_other_recovery_calls_densify_only_small_tensor(estimate):
    sample = make_sparse_sample((10, 9, 8), 500)
    expected = estimate(sample.data.to_dense()).tensor
    np.testing.assert_array_equal(estimate(sample.data).tensor, expected)
    with pytest.raises(ValueError, match=f"{estimate.__name__} needs the dense tensor.*GiB"):
        estimate(dilate_coordinates(sample).data)


@pytest.mark.parametrize("call", [st.tucker_rank, st.Latent(), lambda x: st.svt(x, 1), np.asarray])
def test_dense_only_calls_suggest_to_dense(call):
    with pytest.raises(TypeError, match=r"to_dense\(\)"):
        call(dilate_coordinates(BASIC).data)


def test_tucker_suggests_to_dense_for_a_large_tensor_with_missing_entries():
    with pytest.raises(ValueError, match=r"GiB.*to_dense\(\)"):
        st.tucker(dilate_coordinates(BASIC).data)


def test_multithreaded_result_is_deterministic():
    sample = make_sparse_sample((400, 300, 6), 40_000, make_cp_evaluator(2))
    first, second = (st.complete(sample.data, n_threads=2).predict(sample.coords) for _ in "12")
    np.testing.assert_array_equal(first, second)


DENSE = 5 + st.datasets.random_tucker((12, 10, 8), 2, rms=1)
IS_STORED = ~np.isnan(st.datasets.hide(DENSE, 0.2))
WITH_ZEROS = np.where(IS_STORED, DENSE, 0)


@pytest.mark.parametrize(
    ("data", "mask"),
    [
        (scipy.sparse.coo_array(WITH_ZEROS), None),
        (scipy.sparse.coo_array(WITH_ZEROS), True),
        (scipy.sparse.csr_array(WITH_ZEROS[0]), None),
        (st.SparseTensor(BASIC.data.coords, BASIC.data.values, OVERSIZED_SHAPE, "zero"), None),
    ],
)
def test_rejects_implicit_zeros_without_missing_entries(data, mask):
    with pytest.raises(ValueError, match=r'SparseTensor\.from_scipy\(x, absent="missing"\)'):
        st.complete(data, mask=mask)


def test_imputes_absent_entries_of_scipy_array_if_marked_missing():
    array, expected = scipy.sparse.coo_array(WITH_ZEROS), st.complete(DENSE, mask=IS_STORED).tensor
    np.testing.assert_array_equal(st.complete(array, mask=IS_STORED).tensor, expected)
    converted = st.SparseTensor.from_scipy(array, absent="missing")
    np.testing.assert_array_equal(st.complete(converted).tensor, expected)


def test_imputes_stored_nan_of_scipy_array_and_keeps_zeros():
    data = st.datasets.hide(WITH_ZEROS, 0.1, seed=1)
    estimate = st.complete(scipy.sparse.coo_array(data))
    np.testing.assert_array_equal(estimate.tensor, st.complete(data).tensor)


def test_scipy_array_without_absent_entries_is_unchanged():
    np.testing.assert_array_equal(st.complete(scipy.sparse.coo_array(DENSE)).tensor, DENSE)


def test_data_of_whole_fibres_are_calibrated_on_whole_fibres():
    rng = np.random.default_rng(0)
    signal = st.datasets.random_tucker((80, 70, 12), 2, rms=1)
    truth = signal + 0.3 * rng.standard_normal((80, 70, 1)) * np.linspace(-1, 2, 12)
    mask = np.broadcast_to(rng.random((80, 70, 1)) < 0.09, truth.shape)
    estimate = st.complete(st.SparseTensor(np.argwhere(mask), truth[mask], truth.shape))
    error = compute_rms((estimate.tensor - truth)[~mask & ~estimate.unsupported])
    assert estimate.expected_error == pytest.approx(error, rel=0.35)


def test_selection_on_a_crop_keeps_the_accuracy_with_fewer_fits(monkeypatch):
    sample, stages = make_sparse_sample((500, 400, 6), 80_000), []
    expected = sample.compute_rmse(st.complete(sample.data, progress=stages.append))
    fit_count = sum("after rank" in stage.name for stage in stages)
    stages.clear()
    monkeypatch.setattr(CooProblem, "first_crop_size", 9000)
    estimate = st.complete(sample.data, progress=stages.append)
    names = [stage.name for stage in stages]
    assert names.count("fitting slice offsets") == 2
    full_size_names = names[len(names) - names[::-1].index("fitting slice offsets") :]
    assert sum("after rank" in name for name in full_size_names) < fit_count
    assert sample.compute_rmse(estimate) < 1.05 * expected


def test_convex_solution_is_in_the_units_of_the_data():
    expected, solution = (
        st.complete(BASIC.map_values(lambda x, s=scale: s * x).data, lam=1.5 * scale).solution
        for scale in (1, 1e20)
    )
    assert solution.lam == 1.5e20
    differences = solution.predict(BASIC.coords) / 1e20 - expected.predict(BASIC.coords)
    assert compute_rms(differences) < 0.02
