"""asv suites for mode products, Schatten norms and singular value thresholding."""

import itertools

import numpy as np
import schatten as st

from .inputs import SHAPES, make_noisy_tucker
from .measurement import measure_time_ratio


class Kernels:
    params = (list(SHAPES), ["float64", "float32"], [0, 1, -1])
    param_names = ("shape", "dtype", "mode")

    def setup(self, shape, dtype, mode):
        self.data = make_noisy_tucker(SHAPES[shape], dtype=dtype)
        self.matrix = np.ones((16, self.data.shape[mode]))
        self.threshold = st.schatten_norm(self.data, mode, np.inf) / 2

    def time_mode_product(self, shape, dtype, mode):
        st.mode_product(self.data, self.matrix, mode)

    def time_schatten_norm(self, shape, dtype, mode):
        st.schatten_norm(self.data, mode)

    def time_svt(self, shape, dtype, mode):
        st.svt(self.data, self.threshold, mode)

    def peakmem_svt(self, shape, dtype, mode):
        st.svt(self.data, self.threshold, mode)


class LongMode:
    """Consecutive inputs differ by 1% of the noise level, as the late iterates of a solver do."""

    unit = "speedup over the Gram route"

    def track_warm_thresholding(self):
        data = make_noisy_tucker((1000, 1000, 30), (20, 20, 5))
        inputs = [data, st.datasets.add_noise(data, 0.005, seed=1)]

        def build_warm_call(route):
            thresholder, input_cycle = st.Thresholder(route=route), itertools.cycle(inputs)
            thresholder(next(input_cycle), 120)
            return lambda: thresholder(next(input_cycle), 120)

        return measure_time_ratio(build_warm_call("gram"), build_warm_call("auto"))
