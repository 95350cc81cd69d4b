import json
import shutil

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco import correct
from monai_cmr_moco.bundle.cases import Case, ReadCase, split_by_subject, subjects_of
from monai_cmr_moco.bundle.convention import Convention
from monai_cmr_moco.bundle.labelled_data import find_cases
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.labels import left_ventricle
from monai_cmr_moco.simulation import simulate_study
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
    names = ["patient001_frame01", "patient001_frame12", "002_SA_ED", "002_SA_ES", "a/sa_ED", "b/sa_ED", "c/ES", "la_3"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(np.ones((8, 8, 1), np.uint8), np.eye(4)), tmp_path / f"{name}.nii")
    entries = [{"image": f"{name}.nii", "label": f"{name}.nii"} for name in names]
    (tmp_path / "list.json").write_text(json.dumps({"training": entries}), encoding="utf-8-sig")
    cases = find_cases("sa", tmp_path / "list.json", None, Convention(), set_aside=0).training
    assert [case.subject for case in cases] == ["patient001"] * 2 + ["002_SA"] * 2 + ["a/sa", "b/sa", "c", "la_3"]
    assert [case.phase for case in cases[2:5]] == ["ED", "ES", "ED"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_lists_views_are_taken_in_any_spelling_and_its_words_are_no_paths(tmp_path, encoding):
    (tmp_path / "sa").mkdir()
    views = {"a": "SA", "b": "sa", "c": " Short-axis", "d": None, "e": "4CH", "f": "la_2ch"}
    for name in views:
        nibabel.save(nibabel.Nifti1Image(np.ones((8, 8, 1), np.uint8), np.eye(4)), tmp_path / "sa" / f"{name}.nii")
    entries = [
        {"image": f"sa/{name}.nii", "label": f"sa/{name}.nii", "view": view, "subject": "sa", "phase": "es"}
        for name, view in views.items()
    ]
    (tmp_path / "list.json").write_text(json.dumps({"training": entries}), encoding=encoding)
    for view, names in (("sa", "abcd"), ("sa_rv", "abcd"), ("4ch", "de"), ("2ch", "df")):
        cases = find_cases(view, tmp_path / "list.json", None, Convention(), set_aside=0).training
        assert [(case.name, case.subject, case.phase) for case in cases] == [(name, "sa", "ES") for name in names]


def test_a_cine_may_start_at_any_phase(labelled, tmp_path):
    for name in ("la_4ch.nii.gz", "lv_la_4ch.nii.gz"):
        image = nibabel.load(labelled / "subject0" / name)
        nibabel.save(nibabel.Nifti1Image(np.roll(image.dataobj, -1, axis=3), image.affine), tmp_path / name)
    assert [case.phase for case in find_cases("4ch", None, tmp_path, Convention()).training] == ["ES", "frame 1", "ED"]


def test_a_second_set_is_matched_by_frame_or_where_it_holds_other_frames_by_phase():
    cine = [Case("a", "a", phase, None, frame, 3) for frame, phase in enumerate(["ED", "frame 1", "ES"])]
    again = [Case("a", "a", phase, None, frame, 3) for frame, phase in enumerate(["ED", "ES", "frame 2"])]
    stills = [Case(name, name, phase, None, frame, 2) for name in "ba" for frame, phase in enumerate(["ED", "ES"])]
    assert [case.counterpart(again) for case in cine] == again
    assert [case.counterpart(stills) for case in cine] == [stills[2], None, stills[3]]


def test_a_result_with_edited_labels_is_training_data(tmp_path):
    raw = tmp_path / "raw"
    simulate_study(0, frames=4, views=("sa", "4ch"), slices=7).write(raw)
    for path in raw.glob("*.nii.gz"):  # end-diastole becomes frame 2
        image = nibabel.load(path)
        nibabel.save(nibabel.Nifti1Image(np.roll(image.dataobj, 2, axis=3), image.affine, image.header), path)
    [summary] = correct(raw, tmp_path / "out", outputs="cines,labels,function")
    assert summary["ed_frame"] == 2
    result = tmp_path / "out" / "raw"
    edited = voxels(result / "lv_sa.nii.gz").copy()
    edited[:3, :3] = 2
    nibabel.save(nibabel.Nifti1Image(edited, nibabel.load(result / "lv_sa.nii.gz").affine), result / "lv_sa.nii.gz")

    [case] = find_cases("sa_rv", None, tmp_path / "out", Convention(right_ventricle=3)).training
    middle = ReadCase(right_ventricle=True)(case)[3]
    assert case.phase == "ED"
    np.testing.assert_array_equal(middle["original"].pixels[0], voxels(result / "sa.nii.gz")[..., 3, 2])
    np.testing.assert_array_equal(left_ventricle(middle["truth"][0]), edited.squeeze()[..., 3])
    assert middle["label"][2].any()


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
        return np.stack([left_ventricle(labels[0]) for _, labels in case.read()], axis=-1)

    np.testing.assert_array_equal(first_labels(Convention(3, 2, (1,))), truth[..., 0])
    with pytest.raises(MocoError, match=r"lv_sa.nii.gz holds the unexpected label 3"):
        first_labels(Convention())
    for mistaken in (Convention(1, 2, (3,)), Convention(2, 3, (1,))):
        with pytest.raises(MocoError, match="blood pool of 3 inside a myocardium of 2"):
            first_labels(mistaken)


def test_ukbb_cardiacs_atria_are_not_taken_for_the_ventricle(labelled, tmp_path):
    image = nibabel.load(shutil.copy(labelled / "subject0" / "la_4ch.nii.gz", tmp_path))
    atria = np.zeros(image.shape, np.uint8)
    atria[20:40, 20:40], atria[20:40, 42:62] = 1, 2
    nibabel.save(nibabel.Nifti1Image(atria, image.affine), tmp_path / "seg_la_4ch.nii.gz")
    with pytest.raises(MocoError, match="labels of the atria"):
        find_cases("4ch", None, tmp_path, Convention())


def save_frame(source, frame, path):
    nibabel.save(nibabel.load(source).slicer[..., frame], path)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (("patient001_frame04", "patient001_frame12"), ("patient001_frame04_gt", "patient001_frame12_gt")),
        (("001_SA_ED", "001_SA_ES"), ("001_SA_ED_gt", "001_SA_ES_gt")),
        (("sa_ED", "sa_ES"), ("label_sa_ED", "label_sa_ES")),
        (("sa", "sa_ES"), ("lv_sa", "lv_sa_ES")),
    ],
)
def test_a_folder_gives_each_phase_that_has_its_own_files(labelled, tmp_path, images, labels):
    sources = labelled / "subject0" / "sa.nii.gz", labelled / "subject0" / "lv_sa.nii.gz"
    for source, names in zip(sources, (images, labels), strict=True):
        for frame, name in enumerate(names):
            save_frame(source, frame, tmp_path / f"{name}.nii.gz")
    cases = find_cases("sa", None, tmp_path, Convention()).training
    assert [case.phase for case in cases] == ["ED", "ES"]
    for frame, case in enumerate(cases):
        middle = ReadCase()(case)[3]
        np.testing.assert_array_equal(middle["original"].pixels[0], voxels(sources[0])[..., 3, frame])
        np.testing.assert_array_equal(middle["truth"][0], voxels(sources[1])[..., 3, frame])


@pytest.mark.parametrize("listed", [False, True])
def test_labels_of_end_systole_are_not_paired_with_a_cines_first_frame(labelled, tmp_path, listed):
    shutil.copy(labelled / "subject0" / "sa.nii.gz", tmp_path)
    save_frame(labelled / "subject0" / "lv_sa.nii.gz", 1, tmp_path / "lv_sa_ES.nii.gz")
    datalist = tmp_path / "list.json"
    datalist.write_text(json.dumps({"training": [{"image": "sa.nii.gz", "label": "lv_sa_ES.nii.gz"}]}))
    with pytest.raises(MocoError, match="its image is a whole cine" if listed else "no image of that phase"):
        find_cases("sa", datalist if listed else None, tmp_path, Convention())


def test_a_folder_without_images_is_left_out(labelled, tmp_path, caplog):
    data = shutil.copytree(labelled, tmp_path / "data")
    (data / "my_bundle").mkdir()
    (data / "my_bundle" / "LICENSE").write_text("terms")
    assert len(subjects_of(find_cases("4ch", None, data, Convention(), set_aside=0).training)) == 5
    assert "my_bundle has no labelled 4ch images" in caplog.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is not JSON"),
        ("[]", "must list"),
        ('{"training": [{"image": "a.nii"}]}', "must list"),
        ('{"training": [{"image": "a.nii", "label": null}]}', "must list"),
        ('{"training": [{"image": "a.nii", "label": "b.nii", "view": "long"}]}', "unknown view 'long'"),
        ('{"training": []}', "holds no labelled sa images"),
        ('{"training": [{"image": "a.nii", "label": "b.nii"}]}', "a.nii is listed but missing"),
    ],
)
def test_a_bad_data_list_is_refused(tmp_path, text, words):
    (tmp_path / "list.json").write_text(text)
    with pytest.raises(MocoError, match=words):
        find_cases("sa", tmp_path / "list.json", None, Convention())
