"""Cines: settled frames, and what the frames say about each other."""

from dataclasses import replace

import pytest
import torch

from monai_cmr_moco.bundle.evaluation.scores import dice
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.io import find_studies, read_study
from monai_cmr_moco.segmentation import Segmenter, segmenter
from monai_cmr_moco.selection import select_and_label
from tests.segmentation.planes import few, network_inputs, same, simulated

segment = Segmenter().segment


def still(image, count):
    return replace(image, image=image.pixels.repeat(count, 1, 1))


def images_seen(shapes):
    return sum(shape[0] for shape in shapes)


def test_labelling_the_first_frame_and_then_the_rest_is_the_same_and_no_more_work():
    images, truths = map(few, simulated(frames=3))
    with network_inputs() as at_once:
        labels = segment(images)
    with network_inputs() as in_turn:
        first = segment([replace(image, image=image.pixels[:1]) for image in images])
        assert same(segment(images, [{0: each[0]} for each in first]), labels)
    assert images_seen(in_turn) == images_seen(at_once)
    assert dice(truths, labels, BLOOD_POOL) > 0.92


def test_known_labels_of_any_frame_are_kept_and_guide_the_others():
    images, truths = map(few, simulated(frames=3))
    with network_inputs() as shapes:
        labels = segment(images, [{1: truth[1]} for truth in truths])
    assert same([each[1] for each in labels], [truth[1] for truth in truths])
    assert dice([truth[::2] for truth in truths], [each[::2] for each in labels], BLOOD_POOL) > 0.93
    assert all(shape[2:] != (64, 73) and shape[2:] != (73, 64) for shape in shapes)  # no coarse look


def test_planes_without_images_keep_their_labels_and_load_no_network(monkeypatch):
    images, truths = map(few, simulated())
    labelled = [replace(image, image=None, labels=truth) for image, truth in zip(images, truths, strict=True)]
    labels = segment([*labelled[:-1], images[-1]])
    assert same(labels[:-1], truths[:-1])
    assert dice(truths[-1:], labels[-1:], BLOOD_POOL) > 0.93
    monkeypatch.delattr(segmenter, "_load_predictor")
    assert same(segment(labelled), truths)
    assert same(segment(images, [{0: truth[0]} for truth in truths]), truths)


def test_a_heart_that_leaves_the_window_is_found_whole():
    images, truths = (planes[3:6] for planes in simulated())
    labels = segment([replace(image, image=torch.cat([image.pixels, image.pixels.roll(22, 1)])) for image in images])
    assert dice([truth.roll(22, 1) for truth in truths], [each[1:] for each in labels], BLOOD_POOL) > 0.93


@pytest.mark.parametrize(("plane", "frame"), [(4, 1), (4, 6), (12, 9), (12, 0)])
def test_a_label_that_vanishes_for_one_frame_is_mended(plane, frame):
    cine = still(simulated()[0][plane], 10)
    cine.pixels[frame] = 0
    (labels,) = segment([cine])
    for value in labels.unique()[1:]:
        assert dice([labels[3]], [labels[frame]], value) > 0.95
    assert dice([simulated()[1][plane][0]], [labels[frame]], BLOOD_POOL) > 0.93


def test_a_label_that_appears_for_one_frame_goes_and_one_that_lasts_stays():
    images = [still(image, 10) for image in simulated()[0][2:5]]
    images[0].pixels[[0, 1, 3, 4, 5, 9]] = 0
    assert segment(images)[0].any((1, 2)).nonzero().flatten().tolist() == [6, 7, 8]


def test_slices_may_differ_in_their_frame_counts():
    images, truths = (planes[3:6] for planes in simulated(frames=3))
    labels = segment([images[0], replace(images[1], image=images[1].pixels[:2]), images[2]])
    assert dice([truths[0], truths[1][:2], truths[2]], labels, BLOOD_POOL) > 0.93


def test_a_dense_cine_is_labelled_as_well_from_every_other_frame():
    images, truths = (planes[4:5] for planes in simulated(frames=40, views=("sa",)))
    with network_inputs() as shapes:
        labels = segment(images)
    assert images_seen(shapes) < 29
    for value in (BLOOD_POOL, MYOCARDIUM):
        seen, between = (dice([truths[0][start::2]], [labels[0][start::2]], value) for start in (1, 2))
        assert between > max(seen - 0.002, 0.85)


def test_a_frame_between_two_that_differ_is_not_interpolated():
    (wide, narrow), cine = simulated()[0][4:8:3], still(simulated()[0][4], 40)
    cine.pixels[20:] = narrow.pixels
    (labels,) = segment([replace(wide, image=cine.pixels)])
    assert torch.equal(labels[20], labels[21])
    assert dice([labels[19]], [labels[20]], BLOOD_POOL) < 0.8


def test_the_right_ventricle_does_not_depend_on_where_the_cine_starts(data):
    study = read_study(find_studies([data / "studies" / "siemens_full"])[0])
    stack = [section for section in select_and_label(study, Segmenter(), range(0, 25, 3))[1] if section.view == "sa"]
    rolled = segment([replace(section, image=section.pixels.roll(-3, 0)) for section in stack])
    for frame in (0, 7, 8):
        first, second = [each.labels[frame] for each in stack], [each[frame - 3] for each in rolled]
        assert dice(first, second, RIGHT_VENTRICLE) > 0.99
