"""Compares `solve` with NumPy ADMM at its fastest step size, in time to a certified gap of 1e-4.

The baseline has the same stopping rule. Each time is the minimum of 2 to 7 calls. The objective of
each solution is recomputed in NumPy, and the command fails if a solution is invalid.
"""

import functools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import schatten as st

from . import measurement
from .baseline_admm import solve_baseline
from .inputs import crop_to_tiny
from .numpy_linalg import compute_nuclear_norm
from .reference_data import (
    add_noise,
    add_outliers,
    load_indian_pines,
    load_kinetic,
    make_cube,
    make_mixture,
    make_tucker,
    mask_entries,
)

TOLERANCE = 1e-4
STEP_SIZES = (0.1, 0.3, 1, 3, 10, 30, 100)


@dataclass(frozen=True)
class ConvexCase:
    name: str
    make_data: Callable[[], np.ndarray]
    norm: str
    lam: float
    step_size: float  # the recorded fastest of STEP_SIZES; the search tries it first
    loss: str = "squared"


# fmt: off
SECTIONS = {
    "latent-denoise": [
        ConvexCase("50x50x20, rank (40, 40, 3)",
                   lambda: add_noise(make_tucker((50, 50, 20), (40, 40, 3)), 0.1),
                   "latent", lam=3.79, step_size=0.3),
        ConvexCase("80x80x40, rank (30, 20, 10)",
                   lambda: add_noise(make_tucker((80, 80, 40), (30, 20, 10)), 0.1),
                   "latent", lam=5.46, step_size=1),
        ConvexCase("kinetic", lambda: add_noise(load_kinetic(), 0.2),
                   "latent", lam=40, step_size=10),
        ConvexCase("Indian Pines", lambda: add_noise(load_indian_pines(), 0.1),
                   "latent", lam=11, step_size=30),
        ConvexCase("200x200x200, rank 10", lambda: add_noise(make_cube(200, 10), 1),
                   "latent", lam=220, step_size=1),
        ConvexCase("mixture 80x75x60", lambda: add_noise(make_mixture((80, 75, 60), 5), 0.3),
                   "latent", lam=26, step_size=0.3),
    ],
    "overlapped-denoise": [
        ConvexCase("50x50x20, rank (10, 10, 3)",
                   lambda: add_noise(make_tucker((50, 50, 20), (10, 10, 3)), 0.1),
                   "overlapped", lam=1.8, step_size=0.3),
        ConvexCase("Indian Pines", lambda: add_noise(load_indian_pines(), 0.1),
                   "overlapped", lam=4, step_size=1),
        ConvexCase("200x200x200, rank 10", lambda: add_noise(make_cube(200, 10), 1),
                   "overlapped", lam=90, step_size=1),
        ConvexCase("4000x30x24, rank (20, 6, 6)",
                   lambda: add_noise(make_tucker((4000, 30, 24), (20, 6, 6), rms=1), 1),
                   "overlapped", lam=100, step_size=0.3),
    ],
    "completion": [
        ConvexCase("50x50x20, rank (7, 8, 9), 50%",
                   lambda: mask_entries(make_tucker((50, 50, 20), (7, 8, 9)), 0.5),
                   "overlapped", lam=0, step_size=3),
        ConvexCase("noisy kinetic, 60%", lambda: mask_entries(add_noise(load_kinetic(), 0.1), 0.6),
                   "overlapped", lam=2, step_size=0.3),
        ConvexCase("150x150x150, rank 8, 70%", lambda: mask_entries(make_cube(150, 8), 0.7),
                   "overlapped", lam=0, step_size=1),
        ConvexCase("mixture 60x60x60, 40%, latent",
                   lambda: mask_entries(add_noise(make_mixture((60, 60, 60), 3), 0.1), 0.4),
                   "latent", lam=4, step_size=0.3),
    ],
    "absolute-loss": [
        ConvexCase("100x100x100, rank 10", lambda: add_outliers(make_cube(100, 10)),
                   "overlapped", lam=30, step_size=1, loss="absolute"),
        ConvexCase("kinetic, 20% missing", lambda: mask_entries(add_outliers(load_kinetic()), 0.2),
                   "overlapped", lam=25, step_size=0.1, loss="absolute"),
    ],
}
# fmt: on


def find_fastest_step_size(run_baseline, initial_step_size):
    """Return the fastest of `STEP_SIZES`. A run stops once it is slower than the best so far."""
    best_seconds, best_step_size = math.inf, initial_step_size
    for step_size in sorted(STEP_SIZES, key=lambda size: size != initial_step_size):
        seconds, result = measurement.measure_once(
            functools.partial(run_baseline, step_size, timeout_seconds=best_seconds)
        )
        if result is not None and seconds < best_seconds:
            best_seconds, best_step_size = seconds, step_size
    return best_step_size


def find_solution_error(data, case, lam, solution, baseline):
    """Recompute the objective from the arrays of `solution`; return an error message or None."""
    tensor = solution.tensor
    components = list(solution.components) if case.norm == "latent" else [tensor] * tensor.ndim
    tolerance = 1e-9 * np.linalg.norm(tensor)
    if case.norm == "latent" and np.linalg.norm(sum(components) - tensor) > tolerance:
        return "solution.components do not sum to solution.tensor"
    residual = np.nan_to_num(data - tensor)
    objective = sum(compute_nuclear_norm(item, mode) for mode, item in enumerate(components))
    if lam:
        loss = np.abs(residual).sum() if case.loss == "absolute" else np.sum(residual**2) / 2
        objective = loss + lam * objective
    elif np.linalg.norm(residual) > tolerance:
        return "lam=0, but solution.tensor differs from the observed entries"
    if not abs(objective - solution.objective) <= 0.1 * TOLERANCE * objective:
        return f"solution.objective={solution.objective:.8g}; the recomputed one is {objective:.8g}"
    if not (solution.converged and solution.gap <= TOLERANCE):
        return f"solution.gap={solution.gap:.1e}; it must converge to at most {TOLERANCE}"
    if baseline is None:
        return "the baseline did not converge"
    if solution.lower_bound > baseline.objective * (1 + 1e-6):
        return f"solution.lower_bound exceeds the baseline's objective, {baseline.objective:.8g}"
    return None


def measure_speedup(case, is_tiny, should_search):
    """Print the times of `case`, and return the baseline's time divided by that of `solve`."""
    data, lam = case.make_data(), case.lam
    if is_tiny:
        full_size, data = data.size, crop_to_tiny(data)
        lam *= (data.size / full_size) ** (1 / 3)  # as the spectral norm of the noise
    run_baseline = functools.partial(solve_baseline, data, case.norm, lam, case.loss, tol=TOLERANCE)
    step_sizes = {case.step_size}  # always timed, because the search times each size only once
    if should_search:
        step_sizes.add(find_fastest_step_size(run_baseline, case.step_size))
    runs = {
        size: measurement.measure_after_idle(functools.partial(run_baseline, size))
        for size in step_sizes
    }
    step_size = min(runs, key=lambda size: runs[size][0])
    baseline_seconds, baseline = runs[step_size]
    seconds, solution = measurement.measure_after_idle(
        lambda: st.solve(data, case.norm, lam, loss=case.loss, tol=TOLERANCE)
    )
    if message := find_solution_error(data, case, lam, solution, baseline):
        sys.exit(f"{case.name}: {message}")
    speedup = baseline_seconds / seconds
    measurement.print_case(
        case.name,
        f"{seconds:7.3f} s {solution.n_iter:4} it | NumPy {baseline_seconds:7.3f} s "
        f"{baseline.iteration_count:4} it, step {step_size:<4}| {speedup:6.1f}x",
    )
    return speedup


def main():
    parser = measurement.create_parser(__doc__, SECTIONS)
    parser.add_argument(
        "--no-search",
        action="store_true",
        help="use the recorded fastest step size of each case instead of trying all seven",
    )
    arguments = parser.parse_args()
    measurement.print_environment(arguments.tiny)
    all_speedups = []
    for section in arguments.sections:
        print(section)
        speedups = [
            measure_speedup(case, arguments.tiny, not arguments.no_search)
            for case in SECTIONS[section]
        ]
        measurement.print_summary("speedup", speedups)
        all_speedups += speedups
    if len(arguments.sections) > 1:
        print("all cases")
        measurement.print_summary("speedup", all_speedups)


if __name__ == "__main__":
    main()
