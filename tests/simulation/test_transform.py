import numpy as np
import pytest
import torch
from monai.data import DataLoader, Dataset, MetaTensor
from monai.transforms import Compose, Orientationd

from monai_cmr_moco.core.views import VIEWS, image_name, label_name
from monai_cmr_moco.simulation import shift_errors, simulate_study
from monai_cmr_moco.transforms import ApplyShiftsd, JointAlignd, RandBreathHold, RandBreathHoldd


@pytest.fixture(scope="module")
def still():
    study, data = simulate_study(3, motion_mm=0, slices=8, slice_gap_mm=9, spacing=(1.5, 1.8)).study, {}
    for view in VIEWS:
        planes = study.of_view(view)
        for key, cines in (
            (image_name(view), [p.cine for p in planes]),
            (label_name(view), [p.labels for p in planes]),
        ):
            pixels = torch.from_numpy(np.stack([cine.pixels for cine in cines], axis=-1)).float()
            data[key] = MetaTensor(pixels, affine=torch.tensor(planes[0].affine))
    return data


def test_an_aligner_finds_the_truth(still):
    pipeline = Compose([Orientationd("lv_sa", "IPL", labels=None), RandBreathHoldd(motion_mm=5), JointAlignd()])
    result = pipeline.set_random_state(1)(still)
    truth, found = result["true_shifts"], result["shifts"]
    assert (truth["view"], truth["slice"].tolist()) == (found["view"], found["slice"].tolist())
    assert shift_errors(0 * found["shift"], truth["shift"], truth["normal"]).in_plane.mean() > 2
    assert shift_errors(found["shift"], truth["shift"], truth["normal"]).in_plane.mean() < 0.5


def test_images_move_with_their_labels(still):
    moved = RandBreathHoldd(motion_mm=6).set_random_state(0)(still)

    def unevenness_of_wall(images, labels):
        return images["sa"][labels["lv_sa"] == 2].std().item()

    assert unevenness_of_wall(moved, moved) < 1.2 * unevenness_of_wall(still, still)
    assert unevenness_of_wall(moved, still) > 1.8 * unevenness_of_wall(still, still)
    assert torch.equal(moved["la_2ch"].affine, moved["lv_la_2ch"].affine)
    assert set(moved["lv_sa"].unique().tolist()) == {0, 1, 2}


def test_the_truth_and_the_inverse_both_undo_it(still):
    transform = RandBreathHoldd(motion_mm=6).set_random_state(0)
    moved = transform(still)
    for restored in (ApplyShiftsd(shifts_key="true_shifts")(moved), transform.inverse(moved)):
        assert torch.allclose(restored["la_4ch"].affine, still["la_4ch"].affine)
        assert (restored["lv_sa"] != still["lv_sa"]).sum() < 0.2 * (moved["lv_sa"] != still["lv_sa"]).sum()
    assert not still["sa"].applied_operations


def test_array_and_dictionary_forms_agree(still):
    keys = ["lv_sa", "lv_la_4ch"]
    by_key = RandBreathHoldd(keys, slices_per_hold=2).set_random_state(4)(still)
    transform = RandBreathHold(slices_per_hold=2, views=["sa", "4ch"]).set_random_state(4)
    moved, truth = transform([still[key] for key in keys])
    assert torch.equal(moved[0], by_key["lv_sa"])
    assert torch.equal(truth["shift"], by_key["true_shifts"]["shift"])
    assert torch.equal(truth["shift"][0], truth["shift"][1])


def test_a_study_that_is_not_drawn_stays_and_has_a_zero_truth(still):
    result = RandBreathHoldd(prob=0)(still)
    assert not result["true_shifts"]["shift"].any()
    assert all(torch.equal(result[key], still[key]) for key in still)


def test_each_item_of_a_data_loader_gets_its_own_motion(still):
    dataset = Dataset([{"lv_sa": still["lv_sa"]}] * 4, Compose([RandBreathHoldd()]))
    shifts = torch.cat([batch["true_shifts"]["shift"] for batch in DataLoader(dataset, batch_size=2, num_workers=2)])
    assert len(shifts[:, 0, 0].unique()) == 4
