"""Where the septum lies, if no right ventricle shows it."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section

# Where each standard view cuts the wall, in degrees from the middle of the septum toward the anterior wall.
_VIEW_DEGREES: Final = {"2ch": 90.0, "3ch": 30.0, "4ch": -30.0}


def septum_by_planes(sections: Sequence[Section], axes: Floats) -> Floats:
    """Its direction (3,) within the stack of these ``axes``: as the standard views imply, or as in most patients."""
    usual = complex(*axes[:2] @ np.cross([0, 0, 1], axes[2]))
    views = [section for section in sections if section.view != "sa"]
    normals = [complex(*axes[:2] @ geometry.plane_normal(view.affine.numpy(force=True))) for view in views]
    # A plane has no direction, so angles are averaged doubled.
    doubled = sum(
        (normal / np.exp(1j * np.radians(_VIEW_DEGREES[view.view] + 90))) ** 2
        for view, normal in zip(views, normals, strict=True)
    )
    estimate = np.sqrt(doubled) if doubled else usual
    angle = np.angle(estimate if (estimate * usual.conjugate()).real >= 0 else -estimate)
    return np.cos(angle) * axes[0] + np.sin(angle) * axes[1]


def has_orientation(axes: Floats) -> bool:
    """False if the stack's normal is an axis of the scanner, as in files that have lost their position."""
    return bool(np.abs(axes[2]).max() < 1 - 1e-6)
