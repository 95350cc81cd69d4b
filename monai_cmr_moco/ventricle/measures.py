"""The clinical measures, from curves over the heartbeat."""

import math
from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.ventricle import MEASURES, SEGMENT_NAMES
from monai_cmr_moco.ventricle.mesh import aha_segments

MYOCARDIUM_G_PER_ML: Final = 1.05


@dataclass(frozen=True, eq=False)
class Curves:
    """A value for each frame, or NaN.

    Attributes:
        lv_ml: The volume inside the endocardium.
        mass_g: The mass between the surfaces.
        rv_ml: The right ventricle's volume.
        slices_ml: The left ventricle's volume as a plain sum of slices.
        slices_mass_g: Its mass likewise.
        length_mm: The endocardium's length from the apex to the valve plane.
        circumference_mm: Its mean circumference.
    """

    lv_ml: Floats
    mass_g: Floats
    rv_ml: Floats
    slices_ml: Floats
    slices_mass_g: Floats
    length_mm: Floats
    circumference_mm: Floats

    def without_volumes(self) -> "Curves":
        unknown = np.full_like(self.lv_ml, np.nan)
        return replace(self, lv_ml=unknown, mass_g=unknown, rv_ml=unknown, slices_ml=unknown, slices_mass_g=unknown)

    def measures(self, diastole: int, systole: int | None) -> dict[str, float]:
        """Those of ``MEASURES`` that the curves give."""

        def at_systole(curve: Floats) -> float:
            return math.nan if systole is None else float(curve[systole])

        def change_percent(curve: Floats) -> float:
            return 100 * (at_systole(curve) / float(curve[diastole]) - 1)

        found = {"ed_frame": diastole, "es_frame": math.nan if systole is None else systole}
        for prefix, curve in (("", self.lv_ml), ("rv_", self.rv_ml), ("slices_", self.slices_ml)):
            found[f"{prefix}edv_ml"], found[f"{prefix}esv_ml"] = float(curve[diastole]), at_systole(curve)
            found[f"{prefix}ef_percent"] = -change_percent(curve)
        masses = self.mass_g[np.isfinite(self.mass_g)]
        found |= {
            "sv_ml": found["edv_ml"] - found["esv_ml"],
            "mass_g": float(self.mass_g[diastole]),
            "slices_mass_g": float(self.slices_mass_g[diastole]),
            "gls_percent": change_percent(self.length_mm),
            "gcs_percent": change_percent(self.circumference_mm),
            "mass_sd_percent": float(100 * masses.std() / masses.mean()) if len(masses) > 1 else math.nan,
        }
        return {name: found[name] for name in MEASURES if math.isfinite(found.get(name, math.nan))}


def segment_means(values: Floats) -> Floats:
    """The mean (..., 17) of ``values`` (..., vertices) over each AHA segment."""
    members = aha_segments()[:, None] == np.arange(1, len(SEGMENT_NAMES) + 1)
    return values @ (members / members.sum(axis=0))
