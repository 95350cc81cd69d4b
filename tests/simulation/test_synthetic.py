import nibabel as nib
import numpy as np
import pytest

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.simulation import DISEASES, Breathing, simulate_study


def volumes_ml(simulated, frame=0):
    """Blood pool and myocardium, by Simpson's rule."""
    stack = simulated.study.of_view("sa")
    labels = np.stack([plane.labels.read([frame]) for plane in stack])
    return np.bincount(labels.ravel())[1:] * abs(np.linalg.det(stack[0].affine)) / 1000


def test_a_seed_fixes_the_study_whatever_views_are_taken():
    whole, part = simulate_study(5, label_noise_mm=1), simulate_study(5, label_noise_mm=1, views=("4ch",))
    assert np.array_equal(whole.study.planes[-1].cine.pixels, part.study.planes[0].cine.pixels)
    assert np.array_equal(whole.study.planes[-1].labels.pixels, part.study.planes[0].labels.pixels)
    assert np.array_equal(whole.shifts[-1:], part.shifts)
    assert not np.allclose(whole.study.planes[0].affine, simulate_study(6, labels_only=True).study.planes[0].affine)


@pytest.mark.parametrize("seed", range(3))
def test_true_shifts_make_the_planes_agree(seed):
    breathing = Breathing(5, direction=(1, -1, 0.5), rotation_degrees=1)
    aligned = simulate_study(seed, breathing=breathing, spacing=(1.1, 1.5), labels_only=True).aligned()
    assert mean_contour_distance(aligned.sections) > 2
    assert mean_contour_distance(aligned.correction.apply(aligned.sections)) < 0.7


def test_true_shift_takes_the_ventricle_back_to_where_a_still_study_shows_it():
    moved, still = (
        simulate_study(2, breathing=Breathing(mm, in_plane_only=True), spacing=(1, 1.3), labels_only=True)
        for mm in (5, 0)
    )

    def centre(plane):
        return geometry.pixel_to_world(plane.affine, np.argwhere(plane.labels.pixels[0]).mean(axis=0))

    for position in (3, 6, 10, 12):
        corrected = centre(moved.study.planes[position]) + moved.shifts[position]
        assert corrected == pytest.approx(centre(still.study.planes[position]), abs=0.3)
    assert not still.shifts.any()


@pytest.mark.parametrize("seed", range(5))
def test_planes_lie_as_in_a_patient(seed):
    study = simulate_study(seed, labels_only=True).study
    to_apex = study.planes[0].normal
    assert np.sign(to_apex).tolist() == [-1, 1, -1]  # left, anterior, inferior
    two, three, four = (study.of_view(view)[0].normal for view in ("2ch", "3ch", "4ch"))
    assert np.abs([two @ to_apex, three @ to_apex, four @ to_apex]).max() < 0.2
    assert abs(two[2]) < 0.35  # the vertical long axis
    assert four[1] * four[2] > 0.15  # the horizontal one, which slopes down to the front


def test_the_ventricle_ejects_a_normal_share_and_keeps_its_muscle():
    simulated = simulate_study(1, motion_mm=0, frames=10, slices=50, slice_gap_mm=2.5, labels_only=True)
    (full, muscle), (emptied, contracted) = volumes_ml(simulated), volumes_ml(simulated, 4)
    assert 90 < full < 200
    assert 0.48 < 1 - emptied / full < 0.7
    assert contracted == pytest.approx(muscle, rel=0.1)


def test_diseases_change_the_ventricle_as_named():
    healthy, thick, dilated, bulging = (
        simulate_study(3, motion_mm=0, disease=disease, labels_only=True) for disease in (None, *DISEASES)
    )
    assert volumes_ml(thick)[1] > 1.5 * volumes_ml(healthy)[1]
    assert volumes_ml(dilated)[0] > 1.6 * volumes_ml(healthy)[0]
    pairs = list(zip(healthy.study.of_view("sa"), bulging.study.of_view("sa"), strict=True))[1:8]
    moves = [np.argwhere(b.labels.pixels == 1).mean(0) - np.argwhere(a.labels.pixels == 1).mean(0) for a, b in pairs]
    moves_mm = 1.8 * np.linalg.norm(moves, axis=1)
    assert moves_mm.max() > 2.5 > 1 > moves_mm.min()


def test_label_noise_moves_borders_by_about_its_size():
    clean, noisy = (simulate_study(4, label_noise_mm=mm, spacing=1, labels_only=True).study for mm in (0, 1))
    cavities = [[plane.labels.pixels == 1 for plane in study.planes[2:7]] for study in (clean, noisy)]
    perimeter = sum(2 * np.sqrt(np.pi * cavity.sum()) for cavity in cavities[0])
    assert np.logical_xor(*cavities).sum() / perimeter == pytest.approx(np.sqrt(2 / np.pi), rel=0.35)


def test_the_chest_wall_stays_while_the_heart_moves():
    still, moved = (
        simulate_study(0, motion_mm=mm, views=("4ch",), shape=(220, 220), image_noise=0).study.planes[0].cine.pixels[0]
        for mm in (0, 10)
    )
    assert np.array_equal(still == 0, moved == 0)  # the air outside the skin
    assert 0.1 < np.mean(still == 0) < 0.8
    assert np.abs(still - moved)[80:140, 80:140].mean() > 20


def test_the_networks_recognise_the_ventricle():
    sections = simulate_study(7, shape=(160, 144)).sections()
    found = Segmenter().segment([Section.of_image(section.view, section.affine, section.image) for section in sections])
    for label, least in ((1, 0.9), (2, 0.78)):
        pairs = [(labels == label, section.labels == label) for labels, section in zip(found, sections, strict=True)]
        assert 2 * sum((a & b).sum() for a, b in pairs) / sum(a.sum() + b.sum() for a, b in pairs) > least


def test_written_files_hold_the_planes(tmp_path):
    simulated = simulate_study(views=("sa", "3ch"), frames=3, slices=4, shape=(70, 60), spacing=(2, 2.5))
    simulated.write(tmp_path, labels=True)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["la_3ch.nii.gz", "lv_la_3ch.nii.gz", "lv_sa.nii.gz", "sa.nii.gz"]
    stack, plane = nib.load(tmp_path / "sa.nii.gz"), simulated.study.planes[2]
    assert np.allclose(geometry.slice_affine(stack.affine, 2), plane.affine, atol=1e-3)
    assert np.array_equal(stack.dataobj[:, :, 2, 1], plane.cine.pixels[1])


@pytest.mark.parametrize(
    "setting",
    [{"views": ("5ch",)}, {"frames": 0}, {"spacing": 0}, {"disease": "flu"}, {"shape": (10**5, 10**5)}, {"seed": -1}],
)
def test_impossible_studies_are_refused(setting):
    with pytest.raises(MocoError, match="must"):
        simulate_study(**setting)


def test_the_slices_of_both_ventricles_add_up_to_their_true_volumes_at_each_phase():
    options = {"motion_mm": 0, "frames": 5, "slices": 36, "slice_gap_mm": 4, "views": ("sa",), "labels_only": True}
    simulated = simulate_study(3, shape=(80, 80), spacing=3, right_ventricle=True, **options)
    labels, heart = np.array([plane.labels.pixels for plane in simulated.study.planes]), simulated.subject.heart
    assert simulated.contractions[[0, 2]].tolist() == [0, 1]
    for frame in (0, 2):
        contraction = simulated.contractions[frame]
        truth = [*heart.ventricle.volumes_ml(contraction, 2), heart.right_volume_ml(contraction)]
        assert np.bincount(labels[:, frame].ravel())[1:] * 3 * 3 * 4 / 1000 == pytest.approx(truth, rel=0.03)
