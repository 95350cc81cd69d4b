import copy
import csv
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from monai import bundle
from monai.transforms import Compose, LoadImage, Orientationd, SaveImaged

from monai_cmr_moco import MocoError, correct
from monai_cmr_moco.io.writers import read_shifts
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.weights import shipped_bundles
from monai_cmr_moco.simulation import simulate_study
from monai_cmr_moco.transforms import ApplyShiftsd, JointAlignd, LoadStudy, LoadStudyd, SegmentLV, SegmentLVd
from monai_cmr_moco.transforms.keys import IMAGE_KEYS
from tests.reading import exports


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


@pytest.fixture(scope="module")
def series():
    return exports.by_series(exports.as_dicom(simulate_study(11, motion_mm=4, shape=(120, 100), frames=4).study))


def readme_pipeline(study):
    return Compose([LoadStudyd(), SegmentLVd(), JointAlignd(), ApplyShiftsd()])({"study": study})


def test_a_warning_from_reading_reaches_the_shifts(series, tmp_path):
    study = exports.write_dicom([*exports.flat(series[:-1]), *series[-1][1:]], tmp_path / "study")
    (summary,) = correct(study, tmp_path / "out", outputs="shifts")
    shifts = readme_pipeline(study)["shifts"]
    assert summary["status"] == "review"
    assert [notice["code"] for notice in shifts["notices"]] == summary["notices"].split()
    assert "starts 150 ms after" in shifts["review"]
    assert summary["message"].startswith(shifts["review"])


def test_nothing_is_segmented_twice_unless_it_has_changed(series, tmp_path, monkeypatch):
    counts, segment = [], Segmenter.segment_studies

    def counting(self, studies, known):
        counts.append(sum(len(each.pixels) - len(settled) for each, settled in zip(*studies, *known, strict=True)))
        return segment(self, studies, known)

    monkeypatch.setattr(Segmenter, "segment_studies", counting)
    loaded = LoadStudy()(exports.write_dicom(exports.flat(series), tmp_path))
    reused = SegmentLVd()(loaded)
    flipped = SegmentLVd()(loaded | {"la_4ch": loaded["la_4ch"].flip(1)})
    assert counts == [13, 0, 1]
    assert reused["lv_sa"].any()
    assert not torch.equal(flipped["lv_la_4ch"], reused["lv_la_4ch"])


def test_a_stack_in_a_file_for_each_slice_loads_like_the_whole_file(folder, tmp_path):
    stack = nib.load(folder / "sa.nii.gz")
    for index in range(stack.shape[2]):
        nib.save(stack.slicer[:, :, index : index + 1], tmp_path / f"sa_{index}.nii.gz")
    whole, parts = (Orientationd("sa", "RAS", labels=None)(LoadStudy()(path))["sa"] for path in (folder, tmp_path))
    assert torch.equal(parts, whole)


def test_slices_to_the_side_of_their_stack_come_as_one_tensor(series, tmp_path):
    images = copy.deepcopy(series)
    for image in exports.flat(images[3:5]):
        step = np.multiply(image.ImageOrientationPatient[:3], 0.5 * image.PixelSpacing[1])
        image.ImagePositionPatient = exports.decimals(step + image.ImagePositionPatient)
    study = exports.write_dicom(exports.flat(images), tmp_path / "study")
    correct(study, tmp_path / "out", outputs="cines")
    found = SaveImaged("sa", output_dir=tmp_path, separate_folder=False, output_postfix="")(readme_pipeline(study))
    saved, written = nib.load(tmp_path / "study_sa.nii.gz"), nib.load(tmp_path / "out/study/sa.nii.gz")
    np.testing.assert_allclose(saved.affine, written.affine, atol=1e-3)
    np.testing.assert_allclose(found["shifts"]["shift"], table_shifts(tmp_path / "out/study/shifts.csv"), atol=0.01)
    assert np.abs(saved.get_fdata() - written.get_fdata()).mean() < 0.03 * written.get_fdata().mean()


def test_a_study_of_labels_alone_passes_through_the_pipeline(label_files):
    assert len(readme_pipeline(label_files["lv_sa"].parent)["shifts"]["shift"]) == 13
    with pytest.raises(MocoError, match="finds none of the keys"):
        SegmentLVd()({"image": None})


def test_any_views_can_be_loaded(folder, tmp_path):
    for name in ("sa", "la_4ch"):
        (tmp_path / name).mkdir()
        shutil.copy(folder / f"{name}.nii.gz", tmp_path / name)
        assert list(LoadStudy()(tmp_path / name)) == [name]


def test_the_networks_complete_the_users_labels_of_some_slices(folder, tmp_path):
    shutil.copy(folder / "sa.nii.gz", tmp_path)
    users = nib.load(folder / "lv_sa.nii.gz").slicer[:, :, 4:5]
    nib.save(users, tmp_path / "lv_sa_04.nii.gz")
    labels = SegmentLVd()(LoadStudy(use_labels=True)(tmp_path))["lv_sa"]
    np.testing.assert_array_equal(labels[0, :, :, 4], users.get_fdata()[:, :, 0, 0])


def test_labels_of_a_beat_that_starts_in_systole_are_aligned_as_by_the_command(tmp_path):
    study = simulate_study(5, labels_only=True, frames=6).write(tmp_path / "patient")
    for path in study.glob("lv_*"):
        image = nib.load(path)
        nib.save(nib.Nifti1Image(np.roll(image.dataobj, -2, 3), image.affine, image.header), path)
    [row] = correct(study, tmp_path / "out", outputs="labels")
    shifts = JointAlignd()(LoadStudyd()({"study": study}))["shifts"]
    assert [notice["code"] for notice in shifts["notices"]] == row["notices"].split() == ["aligned_at_diastole"]
    assert np.allclose(
        shifts["shift"], [row.shift for row in read_shifts(tmp_path / "out/patient/shifts.csv")], atol=1e-3
    )
