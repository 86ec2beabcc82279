"""Measures `complete` on millions of sparse entries: time, peak memory and holdout RMSE.

The time includes the construction of the SparseTensor, and the peak is that of the whole process.
The RMSE is on 50,000 further entries and includes their noise, whose standard deviation is 0.1
(tucker, cp) or 0.6 before rounding (ratings). It requires Linux.
"""

import tempfile
from pathlib import Path

import numpy as np
import schatten as st

from . import measurement
from .sparse_inputs import make_cp_entries, make_rating_entries, make_tucker_entries

HOLDOUT_COUNT = 50_000
# name: (function that makes the entries, shape, number of observed entries)
CASES = {
    "tucker": (make_tucker_entries, (20000, 20000, 5), 5_000_000),
    "cp": (make_cp_entries, (15000, 15000, 10000), 2_000_000),
    "ratings": (make_rating_entries, (100000, 20000, 24), 5_000_000),
}
TINY_SHAPE, TINY_ENTRY_COUNT, TINY_HOLDOUT_COUNT = (2000, 2000, 5), 4000, 200


def complete_saved_entries(path, holdout_count):
    """Return the seconds, the peak memory in GB and the RMSE on the first `holdout_count` rows."""
    archive = np.load(path)
    coords, values, shape = archive["coords"], archive["values"], tuple(archive["shape"])
    seconds, estimate = measurement.measure_once(
        lambda: st.complete(st.SparseTensor(coords[holdout_count:], values[holdout_count:], shape))
    )
    errors = estimate.predict(coords[:holdout_count]) - values[:holdout_count]
    return seconds, measurement.read_memory_bytes("VmHWM") / 1e9, measurement.compute_rms(errors)


def measure_completion(make_entries, shape, entry_count, holdout_count=HOLDOUT_COUNT):
    """Run `complete_saved_entries` in a new process, so the peak excludes making the entries."""
    coords, values = make_entries(shape, entry_count + holdout_count, np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "entries.npz")
        np.savez(path, coords=coords, values=values, shape=shape)
        return measurement.run_in_subprocess(complete_saved_entries, path, holdout_count)


class LargeCompletion:
    params = (list(CASES),)
    param_names = ("case",)
    timeout = 1200

    def setup_cache(self):
        return {name: measure_completion(*case) for name, case in CASES.items()}

    def track_seconds(self, results, case):
        return results[case][0]

    def track_peak_gigabytes(self, results, case):
        return results[case][1]

    def track_holdout_rmse(self, results, case):
        return results[case][2]


def main():
    arguments = measurement.create_parser(__doc__, CASES).parse_args()
    measurement.print_environment(arguments.tiny)
    for name in arguments.sections:
        make_entries, shape, entry_count = CASES[name]
        holdout_count = HOLDOUT_COUNT
        if arguments.tiny:
            shape, entry_count, holdout_count = TINY_SHAPE, TINY_ENTRY_COUNT, TINY_HOLDOUT_COUNT
        seconds, peak, rmse = measure_completion(make_entries, shape, entry_count, holdout_count)
        measurement.print_case(
            f"{name}, {'x'.join(map(str, shape))}",
            f"{entry_count:9,} entries {seconds:6.1f} s {peak:5.2f} GB, RMSE {rmse:.4f}",
        )


if __name__ == "__main__":
    main()
