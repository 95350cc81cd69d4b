"""Moved."""

from monai_cmr_moco.io.volumes import LabelCine, holds_labels, is_label_file, ventricle_values

__all__ = ["LabelCine", "holds_labels", "is_label_file", "ventricle_values"]
