"""asv suites for CP and Tucker fits: absolute times, and speedups over TensorLy and pyttb."""

import logging

import numpy as np
import pyttb
import schatten as st
import tensorly
from pyttb.gcp.handles import Objectives
from pyttb.gcp.optimizers import LBFGSB
from schatten.datasets import add_noise, hide
from tensorly import decomposition

from .inputs import SHAPES, make_noisy_tucker
from .measurement import measure_time_ratio

SWEEP_COUNT = 20


class Dense:
    params = [list(SHAPES), ["float64", "float32"]]
    param_names = ["shape", "dtype"]

    def setup(self, shape, dtype):
        self.data = make_noisy_tucker(SHAPES[shape], dtype=dtype)

    def time_cp_sweeps(self, shape, dtype):
        st.cp(self.data, 8, init="random", max_iter=SWEEP_COUNT, tol=0)

    def time_tucker(self, shape, dtype):
        st.tucker(self.data, 8)


class MissingEntries:
    """CP with 70% of the entries missing, each library with its default initialization."""

    params = [[((60, 50, 40), 5), ((100, 100, 100), 10), ((30, 25, 20, 15), 4)]]
    param_names = ["shape_and_rank"]
    timeout = 600

    def setup(self, case):
        shape, self.rank = case
        rng = np.random.default_rng(0)
        signal = tensorly.cp_to_tensor((None, [rng.standard_normal((n, self.rank)) for n in shape]))
        self.data = hide(add_noise(signal / signal.std(), 0.1), 0.7)

    def time_fit(self, case):
        st.cp(self.data, self.rank)

    def track_speedup_over_tensorly(self, case):
        """Return TensorLy's time to get within 0.1% of its final error, divided by that of `cp`.

        Returns 0 if `cp` converges to a larger error.
        """
        mask, zero_imputed = ~np.isnan(self.data), np.nan_to_num(self.data)
        errors = []

        def run_tensorly(**options):
            return decomposition.parafac(
                zero_imputed, self.rank, mask=mask, random_state=0, **options
            )

        def record_error(model, _):
            errors.append(
                np.linalg.norm((model.to_tensor() - zero_imputed)[mask])
                / np.linalg.norm(zero_imputed)
            )

        # TensorLy also calls the callback before the first sweep.
        run_tensorly(callback=record_error, return_errors=True)
        target_error = 1.001 * errors[-1]
        sweep_count = int(np.argmax(np.array(errors) <= target_error))
        if st.cp(self.data, self.rank).relative_error > target_error:
            return 0.0
        return measure_time_ratio(
            lambda: run_tensorly(n_iter_max=sweep_count, tol=0), lambda: self.time_fit(case), 2
        )

    track_speedup_over_tensorly.unit = "speedup"


class SparseEntries:
    """A million entries of a 15000 x 15000 x 10000 tensor, at rank 10."""

    timeout = 600

    def setup(self):
        rng, shape = np.random.default_rng(0), (15000, 15000, 10000)
        flat_indices = rng.choice(np.prod(shape), 10**6, replace=False)
        entries = (np.column_stack(np.unravel_index(flat_indices, shape)), rng.random(10**6), shape)
        self.zero_data = st.SparseTensor(*entries, absent="zero")
        self.missing_data = st.SparseTensor(*entries, absent="missing")

    def time_sweeps_with_zeros(self):
        st.cp(self.zero_data, 10, init="random", max_iter=SWEEP_COUNT, tol=0)

    def time_sweeps_with_missing_entries(self):
        st.cp(self.missing_data, 10, init="random", ridge=0.1, max_iter=SWEEP_COUNT, tol=0)

    def track_speedup_over_pyttb(self):
        """Compare five sweeps of each library, including the set-up of the call."""
        logging.disable(logging.WARNING)
        data = self.zero_data
        pyttb_data = pyttb.sptensor(data.coords.copy(), data.values[:, None].copy(), data.shape)
        return measure_time_ratio(
            lambda: pyttb.cp_als(pyttb_data, 10, maxiters=5, stoptol=0, printitn=0),
            lambda: st.cp(data, 10, init="random", max_iter=5, tol=0),
            2,
        )

    track_speedup_over_pyttb.unit = "speedup"


class ComplexData:
    """The time of each call on complex data, over its time on real data of the same shape."""

    params = [["svt", "cp", "tucker"]]
    param_names = ["call"]

    def setup(self, call):
        self.real_data = make_noisy_tucker((100, 100, 100))
        self.complex_data = self.real_data * np.exp(1j * np.arange(100))

    def track_cost_over_real(self, call):
        run = {
            "svt": lambda x: st.svt(x, 5, 1),
            "cp": lambda x: st.cp(x, 8, max_iter=SWEEP_COUNT, tol=0),
            "tucker": lambda x: st.tucker(x, 8, max_iter=SWEEP_COUNT, tol=0),
        }[call]
        return measure_time_ratio(lambda: run(self.complex_data), lambda: run(self.real_data), 3)

    track_cost_over_real.unit = "ratio"


class Likelihoods:
    """CP of rank 5 on 40 x 40 x 40 counts and labels, each library with its default tolerance."""

    def setup(self):
        logging.disable(logging.WARNING)
        rng = np.random.default_rng(0)
        means = tensorly.cp_to_tensor((None, [rng.gamma(0.5, 1, (40, 5)) for _ in range(3)]))
        log_odds = tensorly.cp_to_tensor((None, [rng.standard_normal((40, 5)) for _ in range(3)]))
        self.counts = rng.poisson(5 * means).astype(float)
        self.labels = (rng.logistic(size=log_odds.shape) < log_odds).astype(float)

    def track_poisson_speedup_over_cp_apr(self):
        return measure_time_ratio(
            lambda: pyttb.cp_apr(pyttb.tensor(self.counts), 5, algorithm="pdnr", printitn=0),
            lambda: st.cp(self.counts, 5, loss="poisson"),
            2,
        )

    def track_logistic_speedup_over_gcp(self):
        labels, objective = pyttb.tensor(self.labels), Objectives.BERNOULLI_LOGIT
        return measure_time_ratio(
            lambda: pyttb.gcp_opt(labels, 5, objective, LBFGSB(), printitn=0),
            lambda: st.cp(self.labels, 5, loss="logistic", ridge=0),
            2,
        )

    track_poisson_speedup_over_cp_apr.unit = track_logistic_speedup_over_gcp.unit = "speedup"


class Parafac2:
    """Rank 5 on 50 slices with 100 to 200 rows and 30 columns."""

    def setup(self):
        rng = np.random.default_rng(0)
        b, c = rng.standard_normal((5, 5)), rng.standard_normal((30, 5))
        self.slices = []
        for count in rng.integers(100, 200, 50):
            profiles = np.linalg.qr(rng.standard_normal((count, 5)))[0] @ b * count**0.5
            signal = profiles * (0.2 + rng.random(5)) @ c.T
            self.slices.append(signal + 0.3 * rng.standard_normal(signal.shape))

    def track_speedup_over_tensorly(self):
        """Return 0 if `parafac2` converges to an error more than 0.1% above TensorLy's."""

        def run_tensorly():
            return decomposition.parafac2(self.slices, 5, init="svd", random_state=0)

        data = np.vstack(self.slices)
        fitted = np.vstack(tensorly.parafac2_tensor.parafac2_to_slices(run_tensorly()))
        target_error = 1.001 * np.linalg.norm(fitted - data) / np.linalg.norm(data)
        if st.parafac2(self.slices, 5).relative_error > target_error:
            return 0.0
        return measure_time_ratio(run_tensorly, lambda: st.parafac2(self.slices, 5), 2)

    track_speedup_over_tensorly.unit = "speedup"
