"""Compares every public call with its fastest equivalent in TensorLy, pyttb, pandas or NumPy.

Each case runs in float64 and float32, in C and Fortran order. The size "tiny" is also the quick
check that the command works.
"""

import argparse
import contextlib
import io
import logging
import re
import tempfile
import warnings

from . import measurement
from .api_cases import CASES
from .api_inputs import Inputs

SIZES = {"tiny": (9, 8, 7), "medium": (70, 45, 52), "large": (190, 130, 110)}
LAYOUTS = [(dtype, order) for dtype in ("float64", "float32") for order in "CF"]


def measure_case(case, size, dtype, order):
    """Return the seconds of schatten and those of the fastest reference call."""
    logging.disable(logging.WARNING)  # pyttb logs a warning for each copy
    with (
        tempfile.TemporaryDirectory() as directory,
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        calls = CASES[case](Inputs(SIZES[size], dtype, order, directory))
        seconds, *reference_seconds = map(measurement.measure_min_time, calls)
    return seconds, min(reference_seconds)


class ApiSpeedup:
    params = (list(CASES), list(SIZES))
    param_names = ("case", "size")
    unit = "speedup over the fastest reference"

    def track_min_speedup(self, case, size):
        times = (measure_case(case, size, *layout) for layout in LAYOUTS)
        return min(reference_seconds / seconds for seconds, reference_seconds in times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("pattern", nargs="?", default="", help="regular expression for case names")
    arguments = parser.parse_args()
    measurement.print_environment(is_tiny=False)
    headings = (f"{dtype:>15} {order}" for dtype, order in LAYOUTS)
    measurement.print_case("milliseconds and speedup", " ".join(headings))
    for case in filter(re.compile(arguments.pattern).search, CASES):
        times = (measure_case(case, arguments.size, *layout) for layout in LAYOUTS)
        cells = (f"{1e3 * seconds:10.3f} {other / seconds:6.2f}" for seconds, other in times)
        measurement.print_case(case, " ".join(cells))


if __name__ == "__main__":
    main()
