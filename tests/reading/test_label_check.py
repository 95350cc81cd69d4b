"""Labels that do not lie on their images."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.plane import ArrayCine
from monai_cmr_moco.io.writers import write_user_labels
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import check_user_labels
from monai_cmr_moco.simulation import simulate_study
from monai_cmr_moco.transforms import LoadStudyd
from tests.reading.results import aligned, read


@pytest.fixture(scope="module")
def stack():
    return simulate_study(seed=2, views=["sa"], frames=2, slices=6, shape=(96, 88), spacing=(1.6, 1.9)).study


def redrawn(study, change):
    """The study with ``change(index, labels)`` as the labels (frames, X, Y) of each slice."""
    cines = (ArrayCine(change(plane.index, plane.labels.read([0, 1]))) for plane in study.planes)
    return replace(study, planes=tuple(replace(p, labels=cine) for p, cine in zip(study.planes, cines, strict=True)))


def doubted(study):
    notices = check_user_labels(study, Segmenter().segment).notices
    return [notice.planes for notice in notices if notice.code == "labels_off_image" and notice.needs_review]


def test_corrected_labels_that_lost_their_mark_are_refused_beside_raw_images(cmr_moco, tmp_path):
    raw = simulate_study(seed=1, motion_mm=5, slices=6, shape=(96, 88)).write(tmp_path / "raw", labels=True)
    result = aligned(raw, use_labels=True)
    assert doubted(result.study) == []
    write_user_labels(result, tmp_path / "out")
    corrected = nib.load(tmp_path / "out" / "lv_sa.nii.gz")
    nib.save(nib.Nifti1Image(np.asarray(corrected.dataobj), corrected.affine), raw / "lv_sa.nii.gz")
    cause = "mm beside the ventricle in sa.nii.gz, as when corrected labels"
    finished = cmr_moco("correct", raw, "-o", tmp_path / "again", "--use-labels", "--workers", 0)
    assert finished.code == 1
    assert cause in " ".join(finished.text.split())
    assert cause in cmr_moco("inspect", raw, "--use-labels").text
    with pytest.raises(StudyError, match=cause):
        LoadStudyd(use_labels=True)({"study": raw})


def test_a_stack_that_is_one_pixel_off_needs_a_review(stack):
    assert len(doubted(redrawn(stack, lambda index, labels: np.roll(labels, (-1) ** index, axis=1)))) == 1


def test_one_slice_that_is_far_off_is_named(stack):
    assert doubted(redrawn(stack, lambda index, labels: np.roll(labels, 4 * (index == 2), axis=2))) == [(2,)]


def test_labels_of_a_later_frame_are_compared_with_that_frame(stack):
    later = redrawn(stack, lambda _, labels: labels * np.uint8([0, 1])[:, None, None])
    assert doubted(later) == []
    with pytest.raises(StudyError, match="beside the ventricle"):
        doubted(redrawn(later, lambda _, labels: np.roll(labels, 2, axis=2)))


def test_labels_far_beyond_any_breath_need_a_review_since_the_networks_may_be_wrong(stack):
    assert len(doubted(redrawn(stack, lambda _, labels: np.roll(labels, 16, axis=1)))) == 1


def test_slices_drawn_in_another_style_raise_no_doubt(stack):
    def cut_open(index, labels):
        return labels * (np.cumsum(labels[:1].any(axis=2, keepdims=True), axis=1) > 12 * (index == 2))

    def with_papillary_muscle(_, labels):
        return np.where((labels == 1) & (np.roll(labels, 5, axis=1) != 1), np.uint8(2), labels)

    assert doubted(redrawn(stack, cut_open)) == doubted(redrawn(stack, with_papillary_muscle)) == []


def test_labels_in_reverse_order_need_a_review(stack):
    assert len(doubted(redrawn(stack, lambda index, _: stack.planes[-1 - index].labels.read([0, 1])))) == 1


@pytest.mark.parametrize("stem", ["acdc025_ED", "acdc030_ES", "acdc090_ED", "acdc095_ES"])
def test_the_experts_labels_that_differ_most_from_the_networks_raise_no_doubt(data, stem, tmp_path):
    for name, suffix in {"sa": "", "lv_sa": "_label"}.items():
        (tmp_path / f"{name}.nii.gz").symlink_to(data / "validation" / "sa" / f"{stem}{suffix}.nii.gz")
    assert doubted(read(tmp_path, use_labels=True)) == []
