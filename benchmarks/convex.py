"""asv suites for `solve` and `path` on dense tensors."""

import subprocess
import sys
import timeit

import numpy as np
import schatten as st
from threadpoolctl import threadpool_limits

from .inputs import SHAPES, compute_noise_lam, make_noisy_tucker
from .measurement import measure_iteration_times, measure_time_ratio

NORMS = ["overlapped", "latent"]


def build_solve_arguments(shape, norm, task, ranks=8):
    """Return the keyword arguments of `solve` for `task`: "denoise", "complete" or "outliers"."""
    data, lam = make_noisy_tucker(shape, ranks), compute_noise_lam(shape, norm)
    if task == "complete":
        return {"data": st.datasets.hide(data, 0.5), "norm": norm, "lam": lam / np.sqrt(2)}
    if task == "outliers":
        data = st.datasets.add_outliers(data, 0.05, 5)
        return {"data": data, "norm": norm, "lam": 2 * lam, "loss": "absolute"}
    return {"data": data, "norm": norm, "lam": lam}


class Solve:
    params = (list(SHAPES), NORMS, ["denoise", "complete", "outliers"])
    param_names = ("shape", "norm", "task")
    number, repeat, rounds, warmup_time = 1, (1, 5, 5.0), 1, 0

    def setup(self, shape, norm, task):
        self.arguments = build_solve_arguments(SHAPES[shape], norm, task)

    def time_solve(self, *_):
        st.solve(**self.arguments)

    def peakmem_solve(self, *_):
        st.solve(**self.arguments)

    def track_iterations(self, *_):
        return st.solve(**self.arguments).n_iter

    track_iterations.unit = "iterations"


class Threads:
    params = ([100, 200], NORMS, ["denoise", "complete"])
    param_names = ("length", "norm", "task")
    unit = "speedup of two threads"

    def track_speedup(self, length, norm, task):
        arguments = build_solve_arguments((length,) * 3, norm, task)
        with threadpool_limits(1, "blas"):
            return measure_time_ratio(
                *(lambda n=n: st.solve(**arguments, n_threads=n) for n in (1, 2))
            )


class Tiny:
    params = (NORMS, ["denoise", "complete"])
    param_names = ("norm", "task")

    def setup(self, norm, task):
        self.arguments = build_solve_arguments((10, 10, 10), norm, task, ranks=2)

    def time_solve(self, *_):
        st.solve(**self.arguments)


class BusyCore:
    """Compares mean times, because the minimum excludes calls that wait for the scheduler."""

    params = ([10, 30, 60, 120], NORMS, ["denoise", "complete"])
    param_names = ("length", "norm", "task")
    unit = "slowdown while another process occupies a core"
    TOTAL_SECONDS = 0.25

    def measure_mean_time(self, arguments):
        timer = timeit.Timer(lambda: st.solve(**arguments))
        call_count = 1 + int(self.TOTAL_SECONDS / min(timer.repeat(2, 1)))
        return timer.timeit(call_count) / call_count

    def track_slowdown(self, length, norm, task):
        arguments = build_solve_arguments((length,) * 3, norm, task, ranks=1 + length // 10)
        idle_seconds = self.measure_mean_time(arguments)
        busy_loop_command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
        with subprocess.Popen(busy_loop_command, stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                return self.measure_mean_time(arguments) / idle_seconds
            finally:
                process.kill()


class Path:
    params = (NORMS, ["denoise", "complete"])
    param_names = ("norm", "task")
    unit = "path time / time of 20 cold starts"

    def track_time_ratio(self, norm, task):
        data = build_solve_arguments((80, 70, 60), norm, task)["data"]
        lams = [solution.lam for solution in st.path(data, norm)]
        return measure_time_ratio(
            lambda: [solution.gap for solution in st.path(data, norm)],
            lambda: [st.solve(data, norm, lam).gap for lam in lams],
            repeats=2,
        )


class TallGrowth:
    params = NORMS
    unit = "time ratio for 10 times the length"

    def track_time_ratio(self, norm):
        long_arguments, short_arguments = (
            build_solve_arguments((n, 30, 24), norm, "denoise") for n in (200000, 20000)
        )
        return measure_time_ratio(
            lambda: st.solve(**long_arguments), lambda: st.solve(**short_arguments), repeats=2
        )


class HundredMillionEntries:
    params = NORMS
    number, repeat, rounds, warmup_time = 1, 1, 1, 0

    def setup(self, norm):
        self.data = make_noisy_tucker((500, 500, 400), 20, dtype=np.float32)

    def time_float32(self, norm):
        st.solve(self.data, norm, compute_noise_lam(self.data.shape, norm))

    def peakmem_float32(self, norm):
        self.time_float32(norm)


class IterationCost:
    """Iteration time relative to the default norm and loss, on data that select the Gram route."""

    params = [
        *(f"{p},{q}" for p, q in [(1, 2), (1.5, 3), (2, 1), (3, 1.5), (np.inf, np.inf)]),
        *("absolute", "huber", "logistic", "poisson"),
    ]
    unit = "time ratio"
    ITERATION_COUNT = 14

    def measure_iteration(self, data, norm, lam, loss):
        """Return the median seconds, which excludes the iterations with a certificate."""
        return np.median(
            measure_iteration_times(
                st.solve, data, norm, lam, loss=loss, max_iter=self.ITERATION_COUNT
            )
        )

    def track_time_ratio(self, variant):
        data = st.datasets.hide(np.random.default_rng(0).integers(0, 2, (80, 80, 80)), 0.5)
        norm, loss = st.Overlapped(), variant
        if "," in variant:
            norm, loss = st.Overlapped(*map(float, variant.split(","))), "squared"
        lam = 0.01 * st.vanishing_point(data, norm, loss=loss)
        time_pairs = [
            (
                self.measure_iteration(data, norm, lam, loss),
                self.measure_iteration(data, "overlapped", 1, "squared"),
            )
            for _ in range(5)
        ]
        return float(np.divide(*np.min(time_pairs, axis=0)))
