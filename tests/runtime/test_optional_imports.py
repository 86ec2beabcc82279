import subprocess
import sys

import pytest

OPTIONAL_PACKAGES = {
    "pandas",
    "xarray",
    "h5py",
    "pyarrow",
    "nibabel",
    "PIL",
    "tifffile",
    "netCDF4",
    "zarr",
    "matplotlib",
    "sklearn",
}


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_importing_loads_no_optional_package():
    loaded = set(run_python("import schatten, sys; print(*sys.modules)").stdout.split())
    assert "schatten" in loaded
    assert not loaded & {*OPTIONAL_PACKAGES, "tqdm", "psutil"}


@pytest.mark.parametrize(
    ("expression", "extra"),
    [
        ("st.plot", "plot"),
        ("st.estimators", "sklearn"),
        ("st.load('x.h5')", "files"),
        ("st.load('x.csv')", "labels"),
        ("st.from_table(None, 'a', 'b')", "labels"),
    ],
)
def test_missing_package_error_gives_install_command(expression, extra):
    blocking_code = f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL_PACKAGES}))"
    last_line = run_python(
        f"{blocking_code}; import schatten as st; {expression}"
    ).stderr.splitlines()[-1]
    assert last_line.endswith(f'pip install ".[{extra}]"')
