"""The output does not depend on the memory layout of the input."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import schatten as st
from support.entry_point_adapter import assert_close
from support.entry_points import parametrize_entry_points, parametrize_fits, parametrize_norms
from support.factor_samples import make_factor_data
from support.samples import make_layouts, make_noisy_tensor
from verifier import compute_relative_error, solve_and_verify


@parametrize_entry_points()
def test_every_layout_gives_same_output_and_is_unmodified(entry_point, tmp_path):
    for missing_rate in {0, 0.3 * entry_point.has_trait("missing")}:
        data = entry_point.make_sample(missing_rate=missing_rate)
        expected = entry_point.compute_output(data)
        np.save(tmp_path / f"{missing_rate}.npy", data)
        for argument in (
            *make_layouts(data).values(),
            np.load(tmp_path / f"{missing_rate}.npy", mmap_mode="r"),
        ):
            output = entry_point.compute_output(argument)
            assert_close(entry_point, output, expected)
            np.testing.assert_array_equal(argument, data)
            assert entry_point.has_trait("view") or not np.shares_memory(output, argument)


@parametrize_entry_points()
def test_broadcast_array_gives_same_output_as_its_copy(entry_point):
    data = np.broadcast_to(make_factor_data(shape=(6, 1, 5)), (6, 7, 5))
    assert_close(
        entry_point,
        entry_point.compute_output(data),
        entry_point.compute_output(data.copy()),
        max(entry_point.tolerance, 1e-6),
    )


PEAK_MEMORY_SCRIPT = """
import ctypes, json, re, numpy as np
from pathlib import Path
from support.entry_points import ENTRY_POINTS
ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE: huge pages change the RSS at random
data = np.ones((80, 80, 80))

def read_kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

def measure_peak(entry_point, x):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_kilobytes("VmRSS")
    entry_point(x, n_threads=1)
    return 1024 * (read_kilobytes("VmHWM") - before) / data.nbytes

arrays = (data, data, data.transpose(1, 2, 0))  # the first call is a warm-up
print(json.dumps({
    entry_point.name: [measure_peak(entry_point, x) for x in arrays][1:]
    for entry_point in ENTRY_POINTS
    if entry_point.has_trait("threads")
    and not (entry_point.has_trait("slow") or entry_point.has_trait("sparse"))
}))
"""


@pytest.fixture(scope="module")
def peak_memory():
    """Measure peak memory relative to the input size, with a malloc that unmaps freed blocks."""
    environment = {"MALLOC_MMAP_THRESHOLD_": "65536", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


@parametrize_entry_points("threads", without="slow sparse")
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs /proc and glibc's malloc")
def test_permuted_array_is_not_copied(entry_point, peak_memory):
    contiguous_peak, permuted_peak = peak_memory[entry_point.name]
    assert permuted_peak < contiguous_peak + 0.5


@parametrize_norms
@pytest.mark.parametrize("shape", [(12, 10, 8), (6, 90, 5)])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_every_layout_is_certified(norm, missing_rate, shape, tmp_path):
    data = make_noisy_tensor(shape, missing_rate=missing_rate)
    expected = st.solve(data, norm, 2, tol=1e-9).tensor
    np.save(tmp_path / "data.npy", data)
    for argument in (*make_layouts(data).values(), np.load(tmp_path / "data.npy", mmap_mode="r")):
        assert (
            compute_relative_error(solve_and_verify(argument, norm, 2, tol=1e-9).tensor, expected)
            < 1e-4
        )


@parametrize_norms
def test_broadcast_array_is_certified(norm):
    solve_and_verify(np.broadcast_to(make_noisy_tensor((6, 1, 5)), (6, 7, 5)), norm, 1)


@parametrize_fits
@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_fit_is_independent_of_layout(fit, missing_rate):
    expected = fit(make_factor_data(missing_rate), 2).tensor
    for argument in make_layouts(make_factor_data(missing_rate)).values():
        np.testing.assert_allclose(fit(argument, 2).tensor, expected, atol=1e-8)
