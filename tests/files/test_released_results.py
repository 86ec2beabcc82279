"""Results that release 0.1.0 saved load with their values, and save under the same names."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import schatten as st
from schatten._io.saved_names import SAVED_CLASSES

DIRECTORY = Path(__file__).with_name("format_v1")
NAMES = sorted(path.stem for path in DIRECTORY.glob("*.npz") if path.stem != "expected_values")
COORDS = np.array([[0, 1, 2], [5, 4, 3], [7, 0, 0]])


def extract_values(name, result):
    """Return the public values of `result` as one vector, in the order of expected_values.npz."""
    if name == "sparse_tensor":
        values = [result.coords, result.values, result.shape]
    elif name == "coupled_model":
        values = [result[factor_name] for factor_name in "abc"]
    elif name.startswith("sparse"):
        values = [result.predict(COORDS), result.ranks]
    else:
        values = [result.tensor]
    if "estimate" in name:
        values += [result.ranks, result.sigma, result.solution.gap, result.solution.objective]
    match name:
        case "estimate_complete" | "estimate_labelled":
            values += [*result.interval(0.9), result.entry_errors()]
            values += [result.expected_error, result.unsupported]
        case "sparse_estimate":
            values += [*result.interval(0.9, COORDS), result.expected_error]
        case "estimate_robust_pca":
            values += [result.outliers]
        case "solution_overlapped":
            values += [result.certificate.point, result.objective, result.gap, len(result.history)]
        case "solution_latent":
            values += list(result.components)
    return np.concatenate([np.asarray(value, float).ravel() for value in values])


def read_saved_names(path):
    """Return the member names of an archive, and the (class, field) pairs of its manifest."""
    pairs = set()

    def collect_fields(node):
        pairs.update((node["class"], field) for field in node.get("fields", ()))
        return node

    with np.load(path) as archive:
        json.loads(archive["__schatten__"].item(), object_hook=collect_fields)
        return set(archive), pairs


def test_every_released_file_has_expected_values():
    with np.load(DIRECTORY / "expected_values.npz") as expected:
        assert sorted(expected) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_released_result_loads_with_its_values(name, tmp_path):
    result = st.load(DIRECTORY / f"{name}.npz")
    st.save(tmp_path / "copy.npz", result)
    with np.load(DIRECTORY / "expected_values.npz") as expected:
        for loaded in (result, st.load(tmp_path / "copy.npz")):
            values = extract_values(name, loaded)
            np.testing.assert_allclose(values, expected[name], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_saving_keeps_released_names(name, tmp_path):
    st.save(tmp_path / "copy.npz", st.load(DIRECTORY / f"{name}.npz"))
    members, fields = read_saved_names(tmp_path / "copy.npz")
    released_members, released_fields = read_saved_names(DIRECTORY / f"{name}.npz")
    assert members >= released_members
    assert fields >= released_fields


@pytest.mark.parametrize("saved", SAVED_CLASSES, ids=lambda saved: saved.name)
def test_every_constructor_field_has_a_saved_name(saved):
    fields = getattr(saved.python_type, "_fields", None) or [
        field.name for field in dataclasses.fields(saved.python_type) if field.init
    ]
    # The labels of a SparseTensor are saved in a "labelled" node around it.
    separate_fields = ["labels"] if saved.name == "SparseTensor" else []
    assert sorted([*saved.attributes.values(), *separate_fields]) == sorted(fields)
