"""Compares 20 CP sweeps and a Tucker fit with the faster of TensorLy and pyttb.

The data are a Tucker tensor of unit RMS plus noise of standard deviation 0.3, in float64. The
command fails if the CP error exceeds TensorLy's by more than 5%, or the Tucker error by 0.01%.
"""

import logging
import sys

import numpy as np
import pyttb
import schatten as st
from tensorly import decomposition

from . import measurement
from .inputs import limit_to_tiny
from .reference_data import add_noise, make_tucker

SWEEP_COUNT = 20
TINY_RANK = 2
# (shape, rank of the CP model and of each mode of the Tucker model)
CASES = [((50, 50, 20), 5), ((200, 200, 200), 16), ((60, 50, 40, 30), 10), ((2000, 100, 12), 8)]


def build_cp_calls(data, pyttb_data, rank):
    return (
        lambda: st.cp(data, rank, init="random", max_iter=SWEEP_COUNT, tol=0),
        lambda: decomposition.parafac(
            data, rank, init="random", random_state=0, n_iter_max=SWEEP_COUNT, tol=0
        ),
        lambda: pyttb.cp_als(pyttb_data, rank, maxiters=SWEEP_COUNT, stoptol=0, printitn=0),
    )


def build_tucker_calls(data, pyttb_data, rank):
    return (
        lambda: st.tucker(data, rank),
        lambda: decomposition.tucker(data, (rank,) * data.ndim),
        lambda: pyttb.tucker_als(pyttb_data, rank, printitn=0),
    )


# section: (function that returns the calls of schatten, TensorLy and pyttb; maximum error ratio)
SECTIONS = {"cp": (build_cp_calls, 1.05), "tucker": (build_tucker_calls, 1.0001)}


def measure_speedup(section, shape, rank):
    """Print the times of one case, and return the faster library's time divided by schatten's."""
    build_calls, max_error_ratio = SECTIONS[section]
    name = f"{'x'.join(map(str, shape))}, rank {rank}"
    data = add_noise(make_tucker(shape, rank, rms=1), 0.3)
    calls = build_calls(data, pyttb.tensor(np.asfortranarray(data)), rank)
    (seconds, model), (tensorly_seconds, tensorly_model), (pyttb_seconds, _) = map(
        measurement.measure_after_idle, calls
    )
    tensorly_error = np.linalg.norm(tensorly_model.to_tensor() - data)
    error_ratio = np.linalg.norm(model.tensor - data) / tensorly_error
    if not error_ratio <= max_error_ratio:
        sys.exit(f"{name}: error_ratio={error_ratio:.5f}; it must be at most {max_error_ratio}")
    if section == "cp" and model.n_iter != SWEEP_COUNT:
        sys.exit(f"{name}: model.n_iter={model.n_iter}; it must be {SWEEP_COUNT}")
    speedup = min(tensorly_seconds, pyttb_seconds) / seconds
    measurement.print_case(
        name,
        f"{seconds:7.3f} s | TensorLy {tensorly_seconds:7.3f} s | pyttb {pyttb_seconds:7.3f} s | "
        f"error ratio {error_ratio:.4f} | {speedup:5.1f}x",
    )
    return speedup


def main():
    arguments = measurement.create_parser(__doc__, SECTIONS).parse_args()
    measurement.print_environment(arguments.tiny)
    logging.disable(logging.WARNING)  # pyttb logs a warning for each copy
    cases = [(limit_to_tiny(shape), TINY_RANK) for shape, _ in CASES] if arguments.tiny else CASES
    for section in arguments.sections:
        print(section)
        measurement.print_summary("speedup", [measure_speedup(section, *case) for case in cases])


if __name__ == "__main__":
    main()
