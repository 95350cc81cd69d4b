"""Finding the heart wherever and however large it is, and no other organ."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from monai_cmr_moco.bundle.evaluation.scores import dice
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation import Segmenter, looking, search
from monai_cmr_moco.segmentation.canvas import affine_of
from monai_cmr_moco.segmentation.parameters import WINDOWS
from tests.segmentation.planes import few, moved, network_inputs, real_planes, simulated

segment = Segmenter().segment


def scaled(image, size):
    return replace(image, affine=torch.diag(image.affine.new_tensor([size, size, size, 1])) @ image.affine)


def padded(pixels):
    return functional.pad(pixels, (0, 100))


@pytest.fixture
def mislead(monkeypatch):
    """Makes the coarse look propose a small region at a pixel of an image, whatever is there."""

    def towards(image, pixel):
        find_quickly = search._find_quickly
        point = affine_of(image) @ [*pixel, 0, 1]

        def misled(planes, least_size=0):
            if planes[0].view != image.view:
                return (yield from find_quickly(planes, least_size))
            return (yield from looking.look_around(planes, point[None, :3], 1))

        monkeypatch.setattr(search, "_find_quickly", misled)

    return towards


@pytest.mark.parametrize("size", [0.3, 0.5, 1.9])
def test_hearts_of_any_size_are_labelled_as_well_as_an_adults(size):
    images, truths = map(few, simulated())
    labels = segment([scaled(image, size) for image in images])
    alone = segment([scaled(images[-1], size)])
    for truth, found in ((truths[:-1], labels[:-1]), (truths[-1:], labels[-1:]), (truths[-1:], alone)):
        assert dice(truth, found, BLOOD_POOL) > 0.94
        assert dice(truth, found, MYOCARDIUM) > 0.85


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("distance", [-25, 25])
def test_planes_that_are_far_off_keep_their_labels(axis, distance):
    images, truths = (planes[1:8] + planes[-1:] for planes in simulated())
    shift = distance * functional.normalize(images[0].affine[:3, axis], dim=0)
    labels = segment([moved(image, shift) if index in (0, 3, 6, 7) else image for index, image in enumerate(images)])
    assert min(dice([truth], [each], BLOOD_POOL) for truth, each in zip(truths, labels, strict=True)) > 0.85


def shrunk(pixels, size):
    """``pixels`` at this size, in the middle of an image as large as before."""
    small = functional.interpolate(pixels[None].float(), scale_factor=size, mode="nearest-exact")[0]
    (top, left), (height, width) = (
        (torch.tensor(pixels.shape[1:]) - torch.tensor(small.shape[1:])) // 2,
        small.shape[1:],
    )
    result = torch.zeros(pixels.shape)
    result[:, top : top + height, left : left + width] = small
    return result


@pytest.mark.parametrize(("plane", "size"), [(4, 0.45), (2, 0.3)], ids=["a view", "a slice"])
def test_what_the_usual_look_misses_is_found_by_a_closer_one_in_each_frame(plane, size):
    images, truths = map(few, simulated(frames=2, shape=(256, 224), spacing=0.9))
    images[plane] = replace(images[plane], image=shrunk(images[plane].pixels, size))
    for truth, found in zip(shrunk(truths[plane], size), segment(images)[plane], strict=True):
        assert dice([truth], [found], BLOOD_POOL) > 0.85


def test_a_slice_and_a_view_with_a_wrong_position_are_found_whole():
    images, truths = map(few, simulated())
    images = [replace(each, image=padded(each.pixels).roll(90 * (n in (1, 4)), 2)) for n, each in enumerate(images)]
    labels = segment(images)
    for index in (1, 4):
        assert dice([padded(truths[index]).roll(90, 2)], [labels[index]], BLOOD_POOL) > 0.93


@pytest.mark.parametrize("extra", [110, 240], ids=["partly", "wholly"])
def test_a_heart_outside_the_middle_of_the_images_is_found_whole(extra):
    images, truths = map(few, simulated())
    labels = segment([replace(image, image=functional.pad(image.pixels, (0, extra))) for image in images])
    for value in (BLOOD_POOL, MYOCARDIUM):
        assert dice([functional.pad(truth, (0, extra)) for truth in truths], labels, value) > 0.88


def test_the_stack_tells_which_of_two_ventricles_is_the_heart():
    images, truths = map(few, simulated())
    view = images[-1].pixels
    noise = 0.1 * view.max() * torch.randn(view.shape, generator=torch.Generator().manual_seed(0))
    images[-1] = replace(images[-1], image=torch.cat([(view + noise).abs(), view], dim=2))
    heart = torch.cat([truths[-1], 0 * truths[-1]], dim=2)
    assert dice([heart], segment(images[-1:]), BLOOD_POOL) == 0
    assert dice([heart], segment(images)[-1:], BLOOD_POOL) > 0.9


@pytest.mark.parametrize("planes", [slice(0, 4), slice(4, 5)], ids=["a stack", "a lone view"])
def test_a_coarse_look_at_the_wrong_place_changes_nothing(planes, mislead):
    images, truths = (few(each)[planes] for each in simulated())
    mislead(images[0], (2, 2))
    assert dice(truths, segment(images), BLOOD_POOL) > 0.93


def test_a_window_grows_until_it_holds_the_whole_ventricle(mislead):
    images, truths = map(few, simulated())
    mislead(images[-1], (truths[-1][0] == BLOOD_POOL).nonzero().float().mean(0).tolist())
    assert dice(truths[-1:], segment(images[-1:]), BLOOD_POOL) > 0.95


@pytest.mark.parametrize("slices", [slice(1, 3), slice(3, 6), slice(6, 8)], ids=["base", "middle", "apex"])
def test_a_view_is_labelled_whole_from_any_part_of_the_stack(slices):
    images, truths = simulated()
    labels = segment([*images[slices], *images[10:]])[-3:]
    for truth, found in zip(truths[10:], labels, strict=True):
        assert dice([truth], [found], BLOOD_POOL) > 0.94


def test_a_view_that_the_stack_points_to_takes_one_look():
    images = simulated()[0]
    with network_inputs() as stack_alone:
        segment(images[:10])
    with network_inputs() as with_view:
        segment([*images[:10], images[-1]])
    assert len(with_view) == len(stack_alone) + 1


def test_a_view_that_is_only_just_clear_is_searched_in_full(monkeypatch):
    def just_clear(*arguments):
        found = yield from looking.look_around(*arguments)
        return [replace(each, left=each.left and replace(each.left, confidence=0.945)) for each in found]

    monkeypatch.setattr(search, "look_around", just_clear)
    images = simulated()[0]
    with network_inputs() as stack_alone:
        segment(images[:10])
    with network_inputs() as with_view:
        segment([*images[:10], images[-1]])
    assert len(with_view) > len(stack_alone) + 1


def test_the_livers_dome_is_not_taken_for_the_ventricle_of_a_lone_view(data):
    path = data / "validation" / "4ch" / "scd3301_s5_1_ED.nii.gz"
    (image,), (truth,) = real_planes(path, "4ch"), real_planes(str(path).replace(".nii", "_label.nii"), "4ch")
    points = torch.stack(torch.meshgrid(*map(torch.arange, image.pixels.shape[1:]), indexing="ij"), dim=-1)
    radius, blood = (points - 60).float().norm(dim=-1) / 28, image.pixels[truth.pixels == BLOOD_POOL].median()
    dome = blood * torch.where(radius < 0.8, 0.8, torch.where(radius < 1, 0.2, 1.2))
    labels = segment([Section.of_image("4ch", image.affine, torch.where(radius < 1.15, dome, image.pixels))])
    assert dice([truth.pixels], labels, BLOOD_POOL) > 0.9


def test_windows_cost_little_dice_against_whole_images(data, monkeypatch):
    paths = sorted((data / "validation" / "sa").glob("*_ED.nii.gz"))[::7]
    studies = [real_planes(path, "sa") for path in paths]
    truths = [plane.pixels for path in paths for plane in real_planes(str(path).replace(".nii", "_label.nii"), "sa")]
    windowed = [labels for study in studies for labels in segment(study)]
    monkeypatch.setattr(looking, "WINDOWS", replace(WINDOWS, wide_margin=1000))
    whole = [labels for study in studies for labels in segment(study)]
    for value in (BLOOD_POOL, MYOCARDIUM):
        assert dice(truths, windowed, value) > dice(truths, whole, value) - 0.002
    assert dice(whole, windowed, RIGHT_VENTRICLE) > 0.97
