import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.accuracy import covered
from monai_cmr_moco.alignment import align, align_studies
from monai_cmr_moco.simulation import DISEASES, Breathing, shift_errors
from tests.alignment.cases import mean_error, middle, normal, normals, study, with_ball, with_plane

NOISE = {"label_noise_mm": 0.8}
ONE_VIEW = ("sa", "4ch")


def corrected(count=8, **options):
    studies = [study(seed, **options) for seed in range(count)]
    return list(zip(studies, align_studies([s.sections() for s in studies]), strict=True))


def average_error(count=8, **options):
    return np.mean([mean_error(*pair) for pair in corrected(count, **options)])


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({}, 0.25),
        ({"motion_mm": 0, **NOISE}, 0.15),
        (NOISE, 0.55),
        ({"breathing": Breathing(7, rotation_degrees=2), **NOISE}, 0.8),
        ({"breathing": Breathing(direction=(1, 0.3, 0)), **NOISE}, 0.6),
        ({"views": ("sa", "2ch", "4ch"), **NOISE}, 0.65),
        ({"views": ONE_VIEW, **NOISE}, 0.9),
    ],
)
def test_accuracy(options, limit):
    assert average_error(**options) < limit


def test_motion_through_the_plane_is_recovered():
    pairs = corrected()
    assert np.mean([simulated.errors(correction.shifts).in_3d.mean() for simulated, correction in pairs]) < 0.6


def test_slices_that_share_a_breath_hold_help_each_other():
    assert average_error(breathing=Breathing(slices_per_hold=2), **NOISE) < 0.95 * average_error(**NOISE)


def test_a_second_frame_helps():
    studies = [study(seed, frames=5, **NOISE) for seed in range(6)]
    one, two = (np.mean([mean_error(s, align(s.sections(frames))) for s in studies]) for frames in ((0,), (0, 1)))
    assert two < one


@pytest.mark.parametrize("disease", DISEASES)
@pytest.mark.parametrize("views", [("sa", "2ch", "3ch", "4ch"), ONE_VIEW])
def test_a_still_diseased_heart_is_not_straightened(disease, views):
    for _, correction in corrected(4, disease=disease, views=views, motion_mm=0, label_noise_mm=0.5):
        assert correction.shifts.norm(dim=1).max() < 0.8


@pytest.mark.parametrize("disease", DISEASES)
def test_a_diseased_heart_aligns_as_well_as_a_healthy_one(disease):
    assert average_error(disease=disease, **NOISE) < 1.2 * average_error(**NOISE)


def test_the_study_as_a_whole_stays_put():
    for simulated, correction in corrected(4, motion_mm=6):
        assert correction.shifts[simulated.shows_ventricle].mean(0).norm() < 0.01


@settings(max_examples=5)
@given(st.permutations(range(13)))
def test_the_order_of_planes_does_not_matter(order):
    sections = study(**NOISE).sections()
    shuffled = align([sections[position] for position in order])
    torch.testing.assert_close(shuffled.shifts, align(sections).shifts[order], atol=1e-3, rtol=0)


@given(st.sampled_from([2, 4, 7, 10, 11, 12]), st.floats(0, 2 * np.pi))
def test_a_shift_of_25_mm_is_recovered(position, angle):
    simulated = study(1, label_noise_mm=0.5)
    sections = simulated.sections()
    axes = torch.nn.functional.normalize(sections[position].affine[:3, :2], dim=0)
    step = 25 * axes @ torch.tensor([np.cos(angle), np.sin(angle)])
    shifts = align(with_plane(sections, position, sections[position].shifted(step))).shifts
    shifts[position] += step
    assert simulated.errors(shifts).in_plane.max() < 1.5


def test_in_plane_only_moves_no_plane_along_its_normal():
    simulated = study(breathing=Breathing(in_plane_only=True))
    correction = align(simulated.sections(), in_plane_only=True)
    assert (correction.shifts * normals(simulated.sections())).sum(1).abs().max() < 1e-9
    assert correction.shifts[simulated.shows_ventricle].mean(0).norm() < 0.01
    assert mean_error(simulated, correction) < 0.3
    assert torch.linalg.eigvalsh(correction.covariances[simulated.shows_ventricle]).min() > 1e-4


def ring_on_the_aortic_root(sections):
    base, inner = next(p for p, s in enumerate(sections) if (s.labels == 1).sum() > 200), sections[4]
    up = normal(inner) * ((sections[0].affine[:3, 3] - inner.affine[:3, 3]) @ normal(inner)).sign()
    above = sections[base].shifted(12 * up)
    return [*sections, with_ball(above, middle(above) + 12 * above.affine[:3, 0], 13, 17)], -1


def stray_blob(sections):
    labels = sections[5].labels.clone()
    row, column = labels[0].nonzero().amax(0) - 8
    labels[:, row : row + 12, column : column + 12] = 1
    return with_plane(sections, 5, replace(sections[5], labels=labels)), 5


def blob_beyond_the_apex(sections):
    beyond = sections[9].shifted(sections[9].affine[:3, 2])
    return [*sections, with_ball(beyond, middle(sections[5]) + 5 * beyond.affine[:3, 2] + 9, 14, 14)], -1


def half_a_basal_slice(sections):
    base = next(p for p, s in enumerate(sections) if (s.labels == 1).sum() > 200)
    labels = sections[base].labels.clone()
    labels[:, int(labels[0].nonzero()[:, 0].median()) :] = 0
    return with_plane(sections, base, replace(sections[base], labels=labels)), base


def leaking_view(sections):
    labels = sections[-1].labels.clone()
    edge = int(labels[0].nonzero()[:, 0].float().quantile(0.25))
    labels[:, :edge] = labels.roll((-4, 4), (1, 2))[:, :edge]
    return with_plane(sections, -1, replace(sections[-1], labels=labels)), -1


@pytest.mark.parametrize(
    "fault", [ring_on_the_aortic_root, stray_blob, blob_beyond_the_apex, half_a_basal_slice, leaking_view]
)
def test_a_wrong_label_does_not_drag_the_other_planes(fault):
    drags = []
    for simulated, sound in corrected(4, label_noise_mm=0.5):
        sections, wrong = fault(simulated.sections())
        others = np.setdiff1d(np.flatnonzero(simulated.shows_ventricle), wrong % len(sections))
        shifts = align(sections).shifts[others]
        drags.append(shift_errors(shifts, sound.shifts[others], normals(sections)[others]).in_plane.mean())
    assert np.mean(drags) < 0.35


@pytest.mark.parametrize("fault", [ring_on_the_aortic_root, blob_beyond_the_apex])
def test_a_slice_that_shows_something_else_stays_where_it_is(fault):
    correction = align(fault(study().sections())[0])
    assert correction.statuses[-1] == "no_ventricle"
    assert not correction.shifts[-1].any()


@pytest.mark.parametrize("options", [{}, {"breathing": Breathing(7, rotation_degrees=2)}, {"views": ONE_VIEW}])
def test_the_95_percent_regions_hold_the_truth_that_often(options):
    inside = np.concatenate([covered(*pair) for pair in corrected(20, **NOISE, **options)])
    assert 0.9 <= np.mean(inside) <= 0.99


def test_the_direction_that_one_view_cannot_see_is_uncertain():
    ratios = []
    for simulated, correction in corrected(views=ONE_VIEW, **NOISE):
        sections = simulated.sections()
        across = normal(sections[-1])
        along = torch.linalg.cross(normal(sections[0]), across)
        covariances = correction.covariances[:-1].nanmean(0)
        ratios.append((across @ covariances @ across) / (along @ covariances @ along))
    assert np.median(ratios) > 2


@pytest.mark.parametrize("size", [0.5, 1.6])
def test_a_heart_of_any_size_gets_the_same_shifts_in_proportion(size):
    def scaled(section):
        return replace(section, affine=section.affine * torch.tensor([size, size, size, 1])[:, None])

    for simulated, adult in corrected(3, **NOISE):
        correction = align([scaled(section) for section in simulated.sections()])
        assert correction.statuses == adult.statuses
        assert simulated.errors(correction.shifts / size).in_plane.mean() < mean_error(simulated, adult) + 0.05


def test_a_thick_heart_at_end_systole_aligns_too():
    studies = [study(seed, frames=5, disease="hypertrophy", **NOISE) for seed in range(4)]
    for simulated, correction in zip(studies, align_studies([s.sections((2,)) for s in studies]), strict=True):
        assert correction.statuses[3:7] == ("aligned",) * 4
        assert simulated.errors(correction.shifts).in_plane[3:7].mean() < 1


def test_a_view_far_off_along_its_normal_is_recovered_or_said_to_be_uncertain():
    misses = []
    for simulated, _ in corrected(2, label_noise_mm=0.5):
        for position, distance in itertools.product((-3, -2, -1), (-10, 10)):
            sections = simulated.sections()
            step = distance * normal(sections[position])
            correction = align(with_plane(sections, position, sections[position].shifted(step)))
            shifts = correction.shifts.clone()
            shifts[position] += step
            misses.append(simulated.errors(shifts).in_3d[position])
            assert misses[-1] < 2 * float(correction.covariances[position].trace()) ** 0.5
    assert np.mean(misses) < 2.5  # 4.7 if no view is moved back


def blob_beside_the_apex(sections):
    return with_ball(
        sections[9], middle(sections[5]) + 4 * sections[9].affine[:3, 2] + 13 * sections[9].affine[:3, 0], 0, 6
    ), 9


def ring_of_another_size(sections):
    return with_ball(sections[4], middle(sections[4]) + 4 * sections[4].affine[:3, 0], 13, 21), 4


@pytest.mark.parametrize("fault", [blob_beside_the_apex, ring_of_another_size])
def test_a_label_at_odds_with_the_surface_stays_where_it_is_and_is_reported(fault):
    simulated = study(label_noise_mm=0.5)
    wrong, position = fault(simulated.sections())
    correction = align(with_plane(simulated.sections(), position, wrong))
    assert not correction.shifts[position].any()
    assert correction.statuses[position] == "no_ventricle"
    assert (position,) in [notice.planes for notice in correction.notices]
