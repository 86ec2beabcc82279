"""Labelled inputs that several test files share."""

import numpy as np
import pandas as pd
import schatten as st
import xarray as xr
from support.samples import make_noisy_tensor


def make_labelled_array(missing_rate=0.0, sigma=0.2):
    """Return a DataArray of shape (12, 10, 8) in which the fraction `missing_rate` is missing."""
    coords = {
        "site": [f"s{i}" for i in range(12)],
        "time": pd.date_range("2024-01-13", periods=10, freq="h"),
        "depth": ("depth", np.geomspace(1, 128, 8).round(3), {"units": "m"}),
        "height": ("site", np.arange(12.0)),
    }
    dims = ("site", "time", "depth")
    return xr.DataArray(
        make_noisy_tensor(missing_rate=missing_rate, sigma=sigma),
        coords,
        dims,
        "heat",
        {"units": "K"},
    )


def make_long_tables(missing_rate=0.2, day_count=30):
    """Return a shuffled table with three value columns and a note, and its noise-free version.

    `missing_rate` is the fraction of missing values in the first table.
    """
    truth = st.datasets.random_tucker((8, day_count, 3), 2, rms=1)
    coords = {
        "site": list("abcdefgh"),
        "day": pd.date_range("2024-01-01", periods=day_count),
        "variable": ["x", "y", "z"],
    }
    observed = st.datasets.hide(st.datasets.add_noise(truth, 0.02), missing_rate)
    tables = (st.to_table(xr.DataArray(x, coords)).assign(note="n") for x in (observed, truth))
    return [table.sample(frac=1, random_state=0) for table in tables]
