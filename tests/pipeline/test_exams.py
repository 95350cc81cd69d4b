"""A result is replaced only by one of the same exam."""

import os
import shutil

import nibabel as nib
import numpy as np
import pytest

from monai_cmr_moco import correct
from monai_cmr_moco.simulation import simulate_study
from tests.pipeline.results import contents, shifts_of
from tests.reading.exports import as_dicom, changed, write_dicom


def assert_refused(study, out):
    before = contents(out / study.name)
    [row] = correct(study, out, outputs="shifts")
    assert (row["cause"], "another exam" in row["message"]) == ("name taken", True)
    assert contents(out / study.name) == before


def rewrite(folder, change):
    for path in folder.glob("*.nii*"):
        image = nib.load(path)
        nib.save(nib.Nifti1Image(change(np.asarray(image.dataobj).copy()), image.affine, image.header), path)


def test_another_patients_dicom_in_the_same_folder(simulated, tmp_path, out):
    incoming = write_dicom(as_dicom(simulated.study), tmp_path / "incoming")
    correct(incoming, out, outputs="shifts")
    shutil.rmtree(incoming)
    assert_refused(write_dicom(changed(as_dicom(simulated.study), PatientID="other"), incoming), out)


def test_other_labels_in_other_planes(labelled, out):
    correct(labelled, out, outputs="shifts")
    shutil.rmtree(labelled)
    assert_refused(simulate_study(6, labels_only=True).write(labelled), out)


def test_other_images_in_files_of_equal_names_sizes_and_times(study, out):
    for path in study.glob("*.nii.gz"):
        nib.save(nib.load(path), path.with_suffix(""))
        path.unlink()
    correct(study, out, outputs="shifts")
    times = {path: path.stat().st_mtime_ns for path in study.iterdir()}
    rewrite(study, lambda pixels: np.roll(pixels, 3, 0))
    for path, time in times.items():
        os.utime(path, ns=(time, time))
    assert_refused(study, out)


@pytest.mark.parametrize("change", ["labels drawn again", "a view removed"])
def test_the_same_exam_is_redone(simulated, tmp_path, out, change):
    study = simulated.write(tmp_path / "patient", images=change == "a view removed")
    correct(study, out, outputs="shifts")
    before = shifts_of(out / "patient")
    if change == "a view removed":
        (study / "la_3ch.nii.gz").unlink()
    else:
        rewrite(study, lambda labels: np.roll(labels, 1, 0))
    assert correct(study, out, outputs="shifts")[0]["status"] == "ok"
    assert shifts_of(out / "patient") != before
