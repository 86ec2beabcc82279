"""Denoises a hyperspectral cube and imputes missing entries of a fluorescence experiment.

Besides schatten it needs only TensorLy, whose package contains both data sets.
"""

import time

import numpy as np
import schatten as st
from numpy.typing import NDArray
from tensorly.datasets import load_indian_pines, load_kinetic

type Array = NDArray[np.float64]


def scale_to_unit_rms(x: Array) -> Array:
    return x / np.sqrt(np.mean(np.square(x, dtype=float)))


def compute_relative_error(estimate: Array, truth: Array) -> float:
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def solve_and_report(
    data: Array, norm: str, lam: float, truth: Array, test_entries: Array | slice
) -> None:
    start = time.perf_counter()
    solution = st.solve(data, norm, lam)
    seconds = time.perf_counter() - start
    error = compute_relative_error(solution.tensor[test_entries], truth[test_entries])
    print(
        f"  {norm:10} lam {lam:<3g} error {error:.4f}  "
        f"ranks {solution.ranks!s:18} gap {solution.gap:.1e}  {seconds:.2f} s"
    )


pines = scale_to_unit_rms(load_indian_pines().tensor)
noisy = st.datasets.add_noise(pines, 0.1)
print(f"Indian Pines {pines.shape} with noise: error {compute_relative_error(noisy, pines):.4f}")
solve_and_report(noisy, "overlapped", 6, pines, slice(None))
solve_and_report(noisy, "latent", 18, pines, slice(None))

experiment = load_kinetic()
kinetic = scale_to_unit_rms(np.where(experiment.missing_values_position, 0, experiment.tensor))
kinetic[experiment.missing_values_position] = np.nan
incomplete = st.datasets.hide(kinetic, 0.7)
test_mask = np.isnan(incomplete) & ~np.isnan(kinetic)
mean_error = compute_relative_error(np.nanmean(incomplete), kinetic[test_mask])
print(f"Kinetic {kinetic.shape} with 70% removed: error of mean imputation {mean_error:.4f}")
solve_and_report(incomplete, "overlapped", 0, kinetic, test_mask)
