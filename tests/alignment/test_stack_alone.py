"""``joint`` on a short-axis stack with no long-axis view."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.accuracy import covered
from monai_cmr_moco.alignment import align, align_studies
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.simulation import Breathing
from tests.alignment.cases import mean_error, middle, normal, normals, study, with_ball

STACK = {"views": ("sa",), "label_noise_mm": 0.5}


def corrected(count, **options):
    studies = [study(seed, **STACK | options) for seed in range(count)]
    return list(zip(studies, align_studies([s.sections() for s in studies]), strict=True))


def still_stack():
    return study(motion_mm=0, **STACK).sections()


@pytest.mark.parametrize(("breathing", "share"), [(Breathing(3), 0.55), (Breathing(7), 0.4)])
def test_most_of_the_motion_is_removed_and_the_rest_is_within_the_uncertainty(breathing, share):
    pairs = corrected(12, breathing=breathing)
    before = np.mean([simulated.errors().in_plane.mean() for simulated, _ in pairs])
    assert np.mean([mean_error(*pair) for pair in pairs]) < share * before
    assert np.mean(np.concatenate([covered(*pair) for pair in pairs])) > 0.9


def test_slices_move_within_their_planes_and_a_note_says_why():
    simulated, correction = corrected(1)[0]
    assert (correction.shifts * normals(simulated.sections())).sum(1).abs().max() < 1e-9
    assert [(notice.severity, notice.code) for notice in correction.notices] == [("note", "stack_only")]


def test_an_aneurysm_is_not_straightened():
    assert max(c.shifts.norm(dim=1).max() for _, c in corrected(4, disease="aneurysm", motion_mm=0)) < 0.8


@pytest.mark.parametrize("power", [1, 2])
def test_a_slant_or_a_bend_stays_and_shows_in_the_covariance(power):
    sections = still_stack()
    sideways = torch.nn.functional.normalize(sections[0].affine[:3, 0], dim=0)
    heights = torch.linspace(-1, 1, len(sections)) ** power
    correction = align([s.shifted(5 * height * sideways) for s, height in zip(sections, heights, strict=True)])
    assert correction.shifts.norm(dim=1).max() < 0.8
    within, through = (axis @ correction.covariances[[1, 4]] @ axis for axis in (sideways, normal(sections[0])))
    assert within[0] > 2 * within[1]
    assert through.min() > 1


def test_one_displaced_slice_is_put_back():
    sections = still_stack()
    step = 4 * sections[4].affine[:3, 1]
    sections[4] = sections[4].shifted(step)
    shifts = align(sections).shifts
    assert (shifts[4] - shifts[[3, 5]].mean(0) + step).norm() < 1


def test_a_slice_of_an_odd_size_does_not_pass_for_a_deep_breath():
    sections = still_stack()
    sections[-3] = replace(sections[-3], labels=sections[-5].labels)
    assert align(sections).shifts.norm(dim=1).max() < 0.2


def test_a_stack_in_its_own_axes_has_no_favoured_direction():
    def in_own_axes(order):
        affine = torch.diag(torch.tensor([1.5, 1.9, 10, 1]).double())[order]
        slices = enumerate(study(**STACK).sections())
        return align([replace(s, affine=affine).shifted(index * affine[:3, 2]) for index, s in slices]).shifts

    torch.testing.assert_close(in_own_axes([1, 2, 0, 3]), in_own_axes([0, 1, 2, 3])[:, [1, 2, 0]], atol=0.1, rtol=0)


def test_the_aortic_root_stays_where_it_is():
    sections = still_stack()
    above = sections[0].shifted(sections[0].affine[:3, 3] - sections[1].affine[:3, 3])
    centre = middle(sections[2]) + above.affine[:3, 3] - sections[2].affine[:3, 3] + 8 * above.affine[:3, 0]
    correction = align([*sections, with_ball(above, centre, 13, 17)])
    assert correction.statuses[-1] == "no_ventricle"
    assert correction.shifts.norm(dim=1).max() < 0.8


@pytest.mark.parametrize(
    "spoil", [lambda view: replace(view, labels=0 * view.labels), lambda view: view.shifted(150 * normal(view))]
)
def test_unusable_views_leave_the_stack_to_itself_and_ask_for_a_review(spoil):
    *stack, view = study(views=("sa", "4ch")).sections()
    correction = align([*stack, spoil(view)])
    torch.testing.assert_close(correction.shifts[:-1], align(stack).shifts, atol=0.01, rtol=0)
    assert not correction.shifts[-1].any()
    assert [concern.planes for concern in correction.concerns] == [(len(stack),)]


@pytest.mark.parametrize("method", ["ssd", "nmi"])
def test_the_other_methods_point_to_joint(method):
    with pytest.raises(StudyError, match=f"{method} needs a long-axis view .* joint, does not"):
        align(still_stack(), method)
