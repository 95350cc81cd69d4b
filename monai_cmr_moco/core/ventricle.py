"""The beating ventricle, as fitted to a corrected study."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.notice import Notice

MEASURES: Final = (
    *("ed_frame", "es_frame", "edv_ml", "esv_ml", "sv_ml", "ef_percent", "mass_g", "gls_percent", "gcs_percent"),
    *("rv_edv_ml", "rv_esv_ml", "rv_ef_percent"),
    *("slices_edv_ml", "slices_esv_ml", "slices_ef_percent", "slices_mass_g"),
    *("mass_sd_percent", "surface_distance_mm"),
)
"""The keys of ``Ventricle.measures``."""

_WALLS: Final = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
SEGMENT_NAMES: Final = (
    *(f"{level} {wall}" for level in ("basal", "mid") for wall in _WALLS),
    *(f"apical {wall}" for wall in ("anterior", "septal", "inferior", "lateral")),
    "apex",
)
"""Of the AHA segments 1 to 17."""


@dataclass(frozen=True, eq=False)
class Ventricle:
    """The left ventricle's two surfaces in every frame, and the measures of both ventricles.

    Vertex n is the same anatomical place on both surfaces, in every frame and in every subject. NaN stands for what
    cannot be known.

    Attributes:
        endocardium: (frames, vertices, 3) in RAS+ mm, from the apex up to the valve plane.
        epicardium: Likewise.
        faces: (triangles, 3) vertex numbers, counter-clockwise as seen from outside.
        segments: (vertices,) the AHA segment, from 1 to 17.
        thickness_mm: (frames, vertices) of the wall.
        axes: (4, 4) from the heart's own frame to RAS+ mm: x points to the septum, and z from the apex to the base.
        times_ms: (frames,) since the first frame.
        lv_volume_ml: (frames,) of the cavity.
        lv_mass_g: (frames,) of the myocardium.
        rv_volume_ml: (frames,) of the right ventricle's cavity.
        end_diastole: The frame with the largest cavity, or the first if that is as large within noise.
        end_systole: The frame with the smallest, if there are several.
        segment_thickness_mm: (2, 17): each AHA segment's at end-diastole and at end-systole.
        measures: Its columns of ``summary.csv``, such as ``edv_ml``. Those that cannot be known are absent.
        notices: Why a measure is absent, or should not be trusted.
    """

    endocardium: Floats
    epicardium: Floats
    faces: NDArray
    segments: NDArray
    thickness_mm: Floats
    axes: Floats
    times_ms: Floats
    lv_volume_ml: Floats
    lv_mass_g: Floats
    rv_volume_ml: Floats
    end_diastole: int
    end_systole: int | None
    segment_thickness_mm: Floats
    measures: Mapping[str, float]
    notices: tuple[Notice, ...] = ()
