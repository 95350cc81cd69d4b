"""Moved."""

from monai_cmr_moco.io.volumes.phases import end_diastole

__all__ = ["end_diastole"]
