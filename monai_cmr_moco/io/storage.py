"""Moved."""

from monai_cmr_moco.core.geometry import LPS_TO_RAS

__all__ = ["LPS_TO_RAS"]
