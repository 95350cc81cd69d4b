import csv
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from monai import bundle
from monai.transforms import Compose, LoadImage, Orientationd

from monai_cmr_moco import MocoError, correct
from monai_cmr_moco.segmentation.weights import shipped_bundles
from monai_cmr_moco.transforms import ApplyShiftsd, JointAlignd, LoadStudy, LoadStudyd, SegmentLV, SegmentLVd
from monai_cmr_moco.transforms.keys import IMAGE_KEYS


def table_shifts(path):
    with path.open(newline="") as file:
        return np.array([[float(row[f"shift_{axis}_mm"]) for axis in "ras"] for row in csv.DictReader(file)])


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def test_loads_frames_as_channels_at_their_place(folder):
    study = LoadStudy(use_labels=True)(folder)
    assert set(study) == {*IMAGE_KEYS, *(f"lv_{key}" for key in IMAGE_KEYS)}
    for key in ("sa", "lv_la_3ch"):
        stored = nib.load(folder / f"{key}.nii.gz")
        np.testing.assert_array_equal(study[key].permute(1, 2, 3, 0), stored.get_fdata())
        np.testing.assert_allclose(study[key].affine, stored.affine, atol=1e-4)
    assert torch.equal(LoadStudy(frames=[1])(folder)["sa"], study["sa"][1:])


def test_segments_an_image_from_monais_own_reader(folder):
    load = LoadImage(ensure_channel_first=True)
    image, truth = load(folder / "la_4ch.nii.gz"), load(folder / "lv_la_4ch.nii.gz")
    labels = SegmentLV(frames="all")(image)
    assert torch.equal(labels.affine, image.affine)
    assert dice(labels == 1, truth == 1) > 0.85
    with pytest.raises(MocoError, match="has 2 frame"):
        SegmentLV(frames=[2])(image)


def test_own_labels_are_kept(folder):
    data = LoadStudy(use_labels=True)(folder)
    del data["lv_la_2ch"]
    segmented = SegmentLVd()(data)
    assert segmented["lv_sa"] is data["lv_sa"]
    assert segmented["lv_la_2ch"].shape == (1, 120, 100, 1)


def test_an_uneven_stack_comes_slice_by_slice_and_aligns(folder, tmp_path):
    for path in folder.glob("la_*"):
        shutil.copy(path, tmp_path)
    stack = nib.load(folder / "sa.nii.gz")
    for index in (1, 2, 3, 5, 6, 7):
        nib.save(stack.slicer[:, :, index : index + 1], tmp_path / f"slice{index}.nii.gz")
    loaded = LoadStudyd()({"study": tmp_path})
    moved = Compose([SegmentLVd(), JointAlignd(), ApplyShiftsd()])(loaded)
    assert moved["shifts"]["slice"].tolist() == [0, 1, 2, 3, 4, 5, 0, 0, 0]
    torch.testing.assert_close((moved["sa_4"].affine - loaded["sa_4"].affine)[:3, 3], moved["shifts"]["shift"][4])


def test_reorienting_images_leaves_the_shifts(folder):
    loaded, rest = LoadStudy()(folder), Compose([SegmentLVd(), JointAlignd()])
    turned = Orientationd(IMAGE_KEYS, "IRP", labels=None)(loaded)
    torch.testing.assert_close(rest(turned)["shifts"]["shift"], rest(loaded)["shifts"]["shift"], atol=0.02, rtol=0)


def test_chosen_frames_carry_through_the_pipeline(folder, tmp_path):
    correct(folder, tmp_path, frames=[0, 1], outputs="shifts")
    found = Compose([LoadStudyd(frames=[0, 1]), SegmentLVd(), JointAlignd()])({"study": folder})
    np.testing.assert_allclose(found["shifts"]["shift"], table_shifts(tmp_path / "study/shifts.csv"), atol=0.01)


@pytest.mark.parametrize("real", [False, True], ids=["simulated", "siemens_full"])
def test_command_call_transforms_and_bundle_agree(request, real, folder, cmr_moco, tmp_path):
    study = request.getfixturevalue("data") / "studies/siemens_full" if real else folder
    assert cmr_moco("correct", study, "-o", tmp_path / "command", "--outputs", "shifts").code == 0
    correct(study, tmp_path / "call", outputs="shifts")
    moco = shipped_bundles() / "moco"
    bundle.run(
        config_file=str(moco / "inference.json"),
        dataset_dir=str(study),
        output_dir=str(tmp_path / "bundle"),
        outputs="shifts",
    )
    composed = Compose([LoadStudyd(), SegmentLVd(), JointAlignd()])({"study": study})["shifts"]["shift"]
    for interface in ("command", "call", "bundle"):
        np.testing.assert_allclose(table_shifts(tmp_path / interface / study.name / "shifts.csv"), composed, atol=0.01)
