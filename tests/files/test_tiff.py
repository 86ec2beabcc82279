"""TIFF pages, colour conventions and georeferencing."""

import pickle

import numpy as np
import pytest
import schatten as st
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from schatten._cli.main import main

RGB = np.arange(144, dtype=np.uint8).reshape(6, 8, 3)
STACK = np.arange(240.0).reshape(5, 6, 8)
ELEVATION = 100 + np.arange(48).reshape(6, 8)
MISSING_MASK = ELEVATION % 7 == 3
PIXEL_SCALE, TIEPOINT, TRANSFORMATION, GEO_KEYS = 33550, 33922, 34264, 34735
GDAL_METADATA, GDAL_NODATA = 42112, 42113


def write_geotiff(path, pixels, nodata="-999", raster_type=1, extra_tags=(), **options):
    tags = [
        (PIXEL_SCALE, "d", 3, (30, 20, 0)),
        (TIEPOINT, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
        (GEO_KEYS, "H", 12, (1, 1, 0, 2, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)),
        (GDAL_NODATA, "s", 0, nodata),
    ]
    tifffile.imwrite(path, pixels, extratags=[*tags, *extra_tags], metadata=None, **options)
    return path


def read_tags(path):
    with tifffile.TiffFile(path) as file:
        return {tag.code: tag.value for tag in file.pages[0].tags}


def compute_pixel_centres(path):
    """Return the map coordinates of the pixels, of shape (rows, columns, 2)."""
    tags = read_tags(path)
    rows, columns = np.indices((tags[257], tags[256])) + (0.5 if tags[GEO_KEYS][7] == 1 else 0)
    if TRANSFORMATION in tags:
        matrix = np.reshape(tags[TRANSFORMATION], (4, 4))
        return np.dstack([columns, rows]) @ matrix[:2, :2].T + matrix[:2, 3]
    (width, height, _), (i, j, _, x, y, _) = tags[PIXEL_SCALE], tags[TIEPOINT]
    return np.dstack([x + width * (columns - i), y - height * (rows - j)])


@pytest.mark.parametrize("compression", ["lzw", "zlib", "packbits", "zstd", "lzma", "jpeg"])
def test_reads_compressed_rgb(tmp_path, compression):
    tifffile.imwrite(tmp_path / "x.tif", RGB, compression=compression)
    assert_allclose(st.load(tmp_path / "x.tif"), RGB, atol=8 * (compression == "jpeg"))


def test_reads_fax_compression(tmp_path):
    Image.fromarray(MISSING_MASK).save(tmp_path / "x.tif", compression="group4")
    assert_array_equal(st.load(tmp_path / "x.tif"), MISSING_MASK, strict=True)


@pytest.mark.parametrize("parts", [list(STACK), [STACK[:2], STACK[2:]]], ids=["frames", "batches"])
@pytest.mark.parametrize("metadata", [{}, None])
def test_reads_every_page_but_no_overview(tmp_path, parts, metadata):
    with tifffile.TiffWriter(tmp_path / "x.tif") as writer:
        for index, part in enumerate(parts):
            compression = "zlib" if index % 2 else None
            writer.write(part, photometric="minisblack", metadata=metadata, compression=compression)
        writer.write(STACK[0, ::2, ::2], subfiletype=1, metadata=metadata)
    assert_array_equal(st.load(tmp_path / "x.tif"), STACK)


def test_warns_of_pages_of_another_size(tmp_path):
    with tifffile.TiffWriter(tmp_path / "x.tif") as writer:
        writer.write(STACK[0])
        writer.write(STACK[1, :5, :7])
    with pytest.warns(UserWarning, match=r"one of: 0 \(6, 8\), 1 \(5, 7\)"):
        assert_array_equal(st.load(tmp_path / "x.tif"), STACK[0])
    assert_array_equal(st.load(tmp_path / "x.tif", variable="1"), STACK[1, :5, :7])


def test_applies_the_palette_of_each_page(tmp_path):
    pages = [Image.new("P", (8, 6)) for _ in range(9)]
    for index, page in enumerate(pages):
        page.putpalette([index + 1, 0, 0])
    pages[0].save(tmp_path / "x.tif", save_all=True, append_images=pages[1:])
    assert st.load(tmp_path / "x.tif")[:, 0, 0, 0].tolist() == list(range(1, 10))


def test_keeps_measurements_under_imagej_palette(tmp_path):
    colormap = np.tile(np.arange(256, dtype="u2")[::-1] * 256, (3, 1))
    tifffile.imwrite(tmp_path / "x.tif", RGB[..., 0], imagej=True, colormap=colormap)
    assert_array_equal(st.load(tmp_path / "x.tif"), RGB[..., 0])


@pytest.mark.parametrize("pixels", [RGB[..., 0], MISSING_MASK], ids=["8-bit", "1-bit"])
def test_miniswhite_keeps_its_appearance(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "x.tif", pixels, photometric="miniswhite")
    st.save(tmp_path / "y.tif", st.load(tmp_path / "x.tif"))
    with Image.open(tmp_path / "y.tif") as image:
        assert_array_equal(image, ~pixels)


@pytest.mark.parametrize(("photometric", "count"), [("rgb", 3), ("rgb", 4), ("minisblack", 3)])
def test_planar_samples_keep_their_stored_order(tmp_path, photometric, count):
    options = {"photometric": photometric, "planarconfig": "separate"}
    tifffile.imwrite(tmp_path / "x.tif", STACK[:count], **options)
    array = st.load(tmp_path / "x.tif")
    assert_array_equal(array, STACK[:count])
    st.save(tmp_path / "y.tif", array)
    with tifffile.TiffFile(tmp_path / "y.tif") as file:
        [page] = file.pages
        assert (page.shape, page.photometric.name.lower()) == ((count, 6, 8), photometric)


@pytest.mark.parametrize(
    ("dtype", "marker", "text"),
    [
        ("f4", -999.9, "-999.9"),
        ("i2", -32768, "-32768"),
        ("u1", 0, "0"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.nan, "nan"),
    ],
)
def test_nodata_round_trips(tmp_path, dtype, marker, text):
    stored = np.where(MISSING_MASK, marker, ELEVATION).astype(dtype)
    array = st.load(write_geotiff(tmp_path / "x.tif", stored, text))
    assert_array_equal(array, np.where(MISSING_MASK, np.nan, ELEVATION))
    st.save(tmp_path / "y.tif", array)
    assert_array_equal(tifffile.imread(tmp_path / "y.tif"), stored, strict=True)
    assert read_tags(tmp_path / "y.tif")[GDAL_NODATA] == text


def test_value_equal_to_inherited_nodata_stays_observed(tmp_path):
    array = st.load(write_geotiff(tmp_path / "x.tif", ELEVATION, "0"))
    values = np.where(MISSING_MASK, np.nan, ELEVATION - 100)
    st.save(tmp_path / "y.tif", values, like=array)
    assert_array_equal(st.load(tmp_path / "y.tif"), values)


def test_applies_transparency_mask(tmp_path):
    with tifffile.TiffWriter(tmp_path / "x.tif") as writer:
        writer.write(RGB, metadata=None)
        writer.write(~MISSING_MASK, subfiletype=4, photometric="mask", metadata=None)
    assert_array_equal(st.load(tmp_path / "x.tif"), np.where(MISSING_MASK[..., None], np.nan, RGB))


def test_command_keeps_georeferencing(tmp_path):
    path = write_geotiff(tmp_path / "x.tif", np.where(MISSING_MASK, -999, ELEVATION).astype("i2"))
    assert main(["complete", str(path), "-o", str(tmp_path / "y.tif")]) == 0
    assert_allclose(st.load(tmp_path / "y.tif"), ELEVATION, atol=5)
    for code in (PIXEL_SCALE, TIEPOINT, GEO_KEYS, GDAL_NODATA):
        assert read_tags(tmp_path / "y.tif")[code] == read_tags(path)[code]


@pytest.mark.parametrize("raster_type", [1, 2], ids=["area", "point"])
@pytest.mark.parametrize("index", [np.s_[2:, 1:5], np.s_[1::2, ::3], np.s_[::-1], np.s_[..., ::-2]])
def test_georeferencing_follows_slicing(tmp_path, raster_type, index):
    path = write_geotiff(tmp_path / "x.tif", ELEVATION, raster_type=raster_type)
    st.save(tmp_path / "y.tif", 2 * st.load(path)[index].astype("f4"))
    expected = np.dstack([plane[index] for plane in compute_pixel_centres(path).transpose(2, 0, 1)])
    assert_allclose(compute_pixel_centres(tmp_path / "y.tif"), expected, rtol=1e-15)


def test_band_metadata_follow_selection(tmp_path):
    items = [f'<Item name="SCALE" sample="{band}">{band + 5}</Item>' for band in range(3)]
    text = f'<GDALMetadata>{"".join(items)}<Item name="STATISTICS_MEAN">1</Item></GDALMetadata>'
    path = write_geotiff(tmp_path / "x.tif", RGB, extra_tags=[(GDAL_METADATA, "s", 0, text)])
    st.save(tmp_path / "y.tif", st.load(path)[..., 2])
    expected = '<GDALMetadata><Item name="SCALE" sample="0">7</Item></GDALMetadata>'
    assert read_tags(tmp_path / "y.tif")[GDAL_METADATA] == expected


@pytest.mark.parametrize(
    ("operation", "keeps_georeferencing"),
    [
        (lambda x: x.copy(), True),
        (lambda x: np.sqrt(x) + x.mean(), True),
        (lambda x: x.clip(105, 120), True),
        (lambda x: np.nan_to_num(x), True),
        (lambda x: pickle.loads(pickle.dumps(x)), True),
        (lambda x: x.T, False),
        (lambda x: x.swapaxes(0, 1).copy(), False),
        (np.rot90, False),
        (lambda x: np.take(x, [1, 0, 2, 3, 4, 5], axis=0), False),
        (lambda x: x @ x, False),
        (lambda x: x[[1, 0, 2, 3, 4, 5]], False),
        (lambda x: x[x > 0].reshape(6, 6), False),
        (lambda x: x.reshape(4, 9), False),
        (lambda x: x.max(axis=0, keepdims=True), False),
    ],
)
def test_image_behaves_as_numpy_array(tmp_path, operation, keeps_georeferencing):
    square = ELEVATION[:, :6]
    result = operation(st.load(write_geotiff(tmp_path / "x.tif", square)))
    assert_array_equal(result, operation(square), strict=True)
    st.save(tmp_path / "y.tif", result)
    assert (TIEPOINT in read_tags(tmp_path / "y.tif")) == keeps_georeferencing
