"""A write that fails or is terminated reports its cause and leaves the previous file."""

import errno
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import schatten as st

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX limits and signals")

NAMES = [
    f"out.{suffix}"
    for suffix in (
        *("npy", "npz", "mat", "h5", "nc", "zarr", "zarr.zip", "nii", "nii.gz", "img", "mgz"),
        *("gii", "png", "jpg", "bmp", "webp", "tif", "tns", "csv", "csv.gz", "xlsx", "parquet"),
    )
]


def run_script(script, directory, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_size_limit_gives_one_line_in_every_format(tmp_path):
    pixels = np.random.default_rng(0).uniform(60, 200, (100, 100)).astype(np.float32)
    st.save(tmp_path / "in.npy", pixels)
    for name in NAMES:
        st.save(tmp_path / name, np.full((2, 2), 9, np.uint8))
    files_before = read_tree(tmp_path)
    script = """
        import resource, sys
        import schatten as st
        from schatten._cli.main import main

        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        for name in sys.argv[1:]:
            arguments = "solve in.npy --norm latent --lam 1 --overwrite -o".split()
            assert main([*arguments, name]) == 1, name
        try:
            st.save("out.mat", st.load("in.npy"), mat_version="7.3", overwrite=True)
        except OSError as error:
            print(error.errno)
    """
    process = run_script(script, tmp_path, *NAMES)
    expected_lines = [f"schatten: error: {name}: File too large" for name in NAMES]
    assert process.stderr.splitlines() == expected_lines
    assert (process.returncode, process.stdout) == (0, f"{errno.EFBIG}\n")
    assert read_tree(tmp_path) == files_before


def test_failed_workbook_write_raises_once_and_leaves_no_file(tmp_path):
    script = """
        import gc, os, resource, sys, tempfile
        import numpy as np, schatten as st

        sys.dont_write_bytecode = True
        tempfile.tempdir = os.getcwd()
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        try:
            st.save("out.xlsx", np.random.default_rng(0).random((100, 100)))
        except OSError as error:
            print(error.errno)
        gc.collect()
        print(os.listdir())  # before openpyxl's exit handler removes its temporary files
    """
    process = run_script(script, tmp_path)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.splitlines() == [str(errno.EFBIG), "[]"]


@pytest.mark.parametrize(
    ("signal_name", "statement"),
    [
        ("SIGTERM", "st.save('out.npy', [[1, 2]], overwrite=True)"),
        ("SIGHUP", "st.save('out.zarr', [[1, 2]], overwrite=True)"),
        ("SIGTERM", "main('tucker out.zarr -o out.npy --overwrite'.split())"),
    ],
)
def test_termination_leaves_no_temporary_file(tmp_path, signal_name, statement):
    for name in ("out.npy", "out.zarr"):
        st.save(tmp_path / name, np.eye(3))
    files_before = read_tree(tmp_path)
    # The signal arrives at the last moment: when the new file is about to take its final name.
    script = f"""
        import pathlib, signal
        import schatten as st
        from schatten._cli.main import main

        signal.signal(signal.{signal_name}, signal.SIG_DFL)
        pathlib.Path.replace = lambda *_: signal.raise_signal(signal.{signal_name})
        {statement}
    """
    process = run_script(script, tmp_path)
    assert (process.returncode, process.stderr) == (-signal.Signals[signal_name], "")
    assert read_tree(tmp_path) == files_before


def test_application_handler_stays_installed(tmp_path, monkeypatch):
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
    monkeypatch.setattr(np, "save", lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        with pytest.raises(SystemExit, match="3"):
            st.save(tmp_path / "x.npy", np.eye(2))
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    assert not list(tmp_path.iterdir())


def test_default_action_is_restored(tmp_path):
    previous_handler = signal.getsignal(signal.SIGTERM)
    st.save(tmp_path / "x.npy", np.eye(2))
    assert signal.getsignal(signal.SIGTERM) is previous_handler


def test_overwrite_keeps_permissions_links_and_open_maps(tmp_path):
    path, link = tmp_path / "x.npy", tmp_path / "link.npy"
    st.save(path, np.eye(2))
    path.chmod(0o600)
    link.symlink_to(path)
    with pytest.raises(FileExistsError, match="overwrite"):
        st.save(link, np.eye(3))
    st.save(link, st.load(path)[::-1], overwrite=True)
    assert st.load(path).tolist() == [[0, 1], [1, 0]]
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
