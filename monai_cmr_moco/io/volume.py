"""Moved."""

from monai_cmr_moco.io.volumes import Volume, VolumeCine

__all__ = ["Volume", "VolumeCine"]
