"""Measures the fraction of the roofline limit that each kernel and solver iteration reaches.

The limit is the time for the flops at the GEMM rate of their precision, or for the bytes at the
read bandwidth, whichever is longer. A tensor counts once for each pass that reads or writes it.
"""

import functools
import os
import time

import numpy as np
import schatten as st
from threadpoolctl import threadpool_limits

from . import measurement
from .inputs import compute_noise_lam, make_noisy_tucker
from .measurement import measure_min_time

SHAPE, TINY_SHAPE = (250, 240, 230), (25, 24, 23)
RANK = 16
BASIS_SIZE = 20  # vectors in a truncated basis at RANK
SWEEP_COUNT = 6
DTYPES = ["float64", "float32"]


@functools.cache
def measure_gemm_rate(dtype_name):
    """Return the flop/s of one core times the core count. BLAS threads can share one core."""
    left, right, out = np.ones((3, 1200, 1200), dtype_name)
    with threadpool_limits(1, "blas"):
        seconds = measure_min_time(lambda: np.matmul(left, right, out=out), 0.3)
    return os.process_cpu_count() * 2 * len(left) ** 3 / seconds


@functools.cache
def measure_bandwidth():
    """Return the bytes per second of the faster of two reductions over 400 MB."""
    data = np.ones((5000, 10000))
    reductions = lambda: np.vdot(data, data), lambda: st.schatten_norm(data, p=2)
    return data.nbytes / min(measure_min_time(reduction, 0.1) for reduction in reductions)


def compute_roofline_seconds(data, flops_per_entry, bytes_per_entry, dtype):
    flop_seconds = flops_per_entry / measure_gemm_rate(np.dtype(dtype).name)
    return data.size * max(flop_seconds, bytes_per_entry / measure_bandwidth())


def measure_kernel(call, data, flops_per_entry, pass_count, dtype=None):
    """Return the roofline time of `call` divided by its measured time."""
    roofline_seconds = compute_roofline_seconds(
        data, flops_per_entry, pass_count * data.itemsize, dtype or data.dtype
    )
    time.sleep(measurement.BLAS_SPIN_SECONDS)
    return roofline_seconds / measure_min_time(call)


def measure_median_iteration(solver, *args, **kwargs):
    """Return the median seconds of an iteration, which excludes set-up and certificates."""
    return np.median(measurement.measure_iteration_times(solver, *args, **kwargs))


def measure_frobenius_norm(data):
    return measure_kernel(lambda: st.schatten_norm(data, p=2), data, 2, 1)


def measure_gram(data):
    return measure_kernel(lambda: st.schatten_norm(data, 1, np.inf), data, data.shape[1], 2, float)


def measure_mode_product(data, row_count):
    matrix, pass_count = np.ones((row_count, data.shape[1])), 1 + row_count / data.shape[1]
    return measure_kernel(lambda: st.mode_product(data, matrix, 1), data, 2 * row_count, pass_count)


def measure_svt(data):
    threshold = 3 * compute_noise_lam(data.shape, "latent")
    return measure_kernel(lambda: st.svt(data, threshold, 1), data, data.shape[1] + 4 * RANK, 4)


def measure_mttkrp(data):
    factors = [np.ones((length, RANK)) for length in data.shape]
    return measure_kernel(lambda: st.mttkrp(data, factors, 1), data, 2 * RANK, 2)


def measure_sweep(solver, data, **options):
    seconds = measure_median_iteration(solver, data, RANK, max_iter=SWEEP_COUNT, tol=0, **options)
    return compute_roofline_seconds(data, 4 * RANK, 2 * data.itemsize, data.dtype) / seconds


def measure_admm_iteration(data, lam_scale, flops_per_entry):
    """Count 12 float32 passes: 3 for each mode's state, and 3 for the first mode's operator."""
    lam = lam_scale * compute_noise_lam(data.shape, "overlapped")
    observed = st.datasets.hide(data, 0.5)
    seconds = measure_median_iteration(st.solve, observed, "overlapped", lam, max_iter=9)
    bytes_per_entry = 4 * 12 + data.itemsize
    return compute_roofline_seconds(data, flops_per_entry, bytes_per_entry, np.float32) / seconds


def measure_newton_iteration(data):
    """Return a lower bound, because only one of the conjugate-gradient steps is counted."""
    lam = compute_noise_lam(data.shape, "latent")
    seconds = measure_median_iteration(st.solve, data, "latent", lam)
    rotation_and_spectra_seconds = compute_roofline_seconds(
        data, 12 * (RANK + BASIS_SIZE), 12 * data.itemsize, data.dtype
    )
    conjugate_gradient_seconds = compute_roofline_seconds(data, 24 * RANK, 4 * 16, np.float32)
    return (rotation_and_spectra_seconds + conjugate_gradient_seconds) / seconds


STEPS = {
    "Frobenius norm": measure_frobenius_norm,
    "Gram matrix": measure_gram,
    "square mode product": lambda data: measure_mode_product(data, data.shape[1]),
    "thin mode product": lambda data: measure_mode_product(data, RANK),
    "svt": measure_svt,
    "mttkrp": measure_mttkrp,
    "CP sweep": lambda data: measure_sweep(st.cp, data, init="random"),
    "Tucker sweep": lambda data: measure_sweep(st.tucker, data),
    "ADMM, low rank": lambda data: measure_admm_iteration(data, 0.8, 12 * (RANK + BASIS_SIZE)),
    "ADMM, full rank": lambda data: measure_admm_iteration(data, 0.05, 3 * sum(data.shape)),
    "Newton": measure_newton_iteration,
}


class Efficiency:
    params = (list(STEPS), DTYPES)
    param_names = ("step", "dtype")
    unit = "fraction of the roofline limit"

    def track_fraction(self, step, dtype):
        return STEPS[step](make_noisy_tucker(SHAPE, RANK, dtype=dtype))


def main():
    arguments = measurement.create_parser(__doc__).parse_args()
    measurement.print_environment(arguments.tiny)
    rates = [f"{measure_gemm_rate(dtype) / 1e9:.0f} GFlop/s in {dtype}" for dtype in DTYPES]
    print(*rates, f"{measure_bandwidth() / 1e9:.0f} GB/s", sep=", ")
    shape = TINY_SHAPE if arguments.tiny else SHAPE
    tensors = [make_noisy_tucker(shape, RANK, dtype=dtype) for dtype in DTYPES]
    measurement.print_case("", " ".join(DTYPES))
    for name, measure_step in STEPS.items():
        measurement.print_case(name, " ".join(f"{measure_step(data):7.0%}" for data in tensors))


if __name__ == "__main__":
    main()
