"""An error on the last process raises on all, and the next call works. Runs on every process."""

import os
import resource
import signal

import numpy as np
import pytest
from mpi4py import MPI
from schatten import distributed
from schatten.distributed import _io, _resources

PROCESS_INDEX, PROCESS_COUNT = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
IS_LAST_PROCESS = PROCESS_INDEX == PROCESS_COUNT - 1
SOLVERS = {
    "solve": lambda x, **options: distributed.solve(x, "overlapped", 1.0, **options),
    "denoise": distributed.denoise,
    "tucker": lambda x, **options: distributed.tucker(x, 2, **options),
    "cp": lambda x, **options: distributed.cp(x, 2, **options),
}


@pytest.fixture
def slab():
    slab = np.random.default_rng(PROCESS_INDEX).standard_normal((5, 6, 7))
    yield slab
    assert distributed.solve(np.ones((5, 6, 7)), "latent", 1.0).converged


@pytest.mark.parametrize("name", SOLVERS)
def test_reports_global_index_of_infinite_entry(slab, name):
    slab[1, 2, 3] = np.inf if IS_LAST_PROCESS else 0
    with pytest.raises(ValueError, match=rf"inf at index \({5 * PROCESS_COUNT - 4}, 2, 3\)"):
        SOLVERS[name](slab)


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize(
    ("corrupt_slab", "error", "message"),
    [
        (lambda x: x[:, :4], ValueError, "data.shape is"),
        (lambda x: x[:0], ValueError, "no empty mode"),
        (lambda x: x.astype(np.float32), ValueError, "float64 on process 0 and float32"),
        (lambda x: x.astype(complex), TypeError, "real numbers"),
    ],
)
def test_rejects_invalid_slab(slab, name, corrupt_slab, error, message):
    with pytest.raises(error, match=message):
        SOLVERS[name](corrupt_slab(slab) if IS_LAST_PROCESS else slab)


@pytest.mark.parametrize("name", SOLVERS)
def test_rejects_invalid_mask(slab, name):
    with pytest.raises(ValueError, match=rf"mask has 2 at index \({5 * PROCESS_COUNT - 5}, 0, 0\)"):
        SOLVERS[name](slab, mask=np.full(slab.shape, 2 if IS_LAST_PROCESS else 1))
    with pytest.raises(ValueError, match="does not broadcast"):
        SOLVERS[name](slab, mask=np.ones((4 if IS_LAST_PROCESS else 5, 6, 7), bool))


def test_rejects_masked_start(slab):
    values = np.ma.masked_array(np.full(slab.shape, 9.0))
    if IS_LAST_PROCESS:
        values[1, 2, 3] = np.ma.masked
    with pytest.raises(ValueError, match=r"start is masked at local index \(1, 2, 3\)"):
        SOLVERS["solve"](slab, start=values)


@pytest.mark.parametrize("name", SOLVERS)
def test_propagates_callback_exception(slab, name):
    def report_progress(_):
        if IS_LAST_PROCESS:
            raise ZeroDivisionError("callback failed")

    with pytest.raises(
        ZeroDivisionError if IS_LAST_PROCESS else RuntimeError, match="callback failed"
    ):
        SOLVERS[name](slab, progress=report_progress)


def test_propagates_sigint(slab):
    with pytest.raises(KeyboardInterrupt):
        SOLVERS["solve"](
            slab, progress=lambda _: IS_LAST_PROCESS and os.kill(os.getpid(), signal.SIGINT)
        )
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_rejects_mismatch_between_processes(slab, monkeypatch):
    with pytest.raises(ValueError, match="lam is 1 on process 0 and 2 on process"):
        distributed.solve(slab, "latent", 2 if IS_LAST_PROCESS else 1)
    with pytest.raises(ValueError, match="checksum"):
        distributed.cp(
            slab,
            1,
            init=(None, [np.full((n, 1), 1 + IS_LAST_PROCESS) for n in (5 * PROCESS_COUNT, 6, 7)]),
        )
    array = distributed.DistributedArray(slab)
    with pytest.raises(RuntimeError, match="mismatched collective operations"):
        array.gather() if IS_LAST_PROCESS else array.max()
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="round differently"):
        patch.setattr(_resources, "_compute_rounding_fingerprint", lambda: IS_LAST_PROCESS)
        SOLVERS["cp"](slab)


def test_rejects_single_process_features(slab):
    with pytest.raises(ValueError, match="it must be an integer"):
        distributed.cp(slab, "auto")
    slab[0, 0, 0] = np.nan if IS_LAST_PROCESS else 0
    with pytest.raises(ValueError, match="pass ranks or max_error"):
        distributed.tucker(slab)
    with pytest.raises(ValueError, match="data has missing entries"):
        distributed.denoise(slab)


def test_failed_write_keeps_existing_file(slab, tmp_path, monkeypatch):
    directory = MPI.COMM_WORLD.bcast(tmp_path)
    if PROCESS_INDEX == 0:
        (directory / "x.npy").write_text("old")

    def raise_disk_full(_):
        raise OSError("the disk is full")

    if IS_LAST_PROCESS:
        monkeypatch.setattr(_io.os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="the disk is full"):
        distributed.save(directory / "x.npy", distributed.DistributedArray(slab), overwrite=True)
    MPI.COMM_WORLD.barrier()
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [("x.npy", "old")]


@pytest.mark.parametrize("suffix", [".npy", ".h5"])
def test_file_size_limit_raises_os_error(slab, tmp_path, suffix):
    directory, array = MPI.COMM_WORLD.bcast(tmp_path), distributed.DistributedArray(slab)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (array.nbytes - 8, hard_limit))
    try:
        with pytest.raises(OSError, match="File too large"):
            distributed.save(directory / f"x{suffix}", array)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    MPI.COMM_WORLD.barrier()
    assert not list(directory.iterdir())
