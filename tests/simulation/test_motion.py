import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import unit
from monai_cmr_moco.simulation import Breathing, shift_errors


def draw(breathing, views, seed=0):
    rng = np.random.default_rng(seed)
    normals = unit(rng.normal(size=(len(views), 3)))
    return breathing.draw(rng, views, normals), normals


def test_motion_has_the_stated_spread_along_and_across_its_direction():
    holds, _ = draw(Breathing(4, direction=(0, 2, 0), scatter=0.25, rotation_degrees=2), ["sa"] * 5000)
    assert holds.displacements.std(axis=0) == pytest.approx([1, np.hypot(4, 1), 1], rel=0.05)
    angles = np.degrees(np.arccos((np.trace(holds.rotations, axis1=1, axis2=2) - 1) / 2))
    assert np.sqrt(np.mean(angles**2)) == pytest.approx(2, rel=0.05)
    assert np.allclose(holds.rotations @ holds.rotations.transpose(0, 2, 1), np.eye(3))


def test_usual_breathing_is_mostly_head_to_foot():
    holds, _ = draw(Breathing(3), ["sa"] * 500)
    assert holds.displacements.std(axis=0).argmax() == 2


def test_neighbouring_slices_share_a_breath_hold_and_long_axes_do_not():
    holds, _ = draw(Breathing(slices_per_hold=2), ["sa"] * 5 + ["2ch", "4ch"])
    same_as_next = (np.diff(holds.displacements, axis=0) == 0).all(axis=1)
    assert same_as_next.tolist() == [True, False, True, False, False, False]


def test_in_plane_motion_has_no_part_along_the_normal():
    holds, normals = draw(Breathing(in_plane_only=True), ["sa", "sa", "2ch", "4ch"])
    assert np.allclose(np.sum(holds.displacements * normals, axis=1), 0)
    assert np.abs(holds.displacements).max() > 1


@pytest.mark.parametrize(
    "setting",
    [{"motion_mm": -1}, {"motion_mm": np.nan}, {"direction": (0, 0, 0)}, {"slices_per_hold": 0}, {"scatter": np.inf}],
)
def test_impossible_motion_is_refused(setting):
    with pytest.raises(MocoError, match="must"):
        Breathing(**setting)


@given(st.integers(0, 1000), st.tuples(*[st.floats(-30, 30)] * 3))
def test_a_common_translation_is_no_error(seed, common):
    holds, normals = draw(Breathing(), ["sa"] * 6, seed)
    errors = shift_errors(holds.displacements + common, holds.displacements, normals)
    assert np.allclose(errors, 0, atol=1e-9)


def test_errors_of_a_known_miss():
    errors = shift_errors([[3, 0, 4], [-3, 0, -4]], np.zeros((2, 3)), [[0, 0, 1], [0, 0, 1]])
    assert errors.in_plane == pytest.approx([3, 3])
    assert errors.in_3d == pytest.approx([5, 5])
