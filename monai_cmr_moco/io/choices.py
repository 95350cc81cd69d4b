"""Moved."""

from monai_cmr_moco.core.choices import Choices

__all__ = ["Choices"]
