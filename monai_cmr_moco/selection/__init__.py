"""Settling from the anatomy which planes of a study are used, and which views they show."""

from monai_cmr_moco.selection.planes import select_and_label, select_planes

__all__ = ["select_and_label", "select_planes"]
