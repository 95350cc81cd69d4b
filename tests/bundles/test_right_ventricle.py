import json
import shutil

import nibabel
import numpy as np
import pytest
import torch

from monai_cmr_moco.bundle.training.trainer import BothVentriclesLoss
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.simulation import simulate_study
from tests.bundles.running import QUICK_TRAINING, refused, rows, run, voxels


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """Two stacks of one frame, whose labels hold the right ventricle as 3."""
    folder = tmp_path_factory.mktemp("both")
    for seed in range(2):
        study = simulate_study(seed, views=("sa",), slices=6, spacing=(1.5, 1.9), right_ventricle=True)
        study.write(folder / f"subject{seed}", labels=True)
    return folder


def save_like(path, labels, name):
    nibabel.save(nibabel.Nifti1Image(labels.astype(np.uint8), nibabel.load(path).affine), path.with_name(name))


def test_it_is_written_as_1_and_scored_by_itself(both, tmp_path):
    study = both / "subject0"
    for config in ("inference", "evaluate"):
        run(f"sa_rv_seg/{config}.json", dataset_dir=study, output_dir=tmp_path)
    assert [path.name for path in tmp_path.glob("subject0/*.gz")] == ["rv_sa.nii.gz"]
    found, truth = (
        voxels(tmp_path / "subject0" / "rv_sa.nii.gz").squeeze(),
        voxels(study / "lv_sa.nii.gz").squeeze() == 3,
    )
    assert set(np.unique(found)) == {0, 1}
    overlap = 2 * (found & truth).sum() / (found.sum() + truth.sum())
    assert float(rows(tmp_path / "table.csv")[0]["dice_right_ventricle"]) == pytest.approx(overlap, abs=1e-4)
    assert overlap > 0.7


def test_it_is_fine_tuned_from_labels_in_one_file_or_in_two(both, tmp_path):
    data = shutil.copytree(both, tmp_path / "data")
    path = data / "subject0" / "lv_sa.nii.gz"
    labels = voxels(path)
    save_like(path, labels == 3, "rv_sa.nii.gz")
    save_like(path, labels % 3, "lv_sa.nii.gz")
    run("sa_rv_seg/train.json", dataset_dir=data, output_dir=tmp_path / "mine", max_epochs=1, **QUICK_TRAINING)
    assert json.loads((tmp_path / "mine" / "metadata.json").read_text())["eval_metrics"]["dice_right_ventricle"] > 0.7
    own, shipped = Segmenter(tmp_path / "mine").fingerprints, Segmenter().fingerprints
    assert [task for task in own if own[task] != shipped[task]] == ["sa_rv"]


def test_labels_without_it_would_teach_background_and_are_refused(labelled, tmp_path):
    with refused("hold no right ventricle"):
        run("sa_rv_seg/train.json", dataset_dir=labelled, output_dir=tmp_path, max_epochs=1, **QUICK_TRAINING)


def test_the_loss_takes_it_as_the_left_ventricles_background():
    labels = torch.arange(4).repeat(2, 1, 4, 1)
    logits = 40.0 * torch.cat([labels % 3 == 0, labels == 1, labels == 2, labels == 3], dim=1) - 20
    loss = BothVentriclesLoss(dice_weight=1)
    assert loss(logits, labels) < 1e-4
    for channel in range(4):
        wrong = logits.clone()
        wrong[:, channel] *= -1
        assert loss(wrong, labels) > 1
