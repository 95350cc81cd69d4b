from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.function import USUAL, simulated_errors
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.core.ventricle import MEASURES
from monai_cmr_moco.pipeline.batches import Executor
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import find_shifts, follow_heartbeat, measure
from monai_cmr_moco.simulation import DISEASES, simulate_study
from monai_cmr_moco.ventricle import fit_ventricle
from tests.ventricle.phantom import SHRINKAGE, WALL, Phantom, codes, relabelled


def test_every_measure_of_a_beating_half_ellipsoid(phantom, sections, ventricle):
    cavity, whole = phantom.volumes_ml
    measures = ventricle.measures
    assert tuple(measures) == MEASURES
    assert not ventricle.notices
    assert (measures["ed_frame"], measures["es_frame"]) == (0, 10)
    assert ventricle.lv_volume_ml == pytest.approx(cavity, rel=0.03)
    assert ventricle.lv_mass_g == pytest.approx(1.05 * (whole - cavity), rel=0.03)
    assert measures["sv_ml"] == pytest.approx(cavity[0] - cavity[10], rel=0.03)
    assert measures["ef_percent"] == pytest.approx(100 * (1 - (1 - SHRINKAGE) ** 3), abs=1)
    assert (measures["gls_percent"], measures["gcs_percent"]) == pytest.approx([-100 * SHRINKAGE] * 2, abs=1)
    walls = [[WALL], [np.ptp(phantom.semi_axes(1)[:, 0])]]
    assert np.abs(ventricle.segment_thickness_mm[:, :12] / walls - 1).max() < 0.05
    assert ventricle.times_ms[3] == 135


def test_the_sums_of_slices_are_counts_of_voxels_at_the_acquired_spacing(sections):
    shifts = torch.tensor(np.random.default_rng(0).normal(0, 1, (len(sections), 3)))
    moved = [section.at([0, 10]).shifted(shift) for section, shift in zip(sections, shifts, strict=True)]
    measures = fit_ventricle(moved[:11], shifts=shifts[:11]).measures
    stack = torch.stack([section.labels[[0, 10]] for section in sections if section.view == "sa"], 1)
    diastole, systole = (frame.ravel().bincount().numpy() * 1.5 * 1.25 * 10 / 1000 for frame in stack)
    found = [measures[name] for name in ("slices_edv_ml", "slices_esv_ml", "slices_mass_g", "rv_edv_ml", "rv_esv_ml")]
    assert found == pytest.approx([diastole[1], systole[1], 1.05 * diastole[2], diastole[3], systole[3]])


def test_the_right_ventricles_basal_slice_fades_out(phantom):
    def cylinder(section):
        """A right ventricle of one cross-section, whose volume follows the base."""
        labels = section.labels.clone()
        labels[:, :10, :40] = 3 * (labels == 2).flatten(1).any(1)[:, None, None] * (section.view == "sa")
        return replace(section, labels=labels)

    volumes = fit_ventricle([cylinder(section) for section in phantom.sections(right_ventricle=False)]).rv_volume_ml
    bases = np.array([phantom.semi_axes(contraction)[1, 2] for contraction in phantom.contractions])
    assert np.ptp(volumes / 0.75 - bases) < 2


def test_the_surfaces_lie_on_the_walls_and_end_at_the_valve_plane(phantom, ventricle):
    for frame in (0, 5, 10):
        semi_axes = phantom.semi_axes(phantom.contractions[frame])
        for surface, own in zip((ventricle.endocardium, ventricle.epicardium), semi_axes, strict=True):
            points = phantom.local(surface[frame]) - [0, 0, semi_axes[1, 2]]
            misses = np.abs(np.linalg.norm(points / own, axis=1) - 1) * own[0]
            assert misses.mean() < 0.2
            # The last ring is extrapolated toward a real ventricle's base, which curves inward.
            assert misses[:-48].max() < 1.25
            assert np.abs(points[-48:, 2]).max() < 1


@settings(max_examples=6)
@given(st.tuples(*[st.floats(-3, 3)] * 3), st.floats(0.5, 1.5))
def test_a_vertex_is_the_same_place_in_a_heart_of_any_pose_and_size(rotation, scale):
    pose = np.eye(4)
    pose[:3] = np.column_stack([Rotation.from_rotvec(rotation).as_matrix(), [90, -30, 200]])
    usual, other = Phantom(), Phantom(scale=scale, pose=pose)
    expected, found = (each.local(fit_ventricle(each.sections()).epicardium[0]) for each in (usual, other))
    assert np.linalg.norm(found - expected, axis=1).max() < 1.5


def test_the_axes_and_the_segments_start_at_the_septum(phantom, ventricle):
    assert ventricle.axes[:3, :3] == pytest.approx(phantom.pose[:3, :3], abs=0.04)
    x, y, height = phantom.local(ventricle.endocardium[0]).T
    sextants = [90, 30, -30, -90, -150, 150]
    for segment, degrees in enumerate([*sextants, *sextants, 90, 0, -90, 180], 1):
        members = ventricle.segments == segment
        assert abs(np.angle(np.mean((x + 1j * y)[members]) / np.exp(1j * np.radians(degrees)), deg=True)) < 7
        assert (height[members].mean() - WALL) // 28 == 2 - (segment - 1) // 6
    assert height[ventricle.segments == 17].max() < WALL + 12


@pytest.mark.parametrize("views", [("2ch", "3ch", "4ch"), ("4ch",), ()])
def test_without_a_right_ventricle_the_planes_give_the_septum(views):
    simulated = simulate_study(3, motion_mm=0, views=("sa", *views), labels_only=True)
    fitted = fit_ventricle(simulated.sections())
    assert fitted.axes[:3, 0] @ simulated.subject.axes[:, 0] > np.cos(np.radians(15))
    assert {"septum_estimated", "no_right_ventricle"} <= codes(fitted, "note")
    assert "rv_edv_ml" not in fitted.measures


def test_the_views_give_the_septum_of_a_heart_that_is_turned():
    simulated = simulate_study(3, motion_mm=0, labels_only=True)
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(0.8 * simulated.subject.axes[:, 2]).as_matrix()
    fitted = fit_ventricle([replace(s, affine=torch.tensor(turn) @ s.affine) for s in simulated.sections()])
    assert fitted.axes[:3, 0] @ turn[:3, :3] @ simulated.subject.axes[:, 0] > np.cos(np.radians(15))


@pytest.mark.parametrize("views", [("4ch",), ()])
@pytest.mark.parametrize("order", [1, -1])
def test_one_long_axis_view_or_none(views, order):
    phantom = Phantom((0, 1))
    fitted = fit_ventricle(phantom.sections(views)[::order])
    cavity, whole = phantom.volumes_ml
    assert fitted.lv_volume_ml == pytest.approx(cavity, abs=2 if views else 5)
    assert fitted.measures["mass_g"] == pytest.approx(1.05 * (whole - cavity)[0], rel=0.04)
    assert ("gls_percent" in fitted.measures) == bool(views) != ("no_longitudinal_strain" in codes(fitted))


@pytest.mark.parametrize(("right_ventricle", "code"), [(True, "anterior_unknown"), (False, "septum_unknown")])
def test_a_stack_without_a_position(right_ventricle, code):
    phantom = Phantom(pose=np.eye(4))
    fitted = fit_ventricle(phantom.sections((), right_ventricle))
    assert fitted.measures["edv_ml"] == pytest.approx(phantom.volumes_ml[0, 0], rel=0.03)
    assert code in codes(fitted, "note")
    assert np.isfinite(fitted.segment_thickness_mm[0]).all() == right_ventricle


@pytest.mark.parametrize("views", [("2ch", "4ch"), ()])
def test_labels_without_myocardium_give_volumes_alone(views):
    phantom = Phantom((0, 1))
    fitted = fit_ventricle(relabelled(phantom.sections(views), lambda labels: labels * (labels != 2)))
    assert fitted.lv_volume_ml == pytest.approx(phantom.volumes_ml[0], abs=5)
    assert np.isnan(fitted.epicardium).all()
    assert "mass_g" not in fitted.measures
    assert codes(fitted) - {"no_longitudinal_strain"} == {"no_myocardium"}
    assert fitted.axes[:3, 0] @ phantom.pose[:3, 0] > 0.98


@pytest.mark.parametrize("order", [1, -1])
def test_myocardium_that_is_labelled_only_in_the_stack_at_end_diastole(order):
    phantom = Phantom((0, 1))
    sections = relabelled(phantom.sections(), torch.clone)
    for section in sections:
        bare = section.labels[1:] if section.view == "sa" else section.labels
        bare[bare == 2] = 0
    fitted, (cavity, whole) = fit_ventricle(sections[::order]), phantom.volumes_ml
    assert fitted.lv_volume_ml == pytest.approx(cavity, rel=0.05)
    assert fitted.lv_mass_g == pytest.approx([1.05 * (whole - cavity)[0], np.nan], rel=0.06, nan_ok=True)
    assert fitted.axes[:3, 2] @ phantom.pose[:3, 2] > 0.99


@pytest.mark.parametrize("plane", [2, 5, 8, 12])
def test_one_plane_far_from_the_others_is_ignored(plane):
    phantom = Phantom()
    sections = phantom.sections()
    sections[plane] = sections[plane].shifted(12 * sections[plane].affine[:3, 0] / 1.5)
    found, expected = fit_ventricle(sections), fit_ventricle(phantom.sections())
    assert np.linalg.norm(found.endocardium - expected.endocardium, axis=-1).mean() < 0.7
    assert found.measures["mass_g"] == pytest.approx(expected.measures["mass_g"], rel=0.02)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda sections: sections[-3:],
        lambda sections: sections[3:5],
        lambda sections: [sections[3]] * 5,
        lambda sections: relabelled(sections, torch.zeros_like),
        lambda sections: relabelled(sections, lambda labels: 2 * labels.clamp(max=1)),
    ],
    ids=["no stack", "two slices", "one position", "no labels", "no cavity"],
)
def test_too_little_of_a_ventricle_is_refused(spoil):
    with pytest.raises(StudyError, match="3 short-axis slices"):
        fit_ventricle(spoil(Phantom().sections()))


def test_the_callers_autocast_changes_nothing():
    sections = Phantom((0, 1)).sections()
    with torch.autocast("cpu"):
        found = fit_ventricle(sections)
    assert found.measures == fit_ventricle(sections).measures


@pytest.mark.parametrize("disease", [None, *DISEASES])
def test_simulated_hearts_with_motion_and_noise(disease):
    errors = simulated_errors(simulate_study(7, frames=10, disease=disease, labels_only=True, **USUAL))
    limits = {"Volume curve (ml)": 4, "EF (points)": 2, "Mass (%)": 5, "Thickness (mm)": 0.8}
    assert {name: error for name, error in errors.items() if not abs(error) < limits.get(name, 2)} == {}


def test_biv_mes_contours_give_its_volume_and_a_steady_mass(data):
    options, location = Settings(), StudyLocation("siemens_full", (data / "contours/siemens_full",))
    fitted = measure(follow_heartbeat(find_shifts(location, options), options, Executor(options)), options).ventricle
    assert (fitted.measures["edv_ml"], fitted.measures["mass_g"]) == pytest.approx((174.5, 132.6), rel=0.03)
    assert fitted.measures["mass_sd_percent"] < 1.5
    assert fitted.measures["surface_distance_mm"] < 0.7
    assert not codes(fitted, "review")
