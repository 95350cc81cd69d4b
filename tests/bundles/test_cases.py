import json
import shutil

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco.bundle.cases import Case, split_by_subject, subjects_of
from monai_cmr_moco.bundle.labelled_data import Convention, find_cases
from monai_cmr_moco.errors import MocoError
from tests.bundles.running import voxels


@given(st.lists(st.integers(0, 40), min_size=2).filter(lambda subjects: len(set(subjects)) > 1), st.integers(0, 9))
def test_a_fifth_of_the_subjects_are_set_aside_whatever_their_order(subjects, seed):
    cases = [Case(f"case{index}", str(subject), "ED", None) for index, subject in enumerate(subjects)]
    split = split_by_subject(cases, [], 0.2, seed)
    aside = subjects_of(split.set_aside)
    assert len(aside) == max(1, round(len(set(subjects)) / 5))
    assert not aside & subjects_of(split.training)
    assert len(split.training + split.set_aside) == len(cases)
    assert subjects_of(split_by_subject(cases[::-1], [], 0.2, seed).set_aside) == aside


def test_a_folder_gives_a_case_for_each_labelled_frame(labelled):
    split = find_cases("sa", None, labelled, Convention())
    assert [case.phase for case in split.set_aside] == ["ED", "ES", "frame 2"]
    assert len(subjects_of(split.training)) == 4


def test_subjects_and_phases_come_from_file_names(tmp_path):
    names = ["patient001_frame01", "patient001_frame12", "002_SA_ED", "002_SA_ES", "a/sa_ED", "b/sa_ED", "la_003"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(np.ones((8, 8, 1), np.uint8), np.eye(4)), tmp_path / f"{name}.nii")
    entries = [{"image": f"{name}.nii", "label": f"{name}.nii"} for name in names]
    (tmp_path / "list.json").write_text(json.dumps({"training": entries}), encoding="utf-8-sig")
    cases = find_cases("sa", tmp_path / "list.json", None, Convention(), set_aside=0).training
    assert [case.subject for case in cases] == ["patient001"] * 2 + ["002_SA"] * 2 + ["a/sa", "b/sa", "la_003"]
    assert [case.phase for case in cases[2:5]] == ["ED", "ES", "ED"]


@pytest.mark.parametrize("listed", [False, True])
def test_another_convention_is_mapped_and_unexpected_values_are_refused(labelled, tmp_path, listed):
    study = shutil.copytree(labelled / "subject0", tmp_path / "study")
    truth = voxels(study / "lv_sa.nii.gz")
    acdc = np.where(truth == 1, 3, truth).astype(np.uint8)
    acdc[:5, :5] = 1
    nibabel.save(nibabel.Nifti1Image(acdc, nibabel.load(study / "sa.nii.gz").affine), study / "lv_sa.nii.gz")
    datalist = tmp_path / "list.json"
    datalist.write_text(json.dumps({"training": [{"image": "sa.nii.gz", "label": "lv_sa.nii.gz"}]}))

    def first_labels(convention):
        case = find_cases("sa", datalist if listed else None, study, convention).training[0]
        return np.stack([labels[0] for _, labels in case.read()], axis=-1)

    np.testing.assert_array_equal(first_labels(Convention(3, 2, (1,))), truth[..., 0])
    with pytest.raises(MocoError, match=r"lv_sa.nii.gz holds the unexpected label 3"):
        first_labels(Convention())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is not JSON"),
        ("[]", "must list"),
        ('{"training": [{"image": "a.nii"}]}', "must list"),
        ('{"training": []}', "holds no labelled sa images"),
        ('{"training": [{"image": "a.nii", "label": "b.nii"}]}', "a.nii is listed but missing"),
    ],
)
def test_a_bad_data_list_is_refused(tmp_path, text, words):
    (tmp_path / "list.json").write_text(text)
    with pytest.raises(MocoError, match=words):
        find_cases("sa", tmp_path / "list.json", None, Convention())
