import json
import shutil
import sys

import nibabel
import numpy as np
import pytest
import torch
from monai.bundle import create_workflow

from monai_cmr_moco.bundle.cases import subjects_of
from monai_cmr_moco.bundle.convention import Convention
from monai_cmr_moco.bundle.labelled_data import find_cases
from monai_cmr_moco.bundle.training.trainer import Trainer
from monai_cmr_moco.segmentation import Segmenter
from tests.bundles.running import BUNDLES, QUICK_TRAINING, command, contents, refused, rows, run, voxels

TRAIN = "la_4ch_seg/train.json"


def last_weights(bundle):
    return torch.load(bundle / "training" / "checkpoint.pt")["network"]


def test_a_user_fine_tunes_resumes_and_uses_the_bundle(labelled, tmp_path, monkeypatch, cmr_moco):
    shipped = contents(BUNDLES / "la_4ch_seg")
    settings = {"dataset_dir": labelled, "max_epochs": 3, **QUICK_TRAINING}
    run(TRAIN, output_dir=tmp_path / "undisturbed", **settings)

    iterate = Trainer._iteration

    def interrupt(trainer, engine, batch):
        if engine.state.iteration == 4:
            raise KeyboardInterrupt
        return iterate(trainer, engine, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_iteration", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(TRAIN, output_dir=tmp_path / "first", **settings)
    assert len(rows(tmp_path / "first" / "training" / "curves.csv")) == 2
    with refused("holds a run with other learning_rate"):
        run(TRAIN, output_dir=tmp_path / "first", learning_rate=0.1, **settings)
    for _ in range(2):  # the second time, nothing is left to do
        run(TRAIN, output_dir=tmp_path / "first", **settings)
    torch.testing.assert_close(last_weights(tmp_path / "first"), last_weights(tmp_path / "undisturbed"), rtol=0, atol=0)
    assert contents(BUNDLES / "la_4ch_seg") == shipped

    mine = shutil.move(tmp_path / "first", tmp_path / "moved")
    curves, metadata = rows(mine / "training" / "curves.csv"), json.loads((mine / "metadata.json").read_text())
    assert [row["epoch"] for row in curves] == ["0", "1", "2", "3"]
    rates = [float(row["learning_rate"]) for row in curves[1:]]
    assert rates == pytest.approx([1e-4 * (1 - done / 6) / 0.95 for done in (2.5, 4.5, 6)], abs=1e-6)
    assert metadata["eval_metrics"]["dice"] == pytest.approx(max(float(row["dice"]) for row in curves[1:]), abs=1e-6)
    assert metadata["weights_sha256"] != Segmenter().fingerprints["4ch"]
    assert "CC BY-NC-SA 4.0" in (mine / "docs" / "README.md").read_text()

    study = labelled / "subject0"
    run(mine / "inference.json", dataset_dir=study, output_dir=tmp_path / "labels")
    assert (voxels(tmp_path / "labels/subject0/lv_la_4ch.nii.gz") == voxels(study / "lv_la_4ch.nii.gz")).mean() > 0.97
    assert cmr_moco("correct", study, "-o", tmp_path / "out", "--bundles", mine, "--outputs", "shifts").code == 0


def test_a_bundle_keeps_its_split_and_its_terms_and_does_not_resume_on_other_labels(labelled, tmp_path):
    data, mine = shutil.copytree(labelled, tmp_path / "data"), tmp_path / "mine"
    settings = {"dataset_dir": data, "output_dir": mine, "seed": 3, "set_aside": 0.4, **QUICK_TRAINING}
    run(TRAIN, max_epochs=1, **settings)
    (mine / "docs" / "data_license.txt").write_text("Our terms.")
    run(TRAIN, max_epochs=2, **settings)
    assert (mine / "docs" / "data_license.txt").read_text() == "Our terms."
    assert len(rows(mine / "training" / "curves.csv")) == 3

    run(mine / "evaluate.json", dataset_dir=data, output_dir=tmp_path / "scores")
    unseen = subjects_of(find_cases("4ch", None, data, Convention(), set_aside=0.4, seed=3).set_aside)
    assert {row["subject"] for row in rows(tmp_path / "scores" / "cases.csv")} == unseen

    path = data / "subject0" / "lv_la_4ch.nii.gz"
    nibabel.save(nibabel.Nifti1Image(np.roll(voxels(path), 1, axis=0), nibabel.load(path).affine), path)
    with refused("other cases or labels"):
        run(TRAIN, max_epochs=2, **settings)
    (mine / "training" / "checkpoint.pt").write_bytes(b"cut short")
    with refused("is damaged"):
        run(TRAIN, max_epochs=2, **settings)


def test_training_from_scratch_learns(labelled, tmp_path):
    settings = {**QUICK_TRAINING, "epoch_length": 10, "batch_size": 4, "val_interval": 5}
    run(TRAIN, dataset_dir=labelled, output_dir=tmp_path, recipe="scratch", max_epochs=3, **settings)
    curves = rows(tmp_path / "training" / "curves.csv")
    assert float(curves[0]["dice"]) < 0.3
    assert float(curves[-1]["loss"]) < 0.8 * float(curves[1]["loss"])
    assert "ACDC" not in (tmp_path / "docs" / "data_license.txt").read_text()


def test_two_processes_train_one_bundle(labelled, tmp_path):
    launcher = (
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--rdzv_backend=c10d",
        "--rdzv_endpoint=127.0.0.1:0",
        "--local_addr=127.0.0.1",
    )
    settings = {"dataset_dir": labelled, "max_epochs": 2, **QUICK_TRAINING}
    finished = command(TRAIN, tmp_path, launcher, output_dir="two", **settings)
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr.count("epoch 2, loss") == 1
    assert "Grad strides" not in finished.stderr
    assert Segmenter(tmp_path / "two").fingerprints["4ch"] != Segmenter().fingerprints["4ch"]

    # The first process sees the same crops as a lone one, so any difference is the second's gradients.
    run(TRAIN, output_dir=tmp_path / "one", **settings)
    difference = last_weights(tmp_path / "one")["c1.conv.weight"] - last_weights(tmp_path / "two")["c1.conv.weight"]
    assert difference.abs().mean() > 1e-5


@pytest.mark.parametrize(("name", "batch"), [("sa_seg", 20), ("la_4ch_seg", 5)])
def test_the_papers_recipe_is_one_override(labelled, tmp_path, name, batch):
    paths = {"dataset_dir": str(labelled), "output_dir": str(tmp_path)}
    trainer = create_workflow(
        config_file=str(BUNDLES / name / "train.json"), logging_file=False, recipe="paper", **paths
    ).trainer
    images, labels = trainer.prepare_batch(next(iter(trainer.data_loader)))
    assert images.shape == labels.shape == (batch, 1, 224, 224)
    assert (trainer.state.max_epochs, trainer.optimizer.defaults["lr"]) == (500, 0.001)
    logits = torch.randn(batch, 3, 224, 224)
    torch.testing.assert_close(
        trainer.loss_function(logits, labels), torch.nn.functional.cross_entropy(logits, labels[:, 0])
    )


def test_training_refuses_to_write_over_anything(labelled, tmp_path):
    with refused("never writes over"):
        run(TRAIN, dataset_dir=labelled, output_dir=BUNDLES / "sa_seg")
    (tmp_path / "notes.txt").write_text("mine")
    with refused("holds other files"):
        run(TRAIN, dataset_dir=labelled, output_dir=tmp_path)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"dataset_dir": None}, "Give labelled images"),
        ({"epochs": 3}, "did you mean --max_epochs"),
        ({"device": "cuda:99"}, "finds no device"),
        ({"recipe": "best"}, "no recipe 'best'"),
        ({"freeze_norm": "false"}, "--freeze_norm must be True or False"),
        ({"max_epochs": 1.5}, "--max_epochs must be a whole number"),
        ({"learning_rate": -1}, "--learning_rate must be a number of at least 0"),
        ({"set_aside": "20%"}, "--set_aside must be a share"),
        ({"datalist": "missing.json"}, "missing.json cannot be read"),
        ({"crop_size": 100}, "multiple of 16"),
        ({"start_from": "missing.pt"}, "missing.pt cannot be read"),
    ],
)
def test_bad_settings_are_refused(labelled, tmp_path, overrides, words):
    with refused(words):
        run(TRAIN, **{"dataset_dir": labelled, "output_dir": tmp_path, **overrides})


def test_tensorboard_is_asked_for_if_it_is_missing(labelled, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with refused("pip install tensorboard"):
        run(TRAIN, dataset_dir=labelled, output_dir=tmp_path, tensorboard=True)


def test_one_subject_is_too_few(labelled, tmp_path):
    with refused("at least two subjects"):
        run(TRAIN, dataset_dir=labelled / "subject0", output_dir=tmp_path)
