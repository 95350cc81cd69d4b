import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance, mean_contour_distances
from tests.alignment.cases import ball_section, cropped, flipped, normal, refined, study, transposed

SLICE, VIEW = ball_section("sa", (0.2, 0.1, 1)), ball_section("4ch", (1, 0.4, -0.1))
LINE = torch.nn.functional.normalize(torch.linalg.cross(normal(SLICE), normal(VIEW)), dim=0)


@given(st.floats(1, 15))
def test_a_shift_along_the_line_is_the_distance(length):
    assert mean_contour_distance([SLICE, VIEW.shifted(LINE * length)]) == pytest.approx(length, abs=0.3)


def test_a_difference_in_radius_is_the_distance():
    assert mean_contour_distance([SLICE, ball_section("4ch", (1, 0, 0), inner_mm=21)]) == pytest.approx(4, abs=0.4)


def test_holes_and_blobs_are_not_the_endocardium():
    labels = SLICE.labels.clone()
    labels[:, 42:52, 32:38], labels[:, :6, :6] = 0, 1
    assert mean_contour_distance([replace(SLICE, labels=labels), VIEW]) < 0.5


def test_labels_of_the_blood_pool_alone_are_enough():
    pools = [replace(s, labels=(s.labels == 1).byte()) for s in (SLICE, VIEW.shifted(3 * LINE))]
    assert mean_contour_distance(pools) == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("sections", [[], [SLICE], [SLICE, VIEW.shifted(40 * normal(VIEW))], [VIEW, VIEW]])
def test_it_is_nan_if_nothing_crosses(sections):
    assert math.isnan(mean_contour_distance(sections))


@pytest.mark.parametrize(
    ("stored", "tolerance"), [(flipped, 1e-3), (transposed, 1e-3), (cropped, 1e-3), (refined, 0.1)]
)
def test_it_does_not_depend_on_how_pixels_are_stored(stored, tolerance):
    sections = study().sections()
    expected = pytest.approx(mean_contour_distance(sections), abs=tolerance)
    assert mean_contour_distance([stored(section) for section in sections]) == expected


def test_the_true_correction_leaves_only_the_pixels_steps():
    aligned = study().aligned()
    assert mean_contour_distance(aligned.sections) > 1.5
    assert mean_contour_distance(aligned.correction.apply(aligned.sections)) < 0.6


def test_a_crossing_that_grazes_a_notch_is_left_out():
    """The notch runs along the line, so half a pixel decides whether the line meets its bottom or its rim."""
    slice_ = ball_section("sa", (0, 0, 1), spacing=(0.7, 0.7), shape=(110, 110))
    views = [ball_section("4ch", (1, 0, 0)), ball_section("2ch", (0, 1, 0))]
    pixels = torch.from_numpy(np.indices((110, 110))).movedim(0, -1).double()
    x, y, _ = (pixels @ slice_.affine[:3, :2].T + slice_.affine[:3, 3]).unbind(-1)
    notched = replace(slice_, labels=slice_.labels.masked_fill((x > 0) & (x < 8) & (y > 12) & (slice_.labels == 1), 2))
    distances = [mean_contour_distance([notched.shifted(torch.tensor([d, 0, 0])), *views]) for d in (-0.3, -0.15, 0)]
    assert max(distances) < 0.5


def test_the_right_ventricle_does_not_count():
    both = study(right_ventricle=True).sections()
    assert mean_contour_distance(both) == mean_contour_distance(study().sections())


@given(st.floats(0, 2 * math.pi))
def test_a_contour_that_passes_the_line_again_and_again_ends_at_its_outermost_passes(angle):

    slice_ = ball_section("sa", (0, 0, 1), spacing=(0.5, 0.5), shape=(150, 150))
    view = ball_section("4ch", (math.cos(angle), math.sin(angle), 0))
    pixels = torch.from_numpy(np.indices((150, 150))).movedim(0, -1).double()
    points = pixels @ slice_.affine[:3, :2].T + slice_.affine[:3, 3]
    waves = 25 + 2.5 * (24 * torch.atan2(points[..., 1], points[..., 0])).sin()
    radii = points.norm(dim=-1)
    wavy = replace(slice_, labels=torch.where(radii < waves, 1, 2 * (radii < 33)).byte()[None])
    distances = [mean_contour_distance([wavy, view.shifted(d * normal(view))]) for d in (12, 15, 18)]
    assert not any(distance > 12 for distance in distances)


def test_several_sets_of_shifts_give_what_the_shifted_planes_give():
    simulated = study(label_noise_mm=0.5)
    sections, true = simulated.sections(), torch.from_numpy(simulated.shifts)
    sets = torch.stack([0 * true, true, -true])
    moved = [[section.shifted(shift) for section, shift in zip(sections, shifts, strict=True)] for shifts in sets]
    distances = mean_contour_distances(sections, sets)
    assert distances == pytest.approx([mean_contour_distance(each) for each in moved], abs=1e-4)
    assert distances[1] < distances[0] < distances[2]
