"""The C++ sources include only lower layers, and dense solvers use only the executor's kernels."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = [
    "base",
    "tensor",
    "loss",
    "backend",
    "linalg",
    "convex",
    "factor",
    "gaussian",
    "patches",
    "api",
]
# Code on sparse (COO) entries runs on the CPU alone, and the API constructs the executor.
CPU_ONLY = re.compile(r"sparse|slice_index|variational|^api/")
RAW_ACCESS = re.compile(
    r"backend/cpu/|\bcpu::|\bdata<|\.(address|load|store)\(|#pragma omp parallel"
)


def list_sources(layer):
    paths = sorted((ROOT / "cpp" / layer).rglob("*.[ch]pp"))
    assert paths
    return {path.relative_to(ROOT / "cpp").as_posix(): path.read_text() for path in paths}


def test_every_directory_is_a_layer():
    assert {path.name for path in (ROOT / "cpp").iterdir()} == {*LAYERS, "include"}


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_includes_only_lower_layers(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    for name, text in list_sources(layer).items():
        assert set(re.findall(r'#include "(\w+)/', text)) <= allowed, name


@pytest.mark.parametrize("layer", LAYERS[LAYERS.index("backend") + 1 : -1])
def test_dense_solvers_do_not_access_tensor_entries(layer):
    for name, text in list_sources(layer).items():
        assert CPU_ONLY.search(name) or not RAW_ACCESS.search(text), name


def test_bindings_do_not_import_the_python_package():
    for path in (ROOT / "src").rglob("*.cpp"):
        assert 'import("schatten' not in path.read_text(), path.name
