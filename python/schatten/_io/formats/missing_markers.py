"""Matches the numbers of a table column against the markers in `missing`."""

from collections.abc import Sequence

import numpy as np

from ..._validation.arrays import Array


def find_marked_values(values: Array, markers: Sequence[float]) -> Array:
    """Return a mask of the `values` that equal a marker in the precision of `values`.

    A float64 column whose values are all float32 numbers was exported from float32, where a marker
    such as -999.9 was rounded. The rounded marker matches there too.
    """
    exact_markers = np.array(markers, np.float64)
    if values.dtype.kind != "f":
        return np.isin(values, exact_markers)
    with np.errstate(over="ignore", under="ignore"):
        dtype = values.dtype
        if dtype.itemsize > 4 and np.array_equal(values.astype("f4"), values, equal_nan=True):
            dtype = np.dtype("f4")
        rounded_markers = exact_markers.astype(dtype)
    is_in_range = np.isfinite(rounded_markers) & (rounded_markers != 0)
    return np.isin(values, np.where(is_in_range, rounded_markers, exact_markers))
