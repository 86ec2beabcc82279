"""MAT-files of each version, and the Tensor Toolbox's objects."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import schatten as st
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal
from schatten._cli.main import main
from scipy.io.matlab import MatlabObject
from support.samples import make_noisy_tensor


def write_version_7_3(path, add_variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        add_variables(file)
    with path.open("rb+") as file:
        file.write(b"MATLAB 7.3 MAT-file, Platform: GLNXA64".ljust(124) + b"\x00\x02IM")


def add_array(group, name, array, class_name="double"):
    group[name] = array.T
    group[name].attrs["MATLAB_class"] = np.bytes_(class_name)
    return group[name].ref


def add_group(parent, name, class_name, **attrs):
    group = parent.create_group(name)
    group.attrs.update(MATLAB_class=np.bytes_(class_name), **attrs)
    return group


def encode_element(data_type, *parts):
    payload = b"".join(parts)
    return struct.pack("=II", data_type, len(payload)) + payload + bytes(-len(payload) % 8)


def encode_opaque_object(name):
    """Return the version 5 element of a `classdef` object: flags, three names and a reference."""
    reference = encode_element(
        14,
        encode_element(6, struct.pack("=II", 13, 0)),
        encode_element(5, struct.pack("=ii", 6, 1)),
        encode_element(1),
        encode_element(6, struct.pack("=6I", 0xDD000000, 2, 1, 1, 1, 1)),
    )
    names = [encode_element(1, text) for text in (name, b"MCOS", b"string")]
    return encode_element(14, encode_element(6, struct.pack("=II", 17, 0)), *names, reference)


def test_version_7_3_has_matlab_axis_order(tmp_path):
    def add_variables(file):
        add_array(file, "X", make_noisy_tensor())
        add_array(file, "title", np.ones((2, 9), np.uint16), "char")

    write_version_7_3(tmp_path / "x.mat", add_variables)
    assert_array_equal(st.load(tmp_path / "x.mat"), make_noisy_tensor(), strict=True)
    st.save(tmp_path / "y.mat", make_noisy_tensor() > 0, mat_version="7.3", variable="Y")
    with h5py.File(tmp_path / "y.mat") as file:
        assert file["Y"].shape == (8, 10, 12)
    assert_array_equal(st.load(tmp_path / "y.mat"), make_noisy_tensor() > 0, strict=True)


def test_reads_toolbox_tensor_in_both_versions(tmp_path):
    x, size = make_noisy_tensor((4, 3)), np.array([[4.0, 3, 1]])
    record = np.empty((1, 1), [("data", object), ("size", object)])
    record[0, 0] = x, size
    scipy.io.savemat(tmp_path / "5.mat", {"X": MatlabObject(record, "tensor"), "cite": "text"})

    def add_variables(file):
        file.create_group("X").attrs["MATLAB_class"] = np.bytes_("tensor")
        add_array(file["X"], "data", x)
        add_array(file["X"], "size", size)

    write_version_7_3(tmp_path / "7.mat", add_variables)
    for name in ("5.mat", "7.mat"):
        assert_array_equal(st.load(tmp_path / name), x[..., None], strict=True)


@pytest.mark.parametrize(("fit", "class_name"), [(st.cp, "ktensor"), (st.tucker, "ttensor")])
def test_models_are_toolbox_objects(tmp_path, fit, class_name):
    model = fit(make_noisy_tensor((6, 6, 6)), 2)
    st.save(tmp_path / "model.mat", model)
    assert scipy.io.loadmat(tmp_path / "model.mat")["tensor"].classname == class_name
    assert_array_equal(type(model)(*st.load(tmp_path / "model.mat")).tensor, model.tensor)


def test_sparse_tensor_stays_sparse(tmp_path):
    st.save(tmp_path / "x.mat", st.SparseTensor([[0, 7, 2]], [3], (15000, 15000, 10000), "zero"))
    assert scipy.io.loadmat(tmp_path / "x.mat")["tensor"]["subs"][0, 0].tolist() == [[1, 8, 3]]
    sparse = st.load(tmp_path / "x.mat")
    assert (sparse.shape, sparse.coords.tolist()) == ((15000, 15000, 10000), [[0, 7, 2]])


def test_rejects_complex_sparse_matrix(tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"X": scipy.sparse.eye_array(3) * 1j})
    with pytest.raises(ValueError, match="complex"):
        st.load(tmp_path / "x.mat")


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize(
    "create_variables",
    [
        lambda x: {"run": {"frames": x, "label": "first"}},
        lambda x: {"run": {"raw": {"frames": x}}, "sample_rate": 100.0},
        lambda x: {"cells": np.fromiter(["title", x], object)},
        lambda x: {"X": x, "options": {"rotation": np.eye(3)}},
    ],
)
def test_finds_the_only_tensor_at_any_depth(tmp_path, create_variables, is_compressed):
    x = make_noisy_tensor((30, 20, 20))
    scipy.io.savemat(tmp_path / "x.mat", create_variables(x), do_compression=is_compressed)
    assert_array_equal(st.load(tmp_path / "x.mat"), x, strict=True)


def test_small_matrix_does_not_hide_a_larger_nested_tensor(tmp_path):
    scipy.io.savemat(
        tmp_path / "x.mat", {"affine": np.eye(4), "run": {"mask": make_noisy_tensor() > 0}}
    )
    with pytest.raises(ValueError, match=r"affine \(4, 4\), run.mask \(12, 10, 8\)"):
        st.load(tmp_path / "x.mat")
    assert_array_equal(
        st.load(tmp_path / "x.mat", variable="run.mask"), make_noisy_tensor() > 0, strict=True
    )


def test_reads_cells_and_struct_arrays_in_both_versions(tmp_path):
    slices = np.unstack(make_noisy_tensor((4, 3, 2)), axis=-1)
    structs = np.array([(x,) for x in slices], [("x", object)])
    scipy.io.savemat(tmp_path / "5.mat", {"c": np.fromiter(slices, object), "s": structs})

    def add_variables(file):
        references = [add_array(file, f"#refs#/{k}", x) for k, x in enumerate(slices)]
        references = np.array([references], h5py.ref_dtype)
        add_array(file, "c", references, "cell")
        add_group(file, "s", "struct")["x"] = references.T

    write_version_7_3(tmp_path / "7.mat", add_variables)
    for path in (tmp_path / "5.mat", tmp_path / "7.mat"):
        for element_name, stack_name in [("c{2}", "c"), ("s(2).x", "s.x")]:
            assert_array_equal(st.load(path, variable=element_name), slices[1])
            assert_array_equal(st.load(path, variable=stack_name), make_noisy_tensor((4, 3, 2)))


@pytest.mark.parametrize(("dtype", "class_name"), [(float, "double"), (bool, "logical")])
@pytest.mark.parametrize("length", [5, 100_000])
def test_reads_sparse_matrix_in_both_versions(tmp_path, dtype, class_name, length):
    matrix = scipy.sparse.csc_array(([3, 4], ([0, 2], [1, 3])), (length + 1, length), dtype)
    st.save(tmp_path / "5.mat", matrix)

    def add_variables(file):
        group = add_group(file, "S", class_name, MATLAB_sparse=np.uint64(length + 1))
        group["data"] = matrix.data.astype("u1" if dtype is bool else dtype)
        group["ir"], group["jc"] = matrix.indices.astype("u8"), matrix.indptr.astype("u8")

    write_version_7_3(tmp_path / "7.mat", add_variables)
    for loaded in (st.load(tmp_path / "5.mat"), st.load(tmp_path / "7.mat")):
        if length == 5:
            assert_array_equal(loaded, matrix.toarray(), strict=True)
        else:
            assert (loaded.shape, loaded.coords.tolist()) == (matrix.shape, [[0, 1], [2, 3]])


def test_skips_opaque_objects_in_both_versions(tmp_path):
    scipy.io.savemat(tmp_path / "5.mat", {"X": make_noisy_tensor()})
    contents = (tmp_path / "5.mat").read_bytes()
    objects = encode_opaque_object(b"label") + encode_opaque_object(b"unit")
    (tmp_path / "5.mat").write_bytes(contents[:128] + objects + contents[128:] + objects)

    def add_variables(file):
        add_array(file, "X", make_noisy_tensor())
        add_array(file, "label", np.ones((6, 2), "u4"), "string")
        add_array(file, "#subsystem#/MCOS", np.eye(3))

    write_version_7_3(tmp_path / "7.mat", add_variables)
    for name in ("5.mat", "7.mat"):
        assert_array_equal(st.load(tmp_path / name), make_noisy_tensor())


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_command_writes_back_into_the_struct(tmp_path, version):
    st.save(tmp_path / "x.mat", make_noisy_tensor(), variable="run.frames", mat_version=version)
    assert main(["complete", str(tmp_path / "x.mat"), "-o", str(tmp_path / "y.mat")]) == 0
    saved = scipy.io.loadmat(tmp_path / "y.mat", simplify_cells=True)
    assert_array_equal(saved["run"]["frames"], make_noisy_tensor())


@pytest.mark.parametrize("version", ["4.2c_SOL2", "6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86"])
@pytest.mark.parametrize("name", ["testmatrix", "testsparse"])
def test_reads_files_written_by_matlab(name, version):
    path = Path(scipy.io.matlab.__file__).parent / f"tests/data/{name}_{version}.mat"
    expected = np.array([[1.0, 2, 3, 4, 5], [2, 0, 0, 0, 0], [3, 0, 0, 0, 0]])
    assert_array_equal(st.load(path), expected, strict=True)
