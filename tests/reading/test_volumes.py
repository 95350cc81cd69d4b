"""Volumes as the NIfTI standard defines them, and as ITK writes its own formats."""

import gzip
import pickle

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io.volumes.volume import Volume
from tests.reading.exports import LPS, write_nifti
from tests.reading.results import read, reasons

AFFINE = nib.affines.from_matvec(Rotation.from_rotvec([0.3, -0.8, 0.5]).as_matrix() * [1.4, 1.9, -8], [10, -20, 30])
ELSEWHERE = nib.affines.from_matvec(AFFINE[:3, :3], [0, 5, 0])
PIXELS = np.random.default_rng(0).integers(0, 999, (12, 10, 3, 4), np.int16)


def opened(folder, pixels=PIXELS, **fields):
    """A file with exactly these header fields, which nibabel would otherwise put right."""
    header = nib.Nifti1Image(pixels, AFFINE).header
    header.set_qform(ELSEWHERE, 1)
    header["vox_offset"] = 352
    for field, value in fields.items():
        header[field] = value
    (folder / "image.nii").write_bytes(header.binaryblock + bytes(4) + pixels.tobytes("F"))
    return Volume.open(folder / "image.nii")


def everything(volume):
    return np.moveaxis(volume.read(range(volume.shape[3])), 0, -1)


def test_the_sform_comes_before_the_qform(tmp_path):
    assert np.allclose(opened(tmp_path).affine, AFFINE, atol=1e-5)
    assert np.allclose(opened(tmp_path, sform_code=0).affine, ELSEWHERE, atol=1e-5)


def test_a_qfac_of_zero_is_one(tmp_path):
    volume = opened(tmp_path, sform_code=0, pixdim=[0, 1.4, 1.9, 8, 1, 1, 1, 1])
    assert np.allclose(volume.affine, ELSEWHERE * [1, 1, -1, 1], atol=1e-5)


@pytest.mark.parametrize(("code", "scale"), [(0, 1), (2, 1), (1, 1000), (3, 0.001)])
def test_lengths_become_millimetres(code, scale, tmp_path):
    rows = dict(zip(("srow_x", "srow_y", "srow_z"), AFFINE / scale, strict=False))
    assert np.allclose(opened(tmp_path, xyzt_units=code, **rows).affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize(
    ("code", "step", "expected"),
    [(8, 0.03, 30), (16, 30, 30), (24, 30_000, 30), (0, 0.03, 30), (32, 30, None), (8, 1, None)],
)
def test_times_become_milliseconds(code, step, expected, tmp_path):
    volume = opened(tmp_path, xyzt_units=2 + code, pixdim=[1, 1.4, 1.9, 8, step, 1, 1, 1])
    assert volume.frame_interval_ms == (expected and pytest.approx(expected))


@pytest.mark.parametrize(("slope", "expected"), [(0.5, PIXELS * 0.5 + 3), (0, PIXELS), (np.nan, PIXELS)])
def test_a_slope_of_zero_means_no_scaling(slope, expected, tmp_path):
    assert np.array_equal(everything(opened(tmp_path, scl_slope=slope, scl_inter=3)), expected)


@pytest.mark.parametrize("version", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
def test_both_versions_and_byte_orders_with_an_extension(version, order, tmp_path):
    image = version(PIXELS, AFFINE, version.header_class(endianness=order), dtype=np.int16)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a note" * 99))
    nib.save(image, tmp_path / "image.nii.gz")
    assert np.array_equal(everything(Volume.open(tmp_path / "image.nii.gz")), PIXELS)


def test_a_file_packed_in_several_parts_is_whole(tmp_path):
    content = nib.Nifti1Image(PIXELS, AFFINE).to_bytes()
    (tmp_path / "image.nii.gz").write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]))
    assert np.array_equal(everything(Volume.open(tmp_path / "image.nii.gz")), PIXELS)


@given(st.lists(st.lists(st.integers(0, 3), min_size=1), min_size=1, max_size=4))
def test_frames_are_right_in_whichever_order_they_are_asked_for(tmp_path_factory, requests):
    volume = Volume.open(write_nifti(tmp_path_factory.mktemp("frames") / "image.nii.gz", PIXELS, AFFINE))
    for frames in requests:
        assert np.array_equal(volume.read(frames, 1), np.moveaxis(PIXELS[:, :, 1, frames], -1, 0))


def test_a_pickled_volume_leaves_its_pixels_behind(tmp_path):
    volume = Volume.open(write_nifti(tmp_path / "image.nii.gz", PIXELS, AFFINE))
    before = pickle.dumps(volume)
    everything(volume)
    assert pickle.dumps(volume) == before
    assert np.array_equal(everything(pickle.loads(before)), PIXELS)


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
def test_itk_formats_keep_their_place_with_time_as_components(suffix, tmp_path):
    image = SimpleITK.GetImageFromArray(PIXELS.transpose(2, 1, 0, 3), isVector=True)
    image.SetSpacing([1.4, 1.9, 8])
    image.SetDirection((LPS[:, None] * AFFINE[:3, :3] / image.GetSpacing()).ravel())
    image.SetOrigin(LPS * AFFINE[:3, 3])
    SimpleITK.WriteImage(image, tmp_path / f"image{suffix}")
    volume = Volume.open(tmp_path / f"image{suffix}")
    assert np.allclose(volume.affine, AFFINE)
    assert np.array_equal(everything(volume), PIXELS)


@pytest.mark.parametrize("name", ["sa.nii", "sa.nii.gz"])
def test_a_truncated_file_is_noticed_before_its_end_is_needed(name, tmp_path):
    path = write_nifti(tmp_path / name, PIXELS, AFFINE)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(StudyError, match=f"{name} is truncated"):
        Volume.open(path)


def test_nan_pixels_are_refused(tmp_path):
    with pytest.raises(StudyError, match=r"image\.nii has NaN"):
        opened(tmp_path, np.where(PIXELS[3, 3, 0, 0] == PIXELS, np.nan, PIXELS)).read([0])


@pytest.mark.parametrize("row", [[np.nan, 0, 0, 0], [0, 0, 0, 0], [900, 0, 0, 0]])
def test_an_impossible_affine_is_refused(row, tmp_path):
    with pytest.raises(StudyError, match=r"image\.nii has an impossible orientation"):
        opened(tmp_path, srow_x=row, srow_y=row)


@pytest.mark.parametrize("affine", [None, np.eye(4)])
def test_a_file_without_a_position_is_not_related_to_others(simulated, affine, tmp_path):
    simulated.write(tmp_path)
    image = nib.load(tmp_path / "sa.nii.gz")
    nib.save(nib.Nifti1Image(np.asarray(image.dataobj), affine), tmp_path / "sa.nii.gz")
    assert len(read(tmp_path, only_view="sa").planes) == 6
    with pytest.raises(StudyError, match=r"sa\.nii\.gz does not say where it lies"):
        read(tmp_path)


def test_standard_names_give_the_view_in_any_pose(tmp_path):
    for name in ("sa", "la_3ch"):
        write_nifti(tmp_path / f"{name}.nii.gz", PIXELS, AFFINE)
    assert [plane.view for plane in read(tmp_path).planes] == ["sa"] * 3 + ["3ch"] * 3


def test_files_that_are_not_needed_may_be_broken(simulated, tmp_path):
    simulated.write(tmp_path)
    (tmp_path / "old.nii.gz").write_bytes(b"broken")
    assert list(reasons(read(tmp_path))) == ["old.nii.gz"]
    (tmp_path / "la_2ch.nii.gz").write_bytes(b"broken")
    assert len(read(tmp_path, only_view="sa").planes) == 6


def test_two_files_of_one_view_need_a_choice(simulated, tmp_path):
    simulated.write(tmp_path)
    nib.save(nib.load(tmp_path / "sa.nii.gz"), tmp_path / "sa.nii")
    with pytest.raises(StudyError, match="--leave-out"):
        read(tmp_path)
    assert read(tmp_path, leave_out=("sa.nii.gz",)).planes[0].source == "sa.nii"
