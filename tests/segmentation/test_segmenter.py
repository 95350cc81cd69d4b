import pickle
from dataclasses import replace

import nibabel
import pytest
import torch
from torch.nn import functional

from monai_cmr_moco.bundle.evaluation.scores import dice
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation import Segmenter
from tests.segmentation.planes import moved, restored, same, simulated, stored

segment = Segmenter().segment


def real_planes(path, view):
    file = nibabel.load(path)
    pixels = torch.tensor(file.get_fdata()).float().permute(2, 0, 1)
    affines = [torch.tensor(geometry.slice_affine(file.affine, index)) for index in range(len(pixels))]
    return [Section.of_image(view, affine, plane[None]) for affine, plane in zip(affines, pixels, strict=True)]


@pytest.mark.parametrize("options", [{}, {"shape": (300, 150), "spacing": (0.8, 1.5)}])
def test_labels_are_right_and_on_the_images_grid(options):
    images, truths = simulated(**options)
    labels = segment(images)
    assert [(each.shape, each.dtype) for each in labels] == [(truth.shape, torch.uint8) for truth in truths]
    assert dice(truths, labels, 1) > 0.93
    assert dice(truths, labels, 2) > 0.8


@pytest.mark.parametrize(("flips", "transposed"), [((0,), False), ((), True), ((0, 1), True)])
def test_labels_do_not_depend_on_the_storage_order(flips, transposed):
    images, _ = simulated(shape=(150, 121), spacing=(1.4, 1.7))
    other = segment([stored(image, flips, transposed) for image in images[::-1]])[::-1]
    assert same(other, [restored(labels, flips, transposed) for labels in segment(images)])


def test_labels_barely_depend_on_motion_in_the_headers():
    images, _ = simulated()
    shifts = 3 * torch.randn(len(images), 3, generator=torch.Generator().manual_seed(0))
    labels = segment([moved(image, shift) for image, shift in zip(images, shifts, strict=True)])
    assert dice(segment(images), labels, 2) > 0.99


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("distance", [-25, 25])
def test_planes_that_are_far_off_keep_their_labels(axis, distance):
    images, _ = simulated()
    expected, shift = segment(images), distance * functional.normalize(images[0].affine[:3, axis], dim=0)
    labelled = [index for index in range(10) if expected[index].any()]
    chosen = (labelled[0], labelled[3], labelled[-1], 11)
    labels = segment([moved(image, shift) if index in chosen else image for index, image in enumerate(images)])
    for index in (*labelled, 10, 11, 12):
        assert dice([expected[index]], [labels[index]], 1) > 0.9


@pytest.mark.parametrize("corner", [(0, 0), (170, 200)])
def test_a_heart_at_the_edge_of_a_large_image_is_whole(corner):
    images, truths = simulated()
    widths = (corner[1], 200 - corner[1], corner[0], 170 - corner[0])
    labels = segment([replace(image, image=functional.pad(image.pixels, widths)) for image in images])
    assert dice([functional.pad(truth, widths) for truth in truths], labels, 1) > 0.93


def test_a_heart_that_leaves_the_window_is_found_whole():
    images, truths = simulated(shape=(176, 176), views=("sa",))
    cine = [replace(image, image=torch.cat([image.pixels, image.pixels.roll(30, 1)])) for image in images]
    labels = segment(cine)
    assert dice([truth.roll(30, 1) for truth in truths], [each[1:] for each in labels], 1) > 0.93


def test_a_slice_with_a_wrong_position_is_found_whole():
    images, truths = simulated(shape=(176, 176), views=("sa",))
    labels = segment(
        [replace(each, image=each.pixels.roll(55, 2)) if n == 3 else each for n, each in enumerate(images)]
    )
    assert dice([truths[3].roll(55, 2)], [labels[3]], 1) > 0.93


@pytest.mark.parametrize("kind", ["zeros", "constant", "nan", "noise", "blotches"])
def test_corrupt_slices_show_no_ventricle_and_spare_the_others(kind):
    images, _ = simulated()
    shape, generator = images[0].pixels.shape, torch.Generator().manual_seed(0)

    def corrupt():
        if kind in ("noise", "blotches"):
            coarse = [length // (1 if kind == "noise" else 4) for length in shape[1:]]
            return functional.interpolate(torch.rand(1, 1, *coarse, generator=generator), shape[1:], mode="bicubic")[0]
        return torch.full(shape, {"zeros": 0, "constant": 300, "nan": torch.nan}[kind])

    broken = (4, 5, 11)
    labels = segment([replace(image, image=corrupt()) if n in broken else image for n, image in enumerate(images)])
    assert not any(labels[index].any() for index in broken)
    expected = [torch.zeros_like(each) if index in broken else each for index, each in enumerate(segment(images))]
    assert dice(expected, labels, 1) > 0.98


def test_a_frame_a_view_and_a_study_get_the_same_labels_alone_as_in_company():
    images, truths = simulated(frames=3)
    labels = segment(images)
    assert dice(truths, labels, 1) > 0.92
    assert same(segment([replace(image, image=image.pixels[:1]) for image in images]), [each[:1] for each in labels])
    assert same(segment(images[-1:]), labels[-1:])
    together = Segmenter().segment_studies([simulated(1)[0], [], images])
    assert together[1] == []
    assert same(together[2], labels)


def test_a_segmenter_in_use_can_be_pickled():
    images, used = simulated()[0][-1:], Segmenter()
    labels, pickled = used.segment(images), pickle.dumps(used)
    assert len(pickled) < 10_000
    assert same(pickle.loads(pickled).segment(images), labels)
