"""Editing a result's labels, and running the same command again."""

import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from scipy import ndimage

from monai_cmr_moco import correct
from monai_cmr_moco.io import Choices
from monai_cmr_moco.simulation import simulate_study
from tests.pipeline.results import contents, shifts_of

OUTPUTS = "labels,function"


def edit(path, change):
    image = nib.load(path)
    labels = np.asarray(image.dataobj).copy().reshape(*image.shape[:3], -1)
    nib.save(nib.Nifti1Image(change(labels).astype("i2"), image.affine), path)  # as an editor saves it
    return path.read_bytes()


def move_slice(index, pixels):
    def change(labels):
        labels[:, :, index] = np.roll(labels[:, :, index], pixels, 0)
        return labels

    return change


def shrink_cavity(labels):
    return np.where((labels == 1) & ~ndimage.binary_erosion(labels == 1, np.ones((3, 3, 1, 1))), 2, labels)


def test_each_round_of_edits_moves_its_slice_and_is_kept(labelled, out):
    correct(labelled, out, outputs=OUTPUTS)
    original, stack = np.array(shifts_of(out / "patient")), out / "patient/lv_sa.nii.gz"
    step = nib.load(stack).affine[:3, 0]

    def moves():
        [row] = correct(labelled, out, outputs=OUTPUTS)
        assert "edited labels" in row["message"]
        moved = (shifts_of(out / "patient") - original) @ step / (step @ step)
        return moved - np.median(moved)

    first = edit(stack, move_slice(3, 3))
    assert moves()[3] == pytest.approx(-3, abs=0.5)
    second = edit(stack, move_slice(5, -2))
    assert moves()[[3, 4, 5]] == pytest.approx([-3, 0, 2], abs=0.5)
    assert [(out / f"patient/edits/{n}/lv_sa.nii.gz").read_bytes() for n in (1, 2)] == [first, second]

    before = contents(out / "patient")
    moves()
    assert contents(out / "patient") == before
    shutil.rmtree(out / "patient/edits")
    correct(labelled, out, outputs=OUTPUTS)
    assert shifts_of(out / "patient") == original.tolist()


def test_measures_follow_an_edit_at_whichever_frame_is_end_diastole(tmp_path, out):
    study = simulate_study(5, frames=8).write(tmp_path / "patient")
    for path in study.glob("*.nii.gz"):
        image = nib.load(path)
        nib.save(nib.Nifti1Image(np.roll(image.dataobj, 1, 3), image.affine, image.header), path)
    [before] = correct(study, out, outputs=OUTPUTS)
    for path in (out / "patient").glob("lv_*"):
        edit(path, shrink_cavity)
    [after] = correct(study, out, outputs=OUTPUTS)
    assert before["ed_frame"] == after["ed_frame"] == 1
    assert after["edv_ml"] < 0.9 * before["edv_ml"]
    assert after["mass_g"] > 1.1 * before["mass_g"]
    assert after["result"] != before["result"]
    assert correct(study, out, outputs=OUTPUTS, method="ssd")[0]["edv_ml"] < 0.9 * before["edv_ml"]


@pytest.mark.parametrize("name", ["lv_sa.seg.nrrd", "lv_sa.nii.gz.seg.nrrd", "Segmentation.seg.nrrd"])
def test_an_edit_that_slicer_saved_beside_its_source(tmp_path, out, name, caplog):
    study = simulate_study(5, labels_only=True).write(tmp_path / "patient")
    [before] = correct(study, out, outputs="labels,function,mesh")
    source = SimpleITK.ReadImage(out / "patient/lv_sa.nii.gz")
    edited = SimpleITK.GetImageFromArray(np.roll(SimpleITK.GetArrayFromImage(source), 3, -1))
    edited.CopyInformation(source)
    SimpleITK.WriteImage(edited, out / "patient" / name)
    [after] = correct(study, out, outputs="labels")
    if name.startswith("lv_"):
        assert after["mcd_before_mm"] != before["mcd_before_mm"]
        assert [path.parent.name for path in out.rglob(name)] == ["1"]
        assert (out / "patient/lv_model.vtk").exists()
    else:
        assert after == before
        assert f"{name} is not taken for an edit" in caplog.text


def test_an_edited_view_can_be_left_out(labelled, out):
    correct(labelled, out, outputs="labels")
    edit(out / "patient/lv_la_2ch.nii.gz", move_slice(0, 2))
    assert "edited_labels" in correct(labelled, out, outputs="labels")[0]["notices"]
    [row] = correct(labelled, out, outputs="labels", choices=Choices(leave_out=("lv_la_2ch.nii.gz",)))
    assert row["status"] == "ok"
    assert (out / "patient/edits/1/lv_la_2ch.nii.gz").exists()


def test_an_edited_image_is_neither_ignored_nor_replaced(study, out):
    correct(study, out, outputs="cines")
    shutil.copy(study / "sa.nii.gz", out / "patient")
    before = contents(out / "patient")
    assert "sa.nii.gz holds your own changes" in correct(study, out, outputs="cines")[0]["message"]
    assert contents(out / "patient") == before
