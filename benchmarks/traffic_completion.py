"""Compares the RMSE of `complete` with the published RMSE of LRTC-TNN on twelve traffic cases.

The data, the masks and the published values are those of https://github.com/xinychen/transdim:
Hangzhou metro passenger counts and Birmingham car park occupancy. In its files 0 means missing. An
entry is observed if its random number ("entries") or that of its day ("days") exceeds the missing
rate, and the RMSE is over the other nonzero entries. The authors set the parameter of LRTC-TNN for
each data set and pattern; `complete` runs with its defaults.
"""

from pathlib import Path

import numpy as np
import schatten as st
from scipy.io import loadmat

from . import measurement
from .inputs import crop_to_tiny

# data set: {(missing pattern, missing rate): RMSE of LRTC-TNN}
PUBLISHED_RMSE = {
    "Hangzhou": {
        ("entries", 0.2): 24.8976,
        ("entries", 0.4): 25.8979,
        ("entries", 0.7): 29.8976,
        ("days", 0.2): 27.4161,
        ("days", 0.4): 29.03,
        ("days", 0.7): 39.6974,
    },
    "Birmingham": {
        ("entries", 0.1): 13.1064,
        ("entries", 0.3): 17.4746,
        ("entries", 0.7): 33.4512,
        ("days", 0.1): 23.2553,
        ("days", 0.3): 52.3164,
        ("days", 0.7): 145.293,
    },
}
RANDOM_NUMBER_VARIABLES = {"entries": "random_tensor", "days": "random_matrix"}


def load_variable(directory, name):
    return loadmat(directory / f"{name}.mat")[name]


def load_case(directory, pattern, missing_rate):
    """Return the full tensor, the input with NaN for missing entries, and the test mask."""
    expected = np.ascontiguousarray(load_variable(directory, "tensor"), float)
    random_numbers = load_variable(directory, RANDOM_NUMBER_VARIABLES[pattern])
    keep_mask, nonzero_mask = np.atleast_3d(random_numbers) > missing_rate, expected != 0
    return expected, np.where(keep_mask & nonzero_mask, expected, np.nan), ~keep_mask & nonzero_mask


def measure_rmse_ratio(directory, pattern, missing_rate, published_rmse, is_tiny):
    """Print the RMSE of one case, and return it divided by `published_rmse`."""
    arrays = load_case(directory, pattern, missing_rate)
    expected, data, test_mask = map(crop_to_tiny, arrays) if is_tiny else arrays
    seconds, estimate = measurement.measure_once(lambda: st.complete(data).tensor)
    rmse = measurement.compute_rms((estimate - expected)[test_mask])
    measurement.print_case(
        f"{missing_rate:.0%} of {pattern} missing",
        f"RMSE {rmse:7.2f} in {seconds:5.1f} s | LRTC-TNN {published_rmse:7.2f} | "
        f"ratio {rmse / published_rmse:.3f}",
    )
    return rmse / published_rmse


def main():
    parser = measurement.create_parser(__doc__)
    parser.add_argument(
        "directory",
        type=Path,
        help="the datasets directory of transdim: it has subdirectories Hangzhou* and Birmingham*, "
        "in any letter case, each with tensor.mat, random_tensor.mat and random_matrix.mat",
    )
    arguments = parser.parse_args()
    directories = {}
    for name in PUBLISHED_RMSE:
        paths = list(arguments.directory.glob(f"{name}*/tensor.mat", case_sensitive=False))
        if len(paths) != 1:
            parser.error(
                f"directory='{arguments.directory}' has {len(paths)} files that match "
                f"{name}*/tensor.mat; it must have exactly one"
            )
        directories[name] = paths[0].parent
    measurement.print_environment(arguments.tiny)
    all_ratios = []
    for name, cases in PUBLISHED_RMSE.items():
        print(name)
        ratios = [
            measure_rmse_ratio(directories[name], *case, published_rmse, arguments.tiny)
            for case, published_rmse in cases.items()
        ]
        measurement.print_summary("RMSE ratio", ratios)
        all_ratios += ratios
    print("both data sets")
    measurement.print_summary("RMSE ratio", all_ratios)


if __name__ == "__main__":
    main()
