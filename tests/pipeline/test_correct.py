import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from monai_cmr_moco import MocoError, __version__, correct
from monai_cmr_moco.io import writers
from monai_cmr_moco.pipeline import steps
from monai_cmr_moco.pipeline.output_folder import OutputFolder
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.simulation import simulate_study
from tests.pipeline.results import contents, names_in, rows_of, shifts_of
from tests.reading.exports import as_dicom, changed, write_dicom

IMAGES = ["la_2ch.nii.gz", "la_3ch.nii.gz", "la_4ch.nii.gz", "sa.nii.gz"]
TABLES = ["record.json", "shifts.csv"]


def test_the_default_run_corrects_and_leaves_the_input(simulated, study, out, cmr_moco):
    before = contents(study)
    assert cmr_moco("correct", study, "-o", out).code == 0
    assert contents(study) == before

    written = [*IMAGES, *(f"lv_{name}" for name in IMAGES), "rv_sa.nii.gz", *TABLES]
    written += ["alignment.png", "report.html", "function.csv", "segments.csv"]
    assert names_in(out / "patient") == sorted(written)
    assert simulated.errors(shifts_of(out / "patient")).in_plane.mean() < 0.4 * simulated.errors().in_plane.mean()
    [row] = rows_of(out / "summary.csv")
    assert (row["study"], row["status"]) == ("patient", "ok")
    assert max(float(row["mcd_after_mm"]), float(row["mcd_written_mm"])) < float(row["mcd_before_mm"])
    assert float(row["ssm_dice_after"]) > float(row["ssm_dice_before"])
    record = json.loads((out / "patient/record.json").read_text())
    assert (record["format_version"], record["recipe"]["release"]) == (2, __version__)
    assert record["recipe"]["settings"]["method"] == "joint"
    assert record["environment"]["precision"] in ("int8", "float16")


def test_shifts_alone_write_only_the_tables(study, out):
    [row] = correct(study, out, outputs="shifts")
    assert names_in(out / "patient") == TABLES
    assert row["ssm_dice_after"] is None


def test_labels_on_every_frame_and_the_mesh(study, out):
    correct(study, out, outputs="all-labels,mesh")
    labels = nib.load(out / "patient/lv_sa.nii.gz").get_fdata()
    assert labels.shape == nib.load(study / "sa.nii.gz").shape
    diastole, systole = (labels[..., :2] == 1).sum((0, 1, 2))
    assert 0 < systole < 0.8 * diastole
    assert (out / "patient/lv_model.vtk").is_file()


def test_labels_are_end_diastolic_whatever_frame_was_aligned(study, out):
    volumes = []
    for frame in (0, 1):
        correct(study, out, frames=frame, outputs="labels")
        volumes.append((nib.load(out / "patient/lv_sa.nii.gz").get_fdata() == 1).sum())
    assert volumes[1] == pytest.approx(volumes[0], rel=0.02)


def test_end_diastole_is_found_wherever_the_cine_starts(study, tmp_path):
    [plain] = correct(study, tmp_path / "plain", outputs="labels,function")
    for path in study.glob("*.nii.gz"):
        image = nib.load(path)
        nib.save(nib.Nifti1Image(np.roll(image.get_fdata(), -1, 3), image.affine, image.header), path)
    [rolled] = correct(study, tmp_path / "rolled", outputs="labels,function")
    assert (plain["ed_frame"], rolled["ed_frame"]) == (0, 2)
    assert rows_of(tmp_path / "rolled/patient/shifts.csv")[0]["frame"] == "2"
    for column in ("edv_ml", "ssm_volume_ml"):
        assert rolled[column] == pytest.approx(plain[column], rel=0.04)
    first, second = (nib.load(tmp_path / name / "patient/lv_sa.nii.gz").get_fdata() for name in ("plain", "rolled"))
    assert (second == 1).sum() == pytest.approx((first == 1).sum(), rel=0.04)


def test_a_cine_that_starts_near_end_diastole_has_the_same_shifts_whatever_the_outputs(tmp_path):
    study = simulate_study(5, labels_only=True, frames=20).write(tmp_path / "patient")
    for path in study.glob("lv_*"):
        image = nib.load(path)
        nib.save(nib.Nifti1Image(np.roll(image.dataobj, 3, 3), image.affine, image.header), path)
    correct(study, tmp_path / "shifts", outputs="shifts")
    assert correct(study, tmp_path / "function", outputs="function")[0]["ed_frame"] in (2, 3)
    assert shifts_of(tmp_path / "function/patient") == shifts_of(tmp_path / "shifts/patient")


@pytest.mark.parametrize("outputs", ["shifts", "cines"])
def test_a_cine_that_starts_in_systole_has_the_same_shifts_whatever_the_outputs(study, tmp_path, outputs):
    for path in study.glob("*.nii.gz"):
        image = nib.load(path)
        nib.save(nib.Nifti1Image(np.roll(image.dataobj, -1, 3), image.affine, image.header), path)
    correct(study, tmp_path / "labels", outputs="labels")
    assert "aligned_at_diastole" in correct(study, tmp_path / outputs, outputs=outputs)[0]["notices"]
    assert shifts_of(tmp_path / outputs / "patient") == shifts_of(tmp_path / "labels/patient")


@pytest.fixture
def segmented(monkeypatch):
    """The number of images that the networks were asked for, in each plane of each call."""
    segment_studies, counts = Segmenter.segment_studies, []

    def counting(self, studies, known):
        counts.extend(len(section.pixels) - len(given) for section, given in zip(studies[0], known[0], strict=True))
        return segment_studies(self, studies, known)

    monkeypatch.setattr(Segmenter, "segment_studies", counting)
    return counts


@pytest.mark.parametrize(("outputs", "sampled"), [("shifts", []), ("cines", [2, 2, 2])])
def test_copies_of_a_cine_that_starts_at_end_diastole_need_few_labels(
    simulated, study, out, segmented, outputs, sampled
):
    correct(study, out, outputs=outputs)
    assert segmented == [1] * len(simulated.study.planes) + sampled


def test_no_image_is_segmented_twice(simulated, tmp_path, out, segmented):
    correct(write_dicom(as_dicom(simulated.study), tmp_path / "dicom"), out, outputs="all-labels,function")
    assert sum(segmented) == 3 * len(simulated.study.planes)


def test_all_frames_can_be_aligned(labelled, out):
    correct(labelled, out, outputs="shifts", frames="all")
    assert rows_of(out / "patient/shifts.csv")[0]["frame"] == "0 1 2"


def test_files_that_are_worse_than_the_input_need_a_review(labelled, out, monkeypatch):
    def misplaced(result):
        return [each.shifted(torch.tensor([6.0, -6, 6]) * (each.view == "sa")) for each in result.sections]

    monkeypatch.setattr(writers, "as_written", misplaced)
    [row] = correct(labelled, out, outputs="labels")
    assert (row["status"], row["notices"]) == ("review", "files_worse")


def test_labels_beside_images_are_used_only_on_request(simulated, labelled, tmp_path):
    correct(labelled, tmp_path / "alone", outputs="shifts")
    simulated.write(labelled)
    correct(labelled, tmp_path / "asked", outputs="shifts", use_labels=True)
    correct(labelled, tmp_path / "default", outputs="shifts")
    alone, asked, default = (shifts_of(tmp_path / name / "patient") for name in ("alone", "asked", "default"))
    assert alone == asked != default


def test_only_a_changed_input_or_setting_is_redone(labelled, out):
    def is_redone(**options):
        before = contents(out / "patient")
        assert correct(labelled, out, outputs="shifts", **options)[0]["status"] != "failed"
        return contents(out / "patient") != before

    assert is_redone()
    assert not is_redone()
    assert is_redone(method="ssd")
    assert not is_redone(method="ssd")
    (labelled / "lv_la_3ch.nii.gz").unlink()
    assert is_redone(method="ssd")
    (out / "patient/shifts.csv").unlink()
    assert is_redone(method="ssd")
    labelled = labelled.parent.rename(labelled.parent.with_name("moved")) / "patient"
    assert not is_redone(method="ssd")


def test_redoing_drops_old_outputs_but_keeps_the_users_files(labelled, out):
    correct(labelled, out, outputs="mesh")
    (out / "patient/notes.txt").write_text("checked")
    correct(labelled, out, outputs="shifts", method="ssd")
    assert names_in(out / "patient") == ["notes.txt", *TABLES]


def test_other_outputs_join_those_that_are_there(labelled, out):
    for outputs in ("mesh", "picture", "shifts"):
        correct(labelled, out, outputs=outputs)
    assert names_in(out / "patient") == ["alignment.png", "lv_model.vtk", *TABLES]


def test_a_result_that_another_run_cut_into_never_appears(out):
    results = OutputFolder(out)
    first = results.replacing("patient")
    folder = first.__enter__()
    (folder / "early").touch()
    with results.replacing("patient") as second:
        (second / "whole").touch()
    folder.mkdir(parents=True)
    with pytest.raises(MocoError, match="Another run"):
        first.__exit__(None, None, None)
    assert names_in(out / "patient") == ["whole"]


def test_says_when_no_dicom_can_be_written(labelled, out):
    assert "not DICOM" in correct(labelled, out, outputs="dicom")[0]["message"]


def blank(path, slices):
    image = nib.load(path)
    pixels = image.get_fdata()
    pixels[:, :, slices] = 0
    nib.save(nib.Nifti1Image(pixels, image.affine), path)


def test_an_unusable_stack_is_named(labelled, out):
    blank(labelled / "lv_sa.nii.gz", slice(None))
    [row] = correct(labelled, out)
    assert (row["status"], row["cause"]) == ("failed", "no ventricle")
    assert "lv_sa.nii.gz" in row["message"]


def test_a_stack_that_no_view_crosses_needs_a_review(labelled, out):
    stack = nib.load(labelled / "lv_sa.nii.gz")
    far_away = nib.affines.from_matvec(np.eye(3), [300] * 3) @ stack.affine
    nib.save(nib.Nifti1Image(stack.get_fdata(), far_away), labelled / "lv_sa.nii.gz")
    [row] = correct(labelled, out)
    assert (row["status"], row["mcd_after_mm"]) == ("review", None)


def test_planes_that_lost_their_ventricle_are_named(labelled, out):
    blank(labelled / "lv_sa.nii.gz", [0, 4])
    blank(labelled / "lv_la_3ch.nii.gz", [0])
    [row] = correct(labelled, out, outputs="shifts")
    assert row["status"] == "review"
    assert "(3ch)" in row["message"]
    assert "(sa slice 4)" in row["message"]


@pytest.mark.parametrize("missing", [slice(0, 4), slice(5, None)], ids=["base", "apex"])
def test_a_partial_stack_gets_no_volume(labelled, out, missing):
    blank(labelled / "lv_sa.nii.gz", missing)
    [row] = correct(labelled, out, outputs="mesh")
    assert "only part of the ventricle" in row["message"]
    assert row["ssm_dice_after"] > 0.7
    assert row["ssm_volume_ml"] is row["ssm_mass_g"] is None


def test_a_summary_of_the_users_own_is_never_replaced(labelled, out):
    out.mkdir()
    (out / "summary.csv").write_text("my,own")
    with pytest.raises(MocoError, match="not from cmr-moco"):
        correct(labelled, out)
    assert (out / "summary.csv").read_text() == "my,own"


def test_an_empty_working_directory_is_filled_in_place(out, monkeypatch, cmr_moco):
    out.mkdir()
    monkeypatch.chdir(out)
    assert cmr_moco("simulate", "-o", ".", "--labels-only").code == 0
    assert names_in(Path()) == ["simulated_000"]


def test_a_folder_that_grew_from_one_study_into_a_cohort_counts_none_twice(simulated, tmp_path, out):
    cohort = tmp_path / "studies"
    write_dicom(as_dicom(simulated.study), cohort / "first")
    assert correct(cohort, out, outputs="shifts")[0]["study"] == "studies"
    write_dicom(changed(as_dicom(simulated.study), PatientID="other"), cohort / "second")
    with pytest.raises(MocoError, match="taken for one study"):
        correct(cohort, out, outputs="shifts")


def test_a_failure_keeps_the_earlier_result(labelled, out):
    correct(labelled, out, outputs="shifts")
    before = contents(out / "patient")
    [row] = correct(labelled, out, outputs="shifts", frames=99)
    assert "no frame 99" in row["message"]
    assert rows_of(out / "summary.csv")[0]["status"] == "failed"
    assert contents(out / "patient") == before
    correct(labelled, out, outputs="shifts")
    assert rows_of(out / "summary.csv")[0]["status"] == "ok"


def test_two_inputs_of_one_name_never_overwrite_each_other(labelled, tmp_path, out):
    other = simulate_study(6, labels_only=True).write(tmp_path / "other/patient")
    first, second = correct([labelled, other], tmp_path / "together", outputs="shifts", workers=0)
    assert shifts_of(tmp_path / "together" / first["study"]) != shifts_of(tmp_path / "together" / second["study"])

    correct(labelled, out, outputs="shifts")
    before = contents(out / "patient")
    [row] = correct(other, out, outputs="shifts")
    assert "another input" in row["message"]
    assert [row["status"] for row in rows_of(out / "summary.csv")] == ["ok", "failed"]
    assert contents(out / "patient") == before


def test_a_folder_that_is_no_result_is_never_replaced(labelled, out):
    shutil.copytree(labelled, out / "patient")
    before = contents(out / "patient")
    assert correct(labelled, out)[0]["cause"] == "name taken"
    assert contents(out / "patient") == before


@pytest.mark.parametrize("output", ["in", "in/patient"])
def test_results_never_land_on_an_input(labelled, tmp_path, output):
    before = contents(tmp_path)
    with pytest.raises(MocoError, match="would land on the input"):
        correct(labelled, tmp_path / output)
    assert contents(tmp_path) == before


def test_an_output_folder_inside_the_study_is_not_read_back(labelled):
    first = correct(labelled, labelled / "out", outputs="labels")
    assert first[0]["status"] == "ok"
    assert correct(labelled, labelled / "out", outputs="labels,mesh") == first


def test_a_record_of_a_later_format_is_left_alone(labelled, out):
    correct(labelled, out, outputs="shifts")
    (out / "patient/record.json").write_text('{"format_version": 3}')
    assert "needs a later" in correct(labelled, out)[0]["message"]
    assert (out / "patient/shifts.csv").exists()


def test_an_unexpected_error_quotes_nothing(labelled, out, monkeypatch, cmr_moco):
    def fail(*_, **__):
        raise KeyError("Doe^Jane")

    monkeypatch.setattr(steps, "read_study", fail)
    run = cmr_moco("correct", labelled, "-o", out)
    assert run.code == 1
    assert "unexpected KeyError" in run.text
    assert "Doe" not in run.text + (out / "summary.csv").read_text()


def test_a_file_error_quotes_no_path_within_the_study(labelled, out, monkeypatch):
    def fail(*_, **__):
        raise PermissionError(13, "Permission denied", str(labelled / "DOE_JANE/1.dcm"))

    monkeypatch.setattr(steps, "read_study", fail)
    assert correct(labelled, out)[0]["message"] == "A file of patient: Permission denied."


def test_a_study_name_stays_text(labelled, out, cmr_moco):
    named = labelled.rename(labelled.with_name("=1+[bold]1"))
    assert "=1+[bold]1" in cmr_moco("correct", named, "-o", out, "--outputs", "shifts").text
    assert rows_of(out / "summary.csv")[0]["study"] == "'=1+[bold]1"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--method=best", "no method 'best'"),
        ("--outputs=shift", "no output 'shift'"),
        ("--frames=ES", "whole numbers"),
        ("--precision=int3", "no precision 'int3'"),
        ("--device=tpu", "no device 'tpu'"),
        ("--device=cuda:99", "no device 'cuda:99'"),
        ("--shard=2/2", "from 0 to N-1"),
        ("--workers=-1", "0 or more"),
        ("--bundles=nowhere", "not a segmentation bundle"),
    ],
)
def test_a_bad_option_gets_one_sentence(labelled, out, cmr_moco, option, message):
    run = cmr_moco("correct", labelled, "-o", out, option)
    assert run.code == 1
    assert message in run.text
    assert len(run.text.strip().splitlines()) == 1


def test_the_real_study(data, out):
    [row] = correct(data / "studies/siemens_full", out)
    planes = rows_of(out / "siemens_full/shifts.csv")
    assert [plane["view"] for plane in planes] == ["sa"] * 6 + ["2ch", "3ch", "4ch"]
    for plane, series in zip(planes[6:], ("17001", "16001", "14001"), strict=True):
        assert series in plane["source"]
    assert (row["status"], row["message"]) == ("ok", "")
    assert row["mcd_after_mm"] < 1 < 1.5 < row["mcd_before_mm"]
    assert row["mcd_written_mm"] < row["mcd_before_mm"]
