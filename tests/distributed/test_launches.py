"""Runs the mpi_*.py test modules, user scripts and the command-command_line tool under mpiexec."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import schatten as st
from numpy.testing import assert_allclose
from support.mpi_launcher import BIN_DIRECTORY, run_mpi

TEST_DIRECTORY = Path(__file__).parent


@pytest.mark.parametrize(
    ("process_count", "module"),
    [*((n, "mpi_agreement") for n in (1, 2, 3)), (3, "mpi_failures"), (3, "mpi_traffic")],
)
def test_module_passes_on_every_process(process_count, module, tmp_path, monkeypatch):
    # With the shared default root, the processes race to delete directories of earlier runs.
    monkeypatch.setenv("PYTEST_DEBUG_TEMPROOT", str(tmp_path))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-p",
        "no:cacheprovider",
        TEST_DIRECTORY / f"{module}.py",
    ]
    result = run_mpi(process_count, *command)
    assert result.returncode == 0, result.stdout + result.stderr


def test_uncaught_exception_aborts_all_processes():
    script = """if True:
        import numpy as np, schatten.distributed as sd
        slabs = sd.DistributedArray(np.ones((3, 4, 5)))
        assert slabs.held.start == 0, "process 1 failed"
        sd.denoise(slabs)"""
    result = run_mpi(2, sys.executable, "-c", script)
    assert result.returncode != 0 and "process 1 failed" in result.stderr


@pytest.fixture
def data(tmp_path):
    data = st.datasets.add_noise(st.datasets.random_tucker((21, 18, 16), 3, rms=1), 0.2)
    st.save(tmp_path / "big.npy", data)
    st.save(tmp_path / "big.h5", data, variable="field")
    return data


@pytest.mark.parametrize(
    ("process_count", "command_line", "compute_expected"),
    [
        (3, "denoise big.npy -o out.npy", st.denoise),
        (2, "solve big.h5 -o out.h5 --norm latent --lam 4", lambda x: st.solve(x, "latent", 4)),
        (2, "tucker big.h5 -o out.npy --ranks 3,3,2", lambda x: st.tucker(x, (3, 3, 2))),
        (2, "cp big.npy -o out.npz --rank 1", lambda x: st.cp(x, 1)),
    ],
)
def test_command_matches_single_process_result(
    tmp_path, data, process_count, command_line, compute_expected
):
    result = run_mpi(
        process_count, BIN_DIRECTORY / "schatten", *command_line.split(), "--json", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["processes"] == process_count and report["shape"] == [21, 18, 16]
    written = st.load(tmp_path / report["wrote"][0])
    assert_allclose(getattr(written, "tensor", written), compute_expected(data).tensor, atol=1e-3)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("denoise bad.npy -o out.npy", "inf at index (20, 1, 2)"),
        ("denoise big.npy -o out.mat", "only .npy and HDF5"),
        ("denoise big.npy -o bad.npy", "exists"),
        ("complete big.npy -o out.npy", "runs on one process"),
    ],
)
def test_failed_command_prints_one_line_and_writes_nothing(tmp_path, data, command_line, message):
    data[20, 1, 2] = np.inf
    st.save(tmp_path / "bad.npy", data)
    result = run_mpi(2, BIN_DIRECTORY / "schatten", *command_line.split(), cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and message in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.npy", "big.h5", "big.npy"]


def test_manual_examples(tmp_path, data):
    page = (TEST_DIRECTORY.parents[1] / "docs/distributed.md").read_text()
    command_lines = re.findall(r"^mpiexec -n (\d) schatten (.*)", page, re.MULTILINE)
    scripts = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert command_lines and scripts
    launches = [
        (int(n), BIN_DIRECTORY / "schatten", *command_line.split())
        for n, command_line in command_lines
    ]
    for launch in launches + [(2, sys.executable, "-c", script) for script in scripts]:
        result = run_mpi(*launch, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    for name in ("clean.npy", "denoised.npy"):
        assert_allclose(st.load(tmp_path / name), st.denoise(data).tensor, atol=1e-3)
