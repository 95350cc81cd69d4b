"""The data of the report's 3D view: each plane's myocardium, its shift, and the fitted shape model."""

from typing import TYPE_CHECKING

import numpy as np

from monai_cmr_moco import geometry
from monai_cmr_moco.correction import AlignedStudy
from monai_cmr_moco.geometry import Floats
from monai_cmr_moco.report.sheet import long_axis, sheets_of
from monai_cmr_moco.study import MYOCARDIUM

if TYPE_CHECKING:
    from monai_cmr_moco.metrics.shape_model import Mesh

_TILE_MM = 1.5


def scene(aligned: AlignedStudy, mesh: "Mesh | None") -> dict[str, object]:
    """What ``scene.js`` draws, in mm around the ventricle's centre, with z pointing to the base."""
    sheets = sheets_of(aligned)
    shifts = aligned.correction.shifts.cpu().numpy()
    centre, up, length = long_axis([sheet.shifted(shift) for sheet, shift in zip(sheets, shifts, strict=True)])
    sideways = geometry.unit(np.cross(up, geometry.plane_normal(sheets[-1].affine)) + 1e-9)
    axes = np.array([sideways, np.cross(up, sideways), up])

    def local(vectors: Floats) -> list:
        return (vectors @ axes.T).round(2).tolist()

    planes = []
    for sheet, shift in zip(sheets, shifts, strict=True):
        stride = np.maximum(np.round(_TILE_MM / geometry.pixel_spacing(sheet.affine)), 1).astype(int)
        tiles = np.argwhere(sheet.labels[:: stride[0], :: stride[1]] == MYOCARDIUM)
        if len(tiles):
            first = tiles.min(0)
            planes.append(
                {
                    "shortAxis": sheet.view == "sa",
                    "origin": local(geometry.pixel_to_world(sheet.affine, first * stride) - centre),
                    "steps": local((sheet.affine[:3, :2] * stride).T),
                    "shift": local(shift),
                    "tiles": (tiles - first).tolist(),
                }
            )
    return {
        "extent": 1.35 * length,
        "planes": planes,
        "vertices": local(np.asarray(mesh.vertices, dtype=float) - centre) if mesh else [],
        "faces": np.asarray(mesh.faces).tolist() if mesh else [],
    }
