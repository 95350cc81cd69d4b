import json
import math
import shutil
from zipfile import ZipFile

import nibabel
import numpy as np
import pytest
import torch

from monai_cmr_moco.bundle.evaluation.scores import score_case
from monai_cmr_moco.bundle.source.shipped import RELEASES
from monai_cmr_moco.bundle.targets import TARGETS
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.weights import bundle_name
from tests.bundles.running import refused, rows, run, voxels


def rings(radius, spacing=(0.5, 0.8)):
    """A pool of ``radius`` mm in a wall of 8 mm."""
    distance = np.hypot(*((np.moveaxis(np.indices((200, 140)), 0, -1) - (100, 70)) * spacing).transpose(2, 0, 1))
    return torch.tensor(np.select([distance < radius, distance < (radius + 8) * bool(radius)], [1, 2]))[None].byte()


@pytest.mark.parametrize("step", [1, -1])
def test_scores_of_known_rings_with_the_base_and_the_apex_apart(step):
    affine = torch.diag(torch.tensor([0.5, 0.8, 10, 1])).double()
    slices = [Section("sa", affine, rings(radius)) for radius in (0, 30, 27, 20, 10)[::step]]
    reference = [section.shifted(torch.tensor([0, 0, 10 * index])) for index, section in enumerate(slices)]
    labels = [rings(radius) for radius in (12, 30, 24, 17, 0)[::step]]
    parts = {row["part"]: row for row in score_case(TARGETS["sa"], reference, labels)}
    assert parts["middle"]["dice_blood_pool"] == pytest.approx(
        2 * (24**2 + 17**2) / (27**2 + 20**2 + 24**2 + 17**2), abs=0.005
    )
    assert [parts["middle"][key] for key in ("endocardium_mm", "epicardium_mm")] == pytest.approx([3, 3], abs=0.25)
    assert (parts["base"]["false_slices"], parts["base"]["endocardium_mm"]) == (1, 0)
    assert (parts["apex"]["missed_slices"], parts["apex"]["dice_myocardium"]) == (1, 0)
    assert math.isnan(parts["apex"]["endocardium_mm"])


def test_a_folder_is_evaluated_on_the_subjects_that_training_sets_aside(labelled, tmp_path):
    run("sa_seg/evaluate.json", dataset_dir=labelled, output_dir=tmp_path)
    cases, table = rows(tmp_path / "cases.csv"), rows(tmp_path / "table.csv")
    assert len({row["subject"] for row in cases}) == 1
    assert [row["part"] for row in table if row["phase"] == "ES"] == ["all", "base", "middle", "apex"]
    assert {row["phase"] for row in table} == {"ED", "ES", "other"}
    assert float(table[0]["dice_blood_pool"]) == float(cases[0]["dice_blood_pool"]) > 0.9
    assert (tmp_path / "worst.png").stat().st_size > 10_000


def test_a_second_set_of_labels_needs_neither_images_nor_every_subject(labelled, tmp_path):
    second = shutil.copytree(labelled, tmp_path / "second")
    path = second / "subject2" / "lv_la_4ch.nii.gz"
    nibabel.save(nibabel.Nifti1Image(np.roll(voxels(path), 2, axis=0), nibabel.load(path).affine), path)
    shutil.rmtree(second / "subject4")
    for image in second.glob("*/la_4ch.nii.gz"):
        image.unlink()
    run("la_4ch_seg/evaluate.json", dataset_dir=labelled, compare_with=second, output_dir=tmp_path / "out")
    cases = rows(tmp_path / "out" / "cases.csv")
    assert len(cases) == 12
    assert {row["case"] for row in cases if float(row["dice_myocardium"]) < 1} == {"subject2"}
    with refused("no labels for these cases"):
        run("la_4ch_seg/evaluate.json", dataset_dir=labelled / "subject4", compare_with=second, output_dir=tmp_path)


@pytest.mark.parametrize("task", TARGETS)
def test_the_shipped_weights_score_what_their_cards_say(data, tmp_path, task):
    target, labels = TARGETS[task], data / "validation" / TARGETS[task].view
    if task == "sa_rv":
        with ZipFile(data / "right_ventricle.zip") as archive:
            archive.extractall(tmp_path, [name for name in archive.namelist() if name.startswith("validation/")])
        labels = tmp_path / "validation"
    images = sorted((data / "validation" / target.view).glob("*_ED.nii.gz"))
    entries = [{"image": str(path), "label": str(labels / path.name.replace(".nii", "_label.nii"))} for path in images]
    (tmp_path / "list.json").write_text(json.dumps({"validation": entries}))
    run(f"{bundle_name(task)}/evaluate.json", datalist=tmp_path / "list.json", output_dir=tmp_path)
    row = rows(tmp_path / "table.csv")[0]
    assert (row["phase"], row["part"]) == ("ED", "all")
    assert [float(row[name]) for name in target.dice_names] == pytest.approx(RELEASES[task].dice, abs=0.002)
