"""Bundles that users trained with version 0.1.0 keep the configs that it wrote."""

import shutil
from pathlib import Path

import pytest

from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.weights import file_hash
from tests.bundles.running import BUNDLES, QUICK_TRAINING, change_metadata, rows, run, voxels
from tests.released.test_release_0_1 import results, study  # noqa: F401  (fixtures)


@pytest.fixture
def released(tmp_path):
    """Its configs, with the shipped weights in place of its own."""
    bundle = shutil.copytree(Path(__file__).with_name("trained_by_0_1_0"), tmp_path / "released")
    shutil.copytree(BUNDLES / "la_4ch_seg" / "models", bundle / "models")
    change_metadata(bundle, weights_sha256=file_hash(bundle / "models" / "model.pt"))
    return bundle


def test_it_segments(released, labelled, tmp_path):
    run(released / "inference.json", dataset_dir=labelled / "subject0", output_dir=tmp_path)
    found, truth = (voxels(folder / "subject0" / "lv_la_4ch.nii.gz") for folder in (tmp_path, labelled))
    assert (found == truth)[truth > 0].mean() > 0.85


def test_it_evaluates_on_its_own_split(released, labelled, tmp_path):
    run(released / "evaluate.json", dataset_dir=labelled, output_dir=tmp_path)
    assert len({row["subject"] for row in rows(tmp_path / "cases.csv")}) == 2
    assert float(rows(tmp_path / "table.csv")[0]["dice_blood_pool"]) > 0.9


def test_it_trains_on(released, labelled, tmp_path):
    run(released / "train.json", dataset_dir=labelled, output_dir=tmp_path / "new", max_epochs=1, **QUICK_TRAINING)
    assert Segmenter(tmp_path / "new").fingerprints["4ch"] != Segmenter(released).fingerprints["4ch"]


def test_the_moco_bundle_finds_its_result_under_the_name_that_it_gave(results, study):  # noqa: F811
    (results / "patient").rename(results / "in_patient")
    run("moco/inference.json", dataset_dir=study, output_dir=results, outputs="shifts")
    assert [row["study"] for row in rows(results / "summary.csv")] == ["empty", "patient"]
