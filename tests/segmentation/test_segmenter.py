"""What labels may and may not depend on."""

import pickle
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from monai_cmr_moco.bundle.evaluation.scores import dice
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation import Segmenter
from tests.segmentation.planes import few, moved, restored, same, simulated, stored

segment = Segmenter().segment


@pytest.mark.parametrize("options", [{}, {"shape": (300, 150), "spacing": (0.8, 1.5)}])
def test_labels_are_right_and_on_the_images_grid(options):
    images, truths = simulated(right_ventricle=True, **options)
    labels = segment(images)
    assert [(each.shape, each.dtype) for each in labels] == [(truth.shape, torch.uint8) for truth in truths]
    assert dice(truths, labels, BLOOD_POOL) > 0.93
    assert dice(truths, labels, MYOCARDIUM) > 0.8
    assert dice(truths[:10], labels[:10], RIGHT_VENTRICLE) > 0.8
    assert all(RIGHT_VENTRICLE not in each for each in labels[10:])


@pytest.mark.parametrize(("flips", "transposed"), [((0,), False), ((), True), ((0, 1), True)])
def test_labels_do_not_depend_on_the_storage_order(flips, transposed):
    images = few(simulated(shape=(150, 121), spacing=(1.4, 1.7))[0])
    other = segment([stored(image, flips, transposed) for image in images[::-1]])[::-1]
    assert same(other, [restored(labels, flips, transposed) for labels in segment(images)])


def test_labels_barely_depend_on_motion_in_the_headers():
    images = few(simulated()[0])
    shifts = 3 * torch.randn(len(images), 3, generator=torch.Generator().manual_seed(0))
    labels = segment([moved(image, shift) for image, shift in zip(images, shifts, strict=True)])
    assert dice(segment(images), labels, MYOCARDIUM) > 0.99


def test_labels_do_not_depend_on_other_views_their_names_or_a_repeated_slice():
    images = simulated()[0]
    labels = segment(few(images))
    others = [replace(images[10], view="4ch"), replace(images[11], image=images[4].pixels), moved(images[1], [0.1] * 3)]
    assert same(segment([*few(images)[:-1], replace(images[-1], view="2ch"), *others])[:5], labels)
    assert same(segment(few(images)[:-1]), labels[:-1])
    assert dice(segment(images[-1:]), labels[-1:], MYOCARDIUM) > 0.98  # the stack sets only the window


def test_a_study_gets_the_same_labels_in_any_batch():
    studies = [few(simulated(1)[0]), [], few(simulated()[0])]
    together = Segmenter().segment_studies(studies)
    assert all(same(labels, segment(study)) for labels, study in zip(together, studies, strict=True))


@pytest.mark.parametrize("kind", ["zeros", "constant", "nan", "noise", "blotches"])
def test_corrupt_slices_show_no_ventricle_and_spare_the_others(kind):
    images = simulated()[0][2:8] + simulated()[0][-1:]
    shape, generator = images[0].pixels.shape, torch.Generator().manual_seed(0)

    def corrupt():
        if kind in ("noise", "blotches"):
            coarse = [length // (1 if kind == "noise" else 4) for length in shape[1:]]
            return functional.interpolate(torch.rand(1, 1, *coarse, generator=generator), shape[1:], mode="bicubic")[0]
        return torch.full(shape, {"zeros": 0, "constant": 300, "nan": torch.nan}[kind])

    broken = (2, 3, 6)
    labels = segment([replace(image, image=corrupt()) if n in broken else image for n, image in enumerate(images)])
    assert not any(labels[index].any() for index in broken)
    truths = [each * (index not in broken) for index, each in enumerate(simulated()[1][2:8])]
    assert dice(truths, labels[:-1], BLOOD_POOL) > 0.93


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 40)])
def test_an_image_too_small_for_a_heart_has_none(shape):
    images = [Section.of_image(view, simulated()[0][0].affine, torch.ones(shape).cumsum(2)) for view in ("sa", "4ch")]
    assert same(segment(images), [torch.zeros(shape, dtype=torch.uint8)] * 2)


def test_a_segmenter_in_use_can_be_pickled():
    images, used = simulated()[0][4:5], Segmenter()
    labels, pickled = used.segment(images), pickle.dumps(used)
    assert len(pickled) < 10_000
    assert same(pickle.loads(pickled).segment(images), labels)
