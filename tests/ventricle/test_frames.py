import numpy as np
import pytest
import torch

from monai_cmr_moco.ventricle import end_diastole, fit_ventricle
from monai_cmr_moco.ventricle.phases import extreme_frames
from tests.ventricle.phantom import SHRINKAGE, Phantom, beat, codes, relabelled


def test_a_cine_may_start_at_any_phase(sections, ventricle):
    rolled = relabelled(sections, lambda labels: labels.roll(7, 0))
    fitted = fit_ventricle(rolled)
    assert (fitted.end_diastole, fitted.end_systole, end_diastole(rolled)) == (7, 17, 7)
    assert fitted.lv_volume_ml == pytest.approx(np.roll(ventricle.lv_volume_ml, 7), rel=0.005)


@pytest.mark.parametrize(
    ("volumes", "drawn", "expected"),
    [
        ([100, 80, 40, 70, 101], (), (0, 2)),
        ([100, 80, 40, 70, 104], (), (4, 2)),
        ([np.nan, 40, 100], (), (2, 1)),
        ([100], (), (0, None)),
        ([100, 95, 70, 45, 40, 60, 80, 90], (1, 3), (1, 3)),
        ([100, 95, 70, 45, 40, 60, 80, 90], (2, 6), (0, 4)),
    ],
)
def test_the_choice_of_end_diastole_and_end_systole(volumes, drawn, expected):
    assert extreme_frames(np.array(volumes, float), drawn) == expected


@pytest.mark.parametrize(("count", "code"), [(1, "one_frame"), (5, "no_contraction")])
def test_one_phase_has_a_volume_and_no_function(count, code):
    fitted = fit_ventricle(Phantom((0,) * count).sections())
    assert {"edv_ml", "mass_g", "rv_edv_ml"} <= set(fitted.measures)
    assert not {"es_frame", "esv_ml", "ef_percent", "gcs_percent", "rv_ef_percent"} & set(fitted.measures)
    assert np.isnan(fitted.segment_thickness_mm[1]).all()
    assert codes(fitted) == {code}


@pytest.mark.parametrize("own", [beat(30), beat(14), (0,), (0, 1)], ids=len)
def test_views_with_other_numbers_of_frames(phantom, sections, own):
    fitted = fit_ventricle(sections[:-3] + Phantom(own).sections()[-3:])
    assert fitted.lv_volume_ml == pytest.approx(phantom.volumes_ml[0], abs=4 if len(own) > 2 else 8)  # half a slice
    assert fitted.end_diastole == 0
    assert ("gls_percent" in fitted.measures) == (len(own) > 1)
    assert not codes(fitted, "review")


def test_slices_with_one_frame_more_count_in_every_frame():
    phantom = Phantom(beat(5))
    sections = phantom.sections()
    sections[2:7] = Phantom(beat(6)).sections()[2:7]
    fitted = fit_ventricle(sections, frame_count=5)
    assert fitted.lv_volume_ml == pytest.approx(phantom.volumes_ml[0], rel=0.1)
    assert fitted.measures["slices_esv_ml"] > 0.9 * fitted.measures["esv_ml"]
    assert not fitted.notices


def test_frames_without_labels_stay_unknown(phantom, sections):
    kept = torch.isin(torch.arange(20), torch.tensor([0, 10]))[:, None, None]
    fitted = fit_ventricle(relabelled(sections, lambda labels: labels * kept))
    assert np.flatnonzero(np.isfinite(fitted.lv_volume_ml)).tolist() == [0, 10]
    assert fitted.lv_volume_ml[[0, 10]] == pytest.approx(phantom.volumes_ml[0, [0, 10]], rel=0.03)
    assert codes(fitted) == {"unlabelled_frames"}


def test_a_plane_that_loses_its_label_for_a_frame_leaves_no_mark(sections, ventricle):
    sections = relabelled(sections, torch.clone)
    sections[4].labels[5] = sections[-1].labels[5] = 0
    assert np.abs(fit_ventricle(sections).endocardium - ventricle.endocardium).max() < 0.5


def test_jitter_between_frames_is_smoothed():
    jitter = 0.04 * (-1) ** np.arange(40)
    volumes = fit_ventricle(Phantom(tuple(beat(40) + jitter)).sections()).lv_volume_ml
    assert volumes == pytest.approx(Phantom(beat(40)).volumes_ml[0], rel=0.02)


def test_a_frame_that_the_user_drew_is_not_smoothed():
    edited = Phantom((-0.25, *beat(30)[1:]))
    fitted = fit_ventricle(edited.sections(), drawn=[0])
    assert fitted.measures["edv_ml"] == pytest.approx(edited.volumes_ml[0, 0], rel=0.02)
    assert not fitted.notices


def test_the_ends_of_a_cine_that_misses_late_diastole_are_not_joined():
    phantom = Phantom(beat(40)[:33])
    fitted = fit_ventricle(phantom.sections())
    assert fitted.lv_volume_ml == pytest.approx(phantom.volumes_ml[0], rel=0.03)
    assert not fitted.notices


def test_a_frame_count_other_than_the_stacks(sections, ventricle):
    fitted = fit_ventricle(sections, frame_count=10)
    assert fitted.lv_volume_ml == pytest.approx(ventricle.lv_volume_ml[::2], rel=0.01)


@pytest.mark.parametrize(("stack", "views"), [(beat(8, start=3), (0, 1)), ((0, 1), beat(8, start=3))])
def test_two_frames_are_matched_with_a_cines_extremes(stack, views):
    fitted = fit_ventricle(Phantom(stack).sections()[:-3] + Phantom(views).sections()[-3:])
    assert fitted.measures["gls_percent"] == pytest.approx(-100 * SHRINKAGE, abs=1.5)
    assert fitted.measures["esv_ml"] == pytest.approx(Phantom((1,)).volumes_ml[0, 0], rel=0.04)


def test_a_base_that_the_stack_falls_short_of_is_kept_in_frames_without_views():
    phantom = Phantom((0, 1))
    sections = relabelled(phantom.sections()[:-3], torch.clone) + Phantom().sections()[-3:]
    sections[1].labels[0] = sections[3].labels[1] = 0
    # Half a slice at end-systole is 6 ml; the slice that was erased is 12.
    assert fit_ventricle(sections).lv_volume_ml == pytest.approx(phantom.volumes_ml[0], abs=6)
