from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.plane import ArrayCine
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance
from monai_cmr_moco.io.writers import as_written, stacks, write_cines, write_labels, write_planes, write_view
from tests.writers.conftest import (
    centres_by_itk,
    centres_by_nibabel,
    in_plane,
    names,
    read_with_shifts,
    rewrite,
    shifts_of,
    spots,
    with_planes,
    with_shifts,
)

CINES = ["la_2ch.nii.gz", "la_3ch.nii.gz", "la_4ch.nii.gz", "sa.nii.gz"]
SLICES = [f"sa_{index:02}.nii.gz" for index in range(6)]


def mixed(matrix):
    """Changes a file's grid by mixing the columns of its affine."""

    def change(pixels, affine):
        affine[:3, :3] = affine[:3, :3] @ matrix
        return pixels, affine

    return change


def flipped(pixels, affine):
    return pixels[:, :, ::-1], geometry.slice_affine(affine, pixels.shape[2] - 1) * [1, 1, -1, 1]


GRIDS = {
    "plain": mixed(np.eye(3)),
    "other hand": flipped,
    "sheared": mixed([[1, 0, 0.8], [0, 1, -0.5], [0, 0, 1]]),
    "barely sheared": mixed([[1, 0, 0.005], [0, 1, 0], [0, 0, 1]]),
    "not quite orthogonal": mixed([[1, 3e-4, 0], [0, 1, 0], [0, 0, 1]]),
}


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("centres", [centres_by_nibabel, centres_by_itk])
def test_cines_and_planes_reopen_at_the_right_place(study, out, grid, centres, capfd):
    for name in CINES:
        rewrite(study / name, lambda pixels, affine: GRIDS[grid](*spots(pixels, affine)))
    aligned = read_with_shifts(study)
    write_cines(aligned, out)
    write_planes(aligned, out / "planes")

    before, shifts = centres_by_nibabel(study / "sa.nii.gz"), shifts_of(aligned, "sa")
    expected = before + in_plane(shifts, aligned.study.planes[0].normal)
    np.testing.assert_allclose(centres(out / "sa.nii.gz"), expected, atol=0.08)
    np.testing.assert_allclose([centres(out / "planes" / name)[0] for name in SLICES], before + shifts, atol=0.03)
    expected = centres_by_nibabel(study / "la_3ch.nii.gz") + shifts_of(aligned, "3ch")
    for folder in (out, out / "planes"):
        np.testing.assert_allclose(centres(folder / "la_3ch.nii.gz"), expected, atol=0.03)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", ">i2", "i4", "f4", "f8", "scaled"])
def test_cines_keep_their_grid_type_and_timing(study, out, dtype):
    for name in CINES:
        source = nib.load(study / name)
        pixels = source.get_fdata() * 200 / source.get_fdata().max() + 0.25
        header = nib.Nifti1Header(endianness=">" if dtype == ">i2" else "<")
        header.set_data_dtype("i2" if dtype == "scaled" else dtype)
        header.set_xyzt_units("mm", "msec")
        image = nib.Nifti1Image(pixels if dtype == "scaled" else pixels.astype(dtype), source.affine, header)
        image.header["pixdim"][4] = 31.5
        nib.save(image, study / name)
    shifts = np.zeros((9, 3))
    shifts[1], shifts[-1] = nib.load(study / "sa.nii.gz").affine[:3, :3] @ [2, -1, 0.1], [1.1, 2.2, -0.3]
    write_cines(read_with_shifts(study, shifts), out)

    assert names(out) == CINES
    for name in CINES:
        source, result = nib.load(study / name), nib.load(out / name)
        assert (result.shape, result.get_data_dtype().name) == (source.shape, source.get_data_dtype().name)
        assert result.header.get_xyzt_units() == ("mm", "msec")
        assert result.header.get_zooms()[3] == 31.5
        shift = shifts[-1] if name == "la_4ch.nii.gz" else 0
        np.testing.assert_allclose(result.affine, geometry.translated(source.affine, shift), atol=1e-4)
        expected, found = source.get_fdata(), result.get_fdata()
        if name == "sa.nii.gz":
            np.testing.assert_array_equal(found[2:, :-1, 1], expected[:-2, 1:, 1])
            found[:, :, 1] = expected[:, :, 1]
        np.testing.assert_array_equal(found, expected)


def test_a_stack_reoriented_to_other_axes_keeps_them(study, out):
    rewrite(study / "sa.nii.gz", spots)
    aligned = read_with_shifts(study)
    write_cines(aligned, out / "plain")
    turned = [[1, 1], [2, 1], [0, 1]]
    nib.save(nib.load(study / "sa.nii.gz").as_reoriented(turned), study / "sa.nii.gz")
    write_cines(read_with_shifts(study), out)

    result, expected = nib.load(out / "sa.nii.gz"), nib.load(out / "plain/sa.nii.gz").as_reoriented(turned)
    assert result.shape == (6, 84, 96, 3)
    np.testing.assert_allclose(result.affine, expected.affine, atol=1e-4)
    np.testing.assert_allclose(result.get_fdata(), expected.get_fdata(), atol=0.01)


def test_the_size_of_the_blocks_does_not_matter(simulated, study, out, monkeypatch):
    write_cines(simulated.aligned(), out / "whole")
    monkeypatch.setattr(stacks, "_BLOCK_PIXELS", 2 * 84 * 96 * 6)
    write_cines(simulated.aligned(), out / "memory")
    write_cines(read_with_shifts(study, simulated.shifts), out / "file")
    whole = nib.load(out / "whole/sa.nii.gz").get_fdata()
    np.testing.assert_array_equal(nib.load(out / "memory/sa.nii.gz").get_fdata(), whole)
    np.testing.assert_allclose(nib.load(out / "file/sa.nii.gz").get_fdata(), whole, atol=1)


def test_a_slice_that_was_left_out_stays_in_the_stack(study, out):
    whole = read_with_shifts(study).study
    aligned = with_shifts(replace(whole, planes=whole.planes[1:]))
    write_cines(aligned, out)
    write_labels(replace(aligned, sections=[replace(each, labels=each.labels + 1) for each in aligned.sections]), out)
    source, result = (nib.load(folder / "sa.nii.gz").get_fdata() for folder in (study, out))
    np.testing.assert_array_equal(result[:, :, 0], source[:, :, 0])
    assert nib.load(out / "lv_sa.nii.gz").get_fdata()[42, 48].tolist() == [0, 1, 1, 1, 1, 1]


IRREGULAR = {
    "size": lambda plane: replace(plane, shape=(80, 96), cine=ArrayCine(plane.cine.pixels[:, :80])),
    "spacing": lambda plane: replace(plane, affine=plane.affine * [1.05, 1.05, 1, 1]),
    "gap": lambda plane: replace(plane, affine=geometry.translated(plane.affine, 2 * plane.normal)),
    "frames": lambda plane: replace(plane, cine=ArrayCine(plane.cine.pixels[:2])),
}


@pytest.mark.parametrize("difference", IRREGULAR)
def test_slices_that_are_no_stack_get_a_lossless_file_each(simulated, out, difference):
    aligned = with_planes(
        simulated.aligned(), lambda plane: IRREGULAR[difference](plane) if plane.index == 2 else plane
    )
    write_cines(aligned, out)
    assert names(out) == CINES[:3] + SLICES
    for plane, shift, name in zip(aligned.study.planes, simulated.shifts, SLICES, strict=False):
        result = nib.load(out / name)
        np.testing.assert_allclose(result.affine, geometry.translated(plane.affine, shift), atol=1e-4)
        np.testing.assert_array_equal(result.get_fdata()[:, :, 0], plane.cine.pixels.transpose(1, 2, 0))
    assert len(read_with_shifts(out).study.of_view("sa")) == 6


def test_files_of_one_slice_each_become_one_stack(simulated, study, out):
    write_cines(read_with_shifts(study), out / "from_stack")
    (study / "sa.nii.gz").unlink()
    for plane in simulated.study.of_view("sa"):
        write_view([plane], [plane.cine.pixels], study, f"sa_{plane.index}")
    write_cines(read_with_shifts(study), out)
    result, expected = nib.load(out / "sa.nii.gz"), nib.load(out / "from_stack/sa.nii.gz")
    assert result.get_data_dtype() == expected.get_data_dtype()
    np.testing.assert_allclose(result.affine, expected.affine, atol=1e-3)
    np.testing.assert_allclose(result.get_fdata(), expected.get_fdata(), atol=1)


def test_parallel_long_axis_planes_share_their_mean_shift(study, out):
    rewrite(study / "la_4ch.nii.gz", lambda pixels, affine: spots(pixels.repeat(3, axis=2), affine))
    aligned = read_with_shifts(study)
    write_cines(aligned, out)
    shifts = shifts_of(aligned, "4ch")
    expected = shifts.mean(0) + in_plane(shifts - shifts.mean(0), aligned.study.planes[-1].normal)
    moved = centres_by_itk(out / "la_4ch.nii.gz") - centres_by_nibabel(study / "la_4ch.nii.gz")
    np.testing.assert_allclose(moved, expected, atol=0.05)


def test_as_written_is_what_the_label_files_hold_and_agrees_better(simulated, out):
    aligned = simulated.aligned()
    write_labels(aligned, out)
    written, reread = as_written(aligned), read_with_shifts(out).sections
    for expected, found in zip(written, reread, strict=True):
        assert torch.equal(found.labels, expected.labels)
        torch.testing.assert_close(found.affine, expected.affine, atol=1e-4, rtol=0)
    assert mean_contour_distance(written) < 0.7 * mean_contour_distance(aligned.sections)


def test_the_right_ventricle_gets_a_file_of_its_own(simulated, out):
    plain = simulated.aligned()
    beside = [torch.where((each.labels == 0) & (each.labels.roll(9, 1) > 0), 3, each.labels) for each in plain.sections]
    both = replace(
        plain, sections=[replace(s, labels=labels) for s, labels in zip(plain.sections, beside, strict=True)]
    )
    write_labels(plain, out / "plain")
    write_labels(both, out / "left")
    write_labels(both, out, with_right=True)
    assert names(out / "left") == names(out / "plain")
    for name in names(out / "plain"):
        assert (out / name).read_bytes() == (out / "plain" / name).read_bytes()
    left, right = (np.asanyarray(nib.load(out / f"{side}_sa.nii.gz").dataobj) for side in ("lv", "rv"))
    assert set(np.unique(right)) == {0, 1}
    assert not (left * right).any()
    assert right.sum() == pytest.approx(sum(int((labels == 3).sum()) for labels in beside[:6]), rel=0.03)


def test_labels_are_those_of_end_diastole_or_of_all_frames(simulated, out):
    cines = simulated.aligned(frames=(0, 1, 2)).sections
    result = replace(simulated.aligned(), cines=cines, end_diastole=1)
    write_labels(result, out / "one")
    write_labels(result, out / "all", all_frames=True)
    one, every = (nib.load(out / folder / "lv_sa.nii.gz").get_fdata() for folder in ("one", "all"))
    np.testing.assert_array_equal(one, every[..., 1])
    assert (one != every[..., 0]).any()


def test_write_view_keeps_pose_and_timing(simulated, out):
    planes = simulated.study.of_view("sa")
    pixels = [plane.labels.pixels for plane in planes]
    assert write_view(planes, pixels, out, "lv_sa") == [out / "lv_sa.nii.gz"]
    result = nib.load(out / "lv_sa.nii.gz")
    np.testing.assert_array_equal(result.get_fdata(), np.transpose(pixels, (2, 3, 0, 1)))
    np.testing.assert_allclose(result.affine, planes[0].affine, atol=1e-4)
    assert result.header.get_zooms()[3] == pytest.approx(planes[0].frame_interval_ms / 1000)
    uneven = write_view([planes[0], planes[1], planes[3]], pixels[:3], out, "some")
    assert [path.name for path in uneven] == ["some_00.nii.gz", "some_01.nii.gz", "some_03.nii.gz"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_an_error(simulated, out):
    (out / "sa.nii.gz").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        write_cines(simulated.aligned(), out)
