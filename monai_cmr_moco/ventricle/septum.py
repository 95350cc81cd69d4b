"""Where the septum lies, which anchors the mesh and the AHA segments."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from monai_cmr_moco.alignment.contours import EPICARDIUM
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.ventricle.borders import Borders

# Where each standard view cuts the wall, in degrees from the middle of the septum toward the anterior wall.
_VIEW_DEGREES: Final = {"2ch": 90.0, "3ch": 30.0, "4ch": -30.0}
_BEYOND_WALL_MM: Final = np.array([1.5, 3.0, 5.0])


def septum_by_right_ventricle(sections: Sequence[Section], borders: Borders, frames: np.ndarray) -> float | None:
    """The angle, in the borders' axes, of the middle of the wall that the right ventricle touches, if it does."""
    total = np.zeros(3)
    for plane in np.flatnonzero(borders.short_axis):
        labels, affine = sections[plane].labels.numpy(force=True), sections[plane].affine.numpy(force=True)
        wall = borders.points[:, plane, EPICARDIUM]
        outward = wall - borders.centroids[:, plane, None]
        outward /= np.linalg.norm(outward, axis=-1, keepdims=True).clip(min=1e-6)
        probes = (wall + _BEYOND_WALL_MM[:, None, None, None] * outward) @ borders.axes
        pixels = geometry.world_to_pixel(affine, probes).round().astype(int).clip(0, np.subtract(labels.shape[1:], 1))
        touched = (labels[frames[:, None], pixels[..., 0], pixels[..., 1]] == RIGHT_VENTRICLE).any(axis=0)
        total += outward[touched & borders.on_wall[:, plane, EPICARDIUM]].sum(axis=0)
    return float(np.arctan2(total[1], total[0])) if total.any() else None


def septum_by_planes(sections: Sequence[Section], axes: Floats) -> float:
    """Its angle as the standard long-axis views imply it or, without any, as it lies in most patients."""
    usual = complex(*axes[:2] @ np.cross([0, 0, 1], axes[2]))
    views = [section for section in sections if section.view != "sa"]
    normals = [complex(*axes[:2] @ geometry.plane_normal(view.affine.numpy(force=True))) for view in views]
    # A plane has no direction, so angles are averaged doubled.
    doubled = sum(
        (normal / np.exp(1j * np.radians(_VIEW_DEGREES[view.view] + 90))) ** 2
        for view, normal in zip(views, normals, strict=True)
    )
    estimate = np.sqrt(doubled) if doubled else usual
    return float(np.angle(estimate if (estimate * usual.conjugate()).real >= 0 else -estimate))


def has_orientation(axes: Floats) -> bool:
    """False if the stack's normal is an axis of the scanner, as in files that have lost their position."""
    return bool(np.abs(axes[2]).max() < 1 - 1e-6)
