"""asv suites for the overhead of each interface, table conversion and import time."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import schatten as st
import xarray as xr
from schatten._cli.main import main

from .inputs import make_noisy_tucker
from .measurement import measure_time_ratio


def make_data_array(data):
    return xr.DataArray(
        data, {dim: range(length) for dim, length in zip("abc", data.shape, strict=True)}
    )


class InterfaceOverhead:
    unit = "time / time of the call on an ndarray"
    timeout = 300

    def setup(self):
        self.data = st.datasets.hide(make_noisy_tucker((75, 75, 60)), 0.3)
        self.directory = tempfile.TemporaryDirectory()

    def teardown(self):
        self.directory.cleanup()

    def complete_ndarray(self):
        st.complete(self.data, progress=False)

    def build_command_call(self, data, suffix, verb, *options):
        input_path, output_path = (
            Path(self.directory.name, f"{name}.{suffix}") for name in ("in", "out")
        )
        st.save(input_path, make_data_array(data))

        def run_command():
            with contextlib.redirect_stdout(io.StringIO()):
                assert not main(
                    [verb, str(input_path), f"-o{output_path}", "--overwrite", *options]
                )

        return run_command

    def track_xarray(self):
        array = make_data_array(self.data)
        return measure_time_ratio(
            lambda: st.complete(array, progress=False).tensor, self.complete_ndarray
        )

    def track_estimator(self):
        return measure_time_ratio(
            lambda: st.estimators.TensorImputer().fit_transform(self.data), self.complete_ndarray
        )

    def track_command(self):
        return measure_time_ratio(
            self.build_command_call(self.data, "npy", "complete"), self.complete_ndarray
        )

    def track_command_on_csv(self):
        run_command = self.build_command_call(
            self.data, "csv", "complete", "--keys=a,b,c", "--values=value"
        )
        return measure_time_ratio(run_command, self.complete_ndarray)

    def track_command_on_large_solve(self):
        data = st.datasets.hide(make_noisy_tucker((200, 200, 200)), 0.3)
        run_command = self.build_command_call(data, "npy", "solve", "--norm=overlapped", "--lam=30")
        return measure_time_ratio(
            run_command, lambda: st.solve(data, "overlapped", 30, progress=False)
        )


class FiveMillionRows:
    timeout = 300
    number = repeat = rounds = 1
    keys = ["site", "time", "depth"]

    def setup(self):
        labels = [
            [f"site {i}" for i in range(250)],
            pd.date_range("2024-01-01", periods=1000, freq="h"),
            range(20),
        ]
        rows = pd.MultiIndex.from_product(labels, names=self.keys).to_frame(index=False)
        rows["value"] = np.random.default_rng(0).standard_normal(len(rows)).round(3)
        self.table = rows.sample(frac=1, random_state=0)
        self.array = st.from_table(self.table, self.keys, "value")

    def time_from_table(self):
        st.from_table(self.table, self.keys, "value")

    def time_to_table(self):
        st.to_table(self.array)

    def time_to_table_with_original_rows(self):
        st.to_table(self.array, self.table)


class Import:
    unit = "ms"

    def track_beyond_numpy_and_scipy(self):
        code = (
            "import time, numpy, scipy.linalg; start = time.perf_counter(); "
            "import schatten; print(time.perf_counter() - start)"
        )
        # Bytecode is cached, as it is for an installed package.
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | {
                "PYTHONPYCACHEPREFIX": cache_directory,
                "PYTHONDONTWRITEBYTECODE": "",
            }
            command = [sys.executable, "-c", code]
            return 1000 * min(
                float(subprocess.check_output(command, env=environment)) for _ in range(6)
            )
