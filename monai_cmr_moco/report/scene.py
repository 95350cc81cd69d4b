"""The data of the report's 3D view: each plane's myocardium, its shift, and the fitted epicardium."""

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import MYOCARDIUM
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.report.drawing import for_display, pieces
from monai_cmr_moco.report.framing import Framing

# Pieces are sorted by depth as wholes, so planes that cross must be cut finely.
_PIECE_MM = 4.0


def scene(result: Result) -> dict[str, object]:
    """What ``scene.js`` draws, in mm around the ventricle's centre, with z pointing to the base."""
    sections, ventricle = for_display([section.at([0]) for section in result.sections]), result.ventricle
    framing = Framing.of(result.correction.apply(sections))
    sideways = geometry.unit(np.cross(framing.up, sections[0].affine[:3, 0].numpy()) + 1e-9)
    axes = np.array([sideways, np.cross(framing.up, sideways), framing.up])

    def local(vectors: Floats, decimals: int) -> list:
        return (vectors @ axes.T).round(decimals).tolist()

    planes = []
    for section, shift in zip(sections, result.correction.shifts.cpu().numpy(), strict=True):
        affine = section.affine.numpy()
        size = max(1, round(_PIECE_MM / geometry.pixel_spacing(affine).mean()))
        wall = [piece.round(1).tolist() for piece in pieces(section.labels[0].numpy() == MYOCARDIUM, size)]
        place = {"origin": local(affine[:3, 3] - framing.centre, 2), "steps": local(affine[:3, :2].T, 4)}
        planes.append({"shortAxis": section.view == "sa", "shift": local(shift, 2), "pieces": wall, **place})
    return {
        "extent": 1.25 * framing.size_mm,
        "planes": planes,
        "vertices": local(ventricle.epicardium[ventricle.end_diastole] - framing.centre, 1) if ventricle else [],
        "faces": ventricle.faces.tolist() if ventricle else [],
    }
