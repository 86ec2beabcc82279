"""The manual's examples run, or are quoted from files that CI builds and runs."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import schatten as st
from schatten._cli.main import main

ROOT = Path(__file__).parents[2]
MPI_PAGE = ROOT / "docs/distributed.md"  # tests/distributed runs its examples under mpiexec
JAX_PAGE = ROOT / "docs/jax.md"
PAGES = sorted({ROOT / "README.md", *ROOT.glob("docs/*.md")} - {MPI_PAGE, JAX_PAGE})
QUOTED_FILES = {
    "cpp": [
        "tests/consumers/cpp/main.cpp",
        "tests/cpp/convex/test_penalty_block.cpp",
        "cpp/backend/kernels/vector_kernels.hpp",
        "cpp/loss/scalar_losses.hpp",
    ],
    "cmake": ["tests/consumers/cpp/CMakeLists.txt"],
    "cython": ["tests/consumers/cython/consumer.pyx"],
}
DATA_LANGUAGES = ("json", "text")


def find_code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_sample_files():
    """Write small versions of the input files that the examples read."""
    tensor = st.datasets.add_noise(5 + st.datasets.random_tucker((8, 7, 6), 2, rms=1), 0.05)
    st.save("spectra.mat", tensor)
    st.save("traffic.mat", tensor * (st.datasets.hide(tensor, 0.2) > 0))
    rows = [
        f"s{station},2024-01-0{day + 1},{temp},{pressure}\n"
        for station, days in enumerate(st.datasets.hide(tensor[..., :2], 0.1))
        for day, (temp, pressure) in enumerate(days)
    ]
    Path("weather.csv").write_text("".join(["origin,time_hour,temp,pressure\n", *rows]))


def run_command(line):
    """Run a `schatten` command. For a build command, check only that its target or extras exist."""
    program, *arguments = shlex.split(line, comments=True)
    makefile = (ROOT / "Makefile").read_text()
    if program == "schatten":
        assert main(arguments) == 0, line
    elif program == "make":
        assert re.search(rf"^{arguments[0]}:", makefile, re.MULTILINE), line
    elif program == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        for extras in re.findall(r"\[(.*?)\]", line):
            assert set(extras.split(",")) <= set(project["optional-dependencies"]), line
    else:
        assert line in makefile, f"CI does not run {line!r}"


def strip_indentation(code):
    return "\n".join(line.strip() for line in code.splitlines())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page)], ids=lambda p: p.name
)
def test_page_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    write_sample_files()
    namespace = {}
    for language, code in find_code_blocks(page):
        if language == "python":
            exec(code, namespace)
        elif language == "sh":
            for line in code.splitlines():
                run_command(line)
        elif language not in DATA_LANGUAGES:
            sources = [(ROOT / name).read_text() for name in QUOTED_FILES[language]]
            assert any(strip_indentation(code) in strip_indentation(text) for text in sources), code
    plt.close("all")


def test_jax_examples_run(tmp_path):
    """They run in their own process, because JAX starts threads that make later forks unsafe."""
    languages, blocks = zip(*find_code_blocks(JAX_PAGE), strict=True)
    assert set(languages) == {"python"}
    subprocess.run(
        [sys.executable, "-W", "error", "-c", "\n".join(blocks)], cwd=tmp_path, check=True
    )


def test_api_pages_cover_public_names():
    text = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    assert set(st.__all__) <= set(re.findall(r"^::: schatten\.(\w+)$", text, re.MULTILINE))
