import json

import pytest
import torch

from monai_cmr_moco.bundle.training import artefacts
from monai_cmr_moco.bundle.training.augmentation import Augmentation
from tests.bundles.running import BUNDLES


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def squares(count):
    """Patches with a bright, labelled block of 20 × 30 pixels, away from their centre."""
    patches = torch.zeros(count, 3, 224, 224, dtype=torch.uint8)
    patches[:, :2, 40:60, 150:180] = 255
    return {"patch": patches, "heart": torch.tensor([49.5, 164.5]).expand(count, 2) - 111.5}


def test_labels_follow_their_images_and_crops_find_the_heart():
    images, labels = Augmentation(96, degrees=180, scale=0.3, shift=8, flip=True, warp=1.5, on_heart=1)(squares(8))
    assert ((images > 0.5) != (labels == 1)).float().mean() < 0.001
    areas = labels.sum((1, 2, 3))
    assert 300 < areas.min() < areas.max() < 1200
    assert not Augmentation(96, 0, 0, 0, on_heart=1, corrupt=1)(squares(8))[1].any()


def test_hearts_come_in_all_the_stated_sizes():
    sizes = (Augmentation(64, on_heart=1, resized=1)(squares(100))[1].sum((1, 2, 3)) / 600).sqrt()
    assert [sizes.min(), sizes.max()] == pytest.approx([0.5, 1.6], abs=0.08)


@pytest.mark.parametrize("artefact", artefacts.ARTEFACTS)
def test_each_artefact_changes_every_crop_in_its_own_way(artefact):
    images = (0.2 + 0.6 * torch.rand(1, 1, 12, 12)).repeat_interleave(8, 2).repeat_interleave(8, 3).repeat(6, 1, 1, 1)
    changed = artefact(images)
    assert changed.isfinite().all()
    assert (changed - images).abs().amax((1, 2, 3)).min() > 0.03
    assert (changed[1:] - changed[:1]).abs().amax((1, 2, 3)).min() > 0.01


def test_artefacts_reach_their_share_of_the_crops_and_only_a_tight_view_cuts_the_labels():
    images = 0.1 + 0.5 * torch.rand(200, 1, 96, 96)
    changed, labels = artefacts.with_artefacts(images, torch.ones_like(images).long(), 0.1)
    assert (changed == images).all((1, 2, 3)).float().mean() == pytest.approx(0.9**8, abs=0.1)
    assert (labels == 0).any((1, 2, 3)).float().mean() == pytest.approx(0.1, abs=0.06)
    assert not changed[labels == 0].any()
    assert 0 <= changed.min() < changed.max() <= 1


@pytest.mark.parametrize("name", ["sa_seg", "sa_rv_seg", "la_2ch_seg"])
def test_the_default_recipe_hardens(name):
    config = json.loads((BUNDLES / name / "train.json").read_text())
    augmentation = Augmentation(96, **config["recipes"][config["recipe"]]["augmentation"])
    assert min(augmentation.artefacts, augmentation.resized) > 0
