import shutil

import monai.bundle
import nibabel
import numpy as np
import pytest
import torch

from monai_cmr_moco import io
from monai_cmr_moco.bundle.preprocessing import read_image
from monai_cmr_moco.core.labels import left_ventricle
from monai_cmr_moco.segmentation import Segmenter
from tests.bundles.running import BUNDLES, command, contents, refused, rows, run, voxels
from tests.segmentation.test_weights import blind


@pytest.mark.parametrize(("view", "name"), [("sa", "sa"), ("4ch", "la_4ch")])
def test_a_bundle_writes_the_segmenters_labels_on_the_images_grid(labelled, tmp_path, view, name):
    study = labelled / "subject0"
    run(f"{name}_seg/inference.json", dataset_dir=study, output_dir=tmp_path)
    written, source = nibabel.load(tmp_path / "subject0" / f"lv_{name}.nii.gz"), nibabel.load(study / f"{name}.nii.gz")
    np.testing.assert_allclose(written.affine, source.affine, atol=1e-4)
    assert written.header.get_zooms() == pytest.approx(source.header.get_zooms())

    planes = io.read_study(io.find_studies([study])[0], only_view=view).of_view(view)
    expected = torch.stack(Segmenter().segment([read_image(plane, range(3)) for plane in planes]))
    assert expected.any()
    np.testing.assert_array_equal(written.dataobj, left_ventricle(expected).permute(2, 3, 0, 1))


def test_a_bundle_takes_the_chosen_precision(labelled, tmp_path):
    study = labelled / "subject0"
    run("sa_seg/inference.json", dataset_dir=study, output_dir=tmp_path, precision="float32")
    images = [read_image(plane, range(3)) for plane in io.read_study(io.find_studies([study])[0]).of_view("sa")]
    for precision in ("float32", "int8"):
        labels = left_ventricle(torch.stack(Segmenter(precision=precision).segment(images))).permute(2, 3, 0, 1)
        assert np.array_equal(voxels(tmp_path / "subject0" / "lv_sa.nii.gz"), labels) == (precision == "float32")
    with refused("There is no precision 'int4'"):
        run("sa_seg/inference.json", dataset_dir=study, output_dir=tmp_path, precision="int4")


def test_loose_files_are_studies_and_a_bad_one_costs_one_sentence(labelled, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a", "b", "c"):
        shutil.copy(labelled / "subject0" / "la_4ch.nii.gz", tmp_path / "in" / f"{name}.nii.gz")
    broken = tmp_path / "in" / "b.nii.gz"
    broken.write_bytes(broken.read_bytes()[:2000])
    finished = command("la_4ch_seg/inference.json", tmp_path, dataset_dir="in", output_dir=2024)
    assert finished.returncode == 1
    assert "Traceback" not in finished.stderr
    assert "b: b.nii.gz" in finished.stderr
    assert "Error: 1 of 3 failed" in finished.stderr
    assert sorted(path.parent.name for path in (tmp_path / "2024").glob("*/lv_la_4ch.nii.gz")) == ["a", "c"]


def test_without_overrides_the_demo_study_is_used(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    run("la_2ch_seg/configs/inference.json")
    for _ in range(2):
        run("moco/inference.json", outputs="shifts")
    assert rows(tmp_path / "output" / "corrected" / "summary.csv")[0]["status"] == "ok"
    assert "demo study" in caplog.text
    assert set(np.unique(voxels(tmp_path / "output" / "labels" / "demo" / "lv_la_2ch.nii.gz"))) == {0, 1, 2}


def test_mistakes_do_not_pass_silently(labelled, tmp_path):
    with refused("no setting --datset_dir; did you mean --dataset_dir?"):
        run("sa_seg/inference.json", datset_dir=labelled)
    with refused("no setting --metod"):
        run("moco/inference.json", metod="ssd")
    with refused("--use_labels must be True or False"):
        run("moco/inference.json", use_labels="false")
    with refused("--output_dir must be a path"):  # as the command line reads 2024.10
        run("sa_seg/inference.json", output_dir=2024.1)
    with refused("does not exist"):
        run("sa_seg/inference.json", dataset_dir=tmp_path / "missing")
    with refused("1 of 1 failed"):
        run("sa_seg/inference.json", dataset_dir=tmp_path, output_dir=tmp_path / "out")


def test_outputs_never_land_on_inputs(labelled, tmp_path, caplog):
    shutil.copytree(labelled / "subject0", tmp_path / "subject0")
    before = contents(tmp_path)
    for inputs in (tmp_path, tmp_path / "subject0"):
        with refused("1 of 1 failed"):
            run("la_4ch_seg/inference.json", dataset_dir=inputs, output_dir=tmp_path)
    assert "holds input files" in caplog.text
    with refused("1 of 1 failed"):  # nor on another study of the same name
        run("la_4ch_seg/inference.json", dataset_dir=labelled / "subject0", output_dir=tmp_path)
    assert contents(tmp_path) == before


def test_a_second_run_replaces_the_first_and_does_not_read_it(labelled, tmp_path):
    shutil.copytree(labelled / "subject0", tmp_path / "subject0")
    for _ in range(2):
        run("la_4ch_seg/inference.json", dataset_dir=tmp_path, output_dir=tmp_path / "out")
    assert list(tmp_path.glob("out/**/*.gz")) == [tmp_path / "out" / "subject0" / "lv_la_4ch.nii.gz"]


def test_labels_that_the_user_has_corrected_are_never_replaced(labelled, tmp_path, caplog):
    paths = {"dataset_dir": labelled / "subject0", "output_dir": tmp_path}
    run("la_4ch_seg/inference.json", **paths)
    shutil.copy(labelled / "subject0" / "lv_la_4ch.nii.gz", tmp_path / "subject0")
    before = contents(tmp_path)
    with refused("1 of 1 failed"):
        run("la_4ch_seg/inference.json", **paths)
    assert "lv_la_4ch.nii.gz was edited" in caplog.text
    assert contents(tmp_path) == before


def test_a_second_run_leaves_no_files_of_the_first(labelled, tmp_path):
    study = tmp_path / "study"
    study.mkdir()
    shutil.copy(labelled / "subject0" / "la_4ch.nii.gz", study)
    stack = nibabel.load(labelled / "subject0" / "sa.nii.gz")
    for index in (0, 1, 3):  # unevenly spaced
        nibabel.save(stack.slicer[:, :, index : index + 1], study / f"sa_{index}.nii.gz")
    run("sa_seg/inference.json", dataset_dir=study, output_dir=tmp_path / "out")
    assert len(list(tmp_path.glob("out/study/lv_sa_*"))) == 3
    (study / "sa_3.nii.gz").unlink()
    run("sa_seg/inference.json", dataset_dir=study, output_dir=tmp_path / "out")
    assert [path.name for path in tmp_path.glob("out/study/lv_*")] == ["lv_sa.nii.gz"]


def test_a_copied_bundle_uses_its_own_weights(labelled, tmp_path, caplog):
    copy = shutil.copytree(BUNDLES / "la_4ch_seg", tmp_path / "copy")
    blind(copy)
    paths = {"dataset_dir": labelled / "subject0", "output_dir": tmp_path / "out"}
    with refused("1 of 1 failed"):
        run(copy / "inference.json", **paths)
    assert "No left ventricle was found in la_4ch.nii.gz" in caplog.text
    with refused("weights_sha256"):
        run(copy / "inference.json", bundle_root=BUNDLES / "la_4ch_seg", **paths)


def test_the_moco_bundle_gives_the_shifts_and_notices_of_the_command(labelled, tmp_path, cmr_moco, capsys):
    study = shutil.copytree(labelled / "subject1", tmp_path / "subject1")
    (study / "la_4ch.nii.gz").unlink()
    run("moco/inference.json", dataset_dir=study, output_dir=tmp_path / "bundle", outputs="shifts", precision="float32")
    printed = capsys.readouterr().err
    finished = cmr_moco("correct", study, "-o", tmp_path / "command", "--outputs", "shifts", "--precision", "float32")
    shifts = rows(tmp_path / "bundle" / "subject1" / "shifts.csv")
    assert any(float(row["shift_s_mm"]) for row in shifts)
    assert shifts == rows(tmp_path / "command" / "subject1" / "shifts.csv")
    [ours], [theirs] = (rows(tmp_path / name / "summary.csv") for name in ("bundle", "command"))
    assert ours["notices"] == theirs["notices"] != ""
    assert ours["message"] in printed
    assert ours["message"] in finished.text


def test_the_moco_bundle_refuses_to_write_into_its_input_as_the_command_does(labelled):
    with refused("The results would land on the input"):
        run("moco/inference.json", dataset_dir=labelled, output_dir=labelled)


def test_a_pipeline_that_imports_the_moco_bundle_gets_its_weights():
    workflow = monai.bundle.create_workflow(
        config_file=str(BUNDLES / "moco/inference.json"), logging_file=False, workflow_type="infer"
    )
    found, stored = workflow.network_def.state_dict(), torch.load(BUNDLES / "moco/models/model.pt")
    assert all(torch.equal(found[name].to(value.dtype), value) for name, value in stored.items())


def test_the_moco_bundle_passes_its_settings_on():
    with refused("There is no precision 'int4'"):
        run("moco/inference.json", dataset_dir=BUNDLES, precision="int4")


def test_a_segmentation_bundle_shows_the_notices_of_reading(labelled, tmp_path, caplog):
    study = tmp_path / "study"
    study.mkdir()
    cine = nibabel.load(shutil.copy(labelled / "subject0" / "la_4ch.nii.gz", study))
    nibabel.save(cine.slicer[..., 2], study / "la_4ch_ED.nii.gz")
    run("la_4ch_seg/inference.json", dataset_dir=study, output_dir=tmp_path / "out")
    [notice] = io.read_study(*io.find_studies([study]), only_view="4ch").notices
    assert notice.reason in caplog.text


def test_a_real_stack_without_long_axis_views_is_segmented(data, tmp_path):
    run("sa_seg/inference.json", dataset_dir=data / "studies" / "ge_short_axis_only", output_dir=tmp_path)
    pool = voxels(tmp_path / "ge_short_axis_only" / "lv_sa.nii.gz") == 1
    volumes = pool.sum(axis=(0, 1, 2))
    assert len(volumes) == 20
    assert pool[..., 0].any(axis=(0, 1)).sum() >= 8
    assert 5 <= volumes.argmin() <= 11
    assert np.abs(np.diff(volumes)).max() < 0.15 * volumes[0]
