"""Checks that an installation without extras imputes missing entries, in Python and in the CLI."""

import subprocess
import sysconfig
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import schatten as st
import schatten.cython_api

truth = st.datasets.random_tucker((20, 20, 20), 2, rms=1)
data = st.datasets.hide(truth, 0.3)
np.testing.assert_allclose(st.complete(data).tensor, truth, atol=0.05)

with tempfile.TemporaryDirectory() as directory:
    input_path, output_path = Path(directory, "in.npy"), Path(directory, "out.npy")
    st.save(input_path, data)
    command = Path(sysconfig.get_path("scripts"), "schatten")
    subprocess.run([command, "complete", input_path, "-o", output_path], check=True)
    np.testing.assert_allclose(np.load(output_path), truth, atol=0.05)

for name in ("py.typed", "_core.pyi", "cython_api.pxd"):
    assert files(schatten).joinpath(name).is_file(), f"{name} was not installed"
