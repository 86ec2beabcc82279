"""Compares the error of `denoise` with that of a least-squares fit that is given the best ranks.

`denoise` gets only the noisy data. The oracle is a Tucker fit, or for the mixture a sum of one
low-rank component for each mode. Errors are relative to the noiseless tensor, and a ratio below 1
means that `denoise` is more accurate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import schatten as st

from . import measurement
from .inputs import crop_to_tiny
from .numpy_linalg import compute_gram, multiply_mode
from .reference_data import add_noise, load_indian_pines, load_kinetic, make_mixture, make_tucker

SWEEP_COUNT = 10
TINY_RANK = 3


def compute_leading_vectors(tensor, mode, rank):
    return np.linalg.eigh(compute_gram(tensor, mode))[1][:, -rank:]


def multiply_modes(tensor, matrices, skipped_mode=None):
    for mode, matrix in enumerate(matrices):
        if mode != skipped_mode:
            tensor = multiply_mode(tensor, matrix, mode)
    return tensor


def fit_tucker(data, ranks):
    """Return the Tucker approximation from higher-order orthogonal iteration."""
    bases = [compute_leading_vectors(data, mode, rank) for mode, rank in enumerate(ranks)]
    for _ in range(SWEEP_COUNT):
        for mode, rank in enumerate(ranks):
            projected = multiply_modes(data, [basis.T for basis in bases], mode)
            bases[mode] = compute_leading_vectors(projected, mode, rank)
    return multiply_modes(data, [basis @ basis.T for basis in bases])


def fit_mixture(data, ranks):
    """Return the approximation by a sum in which component k has rank ``ranks[k]`` in mode k."""
    complement_projectors = [np.eye(length) for length in data.shape]
    for _ in range(SWEEP_COUNT):
        for mode, rank in enumerate(ranks):
            residual = multiply_modes(data, complement_projectors, mode)
            basis = compute_leading_vectors(residual, mode, rank)
            complement_projectors[mode] = np.eye(len(basis)) - basis @ basis.T
    return data - multiply_modes(data, complement_projectors)


@dataclass(frozen=True)
class DenoiseCase:
    make_signal: Callable[[], np.ndarray]
    sigma: float
    ranks: tuple[int, ...]  # true ranks, or for real data the recorded best ones
    fit_oracle: Callable[..., np.ndarray] = fit_tucker


def build_tucker_case(shape, ranks):
    return DenoiseCase(lambda: make_tucker(shape, ranks), 0.1, ranks)


SECTIONS = {
    "synthetic": {
        "50x50x20, rank (40, 40, 3)": build_tucker_case((50, 50, 20), (40, 40, 3)),
        "50x50x20, rank (10, 10, 3)": build_tucker_case((50, 50, 20), (10, 10, 3)),
        "80x80x40, rank (30, 20, 10)": build_tucker_case((80, 80, 40), (30, 20, 10)),
        "mixture 60x60x60": DenoiseCase(
            lambda: make_mixture((60, 60, 60), 3), 0.3, (3, 3, 3), fit_mixture
        ),
    },
    "real": {
        "Indian Pines": DenoiseCase(load_indian_pines, 0.1, (82, 52, 10)),
        "kinetic": DenoiseCase(load_kinetic, 0.2, (6, 5, 5, 7)),
    },
}


def measure_error_ratio(name, case, is_tiny):
    """Print the errors of `case`, and return that of `denoise` divided by the oracle's."""
    signal, ranks = case.make_signal(), case.ranks
    if is_tiny:
        signal, ranks = crop_to_tiny(signal), (TINY_RANK,) * signal.ndim
    data = add_noise(signal, case.sigma)
    seconds, estimate = measurement.measure_once(lambda: st.denoise(data).tensor)
    error = measurement.compute_relative_error(estimate, signal)
    oracle_error = measurement.compute_relative_error(case.fit_oracle(data, ranks), signal)
    measurement.print_case(
        name,
        f"error {error:.4f} in {seconds:5.2f} s | oracle {oracle_error:.4f} | "
        f"ratio {error / oracle_error:.3f}",
    )
    return error / oracle_error


def main():
    arguments = measurement.create_parser(__doc__, SECTIONS).parse_args()
    measurement.print_environment(arguments.tiny)
    for section in arguments.sections:
        print(section)
        ratios = [measure_error_ratio(*item, arguments.tiny) for item in SECTIONS[section].items()]
        measurement.print_summary("error ratio", ratios)


if __name__ == "__main__":
    main()
