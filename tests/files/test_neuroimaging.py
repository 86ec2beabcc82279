"""NIfTI, CIFTI, GIFTI and the other formats of NiBabel, which is the reference."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import schatten as st
from nibabel import cifti2, gifti
from numpy.testing import assert_allclose, assert_array_equal
from schatten._cli.main import main

SAMPLE_DIRECTORY = Path(nibabel.__file__).parent / "tests/data"
VOLUME = np.arange(360, dtype=np.float32).reshape(6, 5, 4, 3)
AFFINE = np.array([[0, 2, 0, 5], [-3, 0, 0, 6], [0, 0, 4, 7], [0, 0, 0, 1.0]])


def save_and_reload(path, value):
    st.save(path, value)
    return nibabel.load(path)


@pytest.fixture(params=[nibabel.Nifti1Image, nibabel.Nifti2Image])
def image(request, tmp_path):
    """Write x.nii with different qform and sform, an extension, and scaled integers."""
    image = request.param(VOLUME / 7, AFFINE, dtype=np.int16)
    image.set_qform(np.diag([3, 2, 4, 1]), "scanner")
    image.set_sform(AFFINE, "mni")
    image.header["pixdim"][4] = 2.5
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"subject 7"))
    nibabel.save(image, tmp_path / "x.nii")
    return nibabel.load(tmp_path / "x.nii")


@pytest.mark.parametrize("suffix", ["nii.gz", "nii.zst", "img", "hdr.gz"])
def test_header_survives_library_call(tmp_path, image, suffix):
    result = st.svt(st.load(tmp_path / "x.nii"), 1)
    assert_allclose(result, st.svt(image.get_fdata(), 1), atol=1e-4)
    saved = save_and_reload(tmp_path / f"y.{suffix}", result)
    assert_array_equal(saved.get_fdata(), result)
    assert_array_equal(saved.affine, AFFINE)
    assert saved.header.get_zooms() == image.header.get_zooms()
    assert [item.get_content() for item in saved.header.extensions] == [b"subject 7"]
    assert_array_equal(st.load(tmp_path / f"y.{suffix}"), result)


@pytest.mark.parametrize("index", [np.s_[1::2], np.s_[::-1], np.s_[1:, ::-2, 2:3]])
@pytest.mark.parametrize("order", [("i", "j", "k", "t"), ("t", "k", "i", "j")])
def test_affines_follow_slicing_and_transposition(tmp_path, image, index, order):
    volume = st.load(tmp_path / "x.nii")[index].transpose(*order).rename(j="y")
    saved, expected = save_and_reload(tmp_path / "y.nii", volume), image.slicer[index]
    assert_array_equal(saved.dataobj, expected.dataobj)
    assert_allclose(saved.affine, expected.affine)
    selection = np.linalg.solve(AFFINE, expected.affine)
    assert_allclose(saved.get_qform(), image.get_qform() @ selection, atol=1e-6)
    assert (saved.header["qform_code"], saved.header["sform_code"]) == (1, 4)


def test_single_slice_keeps_its_position(tmp_path, image):
    volume = st.load(tmp_path / "x.nii")
    plane = save_and_reload(tmp_path / "plane.nii", volume[2, :, :, 0])
    assert plane.shape == (5, 4)
    assert_allclose(plane.affine @ [3, 1, 0, 1], AFFINE @ [2, 3, 1, 1])
    series = save_and_reload(tmp_path / "series.nii", volume[:, 1, :, ::2])
    assert (series.shape, series.header.get_zooms()[3]) == ((6, 1, 4, 2), 5)
    assert_allclose(series.affine, image.slicer[:, 1:2].affine)


def test_rejects_uneven_selection_and_warns_of_unknown_one(tmp_path, image):
    volume = st.load(tmp_path / "x.nii")
    with pytest.raises(ValueError, match="'i' are not evenly spaced"):
        st.save(tmp_path / "y.nii", volume[[0, 1, 4]])
    difference = volume[1:] - volume[:-1]
    assert_allclose(difference, np.diff(image.get_fdata(), axis=0))
    with pytest.warns(UserWarning, match="affine is written unchanged"):
        st.save(tmp_path / "y.nii", difference)


@pytest.mark.parametrize(
    "name",
    [
        *("anatomical.nii", "example4d.nii.gz", "example_nifti2.nii.gz", "test.mgz", "tiny.mnc"),
        *("minc1_4d.mnc", "minc2_4d.mnc", "example4d+orig.HEAD", "scaled+tlrc.BRIK"),
        *("phantom_varscale.PAR", "tinypet.v"),
    ],
)
@pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning"
)
def test_sample_file_matches_nibabel(tmp_path, name):
    expected = (nibabel.ecat.load if name.endswith(".v") else nibabel.load)(SAMPLE_DIRECTORY / name)
    volume = st.load(SAMPLE_DIRECTORY / name)
    assert_array_equal(volume, expected.dataobj)
    saved = save_and_reload(tmp_path / "y.nii", volume)
    assert_allclose(saved.affine, expected.affine, atol=1e-4)
    assert_array_equal(saved.dataobj, volume.transpose("i", "j", "k", ...))


def test_reads_analyze_pair(tmp_path):
    nibabel.save(nibabel.Spm99AnalyzeImage(VOLUME, AFFINE), tmp_path / "x.img")
    saved = save_and_reload(tmp_path / "y.nii", st.load(tmp_path / "x.hdr"))
    assert_array_equal(saved.dataobj, VOLUME)
    assert_allclose(saved.affine, AFFINE)


def test_neither_file_of_a_pair_is_replaced_unintentionally(tmp_path, capsys):
    st.save(tmp_path / "x.img", VOLUME)
    arguments = ["tucker", str(tmp_path / "x.img"), "-o", str(tmp_path / "x.hdr"), "--overwrite"]
    assert main(arguments) == 1
    assert "is also the input" in capsys.readouterr().err
    (tmp_path / "x.img").unlink()
    with pytest.raises(FileExistsError, match=r"x\.hdr"):
        st.save(tmp_path / "x.img", VOLUME)
    assert [path.name for path in tmp_path.iterdir()] == ["x.hdr"]


def test_mgh_keeps_parameters_and_warns_of_rounding(tmp_path):
    image = nibabel.MGHImage(VOLUME, AFFINE)
    image.header["tr"], image.header["te"] = 2000, 30
    nibabel.save(image, tmp_path / "x.mgz")
    with pytest.warns(UserWarning, match="rounded from float64 to float32"):
        st.save(tmp_path / "y.mgz", st.load(tmp_path / "x.mgz").astype(float) / 7)
    saved = nibabel.load(tmp_path / "y.mgz")
    assert (saved.header["tr"], saved.header["te"]) == (2000, 30)
    assert_allclose(saved.affine, AFFINE)
    with pytest.raises(ValueError, match="float32"):
        st.save(tmp_path / "z.mgz", np.full((2, 2, 2), 1e300))


def test_rgb_voxels_round_trip(tmp_path):
    voxels = VOLUME.astype("u1").view([(name, "u1") for name in "RGB"])[..., 0]
    nibabel.save(nibabel.Nifti1Image(voxels, AFFINE), tmp_path / "x.nii")
    volume = st.load(tmp_path / "x.nii")
    assert_array_equal(volume, VOLUME.astype("u1"))
    assert_array_equal(save_and_reload(tmp_path / "y.nii", volume).dataobj, voxels)


@pytest.mark.parametrize("index", [np.s_[:, :], np.s_[1::2, 3:20]])
def test_cifti_axes_follow_slicing(tmp_path, index):
    vertices = cifti2.BrainModelAxis.from_mask(np.ones(60, bool), "cortex_left")
    times, values = cifti2.SeriesAxis(1, 0.5, 6), VOLUME.reshape(6, 60)
    image = cifti2.Cifti2Image(values, (times, vertices))
    image.nifti_header.set_intent("ConnDenseSeries")
    nibabel.save(image, tmp_path / "x.dtseries.nii")
    matrix = st.load(tmp_path / "x.dtseries.nii")
    saved = save_and_reload(tmp_path / "y.dtseries.nii", matrix[index].T)
    assert_array_equal(saved.dataobj, values[index])
    assert saved.header.get_axis(0) == times[index[0]]
    assert saved.header.get_axis(1) == vertices[index[1]]
    assert saved.nifti_header.get_intent()[0] == "ConnDenseSeries"


def test_gifti_maps_keep_their_metadata(tmp_path):
    values = VOLUME.reshape(60, 6)
    arrays = [
        gifti.GiftiDataArray(column, "time series", meta={"Name": f"map {index}"})
        for index, column in enumerate(values.T)
    ]
    nibabel.save(gifti.GiftiImage(darrays=arrays), tmp_path / "x.func.gii")
    saved = save_and_reload(tmp_path / "y.func.gii", st.load(tmp_path / "x.func.gii")[:, 4:])
    assert_array_equal(saved.agg_data(), values[:, 4:])
    assert [array.meta["Name"] for array in saved.darrays] == ["map 4", "map 5"]


def test_gifti_surface_keeps_its_triangles(tmp_path):
    points, triangles = VOLUME[0, 0], np.int32([[0, 1, 2], [1, 2, 3]])
    arrays = [gifti.GiftiDataArray(points, "pointset"), gifti.GiftiDataArray(triangles, "triangle")]
    nibabel.save(gifti.GiftiImage(darrays=arrays), tmp_path / "x.surf.gii")
    saved = save_and_reload(tmp_path / "y.surf.gii", st.load(tmp_path / "x.surf.gii") * 2)
    assert_array_equal(saved.agg_data("pointset"), 2 * points)
    assert_array_equal(saved.agg_data("triangle"), triangles)
