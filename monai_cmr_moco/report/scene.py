"""The data of the report's 3D view: each plane's myocardium, its shift, and the fitted shape model."""

from typing import TYPE_CHECKING

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.report.sheet import long_axis, sheets_of

if TYPE_CHECKING:
    from monai_cmr_moco.ventricle.shape_model import Mesh

# Pieces are sorted by depth as wholes, so planes that cross must be cut finely.
_PIECE_MM = 4.0


def scene(aligned: Result, mesh: "Mesh | None") -> dict[str, object]:
    """What ``scene.js`` draws, in mm around the ventricle's centre, with z pointing to the base."""
    sheets = sheets_of(aligned)
    shifts = aligned.correction.shifts.cpu().numpy()
    centre, up, length = long_axis([sheet.shifted(shift) for sheet, shift in zip(sheets, shifts, strict=True)])
    sideways = geometry.unit(np.cross(up, geometry.plane_normal(sheets[-1].affine)) + 1e-9)
    axes = np.array([sideways, np.cross(up, sideways), up])

    def local(vectors: Floats, decimals: int) -> list:
        return (vectors @ axes.T).round(decimals).tolist()

    planes = [
        {
            "shortAxis": sheet.view == "sa",
            "origin": local(sheet.affine[:3, 3] - centre, decimals=2),
            "steps": local(sheet.affine[:3, :2].T, decimals=4),
            "shift": local(shift, decimals=2),
            "pieces": [piece.round(1).tolist() for piece in sheet.wall_pieces(_PIECE_MM)],
        }
        for sheet, shift in zip(sheets, shifts, strict=True)
    ]
    return {
        "extent": 1.25 * length,
        "planes": planes,
        "vertices": local(np.asarray(mesh.vertices, dtype=float) - centre, decimals=1) if mesh else [],
        "faces": np.asarray(mesh.faces).tolist() if mesh else [],
    }
