"""asv suites for `solve` with the latent norm on sparse (COO) entries."""

import numpy as np
import schatten as st

from .measurement import measure_iteration_times, measure_time_ratio
from .sparse_inputs import make_tucker_entries


def make_sparse_tensor(shape, entry_count):
    entries = make_tucker_entries(shape, entry_count, np.random.default_rng(0))
    return st.SparseTensor(*entries, shape)


def measure_iteration_seconds(shape, entry_count, weights):
    """Return the mean time of the first 20 iterations, which excludes sorting the entries."""
    data, norm = make_sparse_tensor(shape, entry_count), st.Latent(weights=weights)
    lam = 0.3 * st.vanishing_point(data, norm)
    return measure_iteration_times(st.solve, data, norm, lam, max_iter=20).mean()


class IterationScaling:
    """Time of an iteration with 5 million entries, divided by that with 500,000."""

    params = (["same shape", "longer modes"], [1, 2])
    param_names = ("scaling", "regularized_mode_count")
    timeout = 600

    def track_time_ratio(self, scaling, regularized_mode_count):
        weights = [1] * regularized_mode_count + [np.inf] * (3 - regularized_mode_count)
        lengths = (6000, 6000) if scaling == "same shape" else (2000, 20000)
        small_seconds, large_seconds = (
            measure_iteration_seconds((length, length, 5), entry_count, weights)
            for length, entry_count in zip(lengths, (500_000, 5_000_000), strict=True)
        )
        return large_seconds / small_seconds


class SpeedupOverDense:
    """Time of the dense solver divided by that of the sparse one, at the same duality gap."""

    params = ([0.01, 0.1],)
    param_names = ("observed_fraction",)
    timeout = 300

    def track_speedup(self, observed_fraction):
        shape, norm = (600, 600, 10), st.Latent(weights=(1, 1, np.inf))
        data = make_sparse_tensor(shape, int(observed_fraction * np.prod(shape)))
        lam, dense_data = 0.2 * st.vanishing_point(data, norm), data.to_dense()
        return measure_time_ratio(
            lambda: st.solve(dense_data, norm, lam), lambda: st.solve(data, norm, lam), repeats=1
        )
