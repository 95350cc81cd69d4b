import numpy as np
import pytest

from benchmarks.accuracy import (
    END_DIASTOLE,
    END_SYSTOLE,
    HELD_OUT,
    RealStudy,
    acdc_stacks,
    hidden_view_errors,
    left_out_error,
    return_errors,
    systolic_roughness,
)
from monai_cmr_moco.alignment import METHODS, align
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance


@pytest.fixture(scope="module")
def real(data):
    return RealStudy(data)


def test_joint_brings_the_contours_within_a_millimetre(real):
    sections = real.at(END_DIASTOLE)
    assert 1.5 < mean_contour_distance(sections) < 2.5
    assert mean_contour_distance(align(sections).apply(sections)) < 1


@pytest.mark.parametrize("method", METHODS)
def test_every_method_helps_and_needs_no_review(real, method):
    sections = real.at(END_DIASTOLE)
    correction = align(sections, method)
    assert mean_contour_distance(correction.apply(sections)) < 0.8 * mean_contour_distance(sections)
    assert not correction.concerns


@pytest.mark.parametrize("frames", [(END_DIASTOLE,), (END_DIASTOLE, END_SYSTOLE)])
def test_joint_beats_ssd_on_frames_left_out_of_the_fit(real, frames):
    corrections = [align(real.at(*frames), method) for method in ("joint", "ssd")]
    joint, ssd = (mean_contour_distance(correction.apply(real.at(*HELD_OUT))) for correction in corrections)
    assert joint < ssd


def test_joint_returns_to_its_answer_after_added_motion(real):
    assert np.mean(return_errors(real.at(END_DIASTOLE), count=10, seed=0)) < 0.4


def test_joint_brings_the_slices_nearer_to_a_view_left_out_of_the_fit(real):
    phases = [real.at(frame) for frame in (END_DIASTOLE, *HELD_OUT)]
    before, after = (np.mean([left_out_error(sections, way) for sections in phases]) for way in (None, "joint"))
    assert after < 0.85 * before


def test_a_stack_alone_ends_within_a_millimetre_of_where_its_views_put_it(real):
    before, after = hidden_view_errors(real.at(END_DIASTOLE))
    assert after < 1 < before


def test_shifts_from_end_diastole_make_acdc_smoother_at_end_systole(data):
    before, after = np.array([systolic_roughness(stack) for stack in acdc_stacks(data)]).T
    assert after.mean() < 0.7 * before.mean()
    assert (after - before).max() < 0.2


def test_views_at_another_phase_are_flagged(real):
    concerns = align(real.at(END_DIASTOLE)[:-3] + real.at(END_SYSTOLE)[-3:]).concerns
    assert any("phases" in concern.reason for concern in concerns)
