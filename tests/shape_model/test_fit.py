from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.simulation import DISEASES, simulate_study
from monai_cmr_moco.ventricle.shape_model import fit_shape_model
from monai_cmr_moco.ventricle.shape_model.stacks import read_stack
from tests.shape_model.shapes import POSE, half_ellipsoid, half_ellipsoid_ml, random_shifts


@pytest.mark.parametrize(
    ("radii", "wall", "gap"),
    [((24, 27, 80), 8, 10), ((17, 19, 75), 17, 10), ((38, 40, 95), 6, 10), ((13, 14, 45), 5, 6), ((24, 27, 80), 8, 16)],
    ids=["normal", "thick", "dilated", "child", "wide gaps"],
)
def test_volume_and_mass_of_half_an_ellipsoid(radii, wall, gap):
    fit = fit_shape_model(half_ellipsoid(radii, wall, gap=gap))
    cavity = half_ellipsoid_ml(radii)
    assert fit.volume_ml == pytest.approx(cavity, rel=0.03)
    assert fit.mass_g == pytest.approx(1.05 * (half_ellipsoid_ml(np.add(radii, wall)) - cavity), rel=0.05)
    assert fit.dice > 0.92


@pytest.mark.parametrize("disease", [None, *DISEASES])
def test_volume_and_mass_of_simulated_hearts(disease):
    simulated = simulate_study(11, motion_mm=0, disease=disease, labels_only=True)
    cavity, muscle = simulated.subject.heart.ventricle.volumes_ml()
    fit = fit_shape_model(simulated.sections())
    assert fit.volume_ml == pytest.approx(cavity, rel=0.06)
    assert fit.mass_g == pytest.approx(1.05 * muscle, rel=0.08)


def test_dice_falls_as_slices_are_shifted():
    scores = [fit_shape_model(half_ellipsoid(shifts=random_shifts(0, sd_mm))).dice for sd_mm in (0, 1, 2, 4)]
    assert np.all(np.diff(scores) < -0.02)
    assert scores[-1] < 0.78


def test_the_true_correction_restores_dice():
    aligned = simulate_study(1, motion_mm=5, labels_only=True).aligned()
    after = fit_shape_model(aligned.correction.apply(aligned.sections)).dice
    assert after > 0.9 > 0.82 > fit_shape_model(aligned.sections).dice


@given(st.floats(0, 2 * np.pi))
def test_rotation_about_the_long_axis_is_free(turn):
    fit = fit_shape_model(half_ellipsoid((21, 30, 80), turn=turn))
    assert fit.dice > 0.92
    rim = nib.affines.apply_affine(np.linalg.inv(POSE), fit.mesh.vertices[:48])
    widest = np.linalg.svd(rim[:, :2] - rim[:, :2].mean(axis=0))[2][0]
    assert abs(widest @ [-np.sin(turn), np.cos(turn)]) > 0.95


def test_storage_order_does_not_matter():
    sections = [s for s in simulate_study(2, disease="aneurysm", labels_only=True).sections() if s.view == "sa"]
    stored = [replace(s, affine=s.affine[:, [1, 0, 2, 3]], labels=s.labels.mT) for s in reversed(sections)]
    first, second = fit_shape_model(sections), fit_shape_model(stored)
    assert (second.dice, second.volume_ml) == pytest.approx((first.dice, first.volume_ml), rel=0.002)


def test_a_right_ventricle_changes_nothing():
    alone, beside = (
        fit_shape_model(simulate_study(2, labels_only=True, right_ventricle=shown).sections())
        for shown in (False, True)
    )
    assert (beside.dice, beside.volume_ml, beside.mass_g) == (alone.dice, alone.volume_ml, alone.mass_g)


def test_a_sliver_of_wall_at_the_valve_is_not_taken_for_a_ring():
    sections = half_ellipsoid()
    sections[0].labels[0, 74:] = sections[1].labels[0, 74:]
    assert fit_shape_model(sections).dice > fit_shape_model(half_ellipsoid()).dice - 0.02


def test_a_stray_blob_does_not_drag_the_model():
    sections = half_ellipsoid()
    clean = fit_shape_model(sections)
    sections[3].labels[0, 92:100, 30:38] = 1
    assert np.abs(fit_shape_model(sections).mesh.vertices.mean(axis=0) - clean.mesh.vertices.mean(axis=0)).max() < 0.1


@pytest.mark.parametrize(
    "spoil",
    [
        lambda sections: [],
        lambda sections: sections[2:4],
        lambda sections: [sections[3]] * 5,
        lambda sections: [replace(s, labels=s.labels.clamp(max=1)) for s in sections],
        lambda sections: [replace(s, labels=2 * s.labels.clamp(max=1)) for s in sections],
    ],
    ids=["no slices", "two slices", "one position", "no myocardium", "no cavity"],
)
def test_too_little_of_a_ventricle_is_refused(spoil):
    with pytest.raises(StudyError, match="The shape model needs"):
        fit_shape_model(spoil(half_ellipsoid()))


def test_unseen_acdc_hearts_get_the_volume_and_mass_of_their_labels(data):
    paths = sorted(data.glob("validation/sa/acdc*_ED_label.nii.gz"))
    assert len(paths) == 20
    for sections in map(read_stack, paths):
        counts = torch.stack([section.labels for section in sections]).ravel().bincount()
        _, cavity, muscle = (counts * sections[0].affine.det().abs() / 1000).tolist()
        fit = fit_shape_model(sections)
        assert (fit.volume_ml, fit.mass_g) == pytest.approx((cavity, 1.05 * muscle), rel=0.07)
