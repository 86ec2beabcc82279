"""PNG, JPEG and the other formats of Pillow."""

import imagecodecs
import numpy as np
import pytest
import schatten as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps
from schatten._cli.main import main

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (6, 8, 3), np.uint8)
PALETTE = np.array([[250, 240, 230], [10, 20, 30]], np.uint8)
INDICES = RGB[..., 0] % 2


@pytest.mark.parametrize(
    ("suffix", "shape", "dtype"),
    [
        *(("png", (6, 8, *channels), "u2") for channels in [(), (2,), (3,), (4,)]),
        *(("png", (6, 8, count), "u1") for count in (2, 3, 4)),
        *((suffix, (6, 8), "?") for suffix in ("png", "bmp", "tif")),
        *(("bmp", (6, 8), "u1"), ("webp", (6, 8, 4), "u1")),
        *(("pgm", (6, 8), "u2"), ("ppm", (6, 8, 3), "u1")),
    ],
)
def test_round_trip_keeps_bit_depth_and_channels(tmp_path, suffix, shape, dtype):
    pixels = RNG.integers(0, 2 if dtype == "?" else np.iinfo(dtype).max, shape).astype(dtype)
    st.save(tmp_path / f"x.{suffix}", pixels)
    assert_array_equal(st.load(tmp_path / f"x.{suffix}"), pixels, strict=True)
    if suffix == "png" and dtype == "u2":
        assert_array_equal(imagecodecs.png_decode((tmp_path / "x.png").read_bytes()), pixels)


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_applies_palette(tmp_path, suffix):
    image = Image.fromarray(INDICES)
    image.putpalette(PALETTE.tobytes())
    image.save(tmp_path / f"x.{suffix}")
    assert_array_equal(st.load(tmp_path / f"x.{suffix}"), PALETTE[INDICES], strict=True)


@pytest.mark.parametrize("has_palette", [False, True])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_transparent_colour_becomes_alpha_channel(tmp_path, has_palette, suffix):
    image = Image.fromarray(INDICES)
    if has_palette:
        image.putpalette(PALETTE.tobytes())
    image.save(tmp_path / "x.png", transparency=0)
    st.save(tmp_path / f"y.{suffix}", st.load(tmp_path / "x.png"))
    with Image.open(tmp_path / f"y.{suffix}") as saved:
        assert saved.mode == ("RGBA" if has_palette else "LA")
        assert_array_equal(saved.getchannel("A"), 255 * INDICES)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_applies_orientation_once(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(tmp_path / f"x.{suffix}", exif=exif)
    st.save(tmp_path / "y.png", st.load(tmp_path / f"x.{suffix}"))
    with Image.open(tmp_path / f"x.{suffix}") as image, Image.open(tmp_path / "y.png") as saved:
        assert_array_equal(ImageOps.exif_transpose(saved), ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    ("name", "mode"), [("x.jpg", "CMYK"), ("x.tif", "CMYK"), ("x.tif", "YCbCr"), ("x.tif", "LAB")]
)
def test_converts_colour_space_to_rgb(tmp_path, name, mode):
    Image.new("RGB", (16, 16), (200, 30, 90)).convert(mode).save(tmp_path / name)
    assert_allclose(st.load(tmp_path / name)[8, 8], (200, 30, 90), atol=3)


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_reads_and_writes_every_frame(tmp_path, suffix):
    frames = np.stack([PALETTE[INDICES], PALETTE[1 - INDICES], PALETTE[INDICES]])
    first, *others = map(Image.fromarray, frames)
    first.save(tmp_path / f"x.{suffix}", save_all=True, append_images=others)
    array = st.load(tmp_path / f"x.{suffix}")
    assert_array_equal(array, frames)
    st.save(tmp_path / "y.png", array[::2])
    assert_array_equal(st.load(tmp_path / "y.png"), frames[::2])


def test_grey_frames_are_not_taken_for_channels(tmp_path):
    first, *others = map(Image.fromarray, RGB)
    first.save(tmp_path / "x.png", save_all=True, append_images=others)
    st.save(tmp_path / "y.png", st.load(tmp_path / "x.png"))
    with Image.open(tmp_path / "y.png") as saved:
        assert (saved.mode, saved.n_frames) == ("L", len(RGB))
    assert_array_equal(st.load(tmp_path / "y.png"), RGB)


def test_skips_preview_in_camera_jpeg(tmp_path):
    preview = Image.fromarray(RGB[::2, ::2])
    Image.fromarray(RGB).save(tmp_path / "x.jpg", "MPO", save_all=True, append_images=[preview])
    assert st.load(tmp_path / "x.jpg").shape == RGB.shape


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_keeps_colour_profile_and_resolution(tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(RGB).save(tmp_path / f"x.{suffix}", icc_profile=profile, dpi=(300, 300))
    st.save(tmp_path / f"y.{suffix}", st.load(tmp_path / f"x.{suffix}"))
    with Image.open(tmp_path / f"y.{suffix}") as saved:
        assert saved.info["icc_profile"] == profile
        assert_allclose(np.array(saved.info["dpi"], float), 300, rtol=1e-4)


def test_rounds_pixels_and_warns_of_clipping(tmp_path):
    st.save(tmp_path / "deep.png", [[-0.4, 1.6], [4e4, 2]], pixel_type="uint16")
    assert st.load(tmp_path / "deep.png").tolist() == [[0, 2], [40000, 2]]
    with pytest.warns(UserWarning, match="2 of 4 values.* are clipped"):
        st.save(tmp_path / "x.png", [[-3.0, 1.6], [200.4, 260]])
    assert st.load(tmp_path / "x.png").tolist() == [[0, 2], [200, 255]]


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("x.png", np.full((2, 2), 4e4), "from 0 to 255"),
        ("x.png", np.full((2, 2), np.nan), "nan at index"),
        ("x.png", np.full((2, 2), 0.5), "black"),
        ("x.png", np.linspace(-100, 380, 400).reshape(20, 20), "distort"),
        ("x.png", RNG.normal(size=(20, 20)), "distort"),
        ("x.jpg", RGB.astype("u2"), "16-bit"),
        ("x.bmp", np.zeros((2, 2, 4), "u1"), "alpha"),
        ("x.gif", RGB, "read-only"),
    ],
)
def test_rejects_values_that_the_format_would_distort(tmp_path, name, values, cause):
    with pytest.raises(ValueError, match=cause):
        st.save(tmp_path / name, values)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["?", "u2"])
def test_command_keeps_bit_depth(tmp_path, dtype):
    pixels = (4000 * np.outer(np.arange(12) % 3, np.arange(10) % 2)).astype(dtype)
    st.save(tmp_path / "x.png", pixels)
    assert main(["denoise", str(tmp_path / "x.png"), "-o", str(tmp_path / "y.png")]) == 0
    assert_array_equal(st.load(tmp_path / "y.png"), pixels, strict=True)
