"""What must hold of all the files that the command writes."""

import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK

from monai_cmr_moco import correct
from monai_cmr_moco.io.writers import read_shifts
from tests.reading import exports
from tests.writers.conftest import names

EVERYTHING = "default,all-labels,planes,dicom,seg,mesh,surfaces"


def largest_shift(study, output, **options):
    (summary,) = correct(study, output, outputs="shifts", **options)
    assert summary["status"] != "failed", summary["message"]
    return max(np.linalg.norm(plane.shift) for plane in read_shifts(output / summary["study"] / "shifts.csv"))


def planted_dicom(simulated, folder):
    images = exports.changed(
        exports.as_dicom(simulated.study),
        PatientName="Planted^Name",
        PatientBirthDate="19471123",
        StudyDate="20190817",
        AccessionNumber="planted-7",
        InstitutionName="Planted Hospital",
        ProtocolName="planted protocol",
        ImageComments="planted comment",
        StudyInstanceUID="2.25.918273645",
    )
    for image in images:
        image.SOPInstanceUID += ".918273645"
        image.SeriesInstanceUID += ".918273645"
    return exports.write_dicom(images, folder, name=lambda _, image: f"Planted_Name/{image.SOPInstanceUID}.dcm")


def planted_volumes(simulated, folder):
    for path in simulated.write(folder, labels=True).iterdir():
        source = nib.load(path)
        image = nib.Nifti1Image(np.asanyarray(source.dataobj), source.affine, source.header)
        for field in ("descrip", "aux_file", "intent_name", "db_name", "data_type"):
            image.header[field] = "planted"
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"planted 19471123"))
        nib.save(image, path)
    labels = SimpleITK.ReadImage(folder / "lv_sa.nii.gz")
    labels.SetMetaData("patient", "planted")
    SimpleITK.WriteImage(labels, folder / "mask.nrrd")
    return folder


@pytest.mark.parametrize("plant", [planted_dicom, planted_volumes])
def test_no_output_but_dicom_holds_an_identifier(simulated, tmp_path, cmr_moco, plant):
    out = tmp_path / "out"
    finished = cmr_moco("correct", plant(simulated, tmp_path / "study"), "-o", out, "--outputs", EVERYTHING)
    assert finished.code == 0, finished.text
    written = [name for name in names(out) if not name.startswith(("study/dicom/", "study/seg/"))]
    assert len(written) > 25
    contents = [(gzip.decompress if name.endswith(".gz") else bytes)((out / name).read_bytes()) for name in written]
    for content in (*contents, " ".join(names(out)).encode(), finished.text.replace(str(tmp_path), "").encode()):
        assert not [
            secret for secret in (b"planted", b"19471123", b"20190817", b"918273645") if secret in content.lower()
        ]


@pytest.mark.parametrize("source", ["simulated", "studies/siemens_full"])
def test_a_result_can_be_corrected_again_and_a_lossless_one_stays_put(simulated, tmp_path, source, request):
    if source == "simulated":
        study = exports.write_dicom(exports.as_dicom(simulated.study), tmp_path / "study")
    else:
        study = request.getfixturevalue("data") / source
    (summary,) = correct(study, tmp_path / "first", outputs="cines,labels,planes,dicom")
    assert summary["mcd_written_mm"] < 0.75 * summary["mcd_before_mm"]
    result = tmp_path / "first" / study.name
    assert largest_shift(result / "planes", tmp_path / "planes") < 0.2
    assert largest_shift(result / "dicom", tmp_path / "dicom") < 0.2
    for use_labels in (False, True):
        (again,) = correct(result, tmp_path / f"again_{use_labels}", use_labels=use_labels, outputs="shifts")
        assert again["mcd_before_mm"] == pytest.approx(summary["mcd_written_mm"], abs=0.002 if use_labels else 0.25)


@pytest.mark.parametrize("case", ["siemens_full", "case_2"])
def test_corrected_guide_points_stay_put(data, tmp_path, case):
    correct(data / "contours" / case, tmp_path / "first", outputs="cines")
    assert set(names(data / "contours" / case)) < set(names(tmp_path / "first" / case))
    assert largest_shift(tmp_path / "first" / case, tmp_path / "again") < 0.2
