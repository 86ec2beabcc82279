"""Results on slabs of unequal length match those of one process. Runs on every MPI process."""

import copy
import pickle

import h5py
import netCDF4
import numpy as np
import pytest
import schatten as st
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from schatten import distributed
from schatten.datasets import add_noise, hide, random_tucker
from verifier import verify_solution

PROCESS_INDEX, PROCESS_COUNT = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def split_unevenly(data, axis=0):
    """Split `data` along `axis` so that the slab length grows with the process index."""
    surplus = data.shape[axis] - PROCESS_COUNT
    start, stop = (
        i + surplus * i**2 // PROCESS_COUNT**2 for i in (PROCESS_INDEX, PROCESS_INDEX + 1)
    )
    return distributed.DistributedArray(data.take(range(start, stop), axis), axis)


def make_noisy_tensor(shape, ranks=3, sigma=0.1, dtype=np.float64):
    ranks = [min(ranks, n) for n in shape]
    return add_noise(random_tucker(shape, ranks, rms=1), sigma).astype(dtype)


def assert_close_in_norm(actual, expected, tol):
    assert np.linalg.norm(actual - expected) <= tol * np.linalg.norm(expected)


def assert_same_solution(data, axis, norm, lam, tol=1e-6, **options):
    expected = st.solve(data, norm, lam, tol=tol, **options)
    options = {
        k: split_unevenly(v, axis) if isinstance(v, np.ndarray) else v for k, v in options.items()
    }
    actual = distributed.solve(split_unevenly(data, axis), norm, lam, tol=tol, **options)
    assert actual.converged and actual.solver == expected.solver
    assert actual.objective == pytest.approx(expected.objective, rel=tol)
    assert actual.lower_bound <= expected.objective * (1 + 1e-9)
    assert actual.tensor.dtype == data.dtype
    assert_close_in_norm(actual.tensor.gather(), expected.tensor, 3 * np.sqrt(tol))
    return actual


# Long modes select the truncated SVD. The other shapes have a tall mode at each index, 2 or 4
# modes, a mode of length 1, or few slices.
SHAPES = [(21, 18, 16), (130, 20, 14), (90, 5, 4), (5, 90, 4), (5, 4, 90), (30, 40), (40, 30),
          (7, 6, 5, 8), (9, 1, 8), (3, 9, 8)]  # fmt: skip


@pytest.mark.parametrize("norm", ["overlapped", "latent"])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("shape", SHAPES)
def test_solve(shape, missing_rate, norm):
    assert_same_solution(hide(make_noisy_tensor(shape), missing_rate), 0, norm, 2.0, tol=1e-4)


@pytest.mark.parametrize("norm", ["overlapped", "latent"])
@pytest.mark.parametrize("axis", [1, 2])
def test_solve_float32_split_along_other_modes(axis, norm):
    assert_same_solution(
        make_noisy_tensor((24, 22, 20), dtype=np.float32), axis, norm, 3.0, tol=1e-4
    )


@pytest.mark.parametrize("norm", ["overlapped", "latent"])
def test_certificate_is_valid(norm):
    data = hide(make_noisy_tensor((12, 11, 10)), 0.2)
    actual = distributed.solve(split_unevenly(data), norm, 1.5, certificate=True)
    certificate = actual.certificate
    gathered = st.Solution(
        **vars(actual)
        | {
            "tensor": actual.tensor.gather(),
            "components": actual.components and [part.gather() for part in actual.components],
            "certificate": st.Certificate(
                certificate.point.gather(), [b.gather() for b in certificate.blocks]
            ),
        }
    )
    verify_solution(gathered, data, norm, 1.5)
    restarted = distributed.solve(split_unevenly(data), norm, 1.5, start=actual)
    assert restarted.n_iter < actual.n_iter
    assert_array_equal(
        actual.predict([[11, 0, 3], [0, 2, 1]]), gathered.predict([[11, 0, 3], [0, 2, 1]])
    )


def test_solve_with_every_option():
    data, rng = make_noisy_tensor((11, 9, 8)), np.random.default_rng(0)
    options = {"mask": rng.random(data.shape) < 0.8, "entry_weights": 1 + rng.random((11, 1, 8))}
    assert_same_solution(
        data, 0, "overlapped", 0.5, 1e-4, loss="huber", bounds=(-1, None), **options
    )
    assert_same_solution(data, 0, "latent", 1.0, 1e-4, alpha=8.0)
    assert_same_solution(data, 0, st.Overlapped(p=1.5, q=2), 1.0, 1e-4, start=data)
    assert_same_solution(hide(random_tucker((14, 13, 12), 2), 0.3), 0, "overlapped", 0, 1e-4)


@pytest.mark.parametrize("norm", ["overlapped", "latent"])
def test_solve_with_extreme_offset_scale_and_lam(norm):
    data = make_noisy_tensor((14, 9, 8))
    assert_same_solution(data + 1e5, 0, norm, 1.0)  # only QR resolves this spectrum
    assert_same_solution(data * 1e120, 0, norm, 1e120)
    assert not distributed.solve(split_unevenly(data), norm, 1e4).tensor.local.any()


def test_empty_slice_warning_refers_to_global_tensor():
    data = make_noisy_tensor((12, 9, 8))
    data[10], data[:, 2], data[:6, :, 3] = np.nan, np.nan, np.nan
    with pytest.warns(st.EmptySliceWarning, match="in slice 10 of mode 0, slice 2 of mode 1;"):
        assert (
            not distributed.solve(split_unevenly(data), "overlapped", 1.0).tensor.gather()[10].any()
        )
    with pytest.warns(st.EmptySliceWarning, match="in slice 10 of mode 0, slice 2 of mode 1;"):
        distributed.cp(split_unevenly(data), 1)


def assert_same_estimate(data, axis=0, tol=1e-4, **options):
    expected, actual = (
        st.denoise(data, **options),
        distributed.denoise(split_unevenly(data, axis), **options),
    )
    assert actual.ranks == expected.ranks
    assert_allclose(actual.sigma, expected.sigma, rtol=tol)
    assert_close_in_norm(actual.tensor.gather() - data.mean(), expected.tensor - data.mean(), tol)
    return actual


@pytest.mark.parametrize("shape", SHAPES)
def test_denoise(shape):
    assert_same_estimate(make_noisy_tensor(shape))


def test_denoise_with_options_and_unusual_data():
    data = make_noisy_tensor((24, 22, 20))
    assert_same_estimate(data.astype(np.float32), 2, 1e-3, bounds=(-2, 2))
    assert_same_estimate(data + 1e4, 1, 1e-3)
    assert_same_estimate(data, sigma=0.1, modes=[0, 2], refine=False, tol=1e-2)
    assert_same_estimate(np.random.default_rng(0).standard_normal(data.shape))
    assert assert_same_estimate(data).to_tucker().ranks == (3, 3, 3)
    sigmas = np.geomspace(0.02, 0.5, 24)[:, None, None]
    heteroscedastic = make_noisy_tensor(data.shape, sigma=0) + sigmas * np.random.default_rng(
        1
    ).standard_normal(data.shape)
    assert "differs along mode 0" in assert_same_estimate(heteroscedastic).summary
    assert_same_estimate(heteroscedastic, sigma=sigmas)


@pytest.mark.parametrize("shape", SHAPES)
def test_tucker_and_cp(shape):
    data = make_noisy_tensor(shape)
    slabs, ranks = split_unevenly(data), [min(n, 3) for n in shape]
    for name, model_rank, options in [("tucker", ranks, {}), ("cp", 2, {"max_iter": 8, "tol": 0})]:
        expected = getattr(st, name)(data, model_rank, **options)
        actual = getattr(distributed, name)(slabs, model_rank, **options)
        assert actual.relative_error == pytest.approx(expected.relative_error, rel=1e-6)
        assert_close_in_norm(distributed.tensor_of(actual, slabs).gather(), expected.tensor, 1e-5)


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_factor_model_options(missing_rate, axis):
    data = hide(make_noisy_tensor((16, 14, 12)), missing_rate)
    cases = [
        ("tucker", {"ranks": (1, 2, 2)}),  # the core has fewer slices than processes
        ("tucker", {"max_error": 0.2}),
        ("tucker", {"init": st.tucker(data, 3, max_iter=0)}),
        ("cp", {"rank": 3, "nonnegative": [0], "ridge": 0.1, "max_iter": 8, "tol": 0}),
        *[("tucker", {})] * (missing_rate == 0),
    ]
    for name, options in cases:
        actual = getattr(distributed, name)(split_unevenly(data, axis), **options)
        assert_close_in_norm(actual.tensor, getattr(st, name)(data, **options).tensor, 1e-4)


def test_empty_local_slab():
    data, matrix = make_noisy_tensor((12, 9, 8)), np.random.default_rng(0).standard_normal((2, 12))
    slabs, product = (
        st.mode_product(split_unevenly(data), matrix, 0),
        st.mode_product(data, matrix, 0),
    )
    for name, arguments in [("cp", [1]), ("tucker", [2]), ("solve", ["latent", 2.0])]:
        actual = getattr(distributed, name)(slabs, *arguments).tensor
        expected = getattr(st, name)(product, *arguments).tensor
        assert_close_in_norm(actual.gather() if name == "solve" else actual, expected, 1e-2)


def test_recovers_exact_model():
    data = st.outer([np.arange(1.0, n) for n in (12, 9, 8)])
    assert distributed.cp(split_unevenly(data), 1).relative_error < 1e-12
    assert distributed.tucker(split_unevenly(data), 2).relative_error < 1e-12


def test_two_threads_and_chunked_exchange():
    data = make_noisy_tensor((70, 260, 250), dtype=np.float32)
    for norm in ("overlapped", "latent"):
        assert_same_solution(data, 0, norm, 15.0, tol=1e-3, n_threads=2)


def test_plain_slab_on_other_communicator():
    data = make_noisy_tensor((10, 9, 8))
    actual = distributed.solve(data, "latent", 2.0, comm=MPI.COMM_SELF)
    assert_close_in_norm(actual.tensor.local, st.solve(data, "latent", 2.0).tensor, 1e-3)


def test_arithmetic_and_reductions():
    data = make_noisy_tensor((10, 9, 8))
    slabs, column = split_unevenly(data, 1), np.arange(9.0)[:, None]
    assert_allclose((np.exp(slabs) * column - slabs).gather(), np.exp(data) * column - data)
    assert_allclose(slabs.sum((0, 2)), data.sum((0, 2)))
    assert_allclose(slabs.max(1, keepdims=True), data.max(1, keepdims=True))
    assert_allclose(
        [slabs.mean(), slabs.std(), np.min(slabs)], [data.mean(), data.std(), data.min()]
    )
    assert np.argmax(slabs) == data.argmax()
    assert_allclose(slabs.mean(1), data.mean(1))
    assert_allclose(np.std(slabs, axis=(1, 2)), data.std((1, 2)))
    assert np.nanmedian(slabs) == np.median(data)
    absolute = slabs.copy()
    np.negative(absolute, out=absolute, where=absolute < 0)
    assert_array_equal((absolute - slabs).gather(), np.abs(data) - data)


@pytest.mark.parametrize("function", [np.asarray, bool, list, np.linalg.norm, st.complete])
def test_rejects_operations_that_need_global_array(function):
    with pytest.raises(TypeError, match=r"use \.local for the local slab"):
        function(split_unevenly(make_noisy_tensor((10, 9, 8))))


def test_rejects_pickling_and_supports_copying():
    slabs = split_unevenly(make_noisy_tensor((10, 9, 8)))
    with pytest.raises(TypeError, match=r"cannot pickle a DistributedArray.*MPI communicator"):
        pickle.dumps(slabs)
    assert_array_equal(copy.copy(slabs).gather(), slabs.gather())


def test_masked_entries_become_nan():
    data = make_noisy_tensor((10, 9, 8))
    masked = np.ma.masked_greater(data, 1)
    expected, slabs = masked.filled(np.nan), split_unevenly(data)
    assert_array_equal(split_unevenly(masked).gather(), expected)
    assert_array_equal(distributed.DistributedArray(list(masked[slabs.held])).gather(), expected)
    assert_array_equal(slabs.with_local(masked[slabs.held]).gather(), expected)
    assert_array_equal((0 * slabs + masked).gather(), expected)


@pytest.mark.parametrize("name", ["mask", "entry_weights"])
def test_masked_weights_mean_missing_entries(name):
    data = make_noisy_tensor((10, 9, 8))
    missing_mask = np.zeros(data.shape, bool)
    missing_mask[0] = data[0] > 0  # only the slab of process 0 has masked entries
    slabs = split_unevenly(data)
    weights = np.ma.masked_array(np.ones(data.shape, bool), missing_mask)
    actual = distributed.solve(slabs, "latent", 1.0, **{name: weights[slabs.held]})
    expected = st.solve(data, "latent", 1.0, mask=~missing_mask)
    assert actual.objective == pytest.approx(expected.objective, rel=1e-4)


def test_masked_bounds_leave_entries_unbounded():
    data = make_noisy_tensor((10, 9, 8))
    slabs, unbounded_mask = split_unevenly(data), np.abs(data) > 1
    lower, upper = (np.ma.masked_array(np.full(data.shape, b), unbounded_mask) for b in (-0.2, 0.2))
    local_bounds = lower[slabs.held], upper[slabs.held]
    actual = distributed.solve(slabs, "overlapped", 0.3, bounds=local_bounds)
    expected = st.solve(
        data, "overlapped", 0.3, bounds=(lower.filled(-np.inf), upper.filled(np.inf))
    )
    assert actual.objective == pytest.approx(expected.objective, rel=1e-4)


@pytest.fixture
def shared_directory(tmp_path):
    return MPI.COMM_WORLD.bcast(tmp_path)


@pytest.mark.parametrize("suffix", [".npy", ".h5"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_save_and_load(shared_directory, axis, suffix):
    data, path = make_noisy_tensor((13, 14, 15), dtype=np.float32), shared_directory / f"x{suffix}"
    distributed.save(path, split_unevenly(data, axis))
    assert_array_equal(st.load(path), data, strict=True)
    for load_axis in (None, 1):
        loaded = distributed.load(path, axis=load_axis, missing=data[3, 4, 5])
        assert loaded.local.size <= (data.size / PROCESS_COUNT) * 1.2
        assert_array_equal(loaded.gather(), np.where(data == data[3, 4, 5], np.nan, data))
    with pytest.raises(FileExistsError if PROCESS_INDEX == 0 else OSError, match="exists"):
        distributed.save(path, split_unevenly(0 * data))
    assert_array_equal(st.load(path), data)


@pytest.mark.parametrize("variable", ["field", "run/1/" + "field" * 500], ids=["short", "long"])
@pytest.mark.parametrize("shape", [(3, 4), (40, 30, 20)])
def test_saved_hdf5_file_is_valid_and_extensible(shared_directory, shape, variable):
    path, data = shared_directory / "x.h5", make_noisy_tensor(shape)
    distributed.save(path, split_unevenly(data, 1), variable=variable)
    if PROCESS_INDEX == 0:
        with h5py.File(path, "r+") as file:
            file["other"] = -data
    MPI.COMM_WORLD.barrier()
    with h5py.File(path) as file:
        assert_array_equal(file[variable][()], data, strict=True)
        assert_array_equal(file["other"][()], -data)


def assert_load_gives(path, expected):
    assert_allclose(st.load(path), expected, rtol=1e-6)
    for axis in (0, 2):
        assert_array_equal(distributed.load(path, axis=axis).gather(), st.load(path))


@pytest.mark.parametrize(
    ("attributes", "decode"),
    [
        ({"_FillValue": 7}, lambda stored: np.where(stored == 7, np.nan, stored)),
        ({"missing_value": 7}, lambda stored: np.where(stored == 7, np.nan, stored)),
        ({"valid_range": [0, 700]}, lambda stored: np.where(stored > 700, np.nan, stored)),
        ({"scale_factor": 0.5, "add_offset": 3.0}, lambda stored: 0.5 * stored + 3),
        (
            {"scale_factor": np.float32(0.5), "valid_min": np.int16(4)},
            lambda stored: np.where(stored < 4, np.nan, 0.5 * stored),
        ),
    ],
)
def test_load_applies_hdf5_attributes(shared_directory, attributes, decode):
    """The stored values increase, so with axis=0 only one slab has missing entries."""
    path = shared_directory / "packed.h5"
    stored = np.arange(720, dtype=np.int16).reshape(10, 9, 8)
    if PROCESS_INDEX == 0:
        with h5py.File(path, "w") as file:
            file.create_dataset("field", data=stored).attrs.update(attributes)
    MPI.COMM_WORLD.barrier()
    assert_load_gives(path, decode(stored))


def test_load_applies_netcdf_default_fill_value(shared_directory):
    path, expected = shared_directory / "netcdf.h5", make_noisy_tensor((10, 9, 8))
    expected[-1] = np.nan
    if PROCESS_INDEX == 0:
        with netCDF4.Dataset(path, "w") as file:
            dimensions = list(map(file.createDimension, "abc", expected.shape, strict=True))
            file.createVariable("field", "f8", dimensions)[:-1] = expected[:-1]
    MPI.COMM_WORLD.barrier()
    assert_load_gives(path, expected)
