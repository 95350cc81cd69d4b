"""The guide points of biv-me and of the Cardiac Atlas Project."""

from monai_cmr_moco.io.guide_points.files import is_guide_point_file, is_slice_info, read_points, read_slice_info

__all__ = ["is_guide_point_file", "is_slice_info", "read_points", "read_slice_info"]
