"""Communication volumes match the cost model in docs/distributed.md. Runs on every MPI process."""

import math
import os

import numpy as np
import pytest
from mpi4py import MPI
from schatten import distributed
from schatten.datasets import add_noise, hide, random_tucker
from schatten.distributed import _resources

PROCESS_INDEX, PROCESS_COUNT = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
FLOAT32_BYTES, FLOAT64_BYTES = 4, 8
MAX_SCALAR_BYTES = 20 * FLOAT64_BYTES  # scalar reductions, such as residual norms and objectives


def measure_traffic(function, shape, missing_rate, *arguments, **options):
    """Return the result and the median all-reduce and all-to-all bytes of an iteration.

    The median excludes the iterations that compute a certificate.
    """
    data = hide(add_noise(random_tucker(shape, 3, rms=1), 0.5), missing_rate)
    totals = []
    result = function(
        np.split(data, PROCESS_COUNT)[PROCESS_INDEX],
        *arguments,
        progress=lambda _: totals.append(distributed.traffic()),
        **options,
    )
    reduced_bytes, exchanged_bytes, _ = np.median(np.diff(totals, axis=0), axis=0)
    return result, reduced_bytes, exchanged_bytes


def test_full_spectra_and_all_to_all_thresholding():
    shape = (42, 36, 30)
    _, reduced_bytes, exchanged_bytes = measure_traffic(
        distributed.solve, shape, 0.3, "overlapped", 0.3
    )
    assert (
        exchanged_bytes
        == 3 * FLOAT32_BYTES * math.prod(shape) * (PROCESS_COUNT - 1) / PROCESS_COUNT**2
    )
    assert 0 <= reduced_bytes - FLOAT64_BYTES * sum(n**2 for n in shape) <= MAX_SCALAR_BYTES


@pytest.mark.parametrize(("norm", "lam"), [("overlapped", 20), ("latent", 60)])
def test_truncated_spectra_and_all_reduce_thresholding(norm, lam):
    shape, basis_size = (180, 60, 50), 8
    solution, reduced_bytes, exchanged_bytes = measure_traffic(
        distributed.solve, shape, 0.3, norm, lam
    )
    rank = solution.ranks[0]
    expected_bytes = FLOAT64_BYTES * basis_size * sum(shape) + FLOAT32_BYTES * (
        basis_size + rank
    ) * math.prod(shape[1:])
    assert exchanged_bytes == 0
    assert 0 <= reduced_bytes - expected_bytes <= MAX_SCALAR_BYTES


def test_cp_sweep():
    shape, rank = (42, 36, 30), 4
    _, reduced_bytes, exchanged_bytes = measure_traffic(
        distributed.cp, shape, 0, rank, max_iter=8, tol=0
    )
    assert (reduced_bytes, exchanged_bytes) == (FLOAT64_BYTES * rank * sum(shape), 0)


@pytest.mark.parametrize(("quota_per_process", "expected"), [(0.2, 1), (2, 2), (math.inf, 4)])
def test_processes_on_one_host_divide_the_cpu_quota(monkeypatch, quota_per_process, expected):
    process_count = MPI.COMM_WORLD.size
    monkeypatch.setattr(os, "cpu_count", lambda: 4 * process_count)
    monkeypatch.setattr(_resources, "get_default_thread_count", lambda: 64)
    monkeypatch.setattr(_resources, "_count_host_cores", _resources._count_host_cores.__wrapped__)
    monkeypatch.setattr(
        _resources.cgroups, "get_cpu_quota", lambda: quota_per_process * process_count
    )
    data = distributed.DistributedArray(np.ones((2, 3)))
    with _resources.allocate_host_resources(data, None) as thread_count:
        assert thread_count == expected
