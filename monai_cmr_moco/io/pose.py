"""Moved."""

from monai_cmr_moco.core.geometry import pose_affine

__all__ = ["pose_affine"]
