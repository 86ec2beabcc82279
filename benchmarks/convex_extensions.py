"""asv suites for `solve` with a linear operator, the tubal norm and complex data."""

import numpy as np
import schatten as st
from scipy.sparse.linalg import svds

from .convex import NORMS, build_solve_arguments
from .convex_baselines import complete_tctv, count_fista_iterations
from .inputs import compute_noise_lam
from .measurement import compute_rms, measure_after_idle, measure_once, measure_time_ratio


class Regression:
    """5,000 Gaussian samples of a 30 x 30 x 10 tensor of rank 3, with `lam` near the noise edge."""

    params = (NORMS, [0.01, 0.1])
    param_names = ("norm", "sigma")
    number, repeat, rounds, warmup_time, timeout = 1, (1, 5, 5.0), 1, 0, 300

    def setup(self, norm, sigma, shape=(30, 30, 10), sample_count=5000):
        rng, truth = np.random.default_rng(0), st.datasets.random_tucker(shape, 3, rms=1)
        self.matrix = rng.standard_normal((sample_count, truth.size)) / np.sqrt(sample_count)
        self.targets = self.matrix @ truth.ravel() + sigma * rng.standard_normal(sample_count)
        self.norm, self.shape, self.lam = norm, shape, compute_noise_lam(shape, norm, sigma)

    def solve_problem(self):
        return st.solve(self.targets, self.norm, self.lam, operator=self.matrix, shape=self.shape)

    def time_solve(self, *_):
        self.solve_problem()

    def track_speedup_over_fista(self, *_):
        """FISTA gets its Lipschitz constant, and the objective at which to stop, at no cost."""
        seconds, solution = measure_after_idle(self.solve_problem)
        spectral_norm = svds(self.matrix, 1, tol=1e-2, return_singular_vectors=False, rng=0)[0]
        arguments = self.matrix, self.targets, self.norm, self.lam, self.shape, spectral_norm**2
        return (
            measure_once(lambda: count_fista_iterations(solution.objective, *arguments))[0]
            / seconds
        )

    track_speedup_over_fista.unit = "speedup"


def make_video(shape):
    """Return discs that move over a static textured background, with values from 0 to 1."""
    rng = np.random.default_rng(0)
    rows, cols, frames = np.ix_(*(np.arange(n) / n for n in shape))
    video = (
        0.5 + 0.2 * np.sin(9 * rows + 4 * cols**2) + 0.1 * np.sign(np.sin(25 * cols)) + 0 * frames
    )
    for row, col, row_speed, col_speed, value in rng.random((8, 5)):
        distance = np.hypot(
            rows - row - 0.2 * (row_speed - 0.5) * frames,
            cols - col - 0.2 * (col_speed - 0.5) * frames,
        )
        video += np.clip((0.1 - distance) * shape[0], 0, 1) * (value - video)
    return video + 0.01 * rng.standard_normal(shape)


class TubalCompletion:
    """A generated video, completed with differences along all of its modes."""

    params = ([0.5, 0.9], [0.1, 0.01])
    param_names = ("missing_rate", "tol")
    number, repeat, rounds, warmup_time, timeout = 1, (1, 5, 5.0), 1, 0, 300
    MODES = (0, 1, 2)

    def setup(self, missing_rate, tol, shape=(144, 176, 30)):
        self.truth, self.tol = make_video(shape), tol
        self.data = st.datasets.hide(self.truth, missing_rate)

    def solve_problem(self):
        return st.solve(self.data, st.Tubal(differences=self.MODES), 0, tol=self.tol).tensor

    def time_solve(self, *_):
        self.solve_problem()

    def track_speedup_over_tctv(self, *_):
        seconds = measure_after_idle(self.solve_problem)[0]
        return measure_once(lambda: complete_tctv(self.data, self.MODES))[0] / seconds

    def track_rmse_over_tctv(self, *_):
        baseline_error = compute_rms(complete_tctv(self.data, self.MODES) - self.truth)
        return compute_rms(self.solve_problem() - self.truth) / baseline_error

    track_speedup_over_tctv.unit, track_rmse_over_tctv.unit = "speedup", "ratio"


class ComplexSolve:
    """A complex tensor of the real one's ranks and moduli: each slice has a random phase."""

    params = ([50, 120], NORMS, ["denoise", "complete", "outliers"])
    param_names = ("length", "norm", "task")
    unit = "complex time over real time"

    def track_time_ratio(self, length, norm, task):
        arguments = build_solve_arguments((length,) * 3, norm, task)
        phases = np.exp(2j * np.pi * np.random.default_rng(0).random((3, length)))
        data = np.einsum("ijk,i,j,k->ijk", arguments["data"], *phases)
        return measure_time_ratio(
            lambda: st.solve(**arguments | {"data": data}), lambda: st.solve(**arguments)
        )
