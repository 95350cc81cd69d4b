"""The data of the report's 3D view: each plane's myocardium and shift, and the fitted surfaces in every frame."""

from typing import Final

import numpy as np
from PIL import Image

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import MYOCARDIUM
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.report.drawing import pieces
from monai_cmr_moco.report.panels import Panels
from monai_cmr_moco.report.rendering import data_url

# Pieces are sorted by depth as wholes, so planes that cross must be cut finely.
_PIECE_MM: Final = 4.0
_FINEST_STEP_MM: Final = 0.1


def scene(result: Result, panels: Panels) -> dict[str, object]:
    """What ``scene.js`` draws, in mm around the ventricle's centre, with x to the septum and z to the base."""
    centre, axes = panels.framing.centre, panels.framing.axes

    def local(vectors: Floats, decimals: int) -> list:
        return (vectors @ axes.T).round(decimals).tolist()

    planes = []
    for section, shift in zip(panels.before, result.correction.shifts.cpu().numpy(), strict=True):
        affine = section.affine.numpy()
        size = max(1, round(_PIECE_MM / geometry.pixel_spacing(affine).mean()))
        planes.append(
            {
                "view": section.view,
                "origin": local(affine[:3, 3] - centre, 2),
                "steps": local(affine[:3, :2].T, 4),
                "shift": local(shift, 2),
                "pieces": [piece.round(1).tolist() for piece in pieces(section.labels[0].numpy() == MYOCARDIUM, size)],
            }
        )
    ventricle = result.ventricle
    walls = {"endocardium": ventricle.endocardium, "epicardium": ventricle.epicardium} if ventricle else {}
    return {
        "size": panels.framing.size_mm,
        "planes": planes,
        "faces": ventricle.faces.tolist() if ventricle else [],
        "surfaces": {
            name: _packed((wall - centre) @ axes.T) for name, wall in walls.items() if np.isfinite(wall).any()
        },
    }


def _packed(vertices: Floats) -> dict[str, object]:
    """A surface (frames, vertices, 3) as its mean, and an image with a row of ``128 + change / step`` per frame."""
    fitted = np.isfinite(vertices).all((1, 2))
    mean = vertices[fitted].mean(0).round(1)
    changes = np.nan_to_num(vertices - mean).reshape(len(vertices), -1)
    step = max(float(abs(changes).max()) / 127, _FINEST_STEP_MM)
    image = Image.fromarray(np.round(128 + changes / step).astype(np.uint8))
    return {
        "fitted": fitted.tolist(),
        "mean": mean.ravel().tolist(),
        "step": step,
        "changes": data_url(image, "PNG", compress_level=3),
    }
