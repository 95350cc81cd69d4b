"""How far a correction is from the truth."""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.simulation.motion import onto_planes

_MIN_CAVITY_MM2: Final = 100


class ShiftErrors(NamedTuple):
    """Each plane's error in mm: within its plane, and in 3D."""

    in_plane: Floats
    in_3d: Floats


def shift_errors(shifts: ArrayLike, truth: ArrayLike, normals: ArrayLike) -> ShiftErrors:
    """How far ``shifts`` are from ``truth``, for planes with unit ``normals``; each is (planes, 3).

    A translation of all planes together cannot be observed, so the one that explains most of the error is left out.
    """
    misses, projections = np.asarray(shifts) - np.asarray(truth), onto_planes(normals)
    common = np.linalg.pinv(projections.sum(axis=0), 1e-9) @ np.einsum("pij,pj->i", projections, misses)
    in_plane = np.einsum("pij,pj->pi", projections, misses - common)
    return ShiftErrors(np.linalg.norm(in_plane, axis=1), np.linalg.norm(misses - misses.mean(axis=0), axis=1))


def shows_ventricle(section: Section) -> bool:
    """Whether a plane cuts at least 1 cm² of the cavity. No method can be expected to place one that does not."""
    pixel_mm2 = geometry.pixel_spacing(section.affine.numpy(force=True)).prod()
    return bool((section.labels[0] == BLOOD_POOL).sum() * pixel_mm2 >= _MIN_CAVITY_MM2)
