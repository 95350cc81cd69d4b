"""Moved."""

from monai_cmr_moco.core.plane import Plane


def end_diastole(plane: Plane) -> int:
    return plane.first_frame
