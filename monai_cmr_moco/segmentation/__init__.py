"""The left ventricle's labels, from the paper's network."""

from monai_cmr_moco.segmentation.network import FCN
from monai_cmr_moco.segmentation.segmenter import Segmenter

__all__ = ["FCN", "Segmenter"]
