"""Cine DICOM in any arrangement: classic and enhanced, uncompressed or not."""

from monai_cmr_moco.io.dicom.cine import DicomCine
from monai_cmr_moco.io.dicom.frames import Frame
from monai_cmr_moco.io.dicom.series import add_dicom_planes

__all__ = ["DicomCine", "Frame", "add_dicom_planes"]
