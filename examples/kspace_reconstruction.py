"""Dynamic MRI from a quarter of k-space, with the Fourier transform as a `LinearOperator`.

The images are a generated phantom with a smooth phase, in which two regions change over time.
"""

import numpy as np
import schatten as st
from scipy import fft
from scipy.sparse.linalg import LinearOperator

shape = (40, 40, 10)  # rows, columns, frames
rng = np.random.default_rng(0)
rows, cols, time = np.ix_(*(np.linspace(-1, 1, length) for length in shape))
body = np.hypot(rows / 0.9, cols / 0.7) < 1
heart = np.hypot(rows + 0.2, cols - 0.1) < 0.25 + 0.05 * np.sin(np.pi * time)
vessel = (np.hypot(rows - 0.45, cols + 0.2) < 0.12) * (1 + time) / 2
images = (0.5 * body + 0.5 * heart + 0.4 * vessel) * np.exp(1j * (rows + cols**2))

# Each frame has its own random rows of k-space, with a higher density at low frequencies.
density = 1 / (1 + (fft.fftfreq(shape[0]) / 0.08) ** 2) + 0.03
sampled_mask = np.broadcast_to(rng.random((shape[0], 1, shape[2])) < density[:, None, None], shape)


def sample_kspace(vector: np.ndarray) -> np.ndarray:
    return fft.fft2(vector.reshape(shape), axes=(0, 1), norm="ortho")[sampled_mask]


def invert_zero_filled(samples: np.ndarray) -> np.ndarray:
    kspace = np.zeros(shape, complex)
    kspace[sampled_mask] = samples.ravel()
    return fft.ifft2(kspace, axes=(0, 1), norm="ortho").ravel()


operator = LinearOperator(
    (sampled_mask.sum(), images.size), sample_kspace, invert_zero_filled, dtype=complex
)
samples = sample_kspace(images)
samples += 0.005 * (rng.standard_normal(len(samples)) + 1j * rng.standard_normal(len(samples)))


def print_error(name: str, estimate: np.ndarray, suffix: str = "") -> None:
    error = np.linalg.norm(estimate.reshape(shape) - images) / np.linalg.norm(images)
    print(f"{name:24} error {error:.3f}{suffix}")


print(f"sampled {sampled_mask.mean():.0%} of k-space")
print_error("zero filling", invert_zero_filled(samples))
for name, norm in [
    ("overlapped norm", st.Overlapped()),
    ("tubal norm, differences", st.Tubal(differences=(0, 1, 2))),
]:
    solution = st.solve(samples, norm, 0.01, operator=operator, shape=shape, tol=1e-2)
    print_error(name, solution.tensor, f", gap {solution.gap:.1e}")
