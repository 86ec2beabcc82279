"""`load` and the command reject truncated, corrupt and oversized files, and name the file."""

import gzip
import io
import re
import struct
import zipfile
import zlib

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import schatten as st
import scipy.io
import scipy.sparse
import tifffile
import xarray as xr
import zarr
from schatten._cli.main import main
from schatten._io.registry import FORMAT_SUFFIXES, READ_ONLY_SUFFIXES

PIXELS = np.random.default_rng(0).integers(0, 255, (12, 10, 3), np.uint8)
HUGE_SHAPE = (30000,) * 3
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
TABLE_SUFFIXES = (*FORMAT_SUFFIXES["csv_reader"], ".xlsx", ".parquet")
# A directory, and a header whose data are in a second file, have tests of their own.
EXCLUDED_SUFFIXES = (*READ_ONLY_SUFFIXES, ".zarr", ".hdr", ".hdr.gz", ".hdr.bz2", ".hdr.zst")
KEYS = ["mode_0", "mode_1", "mode_2"]

WRITERS = {
    f"x{suffix}": lambda path: st.save(path, PIXELS)
    for suffixes in FORMAT_SUFFIXES.values()
    for suffix in suffixes
    if suffix not in EXCLUDED_SUFFIXES
} | {
    **{
        f"x{suffix}": lambda path: st.save(path, np.random.default_rng(0).random((99, 2), "f4"))
        for suffix in FORMAT_SUFFIXES["gifti"]
    },
    "x.NPY": lambda path: st.save(path, PIXELS),
    "result.npz": lambda path: st.save(path, st.tucker(PIXELS, 1)),
    "v4.mat": lambda path: scipy.io.savemat(path, {"x": PIXELS[0] / 2}, format="4"),
    "v7.mat": lambda path: scipy.io.savemat(path, {"x": PIXELS}, do_compression=True),
    "v73.mat": lambda path: st.save(path, PIXELS, mat_version="7.3"),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"x": scipy.sparse.eye_array(5)}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"s": {"text": "abc", "x": np.eye(2)}}),
    "model.mat": lambda path: st.save(path, st.tucker(PIXELS[:2, :2], 1)),
    "v3.nc": lambda path: xr.DataArray(PIXELS / 2).to_netcdf(path, engine="scipy"),
    "pages.tif": lambda path: tifffile.imwrite(
        path, np.stack([PIXELS] * 4), photometric="rgb", metadata=None, compression="zlib"
    ),
}


def write_sample(directory, name):
    WRITERS[name](directory / name)
    return directory / name, (directory / name).read_bytes()


def load_sample(path):
    return st.load(
        path, **({"keys": KEYS, "values": "value"} if path.name.endswith(TABLE_SUFFIXES) else {})
    )


@pytest.fixture
def assert_rejected(tmp_path, capfd):
    def assert_rejected(path, cause=".+", error=ValueError):
        with pytest.raises(error, match=rf"cannot read .*{path.name}: .*{cause}"):
            load_sample(path)
        options = ["--keys", ",".join(KEYS), "--values", "value"] * (
            path.name.endswith(TABLE_SUFFIXES)
        )
        for verb in (["info"], ["denoise", "-o", str(tmp_path / "out.npy")]):
            capfd.readouterr()
            assert main([verb[0], str(path), *verb[1:], *options]) == 1
            out, errors = capfd.readouterr()
            assert not out and errors.startswith(f"schatten: error: cannot read {path}: ")
            assert errors.count("\n") == 1
        assert not (tmp_path / "out.npy").exists()

    return assert_rejected


@pytest.mark.parametrize("name", WRITERS)
def test_rejects_truncated_file(tmp_path, assert_rejected, name):
    path, contents = write_sample(tmp_path, name)
    load_sample(path)
    for length in (3, len(contents) // 3, len(contents) * 2 // 3):
        if path.suffix in TEXT_SUFFIXES:  # a table that ends after a row is valid
            length = contents.rfind(b"\n", 0, length) + 3
        path.write_bytes(contents[:length])
        assert_rejected(path)
    path.write_bytes(b"")
    with pytest.raises(ValueError, match=f"{name} is empty"):
        load_sample(path)


@pytest.mark.parametrize("name", WRITERS)
def test_rejects_random_bytes(tmp_path, assert_rejected, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(3000))
    assert_rejected(tmp_path / name)


def test_rejects_tns_without_last_line_or_digit(tmp_path, assert_rejected):
    path, contents = write_sample(tmp_path, "x.tns")
    for length in (-2, contents.rindex(b"\n", 0, -1) + 1):
        path.write_bytes(contents[:length])
        assert_rejected(path, "truncated")


@pytest.mark.parametrize("name", ["x.npz", "v7.mat", "x.nii.gz", "x.tns.gz", "x.png", "pages.tif"])
def test_checksum_detects_flipped_bit(tmp_path, assert_rejected, name):
    path, contents = write_sample(tmp_path, name)
    corrupt = bytearray(contents)
    corrupt[-200] ^= 1
    path.write_bytes(corrupt)
    assert_rejected(path)


def test_checksum_detects_flipped_bit_in_parquet(tmp_path, assert_rejected):
    st.save(path := tmp_path / "x.parquet", values := np.random.default_rng(0).random((9, 8, 7)))
    corrupt = bytearray(path.read_bytes())
    corrupt[corrupt.index(values[4, 4, 4].tobytes())] ^= 1
    path.write_bytes(corrupt)
    assert_rejected(path, "checksum")


@pytest.mark.parametrize("name", ["x.mat", "sparse.mat", "struct.mat", "model.mat"])
def test_corrupt_word_never_crashes_matlab_reader(tmp_path, name):
    path, contents = write_sample(tmp_path, name)
    messages = []
    for offset in range(128, min(len(contents), 240 if name == "x.mat" else 480), 4):
        for word in (0, 14, 0x806, 200, 2**31 - 1):
            path.write_bytes(contents[:offset] + struct.pack("=i", word) + contents[offset + 4 :])
            try:
                st.load(path)
            except (ValueError, MemoryError) as error:
                messages.append(str(error))
    assert all(message.startswith(f"cannot read {path}: ") for message in messages)
    assert any("unknown type 200" in message for message in messages)


@pytest.mark.parametrize("name", ["zarr.json", "c/0/0/0"])
def test_rejects_truncated_file_in_zarr_store(tmp_path, assert_rejected, name):
    st.save(tmp_path / "x.zarr", PIXELS)
    (tmp_path / "x.zarr" / name).write_bytes((tmp_path / "x.zarr" / name).read_bytes()[:-9])
    assert_rejected(tmp_path / "x.zarr")


def test_rejects_header_without_its_data_file(tmp_path, assert_rejected):
    st.save(tmp_path / "x.hdr", PIXELS)
    (tmp_path / "x.img").unlink()
    assert_rejected(tmp_path / "x.hdr", r"x\.img")


def test_rejects_corrupt_netcdf_metadata(tmp_path, assert_rejected):
    path, contents = write_sample(tmp_path, "x.nc")
    path.write_bytes(contents[:118] + b"\xff" * 4 + contents[122:])
    assert_rejected(path, "HDF error")


def write_oversized_npy(path):
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": HUGE_SHAPE}
    np.lib.format.write_array_header_1_0(header, description)
    if path.suffix == ".npy":
        return path.write_bytes(header.getvalue())
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", header.getvalue())


def write_oversized_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", HUGE_SHAPE, "f8", chunks=True)


def write_oversized_netcdf(path):
    with netCDF4.Dataset(path, "w") as file:
        for dim, length in zip("ijk", HUGE_SHAPE, strict=True):
            file.createDimension(dim, length)
        file.createVariable("x", "f8", tuple("ijk"), chunksizes=(9, 9, 9))


def write_oversized_zarr(path):
    zarr.create_array(path, shape=HUGE_SHAPE, dtype="f8")


def write_oversized_nifti(path):
    header = nibabel.Nifti1Header()
    header.set_data_shape(HUGE_SHAPE)
    start = header.binaryblock + bytes(100)
    path.write_bytes(gzip.compress(start) if path.suffix == ".gz" else start)


def write_oversized_matlab(path):
    st.save(path, PIXELS)
    shapes = (struct.pack("=3i", *shape) for shape in (PIXELS.shape, HUGE_SHAPE))
    path.write_bytes(path.read_bytes().replace(*shapes))


def write_oversized_matlab_hdf5(path):
    st.save(path, PIXELS, mat_version="7.3")
    with h5py.File(path, "r+") as file:
        del file["tensor"]
        file.create_dataset("x", HUGE_SHAPE, "f8", chunks=True).attrs["MATLAB_class"] = "double"


def write_oversized_netcdf3(path):
    WRITERS["v3.nc"](path)
    data = path.read_bytes()
    for length in PIXELS.shape:  # each follows the padded name of its dimension
        data = re.sub(
            rb"(dim_.\0{3})" + re.escape(struct.pack(">i", length)),
            lambda match: match[1] + struct.pack(">i", HUGE_SHAPE[0]),
            data,
        )
    path.write_bytes(data)


def write_oversized_matlab4(path):
    WRITERS["v4.mat"](path)
    data = path.read_bytes()
    path.write_bytes(data[:4] + struct.pack("=2i", 3_000_000, 3_000_000) + data[12:])


def write_oversized_parquet(path):
    st.save(path, PIXELS)
    data = path.read_bytes()
    start = len(data) - 8 - struct.unpack("<i", data[-8:-4])[0]
    # The footer's counts of rows, as Thrift's variable-length integers: 360, and 2^41.
    footer = data[start:-8].replace(b"\x16\xd0\x05", b"\x16" + b"\x80" * 6 + b"\x01")
    path.write_bytes(data[:start] + footer + struct.pack("<i", len(footer)) + data[-4:])


def write_oversized_tiff(path):
    tifffile.imwrite(path, PIXELS, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(3_000_000)


def write_oversized_image(path):
    st.save(path, PIXELS)
    layout, shape = {".png": (">2I", (10, 12)), ".bmp": ("<2I", (10, 12))}.get(
        path.suffix, (">2H", (12, 10))
    )
    data = path.read_bytes().replace(
        struct.pack(layout, *shape), struct.pack(layout, *HUGE_SHAPE[:2]), 1
    )
    if path.suffix == ".png":
        data = data[:29] + struct.pack(">I", zlib.crc32(data[12:29])) + data[33:]
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        *(
            (name, write, "30000, 30000, 30000")
            for write, names in [
                (write_oversized_npy, ["x.npy", "x.npz"]),
                (write_oversized_hdf5, ["x.h5"]),
                (write_oversized_netcdf, ["x.nc"]),
                (write_oversized_zarr, ["x.zarr"]),
                (write_oversized_nifti, ["x.nii", "x.nii.gz"]),
                (write_oversized_matlab, ["x.mat"]),
                (write_oversized_matlab_hdf5, ["v73.mat"]),
            ]
            for name in names
        ),
        ("v3.nc", write_oversized_netcdf3, "30000, ?30000, ?30000"),
        ("v4.mat", write_oversized_matlab4, "(3000000, 3000000|impossible size)"),
        ("x.parquet", write_oversized_parquet, f"{2**41:,} rows"),
        ("x.tif", write_oversized_tiff, "3000000, 3000000"),
        *(
            (name, write_oversized_image, "900000000 pixels")
            for name in ("x.png", "x.bmp", "x.jpg")
        ),
    ],
)
def test_rejects_oversized_header(tmp_path, assert_rejected, name, write, cause):
    write(tmp_path / name)
    assert_rejected(tmp_path / name, cause, (ValueError, MemoryError))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_rejects_table_whose_keys_span_oversized_tensor(tmp_path, assert_rejected, suffix):
    rows = xr.Dataset({name: ("row", np.arange(30000)) for name in (*KEYS, "value")})
    st.save(tmp_path / f"x{suffix}", rows.to_dataframe().reset_index(drop=True))
    assert_rejected(tmp_path / f"x{suffix}", "GiB", MemoryError)
