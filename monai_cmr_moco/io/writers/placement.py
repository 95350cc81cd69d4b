"""Moved."""

from monai_cmr_moco.core.placement import is_one_stack as are_one_stack

__all__ = ["are_one_stack"]
