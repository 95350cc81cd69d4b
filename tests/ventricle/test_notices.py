import numpy as np
import pytest
import torch

from monai_cmr_moco.ventricle import fit_ventricle
from monai_cmr_moco.ventricle.coverage import stack_spans_ventricle
from tests.ventricle.phantom import Phantom, beat, codes, relabelled


@pytest.mark.parametrize(("frames", "change"), [(slice(3, 4), 0.4), (slice(14, 15), -0.4), (slice(3, 9), 0.6)])
def test_a_jump_in_the_curve_needs_a_review(frames, change):
    contractions = np.array(beat(25))
    contractions[frames] += change
    assert "volume_jump" in codes(fit_ventricle(Phantom(tuple(contractions)).sections()), "review")


def test_a_frame_that_is_lost_needs_a_review():
    sections = relabelled(Phantom(beat(6)).sections(), lambda labels: labels * (torch.arange(6) != 3)[:, None, None])
    assert codes(fit_ventricle(sections), "review") == {"lost_frames"}


@pytest.mark.parametrize("count", [3, 7])
def test_a_cine_that_stops_in_systole_has_no_ejection_fraction(count):
    fitted = fit_ventricle(Phantom(beat(20)[:count]).sections())
    assert codes(fitted) == codes(fitted, "review") == {"partial_heartbeat"}
    assert not {"esv_ml", "ef_percent", "gls_percent"} & set(fitted.measures)


def test_a_whole_heartbeat_may_end_on_end_systole():
    assert not fit_ventricle(Phantom(beat(10, start=6)).sections()).notices


@pytest.mark.parametrize("count", [3, 6, 10])
def test_few_frames_are_no_jump(count):
    assert not fit_ventricle(Phantom(beat(count)).sections()).notices


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize(("swelling", "reviews"), [(0.27, set()), (0.42, {"mass_varies"})])
def test_a_varying_mass_is_measured_and_not_forced(swelling, reviews, count):
    phantom = Phantom(beat(count), swelling=swelling)
    fitted, muscle = fit_ventricle(phantom.sections()), np.ptp(phantom.volumes_ml, axis=0)
    assert fitted.measures["mass_sd_percent"] == pytest.approx(100 * muscle.std() / muscle.mean(), abs=1)
    assert codes(fitted, "review") == reviews


@pytest.mark.parametrize("scale", [0.5, 1])
def test_planes_that_no_surface_fits_need_a_review(scale):
    shifts = torch.tensor(np.random.default_rng(0).normal(0, 5 * scale, (14, 3)))
    sections = [section.shifted(shift) for section, shift in zip(Phantom(scale=scale).sections(), shifts, strict=True)]
    assert codes(fit_ventricle(sections), "review") == {"poor_surface_fit"}


@pytest.mark.parametrize("views", [("2ch", "4ch"), ()])
@pytest.mark.parametrize("kept", [slice(0, 6), slice(6, 11), slice(3, 6)], ids=["base", "apex", "middle"])
def test_a_partial_stack_has_no_volume(views, kept):
    sections = Phantom((0, 1)).sections(views)
    assert stack_spans_ventricle(sections)
    partial = sections[kept] + sections[11:]
    fitted = fit_ventricle(partial)
    assert not stack_spans_ventricle(partial)
    assert "partial_stack" in codes(fitted, "note")
    assert not {"edv_ml", "ef_percent", "mass_g", "rv_edv_ml", "slices_edv_ml"} & set(fitted.measures)
    assert np.isnan(fitted.lv_volume_ml).all()


def test_a_short_stack_that_tapers_from_its_first_slice_gets_a_note():
    stack = Phantom().sections(())
    assert "base_doubtful" in codes(fit_ventricle(stack[5:]))
    assert "base_doubtful" not in codes(fit_ventricle(stack[1:]))
